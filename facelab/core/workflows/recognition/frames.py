"""Several frames of one capture as one scan: to identify it, or to keep it in a project."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from os import PathLike
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.matching.protocol import Face
from facelab.core.paths import AnyPath, expanded
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import Role, ScanInfo
from facelab.core.study.outputs import fingerprints
from facelab.core.study.scan import Scan, UnstoredScan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.quality import enrolment_notes
from facelab.core.workflows.batch import Batch

MOST_FRAMES = 40
"""Of a longer capture, this many evenly spaced frames are used: more take out little more noise."""
_INHERITED = ("name", "file_name", "units", "mm_per_unit", "space", "found_frame")  # from the reference frame

Files = AnyPath | Iterable[AnyPath]
_Frames = Sequence[tuple[str, Callable[[], Scan]]]  # each one's name, and how to get it


@dataclass(frozen=True, slots=True)
class FileOptions:
    """What a scan's file may not say of itself, as importing takes it."""

    units: str | None = None
    intrinsics: AnyPath | Sequence[float] | None = None
    depth_scale: float | None = None


AS_FOUND = FileOptions()


def load_capture(files: Files, options: FileOptions = AS_FOUND, progress: Progress = silent) -> tuple[Scan, list[str]]:
    """One file as it is, or several files or a folder fused. Also a line on each frame that was left out."""
    frames = _from_files(_frame_files(files, options), options)
    return (frames[0][1](), []) if len(frames) == 1 else _fused(frames, progress)[:2]


def named_frames(study: Study, frames: Files) -> list[int | AnyPath]:
    """Each as the id of the project's scan of that name, or else as a path."""
    ids = {scan.name: scan.id for scan in study.project.scans}
    given = [frames] if isinstance(frames, str | PathLike) else frames
    return [ids.get(each, each) if isinstance(each, str) else each for each in given]


def fuse(
    study: Study,
    frames: Sequence[int | AnyPath],
    *,
    name: str | None = None,
    subject: str | None = None,
    role: str | None = None,
    options: FileOptions = AS_FOUND,
    progress: Progress = silent,
) -> Batch:
    """Adds one scan fused from frames, which are the ids of the project's scans, or files.

    It takes its labels from the project's frames, and they lose their role, so that the capture counts once.
    """
    stored = study.scans(each for each in frames if isinstance(each, int))
    files = _frame_files(paths, options) if (paths := [each for each in frames if not isinstance(each, int)]) else []
    sources = [(scan.name, partial(study.scan, scan.id)) for scan in stored] + _from_files(files, options)
    if len(sources) < 2:
        raise FaceLabError("Give at least two frames to fuse.")
    labels = _labels([scan.info for scan in stored], subject, role)
    name = _free_name(study, name, [Path(each).stem for each, _ in sources])
    scan, notes, used = _fused(sources, progress)
    attributes = {**(stored[0].info.attributes if stored else {}), "frames": str(used)}
    info = replace(scan.info, name=name, file_name="", attributes=attributes, **labels)
    if info.role == Role.GALLERY and not info.subject:
        info = replace(info, subject=name)  # a match must name somebody
    with study.project.transaction():
        in_file_units = scan.mesh.with_vertices(scan.mesh.vertices / info.mm_per_unit)
        added = study.project.add_scan(replace(info, role=Role.NONE), in_file_units)
        study.outputs.protect(fingerprints(*files), added.id)
        study.project.record_addition(added.id, in_file_units)
        # An edit of its own: where undo must leave the scan, it still gives the role back to the frames.
        info = study.project.update_scan(added.id, role=info.role)
        for each in stored:
            study.project.update_scan(each.id, role=Role.NONE)
    return Batch([info.id], notes=notes + enrolment_notes(study, [info.id]))


def _frame_files(files: Files, options: FileOptions) -> list[Path]:
    """The files, each once, with every folder replaced by the scans in it."""
    from facelab.core.workflows.exchange.plan import plan_import

    paths, failures = list[Path](), list[str]()
    for path in map(expanded, [files] if isinstance(files, str | PathLike) else files):
        if path.is_dir():
            plan = plan_import([path], sidecars=False, intrinsics=options.intrinsics)
            paths, failures = paths + [entry.path for entry in plan.entries], [*failures, *plan.failures]
        else:
            paths.append(path)
    if failures or not paths:
        raise FaceLabError(failures[0] if failures else "Give a scan, the frames of one capture, or a folder of them.")
    return list(dict.fromkeys(paths))


def _from_files(paths: Sequence[Path], options: FileOptions) -> list[tuple[str, Callable[[], Scan]]]:
    from facelab.core.workflows.exchange.scans import load_scan

    return [
        (path.name, partial(load_scan, path, options.units, options.intrinsics, options.depth_scale)) for path in paths
    ]


def _fused(frames: _Frames, progress: Progress) -> tuple[Scan, list[str], int]:
    """The scan, notes on it, and how many frames went into it."""
    from facelab.core.matching.frames import fuse as fuse_faces

    notes = [f"{MOST_FRAMES} of the {len(frames)} frames were read, evenly spaced."] * (len(frames) > MOST_FRAMES)
    frames = [
        frames[each] for each in np.linspace(0, len(frames) - 1, min(len(frames), MOST_FRAMES)).round().astype(int)
    ]

    def read(frame: tuple[str, Callable[[], Scan]]) -> tuple[ScanInfo, Face] | str:
        try:
            return (scan := frame[1]()).info, scan.face()
        except FaceLabError as error:
            return str(error).removeprefix(f"{frame[0]}: ")

    outcomes = list(parallel_map(read, frames, progress, "Reading the frames"))
    left_out = {position: why for position, why in enumerate(outcomes) if isinstance(why, str)}
    usable = [(position, *each) for position, each in enumerate(outcomes) if not isinstance(each, str)]
    if not usable:
        raise FaceLabError(f"None of the frames can be used. {frames[0][0]}: {left_out[0]}")
    fusion = fuse_faces([face for *_, face in usable])
    left_out |= {usable[position][0]: why for position, why in fusion.left_out.items()}
    notes += [f"{frames[position][0]} was left out: {why}" for position, why in sorted(left_out.items())]
    reference = usable[fusion.reference][1]
    info = ScanInfo(**{field: getattr(reference, field) for field in _INHERITED})
    return UnstoredScan(info, fusion.mesh), notes, len(frames) - len(left_out)


def _labels(frames: Sequence[ScanInfo], subject: str | None, role: str | None) -> dict[str, Any]:
    """The subject, expression and role as given, or else as the frames have them."""
    if role is not None and role.strip().lower() not in [*Role, "none"]:
        raise FaceLabError(f"There is no role '{role}'. Choose gallery, probe, control or none.")
    found = {name: {getattr(frame, name) for frame in frames} - {""} for name in ("subject", "expression", "role")}
    if len(found["subject"]) > 1:
        raise FaceLabError(f"The frames are labelled as different people: {', '.join(sorted(found['subject']))}.")
    if len(found["role"]) > 1 and role is None:
        raise FaceLabError("The frames have different roles. Give them one role first.")
    labels = {name: values.pop() if len(values) == 1 else "" for name, values in found.items()}
    role = labels["role"] if role is None else role.strip().lower().replace("none", "")
    return labels | {"subject": (subject or labels["subject"]).strip(), "role": Role(role)}


def _free_name(study: Study, name: str | None, frames: list[str]) -> str:
    """The name asked for, or else what the frames' names share: of `anna_f0` and `anna_f1`, `anna_fused`."""
    taken = {scan.name.casefold() for scan in study.project.scans}
    if name := (name or "").strip():
        if name.casefold() in taken:
            raise FaceLabError(f"The project already has a scan named {name!r}. Choose another name.")
        return name
    stem = re.sub(r"[\W_]+[^\W_]*$", "", commonprefix(frames))  # noqa: RUF071
    first = f"{stem}_fused".lstrip("_")
    return next(
        each for each in chain([first], (f"{first}_{number}" for number in count(2))) if each.casefold() not in taken
    )

"""Bringing scans into a project."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.errors import BadFileError, FaceLabError, LandmarkError
from facelab.core.formats.cameras import Intrinsics, calibration
from facelab.core.formats.label_mapping import Vocabulary
from facelab.core.formats.landmark_files import read_landmarks
from facelab.core.formats.manifests import Entry
from facelab.core.formats.meshes.depth_images import SUFFIXES as DEPTH_SUFFIXES
from facelab.core.formats.placing import fits_a_face
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.reading import NamedFileError, reading
from facelab.core.formats.scans import ScanFile, read_scan, scan_stem, scan_suffix
from facelab.core.formats.units import ARBITRARY, MM_PER_UNIT, parse_units
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import ANCHORS
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import Role, ScanInfo
from facelab.core.study.outputs import content, fingerprints, origin
from facelab.core.study.scan import UnstoredScan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.quality import enrolment_notes
from facelab.core.workflows.batch import Batch
from facelab.core.workflows.exchange.faces import Search, choose_face, framed, search, search_scan
from facelab.core.workflows.exchange.known import KnownScans
from facelab.core.workflows.exchange.landmarks import project_vocabulary, specimens_for
from facelab.core.workflows.exchange.placements import Placement, placements_on, store_placements
from facelab.core.workflows.exchange.plan import Plan, plan_import

_LABELS = ("subject", "expression", "role")
# Scans are saved a few at a time: a save for each is slow, and a long one keeps the window waiting.
_TRIANGLES_A_SAVE, _SCANS_A_SAVE, _SECONDS_A_SAVE = 800_000, 16, 1.0
_BYTES_AHEAD = 32 << 20  # of files that are read while others are saved
_SAME_FACE_MM = 20.0

_Reader = Callable[[Path], list[Specimen]]


@dataclass(frozen=True)
class Imported(Batch):
    """`several_faces` are the ids of the scans in which FaceLab had to choose a face itself."""

    several_faces: list[int] = field(default_factory=list)


@dataclass
class _Prepared:
    """All that is to be stored for one entry. `scan` is None if it is in the project already."""

    info: ScanInfo
    scan: ScanFile | None = None
    placements: list[Placement] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    inputs: tuple[str, ...] = ()  # fingerprints of the files that were read
    found: Search = field(default_factory=Search)


def load_scan(
    path: AnyPath, units: str | None = None, intrinsics: Intrinsics | None = None, depth_scale: float | None = None
) -> UnstoredScan:
    """A scan in millimetres with its face found and its units recognised, without storing it.

    One with several faces is refused, since any answer about it could be about the wrong person.
    """
    scan = read_scan(Path(path), calibration(intrinsics, depth_scale))
    info, found = _describe(Path(path), scan, parse_units(units or ""))
    if len(found.faces) > 1:
        raise NamedFileError(
            Path(path), f"it shows {len(found.faces)} faces. Import it, choose one, and use that scan."
        )
    mesh = scan.mesh.with_vertices(scan.mesh.vertices * info.mm_per_unit)
    return UnstoredScan(info, mesh, scan.appearance, face=found.in_millimetres(info))


def import_scans(study: Study, paths: Iterable[AnyPath], *, progress: Progress = silent, **options: Any) -> Imported:
    """Imports scans, folders and manifests, with the `options` of `plan_import`.

    A file that is in the project already has its labels updated.
    """
    return import_plan(study, plan_import(paths, **options), progress)


def import_plan(study: Study, plan: Plan, progress: Progress = silent) -> Imported:
    batch = Imported(failures=list(plan.failures), notes=list(plan.notes))
    known = KnownScans(study.project.scans, [entry.path for entry in plan.entries])
    surfaces = {scan.geometry_key: scan.name for scan in study.project.scans}
    names = scan_names(study, [entry.path for entry in plan.entries])
    vocabulary, read = project_vocabulary(study), lru_cache(8)(read_landmarks)

    def prepare(entry: Entry) -> _Prepared | str:
        try:
            inputs = fingerprints(entry.path) if known else ()
            if info := known.find(entry, inputs):
                prepared = _prepare_again(study, info, entry, read, vocabulary)
            else:
                prepared = _prepare(entry, names[entry.path], read, vocabulary)
            if prepared.scan:
                inputs = prepared.scan.content, prepared.info.origin, *fingerprints(*prepared.scan.companions)
            prepared.inputs = inputs + fingerprints(entry.landmarks)
            return prepared
        except (BadFileError, LandmarkError) as error:
            blamed = str(error).removeprefix(f"{entry.path.name}: ")
            return f"{entry.path} was not imported: {blamed}"
        except MemoryError:
            return f"{entry.path} was not imported: there is not enough memory for it."

    waiting: list[_Prepared] = []

    def save() -> None:
        with study.project.transaction():
            for each in waiting:
                info = each.info = _store(study, each)
                if each.scan and surfaces.setdefault(info.geometry_key, info.name) != info.name:
                    each.notes.append(f"It has the very same surface as {surfaces[info.geometry_key]}.")
                batch.done.append(info.id)
                batch.several_faces.extend([info.id] * (len(each.found.faces) > 1))
                batch.notes.extend(f"{info.name}: {note}" for note in each.notes)
        for each in waiting:
            if each.scan and (face := each.found.in_millimetres(each.info)):
                study.scan(each.info.id).keep_face(face)
        waiting.clear()

    study.outputs.protect(fingerprints(*plan.inputs))
    saved_at = time.monotonic()
    for outcome in parallel_map(prepare, plan.entries, progress, "Importing", _ahead(plan.entries)):
        if isinstance(outcome, str):
            batch.failures.append(outcome)
            continue
        waiting.append(outcome)
        triangles = sum(len(each.scan.mesh.faces) for each in waiting if each.scan)
        if (
            triangles > _TRIANGLES_A_SAVE
            or len(waiting) >= _SCANS_A_SAVE
            or time.monotonic() > saved_at + _SECONDS_A_SAVE
        ):
            save()
            saved_at = time.monotonic()
    if waiting:
        save()
    batch.notes.extend(enrolment_notes(study, batch.done))
    return batch


def _ahead(entries: Sequence[Entry]) -> int:
    """How many files may be in memory, so that the cores have work during a save."""
    largest = 1
    for entry in entries:
        with suppress(OSError):
            largest = max(largest, entry.path.stat().st_size)
    return min(_BYTES_AHEAD // largest, _SCANS_A_SAVE)


def scan_names(study: Study, paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's stem or, where that clashes, the stem after as many of its folders as tell it apart."""
    present = {scan.origin: scan.name for scan in study.project.scans}
    names = {path: present[key] for path in paths if present and (key := origin(path)) in present}
    taken = {scan.name.casefold() for scan in study.project.scans}  # names become file names, where case may not count

    def choices(path: Path) -> list[str]:
        stem = os.fsencode(scan_stem(path)).decode(errors="replace").strip() or "scan"
        folders = [os.fsencode(name).decode(errors="replace") for name in Path(os.path.abspath(path)).parts[1:-1]]  # noqa: PTH100
        # Two folders at most, so that a name does not give away where the file was kept.
        longer = ["_".join([*folders[-depth:], stem]) for depth in (1, 2)]
        return [stem, *longer, stem + scan_suffix(path).replace(".", "_")]

    waiting = {path: choices(path) for path in paths if path not in names}
    for step in range(4):
        counts = Counter(options[step].casefold() for options in waiting.values())
        for path, options in list(waiting.items()):
            if counts[key := options[step].casefold()] == 1 and key not in taken:
                names[path] = waiting.pop(path)[step]
                taken.add(key)
    number = 0
    for path, options in waiting.items():
        while (name := f"{options[1]}_{(number := number + 1)}").casefold() in taken:
            pass
        names[path] = name
    return names


def _describe(path: Path, scan: ScanFile, units: str, face: int | None = None) -> tuple[ScanInfo, Search]:
    """Finds the face, or that one of several, and from its size the units unless they are given."""
    info = ScanInfo(
        scan_stem(path),
        file_name=os.fsencode(path.name).decode(errors="replace"),
        space=scan.space,
        vertices=len(scan.mesh.vertices),
        triangles=len(scan.mesh.faces),
    )
    found = search(scan.mesh, likely := units or scan.units)
    if not found.faces and likely != units and (unaided := search(scan.mesh, "")).faces:
        found, likely = unaided, ""  # a depth image's values were not the usual ones
    found = found if face is None else found.only(face)
    return framed(info, scan.mesh, found.best, likely), found


def _labelled(info: ScanInfo, entry: Entry) -> ScanInfo:
    """What is stated replaces what the project says; a guess only fills a gap, and a blank erases nothing."""
    subject, expression, role = (entry.labels.get(name) or getattr(info, name) or entry.label(name) for name in _LABELS)
    role = "" if entry.drops_role else role
    if role == Role.GALLERY and not subject:
        subject = info.name  # a match must name somebody
    guessed = {name: value for name, value in entry.guesses.items() if name not in _LABELS}
    attributes = {**guessed, **info.attributes, **entry.attributes}
    return replace(info, subject=subject, expression=expression, role=Role(role), attributes=attributes)


def _prepare(entry: Entry, name: str, read: _Reader, vocabulary: Vocabulary) -> _Prepared:
    scan, units = read_scan(entry.path, entry.calibration), entry.label("units")
    info, found = _describe(entry.path, scan, units, entry.face)
    # The surface is hashed here, not while saving.
    info = _labelled(replace(info, name=name, origin=origin(entry.path), geometry_key=scan.mesh.key), entry)
    placements, notes = _landmarks(entry, info, scan.mesh, read, vocabulary), list(scan.notes)
    # Landmarks that are laid out like a face know better where it is.
    if placements and (by_landmarks := fits_a_face(placements[0].landmarks)):
        anchors = by_landmarks.inverse()(average_landmarks().positions(ANCHORS))
        if info.found is None or np.abs(info.found(anchors) - by_landmarks(anchors)).max() > _SAME_FACE_MM:
            info, found = framed(info, scan.mesh, by_landmarks, units or scan.units), Search()

    if entry.sidecar and placements[0].landmarks.points:
        notes.append("Landmarks were imported from the file of the same name beside it.")
    if (
        info.frame is None
        and units
        and (unaided := _describe(entry.path, scan, "")[0]).frame
        and unaided.units != units
    ):
        notes.append(f"In {units} its face is of no human size. Its units seem to be {unaided.units}: correct them.")
    elif info.frame is None:
        guess = "" if units or scan.units else f"From its size, its units are {info.units}."
        notes.append(" ".join(filter(None, ["No face was found in it.", found.cause, guess])))
    elif info.units == ARBITRARY:
        notes.append(
            "Its size fits no unit, so it is scaled to an average face and its distances are estimates."
            + " Give its depth scale." * bool(scan.units)
        )
    elif info.units != (scan.units or "mm") and not units:
        notes.append(f"From the size of its face, its units are {info.units}.")
    if len(found.faces) > 1:
        notes.append(
            f"It shows {len(found.faces)} faces, and number {found.in_a_row.index(found.faces[0]) + 1} from the left "
            "is used. For another, import it again with --face, or use File > Choose the face."
        )
    return _Prepared(info, scan, placements, notes, found=found)


def _prepare_again(study: Study, info: ScanInfo, entry: Entry, read: _Reader, vocabulary: Vocabulary) -> _Prepared:
    if info.origin != origin(entry.path):  # what its new name and folder suggest is no reason to label it anew
        entry = replace(entry, guesses={})
    prepared = _Prepared(_labelled(info, entry))
    if info.file_name != entry.path.name and info.origin != origin(entry.path):
        prepared.notes.append(f"{entry.path.name} is this scan under another name, and was not imported twice.")
    if units := entry.label("units"):
        prepared.info = replace(prepared.info, units=units, mm_per_unit=MM_PER_UNIT[units])
        # The old units may have hidden the face, and in the new ones it may be no face.
        if units != info.units and (info.found_frame is None or not 0.5 < MM_PER_UNIT[units] / info.mm_per_unit < 2):
            mesh = _in_file_units(study.scan(info.id).mesh, info)
            prepared.info = framed(prepared.info, mesh, search(mesh, units).best, units)
            if prepared.info.frame is None:
                prepared.notes.append(f"With its units as {units}, no face is found in it.")
    if entry.face is not None:
        prepared.found = search_scan(study.scan(info.id)).only(entry.face)
    if entry.landmarks and not entry.sidecar:
        whole = _in_file_units(study.project.mesh(info.id), info)  # its points may lie on what is trimmed away
        prepared.placements = _landmarks(entry, prepared.info, whole, read, vocabulary)
    # Labels can be updated after the scans have been put away.
    if entry.path.exists() and (cause := _why_changed(entry, info)):
        prepared.notes.append(
            f"{cause} since it was imported, and only its labels were updated. "
            "To import the new surface, remove the old scan first."
        )
    return prepared


def _why_changed(entry: Entry, info: ScanInfo) -> str:
    """Why a file no longer gives the surface that was imported from it; empty if it does."""
    same_bytes = content(entry.path) in info.inputs
    if same_bytes and scan_suffix(entry.path) not in DEPTH_SUFFIXES:
        return ""
    try:
        mesh = read_scan(entry.path, entry.calibration).mesh
    except BadFileError:
        if same_bytes:  # its intrinsics were given once, and need not be again
            return ""
        raise
    if mesh.key == info.geometry_key:
        return ""
    return "Its intrinsics or depth scale have changed" if same_bytes else "The file has changed"


def _in_file_units(mesh: Mesh, info: ScanInfo) -> Mesh:
    return mesh.with_vertices(mesh.vertices / info.mm_per_unit)


def _landmarks(entry: Entry, info: ScanInfo, mesh: Mesh, read: _Reader, vocabulary: Vocabulary) -> list[Placement]:
    if entry.landmarks is None:
        return []
    try:
        with reading(entry.landmarks):
            scan = UnstoredScan(info, mesh.with_vertices(mesh.vertices * info.mm_per_unit))
            placements = placements_on(scan, specimens_for(info, read(entry.landmarks)), vocabulary)
        note = f"{entry.landmarks.name} has no landmarks under this scan's name."
    except FaceLabError as error:
        if not entry.sidecar:
            raise
        placements, note = [], f"The landmark file beside it was not used. {error}"
    return placements or [Placement(LandmarkSet(), (note,))]


def _store(study: Study, prepared: _Prepared) -> ScanInfo:
    info = prepared.info
    if prepared.scan:
        info = study.project.add_scan(
            replace(info, inputs=prepared.inputs), prepared.scan.mesh, prepared.scan.appearance
        )
    else:
        changed = (*_LABELS, "attributes", "units", "mm_per_unit", "found_frame")
        info = study.project.update_scan(info.id, **{name: getattr(info, name) for name in changed})
        study.outputs.protect(prepared.inputs, info.id)
        if face := prepared.found.best:
            prepared.notes += choose_face(study, info.id, face)
    prepared.notes += store_placements(study, info.id, prepared.placements, replace_placed=False)
    return info

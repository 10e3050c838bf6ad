"""Bringing landmark files onto scans."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.formats.label_mapping import propose_mapping, relabelled
from facelab.core.formats.landmark_files import landmark_stem, landmark_suffix, read_landmarks
from facelab.core.formats.placing import Placement, place
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.reading import reading, some
from facelab.core.formats.scans import scan_stem
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.derived import ALL_LABELS
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import DEFAULT_SITTING, Landmark, LandmarkSet, Source
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.study.outputs import AnyPath, fingerprints
from facelab.core.study.study import Study
from facelab.core.workflows.batch import Batch

DERIVED = frozenset(ALL_LABELS) - frozenset(MANUAL)
_OTHER_TABLES = ("manifest.csv", "_covariates.csv", "_labels.csv")


@dataclass(frozen=True)
class Vocabulary:
    """A project's `labels`, and the user's own `mapping` from a file's names to them (empty leaves a point out)."""

    labels: tuple[str, ...]
    mapping: Mapping[str, str] = field(default_factory=dict)

    def mapping_for(self, found: Specimen) -> tuple[dict[str, str], str]:
        """As `propose_mapping`, with the user's choices first."""
        proposed, remark = propose_mapping(found, self.labels)
        chosen = {name: label for name, label in self.mapping.items() if name in proposed}
        if len(labels := list(filter(None, chosen.values()))) != len(set(labels)):
            raise BadFileError("two of its points are mapped to one label. Give each its own.")
        rest = {name: "" if label in labels else label for name, label in proposed.items()}
        return rest | chosen, "" if chosen else remark


@dataclass(frozen=True)
class Found:
    """The sets that one file holds for one scan."""

    path: Path
    scan_id: int
    specimens: list[Specimen]


def project_vocabulary(study: Study, mapping: Mapping[str, str] | None = None) -> Vocabulary:
    """The 105 labels of the method, then the scheme's others: the order in which they are exported."""
    return Vocabulary(tuple(dict.fromkeys([*ALL_LABELS, *study.scheme.labels])), mapping or {})


def import_landmarks(
    study: Study,
    paths: Iterable[AnyPath],
    *,
    scan_id: int | None = None,
    mapping: Mapping[str, str] | None = None,
    observer: str | None = None,
    replace_placed: bool = False,
    progress: Progress = silent,
) -> Batch:
    """Imports landmark files, or folders of them, onto the scans that they name or are named after, or onto one scan.

    Points that a person placed or locked in FaceLab stay, unless `replace_placed`.
    """
    found, failures = find_landmarks(study, paths, scan_id, progress)
    batch = store_landmarks(study, found, mapping, observer, replace_placed, progress)
    return replace(batch, failures=failures + batch.failures)


def find_landmarks(
    study: Study, paths: Iterable[AnyPath], scan_id: int | None = None, progress: Progress = silent
) -> tuple[list[Found], list[str]]:
    """Reads the files and tells whose each set is. Also returns a message for each that is nobody's or unreadable."""
    owners: dict[str, list[int]] = defaultdict(list)
    for scan in study.project.scans:
        for name in _names(scan):
            owners[name].append(scan.id)
    by_name = {scan.name.casefold(): [scan.id] for scan in study.project.scans}
    files = [file for path in map(Path, paths) for file in _landmark_files(path)]
    found, failures = [], []
    for done, path in enumerate(files):
        progress("Reading landmarks", done, len(files))
        try:
            specimens = read_landmarks(path)
        except FaceLabError as error:
            failures.append(str(error))
            continue
        if scan_id is not None:
            if theirs := specimens_for(study.project.info(scan_id), specimens):
                found.append(Found(path, scan_id, theirs))
            else:
                failures.append(f"{path.name}: it has no landmarks under the name {study.project.info(scan_id).name}.")
            continue
        sets = defaultdict(list)
        strangers: dict[str, None] = {}
        for each in specimens:
            names = [_key(each.scan)] if each.scan else []
            names += [landmark_stem(path).casefold()] if len(specimens) == 1 or not each.scan else []
            ids = next(filter(None, (by_name.get(name) or owners.get(name) for name in names)), [])
            if len(ids) == 1:
                sets[ids[0]].append(each)
            else:
                strangers[each.scan or landmark_stem(path)] = None
        found += [Found(path, owner, theirs) for owner, theirs in sets.items()]
        if strangers:
            failures.append(
                f"{path.name}: no one scan is named {some(strangers)}. Rename it, or choose the scan yourself."
            )
    return found, failures


def store_landmarks(
    study: Study,
    found: Sequence[Found],
    mapping: Mapping[str, str] | None = None,
    observer: str | None = None,
    replace_placed: bool = False,
    progress: Progress = silent,
) -> Batch:
    vocabulary, batch = project_vocabulary(study, mapping), Batch()

    def check(each: Found) -> list[Placement] | str:
        try:
            return check_found(study, each, vocabulary)
        except BadFileError as error:
            return f"{study.project.info(each.scan_id).name}: {error}"

    inputs = {path: fingerprints(path) for path in {each.path for each in found}}
    for each, placements in zip(found, parallel_map(check, found, progress, "Importing landmarks"), strict=True):
        if isinstance(placements, str):
            batch.failures.append(placements)
            continue
        if observer:
            placements = [replace(one, landmarks=replace(one.landmarks, observer=observer)) for one in placements]
        with study.project.transaction():
            notes = store_placements(study, each.scan_id, placements, replace_placed)
            study.outputs.protect(inputs[each.path], each.scan_id)
        batch.done.append(each.scan_id)
        batch.notes.extend(f"{study.project.info(each.scan_id).name}: {note}" for note in notes)
    return batch


def check_found(study: Study, found: Found, vocabulary: Vocabulary) -> list[Placement]:
    info = study.project.info(found.scan_id)
    with reading(found.path):
        return placements_on(info, mesh_in_file_units(study, info.id), found.specimens, vocabulary)


def mesh_in_file_units(study: Study, scan_id: int) -> Mesh:
    mesh = study.project.mesh(scan_id)
    return mesh.with_vertices(mesh.vertices / study.project.info(scan_id).mm_per_unit)


def specimens_for(info: ScanInfo, specimens: list[Specimen]) -> list[Specimen]:
    """A file that holds one scan's landmarks is taken to be for this scan, whatever name it gives it."""
    if len({each.scan for each in specimens}) == 1:
        return specimens
    names = _names(info)
    return [each for each in specimens if each.scan == info.name] or [
        each for each in specimens if _key(each.scan) in names
    ]


def placements_on(info: ScanInfo, mesh: Mesh, specimens: list[Specimen], vocabulary: Vocabulary) -> list[Placement]:
    """Each set under the project's labels, checked against `mesh`, which is in its file's units."""
    if len({(each.observer, each.sitting) for each in specimens}) < len(specimens):
        if not specimens[0].scan:
            raise BadFileError(
                f"it holds {len(specimens)} sets with no names, so it is not clear which is this scan's."
            )
        specimens = [replace(each, sitting=str(number)) for number, each in enumerate(specimens, 1)]
    surface = SurfaceLocator(mesh)
    frame = info.frame and info.frame @ Transform(scale=info.mm_per_unit)
    placements = []
    for each in specimens:
        mapping, remark = vocabulary.mapping_for(each)
        placement = place(_as_imported(relabelled(each, mapping)), surface, info.mm_per_unit, info.space, frame)
        landmarks = LandmarkSet(placement.landmarks.points, each.observer, each.sitting)
        placements.append(replace(placement, landmarks=landmarks, notes=[*filter(None, [remark]), *placement.notes]))
    return placements


def store_placements(study: Study, scan_id: int, placements: list[Placement], replace_placed: bool) -> list[str]:
    """A set with no observer joins the one in use. Returns what the user should know."""
    notes = [note for placement in placements for note in placement.notes]
    with study.project.transaction():
        for placement in placements:
            info, new = study.project.info(scan_id), placement.landmarks
            stored = study.project.landmarks(scan_id, new.observer, new.sitting or (new.observer and DEFAULT_SITTING))
            points = dict(new.scaled(info.mm_per_unit).points)
            kept = [label for label, point in stored.points.items() if label in points and _by_a_person(point)]
            if kept and not replace_placed:
                points = {label: point for label, point in points.items() if label not in kept}
                notes.append(f"Points placed or locked in FaceLab were kept: {len(kept)}.")
            if points:
                study.project.save_landmarks(scan_id, stored.updated(points), use=not info.settled)
    return list(dict.fromkeys(notes))


def _by_a_person(point: Landmark) -> bool:
    return point.source in (Source.MANUAL, Source.CONFIRMED) or (point.locked and point.source != Source.ESTIMATED)


def _as_imported(found: Specimen) -> Specimen:
    """An estimate stays marked as one, and is locked so that nothing moves it. What was computed is computed again."""
    points = {}
    for label, point in found.points.items():
        if label not in DERIVED or point.source not in (Source.COMPUTED, Source.ESTIMATED):
            estimated = point.source == Source.ESTIMATED
            points[label] = Landmark(point.position, Source.ESTIMATED if estimated else Source.IMPORTED, estimated)
    return replace(found, points=points)


def _landmark_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.rglob("[!.]*") if landmark_suffix(file) not in (None, ".txt"))
    return [file for file in files if not file.name.endswith(_OTHER_TABLES)] or [path]


def _key(name: str) -> str:
    return PureWindowsPath(name).name.casefold()


def _names(scan: ScanInfo) -> set[str]:
    """What a landmark file may call a scan."""
    return {name.casefold() for name in (scan.name, scan.file_name, scan_stem(Path(scan.file_name))) if name}

"""Bringing landmark files onto scans."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.formats.label_mapping import Vocabulary
from facelab.core.formats.landmark_files import landmark_stem, landmark_suffix, read_landmarks
from facelab.core.formats.points import geomorph
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.reading import file_key, reading
from facelab.core.formats.scans import LANDMARKS_AS_VTK, scan_stem
from facelab.core.landmarks.derived import ALL_LABELS
from facelab.core.landmarks.labels import MANUAL
from facelab.core.paths import AnyPath, expanded
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.study.outputs import fingerprints
from facelab.core.study.study import Study
from facelab.core.wording import first_few
from facelab.core.workflows.batch import Batch
from facelab.core.workflows.exchange.placements import Placement, placements_on, store_placements

_OTHER_TABLES = ("manifest.csv", "_covariates.csv", "_labels.csv", *geomorph.ENDINGS)


@dataclass(frozen=True)
class Found:
    """The sets that one file holds for one scan."""

    path: Path
    scan_id: int
    specimens: list[Specimen]


def project_vocabulary(study: Study, mapping: Mapping[str, str] | None = None) -> Vocabulary:
    """The 105 labels of the method, then the scheme's others: the order in which they are exported."""
    labels = tuple(dict.fromkeys([*ALL_LABELS, *study.scheme.labels]))
    orders = MANUAL, study.scheme.labels, ALL_LABELS, labels
    # Semilandmarks follow from the other points, so a file's own are left out.
    return Vocabulary(labels, orders, {**dict.fromkeys(study.scheme.semilandmarks, ""), **(mapping or {})})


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
    by_name = {file_key(scan.name): [scan.id] for scan in study.project.scans}
    files = [file for path in map(expanded, paths) for file in _landmark_files(path)]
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
            names = [_key(name) for name in (each.scan, *each.aliases) if name]
            names += [file_key(landmark_stem(path))] if len(specimens) == 1 or not each.scan else []
            ids = next(filter(None, (by_name.get(name) or owners.get(name) for name in names)), [])
            if len(ids) == 1:
                sets[ids[0]].append(each)
            else:
                strangers[each.scan or landmark_stem(path)] = None
        if strangers and _are_counted(specimens):  # then those that fit a scan's name do so by chance
            failures.append(
                f"{path.name}: its sets are only counted, from 0. Give each its scan's name in ID= or IMAGE=."
            )
            continue
        found += [Found(path, owner, theirs) for owner, theirs in sets.items()]
        if strangers:
            failures.append(
                f"{path.name}: no one scan is named {first_few(strangers)}. Rename it, or choose the scan yourself."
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
    """What would be stored of a file's sets, without storing it."""
    with reading(found.path):
        return placements_on(study.scan(found.scan_id), found.specimens, vocabulary)


def specimens_for(info: ScanInfo, specimens: list[Specimen]) -> list[Specimen]:
    """A file that holds one scan's landmarks is taken to be for this scan, whatever name it gives it."""
    if len({each.scan for each in specimens}) == 1:
        return specimens
    names = _names(info)
    return (
        [each for each in specimens if each.scan == info.name]
        or [each for each in specimens if _key(each.scan) in names]
        or [each for each in specimens if not names.isdisjoint(map(_key, each.aliases))]
    )


def _are_counted(specimens: list[Specimen]) -> bool:
    return len(specimens) > 1 and all(each.scan == str(number) for number, each in enumerate(specimens))


def _landmark_files(path: Path) -> list[Path]:
    """The file, or those in a folder. Deep-MVLM writes each set twice, and its text has more decimals than its VTK."""
    if not path.is_dir():
        return [path]

    def is_wanted(file: Path) -> bool:
        if (suffix := landmark_suffix(file)) == LANDMARKS_AS_VTK:
            return not file.with_suffix(".txt").exists()
        if suffix == ".txt":
            return file.stem.lower().endswith("_landmarks")
        return suffix is not None and not file.name.endswith(_OTHER_TABLES)

    return sorted(filter(is_wanted, path.rglob("[!.]*"))) or [path]


def _key(name: str) -> str:
    return file_key(PureWindowsPath(name).name)


def _names(scan: ScanInfo) -> set[str]:
    """What a landmark file may call a scan."""
    return {file_key(name) for name in (scan.name, scan.file_name, scan_stem(Path(scan.file_name))) if name}

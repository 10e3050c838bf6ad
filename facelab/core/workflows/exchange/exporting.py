"""Writing landmarks for other programs, from a project or from another landmark file."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.formats.label_mapping import Vocabulary, relabelled
from facelab.core.formats.landmark_files import WRITERS, landmark_stem, output_format, read_landmarks
from facelab.core.formats.placing import without_plain_codes
from facelab.core.formats.points import geomorph
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.units import ARBITRARY, MM_PER_UNIT, parse_units
from facelab.core.landmarks.derived import ALL_LABELS
from facelab.core.landmarks.labels import BOUNDARY, FIDUCIALS, LOWER_LIP, MANUAL, SPLIT, UPPER_LIP
from facelab.core.landmarks.resampling import GEODESIC
from facelab.core.landmarks.schemes import Scheme
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.paths import AnyPath, expanded
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import ScanInfo
from facelab.core.study.outputs import Outputs
from facelab.core.study.study import Study
from facelab.core.wording import first_few
from facelab.core.workflows.annotation.semilandmarks import with_semilandmarks
from facelab.core.workflows.exchange.landmarks import project_vocabulary
from facelab.core.workflows.exchange.placements import DERIVED

GROUPS = {
    "fiducial": FIDUCIALS,
    "chin": ("chin",),
    "mouth": (*UPPER_LIP, *LOWER_LIP),
    "geodesic": GEODESIC,
    "boundary": BOUNDARY,
    "split": SPLIT,
}
EXTRA = "extra"  # the scheme's further landmarks, and any others that were imported
SCHEME = "scheme"  # its landmarks in the order they are clicked, without guide points; then its semilandmarks
_RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # on Windows


@dataclass(frozen=True)
class Export:
    """What was written. `unreviewed` counts the points that the detector proposed and nobody has looked at."""

    files: list[Path]
    scans: int
    points: int
    unreviewed: int
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        where = (
            self.files[0] if len(self.files) == 1 else f"{len(self.files)} files in {self.files[0].absolute().parent}"
        )
        scans = f"{self.scans:,} scan{'s' * (self.scans != 1)}"
        unreviewed = f" Points that nobody has reviewed: {self.unreviewed:,}." if self.unreviewed else ""
        return f"Wrote {self.points:,} points of {scans} to {where}.{unreviewed}"


def export(
    study: Study,
    out: AnyPath,
    *,
    format: str | None = None,
    scan_ids: Sequence[int] | None = None,
    groups: Collection[str] | None = None,
    units: str | None = None,
    observer: str | None = None,
    all_sets: bool = False,
    slide: bool = False,
    progress: Progress = silent,
) -> Export:
    """Writes each scan's set in use (or an observer's sets, or all), in its own file's frame and units or in `units`.

    A format that holds one scan a file takes `out` for a folder, unless there is one scan and `out` names a file. With
    `slide`, the semilandmarks of curves and patches slide toward the consensus of the sets that are written.
    """
    kind, units = output_format(Path(out), format), parse_units(units or "")
    scans = study.project.scans if scan_ids is None else [study.project.info(scan_id) for scan_id in scan_ids]
    if not scans:
        raise ProjectError(f"{study.project.path.name} has no scans to export. Import some first.")
    if not expanded(out).is_dir():
        study.outputs.check(out)
    scheme, clicked = study.scheme, study.scheme.configuration
    derived_wanted = not DERIVED.isdisjoint(chosen_labels(ALL_LABELS, groups, clicked))
    failures: list[str] = []

    def sets_of(info: ScanInfo) -> list[LandmarkSet]:
        sets = study.project.landmark_sets(info.id) if all_sets or observer else [study.project.landmarks(info.id)]
        sets = [each for each in sets if observer in (None, each.observer)]
        try:
            return [study.scan(info.id).all_landmarks(each) for each in sets] if derived_wanted else sets
        except ProjectError:
            raise
        except FaceLabError as error:
            failures.append(f"{info.name}: its geodesic points are missing. {error}")
            return sets

    found = zip(scans, parallel_map(sets_of, scans, progress, "Collecting landmarks"), strict=True)
    sets = [(info, each) for info, theirs in found for each in theirs]
    if not sets:
        raise ProjectError(f"These scans have no landmarks{f' by {observer!r}' if observer else ''}.")
    listed = [*project_vocabulary(study).labels, *scheme.semilandmarks]
    labels = chosen_labels(
        dict.fromkeys([*listed, *(label for _, each in sets for label in each.points)]), groups, clicked
    )
    if not labels:
        raise ProjectError("These groups hold no landmarks. Choose others.")
    if slide or not set(labels).isdisjoint(scheme.semilandmarks):
        completed = with_semilandmarks(study, [(info.id, each) for info, each in sets], slide=slide, progress=progress)
        sets = [(info, each) for (info, _), each in zip(sets, completed, strict=True)]
    specimens = [as_specimen(info, each, labels, units, scheme) for info, each in sets]
    written = write_landmarks(specimens, out, kind, study.outputs)
    if kind == "tps" and scheme.pairs(labels) and (alone := geomorph.unpaired(labels, scheme)):
        written.notes.append(
            f"Off the midline but in no pair, so leave them out of an analysis of symmetry: {first_few(alone)}."
        )
    if bare := [info.name for info, each in sets if not each.points]:
        written.notes.append(f"These scans have no landmarks yet; detect or place them first: {first_few(bare)}.")
    if guessed := [info.name for info in scans if info.units == ARBITRARY and units]:
        written.notes.append(f"Scaled to an average face, for want of real units: {first_few(guessed)}.")
    return replace(written, failures=failures)


def convert(source: AnyPath, out: AnyPath, *, format: str | None = None, rename: bool = False) -> Export:
    """Converts one landmark file to another, whatever its scheme, with its coordinates as they are.

    A point whose coordinates are plainly a code, such as 9999, 9999, 9999, is written as missing.

    Args:
        out: A file; or a folder, for a format that holds one scan a file.
        format: "csv", "json", "tps", "mrk.json", "pp", "pts" or "ljson". By default, the ending of `out`.
        rename: Whether points that FaceLab knows, by name or by their order and places, get its labels.

    Returns:
        The `files` written, the count of `points`, and `notes` on what was assumed.
    """
    source = expanded(source)
    kind, specimens = output_format(Path(out), format), list(map(without_plain_codes, read_landmarks(source)))
    unnamed = [f"{landmark_stem(source)}_{number}" for number in range(1, len(specimens) + 1)]
    unnamed = unnamed if len(specimens) > 1 else [landmark_stem(source)]
    specimens = [replace(each, scan=each.scan or name) for each, name in zip(specimens, unnamed, strict=True)]
    if rename:
        vocabulary = Vocabulary(ALL_LABELS, (MANUAL, ALL_LABELS))
        specimens = [relabelled(each, vocabulary.mapping_for(each)[0]) for each in specimens]
    if kind == "tps":  # it knows a point by its place alone
        labels = tuple(dict.fromkeys(label for each in specimens for label in each.labels))
        specimens = [replace(each, labels=labels) for each in specimens]
    outputs = Outputs()
    outputs.spare(source)
    written = write_landmarks(specimens, out, kind, outputs)
    written.notes.extend(dict.fromkeys(note for each in specimens for note in each.notes))
    if kind not in ("csv", "json", "mrk.json") and any(each.space == "RAS" for each in specimens):
        written.notes.append("The points are in RAS, which this format cannot say. Most meshes are in LPS.")
    return written


def scans_with(study: Study, name: str, value: str, among: Sequence[int] | None = None) -> list[int]:
    """The scans whose subject, expression, role or attribute `name` has a value, in any letter case."""
    wanted = (name.strip().casefold(), value.strip().casefold())
    scans = study.project.scans if among is None else map(study.project.info, among)
    ids = [scan.id for scan in scans if wanted in ((a.casefold(), b.casefold()) for a, b in _covariates(scan).items())]
    if not ids:
        raise ProjectError(f"No scan has {name}={value}. `facelab info --json` lists their labels and attributes.")
    return ids


def chosen_labels(labels: Iterable[str], groups: Collection[str] | None, clicked: Sequence[str]) -> tuple[str, ...]:
    """Those of the labels that are in the named groups, after the `clicked` ones if the scheme is named."""
    names = {*GROUPS, EXTRA} if groups is None else {name.strip().lower().removesuffix("s") for name in groups}
    if unknown := names - {SCHEME, *GROUPS, EXTRA}:
        raise FaceLabError(
            f"There is no group {min(unknown)!r}. The groups are: {', '.join([SCHEME, *GROUPS, EXTRA])}."
        )
    group_of = {label: name for name, members in GROUPS.items() for label in members}
    grouped = [label for label in labels if group_of.get(label, EXTRA) in names]
    return tuple(dict.fromkeys([*(clicked if SCHEME in names else ()), *grouped]))


def as_specimen(
    info: ScanInfo,
    landmarks: LandmarkSet,
    labels: Sequence[str] = ALL_LABELS,
    units: str = "",
    scheme: Scheme | None = None,
) -> Specimen:
    """A scan's landmarks (mm) ready to write, in its file's units unless others are given."""
    mm_per_unit = MM_PER_UNIT[units] if units else info.mm_per_unit
    points = landmarks.scaled(1 / mm_per_unit).points
    return Specimen(
        tuple(labels),
        {label: points[label] for label in labels if label in points},
        info.name,
        landmarks.observer,
        landmarks.sitting,
        units or info.units,
        mm_per_unit,
        info.space,
        DERIVED.union(scheme.semilandmarks if scheme else ()).intersection(labels),
        _covariates(info),
        info.file_name,
        scheme=scheme,
    )


def write_landmarks(specimens: Sequence[Specimen], out: AnyPath, kind: str, outputs: Outputs) -> Export:
    """`kind` is a key of `WRITERS`. No file is written unless all of them may be."""
    writer, path = WRITERS[kind], expanded(out)
    is_folder = path.is_dir() or os.fspath(out).endswith(("/", os.sep))
    if writer.ending is None:
        path = path / f"landmarks.{kind}" if is_folder else path
        texts = {path: writer.write(specimens)}
        if writer.tables and (path.is_file() or not path.exists()):
            texts |= {path.with_name(path.stem + ending): text for ending, text in writer.tables(specimens).items()}
    elif len(specimens) == 1 and not is_folder and (path.suffix or path.exists()):
        texts = {path: writer.write(specimens)}
    else:
        # OUT.pp for several scans gives OUT_scan.pp for each.
        beside = not is_folder and path.name.lower().endswith(f".{kind}")
        folder, start, ending = (
            (path.parent, f"{landmark_stem(path)}_", f".{kind}") if beside else (path, "", writer.ending)
        )
        if folder.is_file():
            raise FaceLabError(f"{folder} is a file. This format writes one file a scan, so give a folder.")
        names = _file_stems(specimens)
        texts = {
            folder / f"{start}{name}{ending}": writer.write([each]) for name, each in zip(names, specimens, strict=True)
        }
    outputs.check_all(texts)
    for file, text in texts.items():
        with outputs.file(file) as target:
            target.write_bytes(text.encode(errors="replace"))
    return _report(specimens, list(texts), kind)


def file_stem(name: str) -> str:
    """A name as every system allows it for a file, so that it cannot lead out of a folder."""
    stem = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.', "_", name).encode(errors="replace")[:180].decode(errors="ignore")
    return f"_{stem}" if _RESERVED_NAME.match(stem) else stem


def _covariates(info: ScanInfo) -> dict[str, str]:
    own = {"subject": info.subject, "expression": info.expression, "role": info.role.value}
    return own | {name: value for name, value in info.attributes.items() if name not in own}


def _report(specimens: Sequence[Specimen], files: list[Path], kind: str) -> Export:
    points = [(label, point) for each in specimens for label, point in each.points.items() if point.position]
    notes = []
    if not WRITERS[kind].marks_estimates:
        seen = [(label, point) for label, point in points if point.source != Source.ESTIMATED]
        if len(seen) < len(points):
            notes.append(
                f"Estimated points, which this format cannot mark, written as missing: {len(points) - len(seen)}."
            )
        points = seen
    if len({(each.units, each.mm_per_unit) for each in specimens}) > 1:
        how = "each specimen's SCALE gives mm" if kind == "tps" and specimens[0].mm_per_unit else "each keeps its own"
        units = ", ".join(sorted({each.units or "unknown" for each in specimens}))
        notes.append(f"The scans are in different units ({units}), and {how}. For one unit, export in mm.")
    computed = DERIVED.union(specimens[0].scheme.semilandmarks if specimens[0].scheme else ())
    unreviewed = sum(
        label not in computed and not point.settled and point.source != Source.COMPUTED for label, point in points
    )
    if unreviewed and not WRITERS[kind].marks_unreviewed:
        notes.append("This format cannot mark unreviewed points: elsewhere they will pass for a person's. CSV can.")
    return Export(files, len({each.scan for each in specimens}), len(points), unreviewed, notes)


def file_stems(names: Iterable[str]) -> list[str]:
    """As `file_stem` for each name, numbered where two would be one file."""
    stems: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        stem = file_stem(name)
        while stem.casefold() in stems:
            stem += f"_{number}"
        stems[stem.casefold()] = stem
    return list(stems.values())


def _file_stems(specimens: Sequence[Specimen]) -> list[str]:
    several_sets = len({each.scan for each in specimens}) < len(specimens)
    parts = ([each.scan, each.observer, each.sitting] if several_sets else [each.scan] for each in specimens)
    return file_stems("_".join(filter(None, each)) for each in parts)

"""The control group that a project uses: learned from its control scans, imported, or built in."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from facelab.core.errors import LandmarkError, NoFaceError, ProjectError
from facelab.core.expression.group import ControlGroup, Motion, Origin
from facelab.core.expression.learning import measure_motion
from facelab.core.expression.library import built_in_library, decode_group, encode_group, read_group, write_group
from facelab.core.expression.transfer import Target
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.landmarks.derived import complete
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.paths import AnyPath, expanded
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.project.records import NEUTRAL, Role, ScanInfo
from facelab.core.study.outputs import fingerprints
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.detection import detect_missing
from facelab.core.workflows.projects import IMPORTED_GROUP

_OFF = 8.0  # mm; if half of the landmarks are farther from the scan, they are not its own


@dataclass(frozen=True, eq=False)
class Survey:
    """What the control scans teach, and by scan id why the others teach nothing."""

    motions: tuple[Motion, ...] = ()
    problems: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Controls:
    """The group in use, the origins that the project could use, and by scan id why some control scans were left out."""

    group: ControlGroup
    origins: list[Origin]
    problems: dict[int, str] = field(default_factory=dict)

    @property
    def left_out(self) -> list[str]:
        return list(dict.fromkeys(self.problems.values()))


def load_controls(
    study: Study, progress: Progress = silent, *, origin: Origin | None = None, skip_unusable: bool = False
) -> Controls:
    """The project's own group if it has control scans, else its imported one, else the built-in library.

    A control scan that cannot be used is an error that names it. With `skip_unusable` it is left out instead, and if
    none is left, the next origin is used.
    """
    origins, problems = available_origins(study), {}
    origin = Origin(origin or origins[0])
    if origin not in origins:
        remedy = "Give some scans the role control" if origin == Origin.OWN else "Import one"
        raise ProjectError(f"{study.project.path.name} has no {origin} control group. {remedy} first.")
    if origin == Origin.OWN:
        found = survey(study, progress)
        controls = Controls(ControlGroup(found.motions, origin), origins, found.problems)
        if found.problems and not skip_unusable:
            raise ProjectError("\n".join(controls.left_out))
        if found.motions:
            return controls
        origin, problems = origins[1], found.problems
    if origin == Origin.IMPORTED:
        return Controls(decode_group(study.project.setting(IMPORTED_GROUP), origin), origins, problems)
    return Controls(built_in_library(), origins, problems)


def control_group(study: Study, progress: Progress = silent, *, origin: Origin | None = None) -> ControlGroup:
    """The group of `load_controls`, which must be able to use every control scan."""
    return load_controls(study, progress, origin=origin).group


def ready_origin(study: Study) -> Origin:
    """The first origin that can be used without detecting any landmarks."""
    ready = all(scan.landmarked for scan in control_scans(study))
    return next(origin for origin in available_origins(study) if ready or origin != Origin.OWN)


def available_origins(study: Study) -> list[Origin]:
    """In order of preference."""
    own = any(scan.expression != NEUTRAL for scan in control_scans(study))
    return [Origin.OWN] * own + [Origin.IMPORTED] * bool(study.project.setting(IMPORTED_GROUP)) + [Origin.BUILT_IN]


def control_scans(study: Study) -> list[ScanInfo]:
    return [scan for scan in study.project.scans if scan.role == Role.CONTROL]


def survey(study: Study, progress: Progress = silent) -> Survey:
    """Measures each control scan's motion from its subject's first neutral scan. Missing landmarks are detected."""
    detect_missing(study, [scan.id for scan in control_scans(study)], progress)
    subjects: dict[str, list[ScanInfo]] = {}
    spellings: dict[str, str] = {}
    for scan in control_scans(study):
        subjects.setdefault(scan.subject, []).append(scan)
        spellings.setdefault(scan.expression.casefold(), scan.expression)
    work = partial(_survey_subject, study, spellings)
    parts = list(parallel_map(work, list(subjects.values()), progress, "Learning from the control group"))
    problems = {scan_id: problem for part in parts for scan_id, problem in part.problems.items()}
    return Survey(tuple(motion for part in parts for motion in part.motions), problems)


def landmarks_for_transfer(scan: Scan, *, quick: bool = False) -> LandmarkSet:
    """All 105 points of a scan, checked. Those of the 20 that nobody has placed are the detector's.

    `quick` takes the geodesics that follow a drag, which are good enough for a first look.
    """
    try:
        manual = scan.completed_landmarks
        landmarks = complete(scan.geodesics, manual, quick) if quick else scan.all_landmarks(manual)
        Target.of(landmarks)
        _require_on_scan(landmarks, scan.geodesics)
    except (LandmarkError, NoFaceError) as error:
        raise type(error)(f"{scan.name}: {error}") from error
    return landmarks


def export_control_group(study: Study, group: ControlGroup, path: AnyPath) -> None:
    """Writes a group as landmarks and their motions, without any scan, for another project to import."""
    with study.outputs.file(path) as target:
        write_group(target, group)


def import_control_group(study: Study, path: AnyPath | None) -> ControlGroup | None:
    """Keeps an exported group in the project, in place of any imported before; None only removes that one."""
    group = None if path is None else read_group(expanded(path))
    with study.project.transaction():
        study.project.save_setting(IMPORTED_GROUP, group and encode_group(group))
        study.outputs.protect(fingerprints(expanded(path)) if path else ())
    return group


def _survey_subject(study: Study, spellings: dict[str, str], scans: list[ScanInfo]) -> Survey:
    problems = _labelling_problems(scans)
    expressive = [scan for scan in scans if scan.expression != NEUTRAL and scan.id not in problems]
    if not expressive:
        return Survey((), problems)
    neutral = next(scan for scan in scans if scan.expression == NEUTRAL)
    motions, rest = [], None
    for scan in expressive:
        slot, inputs = ("motion", scan.id), (neutral.key, scan.key)
        if (kept := study.cache.find(slot, inputs)) is None:
            try:
                rest = rest or _prepared(study, neutral.id)
                kept = dict(zip(("neutral", "moved"), measure_motion(*rest, *_prepared(study, scan.id)), strict=True))
            except (LandmarkError, NoFaceError) as error:
                problems[scan.id if rest else neutral.id] = str(error)
                continue
            study.cache.put(slot, inputs, kept)
        expression = spellings[scan.expression.casefold()]
        motions.append(Motion(scan.subject, expression, kept["neutral"], kept["moved"], (neutral.id, scan.id)))
    return Survey(tuple(motions), problems)


def _require_on_scan(landmarks: LandmarkSet, surface: GeodesicSurface) -> None:
    seen = landmarks.positions(label for label in MANUAL if landmarks.points[label].source != Source.ESTIMATED)
    if len(seen) and (off := np.median(surface.repaired_locator.closest(seen).distances)) > _OFF:
        raise LandmarkError(
            f"The landmarks lie about {off:.0f} mm off the surface. They may be another scan's, or in other units: "
            "import the right ones, or place them again."
        )


def _prepared(study: Study, scan_id: int) -> tuple[GeodesicSurface, LandmarkSet]:
    scan = study.scan(scan_id)
    return scan.geodesics, landmarks_for_transfer(scan)


def _labelling_problems(scans: list[ScanInfo]) -> dict[int, str]:
    """Of one subject's control scans."""
    problems = {}
    has_neutral = any(scan.expression == NEUTRAL for scan in scans)
    for scan in scans:
        if not (scan.subject and scan.expression):
            lacks = "expression" if scan.subject else "subject"
            problems[scan.id] = f"Control scan {scan.name} has no {lacks}. Give it one, or give it another role."
        elif not has_neutral:
            problems[scan.id] = (
                f"Control subject {scan.subject} has no neutral scan. Add one with the expression neutral and the "
                "role control, or give this subject's scans another role."
            )
    return problems

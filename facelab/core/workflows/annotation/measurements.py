"""A project's measurements: those of its scheme and the user's own, taken on one scan or all."""

from collections.abc import Sequence
from dataclasses import asdict

from facelab.core.errors import FaceLabError, LandmarkError
from facelab.core.formats.tables import write_table
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.derived import ALL_LABELS
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.measurements import Kind, Measurement, Reading, take_reading
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study

MEASUREMENTS_SETTING = "measurements"


def own_measurements(study: Study) -> list[Measurement]:
    return [Measurement(**stored) for stored in study.project.setting(MEASUREMENTS_SETTING) or []]


def project_measurements(study: Study) -> list[Measurement]:
    """The user's own first. One of theirs replaces a scheme's of the same name."""
    own = own_measurements(study)
    return own + [each for each in study.scheme.measurements if all(each.name != mine.name for mine in own)]


def add_measurement(study: Study, measurement: Measurement) -> None:
    """Defines a measurement for all scans, replacing one of the same name."""
    known = {*study.scheme.definitions, *ALL_LABELS}
    known.update(label for scan in study.project.scans for label in scan.settled)
    if unknown := [label for label in measurement.points if label not in known]:
        raise LandmarkError(f"The project has no landmark {unknown[0]!r}. `facelab scheme` lists the labels.")
    _save(study, [*(each for each in own_measurements(study) if each.name != measurement.name), measurement])


def remove_measurement(study: Study, name: str) -> None:
    own = own_measurements(study)
    if all(each.name != name for each in own):
        raise LandmarkError(f"You have defined no measurement named {name!r}. A scheme's own cannot be removed.")
    _save(study, [each for each in own if each.name != name])


def measure(
    study: Study, scan_ids: Sequence[int] | None = None, *, progress: Progress = silent
) -> dict[int, dict[str, Reading]]:
    """By scan id and then by name, on each scan's set in use."""
    measurements = project_measurements(study)
    ids = [scan.id for scan in study.project.scans] if scan_ids is None else list(scan_ids)
    taken = parallel_map(lambda scan_id: take_readings(study.scan(scan_id), measurements), ids, progress, "Measuring")
    return dict(zip(ids, list(taken), strict=True))


def take_readings(
    scan: Scan, measurements: Sequence[Measurement], landmarks: LandmarkSet | None = None
) -> dict[str, Reading]:
    """The measurements by name, on the scan's set in use or on other `landmarks` of it."""
    landmarks = scan.landmarks if landmarks is None else landmarks
    needed = {label for each in measurements for label in each.points}
    if any(label in ALL_LABELS and label not in MANUAL for label in needed):
        landmarks = scan.all_landmarks(landmarks)
    kinds = {each.kind for each in measurements if all(map(landmarks.placed, each.points))}
    surface = scan.geodesics if Kind.SURFACE in kinds else None
    frame, midplane = scan.frame, _midplane(scan) if Kind.TO_MIDPLANE in kinds else None
    return {
        each.name: take_reading(each, landmarks, surface, midplane if each.kind == Kind.TO_MIDPLANE else frame)
        for each in measurements
    }


def _midplane(scan: Scan) -> Transform | None:
    from facelab.core.shape.symmetry import symmetry

    try:
        return symmetry(scan.template).frame
    except FaceLabError:
        return None


def measurement_table(
    study: Study, scan_ids: Sequence[int] | None = None, *, progress: Progress = silent
) -> tuple[list[str], list[list[object]]]:
    """A header, and a row a scan: its attributes, its measurements, and what to know of them."""
    measurements = project_measurements(study)
    readings = measure(study, scan_ids, progress=progress)
    scans = [study.project.info(scan_id) for scan_id in readings]
    attributes = list(dict.fromkeys(name for scan in scans for name in scan.attributes))
    fixed = ["scan", "subject", "expression", "role", "observer", "sitting"]
    header = [*fixed, *(f"{name} (attribute)" if name in (*fixed, "notes") else name for name in attributes)]
    header += [*(f"{each.name} ({each.unit})" for each in measurements), "notes"]
    rows: list[list[object]] = []
    for scan in scans:
        taken = readings[scan.id]
        noted: dict[str, list[str]] = {}
        for name, reading in taken.items():
            if reading.note and reading.value is not None:
                noted.setdefault(reading.note, []).append(name)
        notes = [f"{note}: {', '.join(names)}" for note, names in noted.items()]
        if not scan.sized:
            notes.insert(0, "the file has no units, so lengths rest on a guess from the size of the face")
        row: list[object] = [scan.name, scan.subject, scan.expression, str(scan.role), scan.observer, scan.sitting]
        row += [scan.attributes.get(name, "") for name in attributes]
        row += [None if reading.value is None else round(reading.value, 3) for reading in taken.values()]
        rows.append([*row, "; ".join(notes)])
    return header, rows


def export_measurements(
    study: Study, path: AnyPath, scan_ids: Sequence[int] | None = None, *, progress: Progress = silent
) -> None:
    with study.outputs.file(path) as target:
        write_table(target, *measurement_table(study, scan_ids, progress=progress))


def _save(study: Study, measurements: list[Measurement]) -> None:
    study.project.save_setting(MEASUREMENTS_SETTING, [asdict(each) for each in measurements])

"""Proposing, reading, checking and measuring landmarks."""

from facelab.api.arguments import AnyProject, Names, opened, scan_ids, several, warn
from facelab.core.landmarks.checks import Finding
from facelab.core.landmarks.measurements import Measurement
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.workflows.annotation import checks, detection, measurements
from facelab.core.workflows.annotation.semilandmarks import with_semilandmarks
from facelab.core.workflows.batch import Batch


def detect(
    project: AnyProject, scans: Names = None, *, missing_only: bool = False, progress: Progress = silent
) -> Batch:
    """Proposes and stores every landmark that was not placed by a person or imported.

    Args:
        scans: Their names; by default all.
        missing_only: Keeps earlier proposals too.

    Returns:
        The ids of the scans that were `done`, and the `failures`, such as scans that show no face.
    """
    with opened(project, write=True) as study:
        batch = detection.detect(study, scan_ids(study, scans), missing_only=missing_only, progress=progress)
    warn(batch.failures)
    return batch


def landmarks(project: AnyProject, scan: str) -> LandmarkSet:
    """Returns a scan's set in use with its geodesic, boundary and split points and its semilandmarks, in mm.

    Its `points` are by label, and `positions(labels)` gives an (n, 3) array with NaN for a missing point.
    """
    with opened(project, write=False) as study:
        found = study.scan(scan)
        return with_semilandmarks(study, [(found.id, found.all_landmarks())])[0]


def check(project: AnyProject, *, progress: Progress = silent) -> list[tuple[str, Finding]]:
    """Returns swapped, misplaced and outlying landmarks, and those off the surface, each with its scan's name."""
    with opened(project, write=False) as study:
        return [(scan.name, finding) for scan, finding in checks.check_landmarks(study, progress=progress)]


def measure(
    project: AnyProject, scans: Names = None, *, report: AnyPath | None = None, progress: Progress = silent
) -> list[dict[str, object]]:
    """Returns a row for each of the named scans, or all, with its labels and measurements.

    `pandas.DataFrame` takes the rows as they are. For one scan, `report` names a one-page PDF to write.
    """
    with opened(project, write=False) as study:
        if report:
            from facelab.core.workflows.morphometry.reports import write_measurement_report  # slow to import

            write_measurement_report(study, scan_ids(study, scans), report)
        header, rows = measurements.measurement_table(study, scan_ids(study, scans), progress=progress)
    return [dict(zip(header, row, strict=True)) for row in rows]


def add_measurement(project: AnyProject, name: str, kind: str, points: Names) -> None:
    """Defines a measurement for all scans, in place of one of that name.

    Args:
        kind: "distance" or "surface" between two `points`; "angle" at the second of three; "to line" or "to plane"
            from the first to the others; or "to midplane" of one.
    """
    with opened(project, write=True) as study:
        measurements.add_measurement(study, Measurement(name, kind, tuple(several(points))))  # type: ignore[arg-type]


def remove_measurement(project: AnyProject, name: str) -> None:
    """Forgets a measurement that you defined."""
    with opened(project, write=True) as study:
        measurements.remove_measurement(study, name)

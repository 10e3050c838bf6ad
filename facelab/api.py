"""The commands as Python functions, under the same words.

Each takes the project as a path or as an open `Project`, and scans by name. Further keywords, `progress` among them,
go to the job in `facelab.core.jobs`. A batch goes on past a bad scan, and names it in a warning and in its result.
"""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from facelab.core.errors import BadFileError, FaceLabError, LandmarkError, NoFaceError, ProjectError, SaveError
from facelab.core.evaluation.protocols import Protocol
from facelab.core.evaluation.results import Evaluation
from facelab.core.expression.synthesis import Synthesis
from facelab.core.jobs import (
    checks,
    detection,
    evaluation,
    exporting,
    identification,
    importing,
    landmark_import,
    matching,
    measurements,
    reports,
    scans,
    synthesis,
)
from facelab.core.jobs import compare as comparing
from facelab.core.jobs.demo import ready_demo
from facelab.core.jobs.exporting import Export, convert
from facelab.core.jobs.geodesics import all_landmarks
from facelab.core.jobs.identification import Identification
from facelab.core.jobs.outputs import AnyPath, check_output, expanded
from facelab.core.jobs.scans import Batch
from facelab.core.landmarks.checks import Finding
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.matching.methods import DEFAULT_METHOD, MethodSpec
from facelab.core.matching.protocol import Comparison, Face, Method, setting
from facelab.core.project.records import Run
from facelab.core.project.store import Project

__all__ = [
    "BadFileError", "Comparison", "Face", "FaceLabError", "Landmark", "LandmarkError", "LandmarkSet", "Method",
    "NoFaceError", "Project", "ProjectError", "Protocol", "SaveError", "check", "compare", "convert", "demo", "detect",
    "evaluate", "export", "identify", "import_landmarks", "import_scans", "info", "landmarks", "match", "measure",
    "remove", "setting", "synthesize", "verify",
]  # fmt: skip

AnyProject = Project | AnyPath
Names = str | Iterable[str] | None


def demo(project: AnyPath | None = None, **options: Any) -> Path:
    """Builds the sample project unless it is there already, and returns its path."""
    return ready_demo(path=expanded(project) if project else None, **options)


def import_scans(project: AnyProject, paths: AnyPath | Iterable[AnyPath], **options: Any) -> Batch:
    """Scans, folders or manifests; makes the project if it is new.

    Takes subject, expression, role, units and landmarks.
    """
    with _opened(project, write=True, create=True) as opened:
        batch = importing.import_scans(opened, _several(paths), **options)
    _warn(batch.failures)
    return batch


def import_landmarks(
    project: AnyProject, paths: AnyPath | Iterable[AnyPath], *, scan: str | None = None, **options: Any
) -> Batch:
    """Landmark files, for the scans that they name or for `scan`."""
    with _opened(project, write=True) as opened:
        scan_id = opened.find(scan).id if scan else None
        batch = landmark_import.import_landmarks(opened, _several(paths), scan_id=scan_id, **options)
    _warn(batch.failures)
    return batch


def detect(project: AnyProject, scans: Names = None, **options: Any) -> Batch:
    """Proposes every landmark not placed by a person or imported."""
    with _opened(project, write=True) as opened:
        batch = detection.detect(opened, _ids(opened, scans), **options)
    _warn(batch.failures)
    return batch


def landmarks(project: AnyProject, scan: str) -> LandmarkSet:
    """The set in use with its geodesic, boundary and split points, in mm."""
    with _opened(project, write=False) as opened:
        return all_landmarks(opened, opened.find(scan).id)


def export(project: AnyProject, out: AnyPath, *, scans: Names = None, groups: Names = None, **options: Any) -> Export:
    """Landmarks, in the format that the name or `format` gives. Takes units, observer and all_sets."""
    groups = groups.split(",") if isinstance(groups, str) else None if groups is None else list(groups)
    with _opened(project, write=None) as opened:
        written = exporting.export(opened, out, scan_ids=_ids(opened, scans), groups=groups, **options)
    _warn(written.failures)
    return written


def check(project: AnyProject, **options: Any) -> list[tuple[str, Finding]]:
    """Landmarks that look wrong, each with its scan's name."""
    with _opened(project, write=False) as opened:
        return [(scan.name, finding) for scan, finding in checks.check_landmarks(opened, **options)]


def measure(project: AnyProject, scans: Names = None, **options: Any) -> list[dict[str, object]]:
    """A row for each scan, with its labels and measurements: what `pandas.DataFrame` takes."""
    with _opened(project, write=False) as opened:
        header, rows = measurements.measurement_table(opened, _ids(opened, scans), **options)
    return [dict(zip(header, row, strict=True)) for row in rows]


def synthesize(
    project: AnyProject, scan: str, out: AnyPath | None = None, *, expression: str, **options: Any
) -> Synthesis:
    """The scan wearing the control group's mean expression, in mm; written to `out` in its own file's units."""
    with _opened(project, write=None) as opened:
        if out:
            scans.check_mesh_output(opened, out)
        target = opened.find(scan)
        result = synthesis.synthesize(opened, target.id, expression, **options)
    if out:
        synthesis.write_synthesis(target, result, out)
    return result


def match(
    project: AnyProject,
    method: MethodSpec = DEFAULT_METHOD,
    *,
    scores: AnyPath | None = None,
    probes: Names = None,
    gallery: Names = None,
    **options: Any,
) -> Run:
    """Every probe against the gallery; stores the run, and writes the scores as CSV if `scores` is a path."""
    if scores:
        check_output(scores)
    with _opened(project, write=True) as opened:
        run = matching.match(opened, method, probes=_ids(opened, probes), gallery=_ids(opened, gallery), **options)
        if scores:
            matching.write_scores(opened, run, scores)
        _warn(matching.failures(opened, run.info))
    return run


def identify(project: AnyProject, file: AnyPath, method: MethodSpec = DEFAULT_METHOD, **options: Any) -> Identification:
    """One new scan against the gallery. Takes top, false_accept_rate, threshold, units and settings."""
    with _opened(project, write=None) as opened:
        found = identification.identify(opened, file, method, **options)
    _warn(found.failures)
    return found


def verify(
    project: AnyProject, file: AnyPath, subject: str, method: MethodSpec = DEFAULT_METHOD, **options: Any
) -> Identification:
    """Whether one new scan shows a subject of the gallery."""
    with _opened(project, write=None) as opened:
        found = identification.verify(opened, file, subject, method, **options)
    _warn(found.failures)
    return found


def compare(
    project: AnyProject, reference: str, other: str, *, around: Names = None, **options: Any
) -> comparing.ScanComparison:
    """Aligns two scans rigidly on a region, and measures what differs."""
    with _opened(project, write=None) as opened:
        ids = opened.find(reference).id, opened.find(other).id
        return comparing.compare(opened, *ids, around=_several(around or ()), **options)


def evaluate(
    project: AnyProject, method: MethodSpec = DEFAULT_METHOD, *, report: AnyPath | None = None, **options: Any
) -> Evaluation:
    """Matches if no current run is stored. Takes settings, protocol and far; writes the HTML `report` if given."""
    if report:
        check_output(report)
    with _opened(project, write=None) as opened:
        result = evaluation.evaluate(opened, method, **options)
        if report:
            reports.write_report(opened, reports.study(opened, [result]), report)
    return result


def info(project: AnyProject) -> dict[str, Any]:
    """What `facelab info --json` prints."""
    with _opened(project, write=False) as opened:
        return scans.info(opened)


def remove(project: AnyProject, names: Names = None, *, subjects: Names = None, **options: Any) -> None:
    """Erases scans for good, with their landmarks and the runs they were in."""
    with _opened(project, write=True) as opened:
        opened.remove_scans(scans.select_scans(opened, _several(names or ()), _several(subjects or ())), **options)


def _opened(project: AnyProject, *, write: bool | None, create: bool = False) -> AbstractContextManager[Project]:
    return (
        nullcontext(project)
        if isinstance(project, Project)
        else scans.open_project(project, write=write, create=create)
    )


def _several(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | PathLike) else list(items)


def _ids(project: Project, names: Names) -> list[int] | None:
    return None if names is None else scans.select_scans(project, _several(names))


def _warn(failures: Sequence[str]) -> None:
    for failure in failures:
        warnings.warn(failure, stacklevel=3)

"""Opening and describing a project, choosing its scans, and the outcome of a job over many."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from facelab.core.errors import FaceLabError, ProjectError
from facelab.core.jobs.outputs import AnyPath, check_output, expanded
from facelab.core.project.store import Project


@dataclass(frozen=True)
class Batch:
    """The outcome of a job that goes on past a bad scan or file."""

    done: list[int] = field(default_factory=list)  # scan ids
    failures: list[str] = field(default_factory=list)  # each names its scan or file, and the cause
    notes: list[str] = field(default_factory=list)  # what the user should know of those that worked


def open_project(path: AnyPath, *, write: bool | None, create: bool = False) -> Project:
    """With `write=None` it is opened for writing if it can be, for jobs that only store what saves time later."""
    path = expanded(path)
    try:
        return Project.open(path, create=create, read_only=write is False)
    except ProjectError:
        if write is not None:
            raise
        return Project.open(path, read_only=True)


def select_scans(project: Project, names: Iterable[str] = (), subjects: Iterable[str] = ()) -> list[int]:
    """The ids of the named scans and of all scans of the subjects."""
    ids = [project.find(name).id for name in names]
    for subject in subjects:
        if not (theirs := [scan.id for scan in project.scans if subject and scan.subject == subject]):
            raise ProjectError(f"{project.path.name} has no subject {subject!r}.")
        ids += theirs
    return list(dict.fromkeys(ids))


def info(project: Project) -> dict[str, Any]:
    """The project's scans and runs, as JSON can hold them."""
    shown = ("name", "subject", "expression", "role", "vertices", "triangles", "units", "attributes")
    scans = [
        {name: getattr(scan, name) for name in shown}
        | {"face_found": scan.frame is not None, "landmarks": len(scan.settled), "unreviewed": len(scan.proposed)}
        for scan in project.scans
    ]
    runs = [
        {"id": run.id, "method": run.method, "settings": run.settings, "created": run.created}
        | {"probes": len(run.probes), "gallery": len(run.gallery)}
        for run in project.runs
    ]
    return {"scans": scans, "runs": runs}


def check_mesh_output(project: Project, path: AnyPath) -> None:
    """As `check_output`; the files that the project's scans came from are its inputs."""
    from facelab.core.jobs.import_plan import origin

    if (path := check_output(path)).is_file() and origin(path) in {scan.origin for scan in project.scans}:
        raise FaceLabError(f"{path} is one of the project's scans, and will not be overwritten. Choose another name.")

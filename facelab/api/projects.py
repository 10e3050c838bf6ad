"""A project as a whole."""

from pathlib import Path
from typing import Any

from facelab.api.arguments import AnyProject, Names, opened, several
from facelab.core.paths import AnyPath, expanded
from facelab.core.progress import Progress, silent
from facelab.core.workflows import projects
from facelab.core.workflows.demo import ready_demo


def demo(project: AnyPath | None = None, *, progress: Progress = silent) -> Path:
    """Builds a sample project of made-up people, unless it is there already, and returns its path.

    Without `project` it is kept in your data folder.
    """
    return ready_demo(progress, expanded(project) if project else None)


def info(project: AnyProject, *, progress: Progress = silent) -> dict[str, Any]:
    """Returns what `facelab info --json` prints: the project's `scans` and `runs`, each a list of dicts.

    A scan's `quality` holds its `noise_mm`, `spacing_mm`, `coverage` and `covered`; it is None if no face was found.
    """
    with opened(project, write=False) as study:
        return projects.info(study, progress=progress)


def remove(project: AnyProject, names: Names = None, *, subjects: Names = None, progress: Progress = silent) -> None:
    """Erases the named scans, and all scans of `subjects`, for good.

    Their landmarks go too, with the runs that they were in. A person whose last scan goes also leaves an imported
    control group.
    """
    with opened(project, write=True) as study:
        projects.erase(study, projects.plan_erasure(study, study.select(several(names)), several(subjects)), progress)

"""Taking arguments as scripts give them: a project open or by its path, and one name or several."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from facelab.core.paths import AnyPath
from facelab.core.project.store import Project
from facelab.core.study.study import Study

AnyProject = Project | AnyPath
Names = str | Iterable[str] | None
Paths = AnyPath | Iterable[AnyPath]


@contextmanager
def opened(project: AnyProject, *, write: bool | None, create: bool = False) -> Iterator[Study]:
    """As `Study.open`. A project that the caller opened stays open."""
    if isinstance(project, Project):
        study = Study(project)
        yield study
        study.cache.save()
    else:
        with Study.open(project, write=write, create=create) as study:
            yield study


def several(items: Names | Paths) -> list[Any]:
    return [items] if isinstance(items, str | PathLike) else list(items or ())


def scan_ids(study: Study, names: Names) -> list[int] | None:
    return None if names is None else study.select(several(names))


def warn(failures: Iterable[str]) -> None:
    for failure in failures:
        warnings.warn(failure, stacklevel=3)

"""Loading libraries and compiled code in the background, so that neither the start nor a first click waits for it."""

import gc
from collections.abc import Iterator
from importlib import import_module

from facelab.core.progress import Progress

_FIRST_NEEDED = ("facelab.core.study.study", "pyvista.plotting", "facelab.gui.desk", "facelab.gui.annotate.workspace")
_LATER_NEEDED = (
    "expressions.workspace",
    "match.workspace",
    "evaluate.workspace",
    "shape.workspace",
    "files.importing",
    "files.exporting",
)


def import_libraries(progress: Progress) -> None:
    """What showing a project takes."""
    for module in _FIRST_NEEDED:
        progress("", 0, 0)
        import_module(module)
    gc.freeze()  # or each full collection would hold up the window to look through the libraries again


def warm_up(progress: Progress) -> None:
    for _ in _rehearsal():
        progress("", 0, 0)
    gc.freeze()


def _rehearsal() -> Iterator[object]:
    """The commonest jobs on a small made-up face, in the order that users come to them."""
    from facelab.core.detection.propose import propose_landmarks
    from facelab.core.detection.quality import measure_quality
    from facelab.core.detection.search import find_face
    from facelab.core.geometry.geodesics import GeodesicSurface
    from facelab.core.landmarks.derived import complete
    from facelab.core.landmarks.sets import LandmarkSet
    from facelab.core.simulation.face import make_face

    yield from (import_module(f"facelab.gui.{module}") for module in _LATER_NEEDED)
    mesh, _, landmarks = make_face(spacing=4)
    yield (surface := GeodesicSurface(mesh))
    yield complete(surface, landmarks)
    yield (face := find_face(mesh, millimetres=True))
    yield propose_landmarks(mesh, face, LandmarkSet())
    yield measure_quality(mesh, face)

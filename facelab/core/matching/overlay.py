"""What a method shows of why a pair got its score."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from facelab.core.detection.quality import Quality
from facelab.core.geometry.deviation import on_face
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform

_MIDDLE, _REACH = np.array([0, 0, -40.0]), 110.0  # mm: the ball that holds a face, without shoulders or a wall
_FINEST = 0.8  # mm between the vertices of a scan that is too dense to draw whole
_THINNED_FIRST = 1_000_000  # triangles; cutting out the face of a denser scan would copy much of it


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """A score that is no distance in mm, at each vertex of a model: `values` (v,) from 0 to about `limit`, or NaN."""

    values: np.ndarray
    limit: float
    title: str


@dataclass(frozen=True, eq=False)
class Stage:
    """One moment of a fit, in the overlay's frame, which is a face frame.

    `pose` brings the probe's mesh there. `points` (n, 3) are the control points and `residuals` (n,) how far the
    probe lies in front of the model at each, in mm (NaN where unseen). `distance` is their root mean square, or NaN
    if it says nothing. With `scores`, the residuals and the distance are on that map's scale instead.
    `name` says what the model is, if it is not the gallery scan being fitted. `arrows` (n, 3) start at the points.
    """

    model: Mesh
    pose: Transform
    points: np.ndarray
    residuals: np.ndarray
    distance: float
    name: str = ""
    arrows: np.ndarray | None = None
    scores: ScoreMap | None = None


@dataclass(frozen=True, eq=False)
class Overlay:
    """Why a pair got its score: the probe on the model before it is fitted, and at each iteration of the fit.

    `probe` is in its own coordinates. `terms` are the named parts that add up to the score, or to what `note` says.
    `weights` are those of the fitted deformable model. `covered` (v,) marks the vertices of the fitted model that
    were left out because something other than skin lies over them in either scan.
    """

    probe: Mesh
    neutral: Stage
    iterations: tuple[Stage, ...]
    expression: str = ""
    terms: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    covered: np.ndarray | None = None
    note: str = ""

    @property
    def fitted(self) -> Stage:
        return self.iterations[-1]


def own_surface(mesh: Mesh, frame: Transform) -> Mesh:
    """The face of a scan, with the scan's own vertices and triangles, moved by `frame` to a face frame."""
    if len(mesh.faces) > _THINNED_FIRST:
        mesh = thin(mesh, _FINEST / frame.scale)
    near = np.square(mesh.vertices - frame.inverse()(_MIDDLE)).sum(1) < (_REACH / frame.scale) ** 2
    face = mesh.select(near[mesh.faces].all(1))[0]
    face = face.with_vertices(frame(face.vertices))
    return thin(face, _FINEST)


def covered_vertices(fitted: Stage, probe: Quality | None, gallery: Quality | None, source: np.ndarray) -> np.ndarray:
    """`Overlay.covered`, given each scan's quality and where the model's vertices lie in the gallery scan's mesh."""
    vertices = fitted.model.vertices
    covered = np.zeros(len(vertices), bool)
    for quality, points in (probe, fitted.pose.inverse()(vertices)), (gallery, source):
        if quality and quality.covered:
            covered |= quality.not_skin(points) > 0.5
    return covered & on_face(vertices)

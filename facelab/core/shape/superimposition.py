"""Laying one scan on another, rigidly and at its own size, by a region that is taken not to have changed."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.spatial import KDTree

from facelab.core.errors import FaceLabError
from facelab.core.geometry.depth import DepthMap
from facelab.core.geometry.deviation import on_face
from facelab.core.geometry.registration import register, shape_of
from facelab.core.geometry.transform import Transform, fit_rigid, fit_similarity
from facelab.core.landmarks.labels import STABLE
from facelab.core.landmarks.sets import LandmarkSet

REGIONS = {
    "forehead": "Forehead and nose bridge",
    "upper": "Upper face",
    "nose": "Nose",
    "face": "Whole face",
    "patches": "Patches of your choice",
    "landmarks": "Eye and nose landmarks",
    "none": "None: as in their files",
}
DEFAULT_REGION = "forehead"
PATCH_RADIUS = 15.0

_WIDTHS = (6.0,) * 4 + (3.0,) * 4 + (1.5,) * 6 + (0.7,) * 8 + (0.4,) * 8
_NARROWER = (0.2,) * 8
_SIZE_STIFFNESS = 400.0  # only for a scrap of a face, which leaves the size open
_FEWEST_POINTS = 60  # of those 2 mm apart: about 2.5 square centimetres


class Face(Protocol):
    """A scan with its landmarks, its `frame` to the face frame, and its `depth` map there."""

    @property
    def landmarks(self) -> LandmarkSet: ...
    @property
    def frame(self) -> Transform: ...
    @property
    def depth(self) -> DepthMap: ...


@dataclass(frozen=True, slots=True)
class Region:
    """One of `REGIONS`. For "patches", balls of `radius` mm about `centres` in the reference mesh's coordinates."""

    name: str = DEFAULT_REGION
    centres: tuple[tuple[float, ...], ...] = ()
    radius: float = PATCH_RADIUS

    def __post_init__(self) -> None:
        if self.name not in REGIONS:
            raise FaceLabError(f"There is no region '{self.name}'. Choose from: {', '.join(REGIONS)}.")
        if self.name == "patches" and not self.centres:
            raise FaceLabError("Choose at least one place for a patch to align on.")
        if not 0 < self.radius < np.inf:
            raise FaceLabError("The radius of a patch must be a positive number of millimetres.")

    def holds(self, reference: Face, points: np.ndarray) -> np.ndarray:
        """(n,) whether each point, in the reference's face frame, belongs to the region."""
        if self.name in ("landmarks", "none"):
            return np.zeros(len(points), bool)
        if self.name == "patches":
            centres = KDTree(reference.frame(np.array(self.centres)))
            return np.isfinite(centres.query(points, distance_upper_bound=self.radius)[0])
        # The frame puts the eyes near y = 30, the nasion at 38 and the nose tip at 0, whatever the face.
        x, y = np.abs(points[:, 0]), points[:, 1]
        forehead = (y > 48) & (y < 85) & (x < 55)
        bridge = (y > 17) & (y <= 48) & (x < 14)
        nose = (y > -12) & (y < 42) & (x < np.interp(y, [0, 25], [20, 13]))
        chosen = {"forehead": forehead | bridge, "upper": forehead | nose | ((y > 0) & (y <= 48)), "nose": nose}
        return chosen.get(self.name, True) & (on_face(points) | (forehead & (points[:, 2] > -70)))


def size_ratio(reference: Face, other: Face) -> float:
    """What brings the other scan to the reference's size, for files that have no unit in common.

    Landmarks tell it only to a percent or two, which would pass for a large volume. So the whole face is then fitted,
    under a loss that narrows until only the skin that has not changed counts.
    """
    labels = [label for label in STABLE if reference.landmarks.placed(label) and other.landmarks.placed(label)]
    start = Transform()
    if len(labels) >= 3:
        start = fit_similarity(*(each.frame(each.landmarks.positions(labels)) for each in (reference, other)))
    shape = shape_of(_points_in(reference, Region("face")))._replace(size=start.scale, size_stiffness=_SIZE_STIFFNESS)
    fit = register(shape, other.depth, start, _WIDTHS + _NARROWER)
    return 1 / (fit.pose if np.isfinite(fit.residuals).sum() >= _FEWEST_POINTS else start).scale


def _points_in(face: Face, region: Region) -> np.ndarray:
    """(n, 3) in its face frame, 2 mm apart."""
    points = face.depth.sample(face.depth.grid.points()[::2, ::2].reshape(-1, 2))
    points = points[np.isfinite(points[:, 2])]
    return points[region.holds(face, points)]


def superimpose(reference: Face, other: Face, region: Region) -> tuple[Transform, np.ndarray, np.ndarray]:
    """The motion from the other's coordinates to the reference's.

    Also the points (n, 3) that it was fitted on, in the reference's face frame, and their residuals (n,) in mm:
    positive where the other lies further out, NaN where it has no surface.
    """
    if region.name == "none":
        return Transform(), np.zeros((0, 3)), np.zeros(0)
    if region.name == "landmarks":
        labels = [label for label in STABLE if reference.landmarks.placed(label) and other.landmarks.placed(label)]
        motion = fit_rigid(other.landmarks.positions(labels), reference.landmarks.positions(labels))
        return motion, np.zeros((0, 3)), np.zeros(0)
    points = _points_in(reference, region)
    fit = register(shape_of(points), other.depth, None, _WIDTHS) if len(points) >= _FEWEST_POINTS else None
    if fit is None or np.isfinite(fit.residuals).sum() < _FEWEST_POINTS:
        raise FaceLabError(
            f"Seen from the front, the scans share too little of the region ({REGIONS[region.name].lower()}) "
            "to be aligned on it. Choose another or a larger one."
        )
    return reference.frame.inverse() @ fit.pose.inverse() @ other.frame, points, -fit.residuals

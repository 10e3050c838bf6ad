"""Rigid and similarity transforms, and fitting them to paired points."""

import math
from dataclasses import dataclass, field

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.matrices import fitted_matrix

_NO_TURN, _NO_SHIFT = np.eye(3), np.zeros(3)


@dataclass(frozen=True, eq=False)
class Transform:
    """p -> scale * rotation @ p + translation. The default is the identity."""

    rotation: np.ndarray = field(default_factory=_NO_TURN.copy)
    translation: np.ndarray = field(default_factory=_NO_SHIFT.copy)
    scale: float = 1.0

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Transform":
        """From a (3, 4) or (4, 4) matrix."""
        matrix = np.asarray(matrix, float)
        scale = math.hypot(*matrix[:3, 0].tolist())
        return cls(matrix[:3, :3] / scale, matrix[:3, 3], scale)

    @property
    def matrix(self) -> np.ndarray:
        matrix = np.zeros((4, 4))
        matrix[:3, :3], matrix[:3, 3], matrix[3, 3] = self.scale * self.rotation, self.translation, 1
        return matrix

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Moves points of shape (..., 3)."""
        turned = points @ (self.scale * self.rotation.T)
        turned += self.translation  # in place, which spares a dense scan a copy
        return turned

    def __matmul__(self, first: "Transform") -> "Transform":
        return Transform(self.rotation @ first.rotation, self(first.translation), self.scale * first.scale)

    def inverse(self) -> "Transform":
        return Transform(self.rotation.T, -self.translation @ self.rotation / self.scale, 1 / self.scale)


def rotation(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """(3, 3): turns by degrees about y, then x, then z."""
    (sy, cy), (sp, cp), (sr, cr) = (
        (math.sin(angle), math.cos(angle)) for angle in map(math.radians, (yaw, pitch, roll))
    )
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_x = np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]])
    about_z = np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
    return about_z @ about_x @ about_y


def fit_similarity(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> Transform:
    """The rotation, shift and scale that bring `source` (n, 3) closest to `target` (Umeyama 1991)."""
    return _fit(source, target, weights, scales=True)


def fit_rigid(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> Transform:
    """As `fit_similarity`, keeping the size."""
    return _fit(source, target, weights, scales=False)


def _fit(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None, *, scales: bool) -> Transform:
    if len(source) < 3:
        raise LandmarkError("At least three landmarks are needed to tell how the face lies. Place more of them.")
    weights = np.ones(len(source)) if weights is None else np.array(weights, float)
    source, target = np.array(source, float, order="C"), np.array(target, float, order="C")
    if not source.shape == target.shape == (len(weights), 3):
        raise ValueError("The points and weights do not pair up.")
    matrix, scale, breadth = fitted_matrix(source, target, weights, scales)
    if not breadth > 1e-6:
        raise LandmarkError("The landmarks coincide or lie on one line. Move them to their places on the face.")
    return Transform(matrix[:3, :3] / scale, matrix[:3, 3], scale)

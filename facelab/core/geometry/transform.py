"""Rigid and similarity transforms, and fitting them to paired points."""

import math
from dataclasses import dataclass, field

import numpy as np

from facelab.core.errors import LandmarkError


@dataclass(frozen=True, eq=False)
class Transform:
    """p -> scale * rotation @ p + translation. The default is the identity."""

    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    translation: np.ndarray = field(default_factory=lambda: np.zeros(3))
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
        return points @ (self.scale * self.rotation.T) + self.translation

    def __matmul__(self, first: "Transform") -> "Transform":
        return Transform(self.rotation @ first.rotation, self(first.translation), self.scale * first.scale)

    def inverse(self) -> "Transform":
        return Transform(self.rotation.T, -self.translation @ self.rotation / self.scale, 1 / self.scale)


def rotation(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """(3, 3): turns by degrees about y, then x, then z."""
    (sy, sp, sr), (cy, cp, cr) = np.sin(np.radians([yaw, pitch, roll])), np.cos(np.radians([yaw, pitch, roll]))
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_x = np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]])
    about_z = np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
    return about_z @ about_x @ about_y


def fit_similarity(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> Transform:
    """The rotation, shift and scale that bring `source` (n, 3) closest to `target` (Umeyama 1991)."""
    if len(source) < 3:
        raise LandmarkError("At least three landmarks are needed to tell how the face lies. Place more of them.")
    weights = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_centre, target_centre = weights @ source, weights @ target
    source, target = source - source_centre, target - target_centre
    left, strengths, right = np.linalg.svd((target.T * weights) @ source)
    if strengths[1] <= 1e-6 * strengths[0]:
        raise LandmarkError("The landmarks coincide or lie on one line. Move them to their places on the face.")
    handed = np.array([1, 1, np.sign(np.linalg.det(left @ right))])
    turn = (left * handed) @ right
    scale = float(strengths @ handed / (weights @ (source**2).sum(1)))
    return Transform(turn, target_centre - scale * turn @ source_centre, scale)


def fit_rigid(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> Transform:
    """As `fit_similarity`, keeping the size."""
    fit, weights = fit_similarity(source, target, weights), np.ones(len(source)) if weights is None else weights
    centre = weights @ source / weights.sum()
    return Transform(fit.rotation, fit(centre) - fit.rotation @ centre)

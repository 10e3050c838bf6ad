"""Rigid and similarity transforms, and fitting them to paired points."""

import math
from dataclasses import dataclass, field

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.errors import LandmarkError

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


@compiled(fastmath={"contract"})
def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Contiguous (n, 3) points under a (4, 4) matrix, for compiled loops."""
    (xx, xy, xz, xt), (yx, yy, yz, yt), (zx, zy, zz, zt) = matrix[0], matrix[1], matrix[2]
    old, new = points.ravel(), np.empty(points.size)  # flat, or the loop would not run on vector units
    for at in range(len(points)):
        x, y, z = old[3 * at], old[3 * at + 1], old[3 * at + 2]
        new[3 * at], new[3 * at + 1] = xx * x + xy * y + xz * z + xt, yx * x + yy * y + yz * z + yt
        new[3 * at + 2] = zx * x + zy * y + zz * z + zt
    return new.reshape(-1, 3)


def _fit(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None, *, scales: bool) -> Transform:
    if len(source) < 3:
        raise LandmarkError("At least three landmarks are needed to tell how the face lies. Place more of them.")
    pairs = np.ones((len(source), 7))
    pairs[:, :3], pairs[:, 3:6], pairs[:, 6] = source, target, 1 if weights is None else weights
    turn, shift, scale, breadth = _umeyama(pairs, scales)
    if not breadth > 1e-6:
        raise LandmarkError("The landmarks coincide or lie on one line. Move them to their places on the face.")
    return Transform(turn, shift, scale)


@compiled(error_model="numpy", nogil=False)
def _umeyama(pairs: np.ndarray, scales: bool) -> tuple[np.ndarray, np.ndarray, float, float]:
    """From rows of source, target and weight: the turn, shift and scale, and how far they are from one line."""
    centres, total = np.zeros(6), 0.0
    for pair in pairs:
        total += pair[6]
        for column in range(6):
            centres[column] += pair[6] * pair[column]
    for column in range(6):
        centres[column] /= total
    covariance, spread = np.zeros((3, 3)), 0.0
    for pair in pairs:
        for row in range(3):
            spread += pair[6] * (pair[row] - centres[row]) ** 2
            for column in range(3):
                covariance[row, column] += (
                    pair[6] * (pair[3 + row] - centres[3 + row]) * (pair[column] - centres[column])
                )
    left, right, breadth = _singular_vectors(covariance)
    turn, shift, agreement = np.zeros((3, 3)), centres[3:].copy(), 0.0
    for row in range(3):
        for column in range(3):
            for vector in range(3):
                turn[row, column] += left[vector, row] * right[vector, column]
            agreement += turn[row, column] * covariance[row, column]
    scale = agreement / spread if scales else 1.0
    for row in range(3):
        for column in range(3):
            shift[row] -= scale * turn[row, column] * centres[column]
    return turn, shift, scale, breadth


@compiled(error_model="numpy")
def _singular_vectors(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Of a (3, 3) matrix: the left and right ones as the rows of two rotations, and the second value over the first.

    Pairs of its rows are turned until all are at right angles, the longer first (Hestenes 1958).
    """
    left, right = np.eye(3), matrix.copy()
    for _ in range(6):
        for i, j in ((0, 1), (0, 2), (1, 2)):
            angle = math.atan2(2 * _dot(right[i], right[j]), _dot(right[i], right[i]) - _dot(right[j], right[j])) / 2
            cos, sin = math.cos(angle), math.sin(angle)
            for rows in (left, right):
                for at in range(3):
                    rows[i, at], rows[j, at] = (
                        cos * rows[i, at] + sin * rows[j, at],
                        cos * rows[j, at] - sin * rows[i, at],
                    )
    first, second = math.sqrt(_dot(right[0], right[0])), math.sqrt(_dot(right[1], right[1]))
    for at in range(3):
        right[0, at], right[1, at] = right[0, at] / first, right[1, at] / second
    for at in range(3):  # the third is their cross product, so that no mirror image is fitted
        right[2, at] = right[0, at - 2] * right[1, at - 1] - right[0, at - 1] * right[1, at - 2]
    return left, right, second / first


@compiled
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]

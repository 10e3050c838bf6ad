"""The thin-plate spline in three dimensions, whose kernel is the plain distance (Bookstein 1989)."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from facelab.core.errors import LandmarkError

_BLOCK = 1 << 17  # distances at a time, which then stay in the processor's cache


@dataclass(frozen=True, eq=False)
class ThinPlateSpline:
    """p -> affine[0] + p @ affine[1:] + sum over k of weights[k] * |p - centres[k]|.

    `centres` (m, 3), `weights` (m, d), `affine` (4, d). The values may have any number d of columns.
    """

    centres: np.ndarray
    weights: np.ndarray
    affine: np.ndarray
    rounding: float = 0.0

    @classmethod
    def fit(
        cls, source: np.ndarray, target: np.ndarray, smoothing: float | np.ndarray = 0.0, rounding: float = 0.0
    ) -> "ThinPlateSpline":
        """The least bent map that takes `source` (m, 3) to `target` (m, d).

        `smoothing`, in the units of `source`, for all points or for each, trades exactness for less bending.
        `rounding` blunts the kernel's point to hypot(distance, rounding), so that no centre leaves a dimple.
        Fitted to the identity matrix, the spline gives each centre's share in the value at a point.
        """
        source, target = np.asarray(source, float), np.asarray(target, float)
        if not (np.isfinite(source).all() and np.isfinite(target).all()):
            raise LandmarkError("A landmark of the spline has no position. Place it first.")
        count = len(source)
        spread = np.linalg.svd(source - source.mean(0), compute_uv=False) if count >= 4 else np.zeros(3)
        if spread[2] <= 1e-6 * spread[0]:
            raise LandmarkError("The landmarks lie in one plane. Move them to their places on the face.")
        distances = cdist(source, source)
        exact = np.broadcast_to(smoothing, count) == 0
        if np.count_nonzero(distances[np.ix_(exact, exact)] <= 1e-9 * spread[0]) > exact.sum():
            raise LandmarkError("Two landmarks lie on the same spot. Move one of them to its own place.")
        # Centred, because scanners put a face a metre from their origin.
        middle = source.mean(0)
        linear = np.column_stack([np.ones(count), source - middle])
        kernel = np.hypot(distances, rounding) - smoothing * np.eye(count)
        system = np.block([[kernel, linear], [linear.T, np.zeros((4, 4))]])
        solution = np.linalg.solve(system, np.vstack([target, np.zeros((4, target.shape[1]))]))
        solution[count] -= middle @ solution[count + 1 :]
        return cls(source, solution[:count], solution[count:], rounding)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The values (n, d) at `points` (n, 3)."""
        values = points @ self.affine[1:] + self.affine[0]
        step = 1 + _BLOCK // len(self.centres)
        for start in range(0, len(points), step):
            squared = cdist(points[start : start + step], self.centres, "sqeuclidean")
            squared += self.rounding**2
            values[start : start + step] += np.sqrt(squared, out=squared) @ self.weights
        return values

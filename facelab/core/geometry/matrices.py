"""Transforms for compiled loops, as (4, 4) matrices."""

import math

import numpy as np

from facelab.core.compiled import compiled


@compiled(fastmath={"contract"})
def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Contiguous (n, 3) points under a (4, 4) matrix."""
    (xx, xy, xz, xt), (yx, yy, yz, yt), (zx, zy, zz, zt) = matrix[0], matrix[1], matrix[2]
    old, new = points.ravel(), np.empty(points.size)  # flat, or the loop would not run on vector units
    for at in range(len(points)):
        x, y, z = old[3 * at], old[3 * at + 1], old[3 * at + 2]
        new[3 * at], new[3 * at + 1] = xx * x + xy * y + xz * z + xt, yx * x + yy * y + yz * z + yt
        new[3 * at + 2] = zx * x + zy * y + zz * z + zt
    return new.reshape(-1, 3)


@compiled(error_model="numpy", nogil=False)
def fitted_matrix(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray, scales: bool
) -> tuple[np.ndarray, float, float]:
    """`fit_similarity` or `fit_rigid`: the matrix, its scale, and the points' breadth."""
    here, there, total = np.zeros(3), np.zeros(3), sum(weights)
    for point, axis in np.ndindex(source.shape):
        here[axis] += weights[point] / total * source[point, axis]
        there[axis] += weights[point] / total * target[point, axis]
    covariance, spread = np.zeros((3, 3)), 0.0
    for point, row in np.ndindex(source.shape):
        spread += weights[point] * (source[point, row] - here[row]) ** 2
        for column in range(3):
            offsets = (target[point, row] - there[row]) * (source[point, column] - here[column])
            covariance[row, column] += weights[point] * offsets
    left, right, breadth = _singular_vectors(covariance)
    matrix, agreement = np.eye(4), 0.0
    for row, column in np.ndindex(3, 3):
        matrix[row, column] = _dot(left[:, row], right[:, column])
        agreement += float(matrix[row, column] * covariance[row, column])
    scale = agreement / spread if scales else 1.0
    for row in range(3):
        for column in range(3):
            matrix[row, column] *= scale
        matrix[row, 3] = there[row] - _dot(matrix[row], here)
    return matrix, scale, breadth


@compiled(error_model="numpy")
def inverted(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a `Transform.matrix`."""
    inverse, squared_scale = np.eye(4), _dot(matrix[0], matrix[0])
    for row, column in np.ndindex(3, 3):
        inverse[row, column] = matrix[column, row] / squared_scale
        inverse[row, 3] -= inverse[row, column] * matrix[column, 3]
    return inverse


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

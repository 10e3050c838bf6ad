"""The closest places on a mesh to a few points that lie near it, with no tree to build first."""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.nearest import to_triangle
from facelab.core.geometry.vectors import between, squared

_SLICES = 256


@compiled
def closest_within(vertices: np.ndarray, faces: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
    """(n, 3): the closest place to each of at most 32 points, or NaN if there is none within `reach`."""
    found, least = np.full((len(points), 3), np.nan), np.full(len(points), reach * reach)
    sides, every = _sides(vertices, points, reach), (1 << len(points)) - 1
    for face in range(len(faces)):
        i, j, k, apart = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2]), 0
        for axis in range(3):
            apart |= sides[axis, i] & sides[axis, j] & sides[axis, k]
        near = every & ~(apart | apart >> 32)
        if not near:
            continue
        ab, ac = between(vertices, i, vertices, j), between(vertices, i, vertices, k)
        longest = max(squared(ab), squared(ac))
        while near:
            point = _lowest_bit(near)
            near &= near - 1
            ap = between(vertices, i, points, point)
            if squared(ap) > 2 * (least[point] + longest):  # no part of the triangle can be closer
                continue
            distance, u, v = to_triangle(ab, ac, ap)
            if distance < least[point]:
                least[point] = distance
                for axis in range(3):
                    found[point, axis] = vertices[i, axis] + u * ab[axis] + v * ac[axis]
    return found


@compiled
def _sides(vertices: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
    """(3, vertices): a bit for each point that a vertex is beyond `reach` below along an axis, and one for each above.

    They are looked up by the slice of space that it lies in, so a few that could be set are not.
    """
    sides, table = np.empty((3, len(vertices)), np.int64), np.empty(_SLICES, np.int64)
    for axis in range(3):
        least = min(points[:, axis]) - 2 * reach
        width = (max(points[:, axis]) + 2 * reach - least) / _SLICES
        table[:] = 0
        for point in range(len(points)):
            for at in range(_SLICES):
                table[at] |= (least + (at + 1) * width < points[point, axis] - reach) << point
                table[at] |= (least + at * width > points[point, axis] + reach) << (point + 32)
        for vertex in range(len(vertices)):
            at = (vertices[vertex, axis] - least) * (1 / width)
            sides[axis, vertex] = table[np.uint32(min(at if at > 0 else 0.0, _SLICES - 1.0))]
    return sides


@compiled
def _lowest_bit(bits: int) -> int:
    """Its place, read from the exponent of a float."""
    return int(np.float64(bits & -bits).view(np.int64) >> 52) - 1023

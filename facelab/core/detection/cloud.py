"""A scan as an even cloud of points: the bumps on it that may be a nose, and coarse views of them.

Nothing here depends on the mesh's resolution or winding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation

COARSE = 32  # pixels a side
COARSE_SPACING = 5.0

_AREA_PER_POINT = 3.5  # mm²
_CELL = 8.0  # mm
_KEY_SPAN = 1 << 20  # cubes along each axis; a cube's key orders it by x, then y, then z
_BUMP_RADIUS = 30.0
_BUMP_GAP = 18.0
_ROLLS = [rotation(0, 0, angle) for angle in range(0, 360, 60)]


def running_area(mesh: Mesh) -> np.ndarray:
    """(m,) the area up to and with each triangle. Giant ones, such as a floor or a spike's sides, count for little."""
    areas = _areas(mesh.vertices, mesh.faces)
    return np.cumsum(np.minimum(areas, 50 * np.quantile(areas[:: len(areas) // 5000 + 1], 0.95)))


@dataclass(frozen=True, eq=False)
class Cloud:
    """`points` (n, 3) in supposed mm, sorted into cubes: each has a key, a first point and a centre."""

    placement: Transform  # from the mesh's coordinates to the cloud's
    points: np.ndarray
    keys: np.ndarray
    starts: np.ndarray
    centres: np.ndarray

    @classmethod
    def sample(cls, mesh: Mesh, area: np.ndarray, scale: float) -> "Cloud":
        """Of a mesh with `running_area` `area`, taking one of its units for `scale` mm."""
        count = int(area[-1] * scale**2 / _AREA_PER_POINT) + 1
        steps = np.arange(count) + 0.5
        a, b, c = mesh.vertices[mesh.faces[np.searchsorted(area, steps * (area[-1] / count))].T]
        # Multiples of two irrational numbers spread evenly over each triangle, and give the same cloud every time.
        out, across = np.sqrt(steps * 0.7548776662 % 1)[:, None], (steps * 0.5698402910 % 1)[:, None]
        points = a + out * (b - a + across * (c - b))
        placement = Transform(translation=-scale * np.median(points[:: count // 100 + 1], 0), scale=scale)
        points = placement(points)
        x, y, z = np.clip(points / _CELL + _KEY_SPAN // 2, 0, _KEY_SPAN - 1).astype(np.int64).T
        keys = (x * _KEY_SPAN + y) * _KEY_SPAN + z
        order = np.argsort(keys)
        keys, points = keys[order], points[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
        centres = np.add.reduceat(points, starts[:-1]) / np.diff(starts)[:, None]
        return cls(placement, points, keys[starts[:-1]], starts, centres)

    def bumps(self) -> Iterator[list[Transform]]:
        """For each bump, the highest first, frames (from the cloud's coordinates) that face it, one for each roll."""
        offsets, spreads = _surroundings(self.centres, self.keys, self.starts)
        normals = np.linalg.eigh(spreads)[1][:, :, 0]
        heights = np.einsum("ij,ij->i", offsets, normals)
        waiting = np.argsort(-np.abs(heights))[:8000]
        while len(waiting):
            top = waiting[0]
            # On a face seen from one side the normal leans to that side and the offset to the other.
            forward = np.copysign(1, heights[top]) * normals[top] + offsets[top] / (np.linalg.norm(offsets[top]) + 1)
            x, y, z = forward / np.linalg.norm(forward)
            facing = rotation(-np.degrees(np.arctan2(x, z)), np.degrees(np.arcsin(y)), 0)
            yield [Transform(turn, -turn @ self.centres[top]) for turn in _ROLLS @ facing]
            waiting = waiting[((self.centres[waiting] - self.centres[top]) ** 2).sum(1) > _BUMP_GAP**2]

    def views(self, frames: Sequence[Transform]) -> np.ndarray:
        """(n, 32, 32) float32 depth maps around the origin of each frame, NaN where there is no point."""
        return _splat(self.points, self.starts, self.centres, np.array([frame.matrix for frame in frames]))


@njit(cache=True, nogil=True)
def _areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    areas = np.empty(len(faces))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ux, uy, uz = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1], vertices[b, 2] - vertices[a, 2]
        vx, vy, vz = vertices[c, 0] - vertices[a, 0], vertices[c, 1] - vertices[a, 1], vertices[c, 2] - vertices[a, 2]
        areas[face] = 0.5 * ((uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2 + (ux * vy - uy * vx) ** 2) ** 0.5
    return areas


@njit(cache=True, nogil=True)
def _surroundings(centres: np.ndarray, keys: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each centre's offset from the mean of the surface around it, and that surface's covariance."""
    offsets, spreads = np.zeros((len(centres), 3)), np.zeros((len(centres), 3, 3))
    reach = int(_BUMP_RADIUS / _CELL) + 1
    firsts = np.zeros(2 * reach + 1, np.int64)  # where each slab's run of nearby keys begins; these only advance
    for cell in range(len(centres)):
        total = 0.0
        for slab in range(2 * reach + 1):
            lowest = (keys[cell] // _KEY_SPAN + (slab - reach) * _KEY_SPAN - reach) * _KEY_SPAN
            while firsts[slab] < len(keys) and keys[firsts[slab]] < lowest:
                firsts[slab] += 1
            for other in range(firsts[slab], len(keys)):
                if keys[other] >= lowest + (2 * reach + 1) * _KEY_SPAN:
                    break
                x, y = centres[cell, 0] - centres[other, 0], centres[cell, 1] - centres[other, 1]
                gap = (x, y, centres[cell, 2] - centres[other, 2])
                if gap[0] ** 2 + gap[1] ** 2 + gap[2] ** 2 < _BUMP_RADIUS**2:
                    weight = starts[other + 1] - starts[other]
                    total += weight
                    for i in range(3):
                        offsets[cell, i] += weight * gap[i]
                        for j in range(3):
                            spreads[cell, i, j] += weight * gap[i] * gap[j]
        for i in range(3):
            offsets[cell, i] /= total
            for j in range(i + 1):  # the lower triangle is all that eigh reads
                spreads[cell, i, j] = spreads[cell, i, j] / total - offsets[cell, i] * offsets[cell, j]
    return offsets, spreads


@njit(cache=True, nogil=True)
def _moved(matrix: np.ndarray, points: np.ndarray, index: int, axis: int) -> float:
    x, y, z = points[index, 0], points[index, 1], points[index, 2]
    return matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]


@njit(cache=True, nogil=True)
def _splat(points: np.ndarray, starts: np.ndarray, centres: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    depths = np.full((len(matrices), COARSE, COARSE), np.nan, np.float32)
    half, drop = COARSE * COARSE_SPACING / 2, 10.0  # a face reaches further below its nose than above
    for view in range(len(matrices)):
        matrix = matrices[view]
        for cell in range(len(centres)):
            if abs(_moved(matrix, centres, cell, 0)) > half + 5 or abs(_moved(matrix, centres, cell, 1)) > half + 15:
                continue
            if not -105 < _moved(matrix, centres, cell, 2) < 45:
                continue
            for point in range(starts[cell], starts[cell + 1]):
                column = (_moved(matrix, points, point, 0) + half) / COARSE_SPACING
                row = (_moved(matrix, points, point, 1) + half + drop) / COARSE_SPACING
                if 0 <= column < COARSE and 0 <= row < COARSE:
                    z = _moved(matrix, points, point, 2)
                    if not depths[view, int(row), int(column)] >= z:
                        depths[view, int(row), int(column)] = z
    return depths

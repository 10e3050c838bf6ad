"""A scan as an even cloud of points: the bumps on it that may be a nose, and coarse views of them.

Nothing here depends on the mesh's resolution or winding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import rotation

COARSE = 32  # pixels a side
COARSE_SPACING = 5.0

_AREA_PER_POINT = 5.0  # mm²
_MOST_POINTS = 400_000
_CELL = 11.0  # mm
_KEY_SPAN = 1 << 20  # cubes along each axis; a cube's key orders it by x, then y, then z
_BUMP_RADIUS = 30.0
_BUMP_GAP = 20.0
_ROLLS = np.array([rotation(0, 0, angle) for angle in (0, 180, 60, 120, 240, 300)])


def surface_areas(mesh: Mesh) -> np.ndarray:
    """(m,) each triangle's area. Giant ones, such as a floor or a spike's sides, count for little."""
    areas = _areas(mesh.vertices, mesh.faces)
    sample = np.sort(areas[:: len(areas) // 2000 + 1])
    return np.minimum(areas, 50 * sample[int(0.95 * len(sample))])


@dataclass(frozen=True, eq=False)
class Cloud:
    """`points` (n, 3) in supposed mm, sorted into cubes: each has a key, a first point and a centre."""

    scale: float  # from the mesh's coordinates to the cloud's
    points: np.ndarray
    keys: np.ndarray
    starts: np.ndarray
    centres: np.ndarray

    @classmethod
    def sample(cls, mesh: Mesh, areas: np.ndarray, scale: float) -> "Cloud":
        """Of a mesh with these `surface_areas`, taking one of its units for `scale` mm."""
        shares = areas * (scale**2 / _AREA_PER_POINT)
        if shares.sum() > _MOST_POINTS:  # in a whole room, the large triangles are the far walls
            shares = np.minimum(shares, _MOST_POINTS / len(shares))
        points, keys = _sample(mesh.vertices, mesh.faces, shares, scale)
        order = np.argsort(keys)
        keys, points = keys[order], points.take(order, 0)
        starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        centres = np.add.reduceat(points, starts[:-1]) / np.diff(starts)[:, None]
        return cls(scale, points, keys[starts[:-1]], starts, centres)

    @cached_property
    def relief(self) -> np.ndarray:
        """(cubes, 10): which way each cube faces (3), then measures of how it stands in its surroundings."""
        return _relief(self.centres, self.keys, self.starts)

    def bumps(self, scores: np.ndarray, among: np.ndarray | None = None) -> Iterator[int]:
        """Cubes that are well apart, by falling `scores` (cubes,). The mask `among` says which may be chosen."""
        waiting = np.argsort(-scores)
        waiting = (waiting if among is None else waiting[among[waiting]])[:6000]
        while len(waiting):
            yield int(waiting[0])
            gaps = self.centres.take(waiting, 0) - self.centres[waiting[0]]
            waiting = waiting[np.einsum("ij,ij->i", gaps, gaps) > _BUMP_GAP**2]

    def facing(self, cubes: Sequence[int], rolls: slice = slice(None)) -> np.ndarray:
        """(n, 4, 4) frames that face each cube, one for each roll: upright, upside down, then four between."""
        forward = self.relief[cubes, :3]
        across = np.c_[forward[:, 2], np.zeros(len(forward)), -forward[:, 0]] + (1e-9, 0, 0)
        across /= np.linalg.norm(across, axis=1, keepdims=True)
        turns = _ROLLS[rolls] @ np.stack([across, np.cross(forward, across), forward], 1)[:, None]
        frames = np.tile(np.eye(4), (*turns.shape[:2], 1, 1))
        frames[..., :3, :3], frames[..., :3, 3:] = turns, -turns @ self.centres[cubes][:, None, :, None]
        return frames.reshape(-1, 4, 4)

    def views(self, frames: np.ndarray) -> np.ndarray:
        """(n, 32, 32) float32 depth maps around the origin of (n, 4, 4) frames, NaN where there is no point."""
        return _splat(self.points, self.starts, self.centres, np.ascontiguousarray(frames))


@compiled
def _areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    areas = np.empty(len(faces))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ux, uy, uz = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1], vertices[b, 2] - vertices[a, 2]
        vx, vy, vz = vertices[c, 0] - vertices[a, 0], vertices[c, 1] - vertices[a, 1], vertices[c, 2] - vertices[a, 2]
        areas[face] = 0.5 * ((uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2 + (ux * vy - uy * vx) ** 2) ** 0.5
    return areas


@compiled
def _sample(vertices: np.ndarray, faces: np.ndarray, shares: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """About `shares` points on each triangle, at least one in all, and the key of each point's cube."""
    points, count, due = np.empty((int(shares.sum()) + 2, 3)), 0, 1.0
    keys = np.zeros(len(points), np.int64)
    for face in range(len(faces)):
        due += shares[face]
        while count + 1 <= due and count < len(points):
            # Multiples of two irrational numbers spread evenly over each triangle, and give the same cloud every time.
            out, across = np.sqrt((count + 0.5) * 0.7548776662 % 1), (count + 0.5) * 0.5698402910 % 1
            for axis in range(3):
                a, b, c = vertices[faces[face, 0], axis], vertices[faces[face, 1], axis], vertices[faces[face, 2], axis]
                points[count, axis] = scale * (a + out * (b - a + across * (c - b)))
                cube = (points[count, axis] - points[0, axis]) / _CELL + _KEY_SPAN // 2
                keys[count] = keys[count] * _KEY_SPAN + int(min(max(cube, 0.0), _KEY_SPAN - 1.0))
            count += 1
    return points[:count], keys[:count]


@compiled
def _relief(centres: np.ndarray, keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    relief = np.zeros((len(centres), 10))
    reach = int(_BUMP_RADIUS / _CELL) + 1
    firsts = np.zeros(2 * reach + 1, np.int64)  # where each slab's run of nearby keys begins; these only advance
    for cell in range(len(centres)):
        total = cubes = x = y = z = xx = xy = xz = yy = yz = zz = 0.0
        for slab in range(2 * reach + 1):
            lowest = (keys[cell] // _KEY_SPAN + (slab - reach) * _KEY_SPAN - reach) * _KEY_SPAN
            while firsts[slab] < len(keys) and keys[firsts[slab]] < lowest:
                firsts[slab] += 1
            for other in range(firsts[slab], len(keys)):
                if keys[other] >= lowest + (2 * reach + 1) * _KEY_SPAN:
                    break
                i, j = centres[cell, 0] - centres[other, 0], centres[cell, 1] - centres[other, 1]
                k = centres[cell, 2] - centres[other, 2]
                weight = (starts[other + 1] - starts[other]) * (i * i + j * j + k * k < _BUMP_RADIUS**2)
                total, cubes = total + weight, cubes + (weight > 0)
                x, y, z = x + weight * i, y + weight * j, z + weight * k
                xx, xy, xz = xx + weight * i * i, xy + weight * i * j, xz + weight * i * k
                yy, yz, zz = yy + weight * j * j, yz + weight * j * k, zz + weight * k * k
        x, y, z = x / total, y / total, z / total
        xx, xy, xz = xx / total - x * x + 0.1, xy / total - x * y, xz / total - x * z
        yy, yz, zz = yy / total - y * y + 0.1, yz / total - y * z, zz / total - z * z + 0.1
        # The normal is the covariance's least eigenvector: the greatest of its adjugate, found by power iteration.
        a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        i, j, k = (a, b, c) if a >= max(d, f) else (b, d, e) if d >= f else (c, e, f)
        length = 1.0
        for _ in range(4):
            i, j, k = a * i + b * j + c * k, b * i + d * j + e * k, c * i + e * j + f * k
            length = np.sqrt(i * i + j * j + k * k)
            i, j, k = i / length, j / length, k / length
        height, offset = i * x + j * y + k * z, np.sqrt(x * x + y * y + z * z)
        # On a face seen from one side the normal leans to that side and the offset to the other.
        side = 1.0 if height >= 0 else -1.0
        forward = (side * i + x / (offset + 1), side * j + y / (offset + 1), side * k + z / (offset + 1))
        for axis in range(3):
            relief[cell, axis] = forward[axis] / np.sqrt(forward[0] ** 2 + forward[1] ** 2 + forward[2] ** 2)
        thickness = (xx * a + xy * b + xz * c) / length
        relief[cell, 3], relief[cell, 4], relief[cell, 5] = abs(height), offset, np.sqrt(max(thickness, 0.0))
        relief[cell, 6], relief[cell, 7] = np.sqrt(xx + yy + zz), length**0.25
        relief[cell, 8], relief[cell, 9] = cubes / 4, np.sqrt(total) / 3
    return relief


@compiled
def _moved(matrix: np.ndarray, points: np.ndarray, index: int, axis: int) -> float:
    x, y, z = points[index, 0], points[index, 1], points[index, 2]
    return matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]


@compiled
def _splat(points: np.ndarray, starts: np.ndarray, centres: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    depths = np.full((len(matrices), COARSE, COARSE), np.nan, np.float32)
    half, drop = COARSE * COARSE_SPACING / 2, 10.0  # a face reaches further below its nose than above
    for view in range(len(matrices)):
        matrix = matrices[view]
        for cell in range(len(centres)):
            if abs(_moved(matrix, centres, cell, 0)) > half + 8 or abs(_moved(matrix, centres, cell, 1)) > half + 18:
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

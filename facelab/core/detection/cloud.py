"""A scan as an even cloud of points: the bumps on it that may be a nose, and coarse views of them.

Nothing here depends on the mesh's resolution or winding.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh, triangle_areas
from facelab.core.geometry.thinning import numbered
from facelab.core.geometry.transform import rotation

COARSE = 32  # pixels a side
COARSE_SPACING = 5.0

# Turns to try at a bump. A nose in profile faces far from its normal; such files are upright or upside down.
ALL_ROLLS = np.array([rotation(0, 0, angle) for angle in (0, 180, 60, 120, 240, 300)])
SIDEWAYS = np.array([rotation(yaw, 0, roll) for yaw in (-50, 50) for roll in (0, 180)])

_AREA_PER_POINT = 5.0  # mm²
_MOST_POINTS = 400_000
_MOST_CUBES, _FULL_CUBE = 8000, 6  # cubes, and points in one
_CELL = 11.0  # mm
_KEY_SPAN = 1 << 20  # cubes along each axis; a cube's key orders it by x, then y, then z
_BUMP_RADIUS = 30.0
_BUMP_GAP = 20.0
_MOST_BUMPS = 3000
_SPIN_RADIUS = 66.0


def surface_areas(mesh: Mesh) -> np.ndarray:
    """(m,) each triangle's area. Giant ones, such as a floor or a spike's sides, count for little."""
    areas = triangle_areas(mesh.vertices, mesh.faces)
    sample = np.sort(areas[:: len(areas) // 2000 + 1])
    return np.minimum(areas, 50 * sample[int(0.95 * len(sample))], out=areas)


@dataclass(frozen=True, eq=False)
class Cloud:
    """`points` (n, 3) in supposed mm, sorted into cubes: each has a key, a first point and a centre.

    `relief` (cubes, 4) is which way each faces, and how high it stands over the plane of its surroundings. `bumps` are
    the cubes that stand out most, the highest first.
    """

    scale: float  # from the mesh's coordinates to the cloud's
    points: np.ndarray
    keys: np.ndarray
    starts: np.ndarray
    centres: np.ndarray
    relief: np.ndarray
    bumps: np.ndarray

    @classmethod
    def sample(cls, mesh: Mesh, areas: np.ndarray, scale: float) -> "Cloud":
        """Of a mesh with these `surface_areas`, taking one of its units for `scale` mm."""
        return cls(scale, *_cloud(mesh.vertices, mesh.faces, areas, float(scale)))

    def spin_images(self, cubes: np.ndarray) -> np.ndarray:
        """(n, 64): a description of each cube that does not change with the roll (Johnson and Hebert 1999).

        It says how much surface lies at each distance from the cube's axis and at each depth behind it.
        """
        return _spin_images(self.centres, self.keys, self.starts, self.relief, np.ascontiguousarray(cubes, np.int64))

    def apart(self, cubes: np.ndarray) -> Iterator[int]:
        """The cubes in their order, without those that lie close to an earlier one."""
        while len(cubes):
            yield int(cubes[0])
            gaps = self.centres.take(cubes, 0) - self.centres[cubes[0]]
            cubes = cubes[np.einsum("ij,ij->i", gaps, gaps) > _BUMP_GAP**2]

    def facing(self, cubes: Sequence[int], turns: np.ndarray = ALL_ROLLS) -> np.ndarray:
        """(n, 4, 4) frames that face each cube with y as nearly up as can be, and then make each of the `turns`."""
        frames = np.zeros((len(cubes), len(turns), 4, 4))
        for frame, cube in zip(frames, cubes, strict=True):
            x, y, z = self.relief[cube, :3].tolist()
            frame[:, :3, :3] = turns @ rotation(
                -math.degrees(math.atan2(x, z)), math.degrees(math.atan2(y, math.hypot(x, z))), 0
            )
            frame[:, :3, 3], frame[:, 3, 3] = -frame[:, :3, :3] @ self.centres[cube], 1
        return frames.reshape(-1, 4, 4)

    def views(self, frames: np.ndarray) -> np.ndarray:
        """(n, 32, 32) float32 depth maps around the origin of (n, 4, 4) frames, NaN where there is no point."""
        return _splat(self.points, self.starts, self.centres, np.ascontiguousarray(frames))


@compiled
def _cloud(vertices: np.ndarray, faces: np.ndarray, areas: np.ndarray, scale: float) -> tuple[np.ndarray, ...]:
    density, most = scale**2 / _AREA_PER_POINT, np.inf
    if _total(areas, most) * density > _MOST_POINTS:  # in a whole room, the large triangles are the far walls
        most = max(_MOST_POINTS / len(areas), 0.4) / density
    points, keys = _sample(vertices, faces, areas, most, density, scale)
    points, keys, starts, centres = _by_cube(points, keys)
    relief, heights = _relief(centres, keys, starts), np.empty(len(keys))
    for cube in range(len(keys)):  # stray points count for less
        heights[cube] = -relief[cube, 3] * min(starts[cube + 1] - starts[cube], _FULL_CUBE)
    return points, keys, starts, centres, relief, np.argsort(heights)[: min(30 + len(keys) // 4, _MOST_BUMPS)]


@compiled(fastmath={"reassoc", "nnan"})
def _total(areas: np.ndarray, most: float) -> float:
    total = 0.0
    for face in range(len(areas)):
        total += min(areas[face], most)
    return total


@compiled
def _sample(
    vertices: np.ndarray, faces: np.ndarray, areas: np.ndarray, most: float, density: float, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Points on the triangles, which count for at `most` that area; at least one. Also the key of each one's cube."""
    # Each triangle leaves its number at the next point that is due, and the last to do so has that point.
    owners, due = np.full(int(_total(areas, most) * density) + 3, -1, np.int32), 1.0
    owners[0] = 0
    for face in range(len(faces)):
        owners[np.uint32(min(due, len(owners) - 1))] = face
        due += min(areas[face], most) * density
    points = np.empty((min(int(due), len(owners)), 3))
    keys, face = np.zeros(len(points), np.int64), 0
    for count in range(len(points)):
        face = max(face, owners[count])
        i, j, k = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        # Multiples of two irrational numbers spread evenly over each triangle, and give the same cloud every time.
        out, across = (count + 0.5) * 0.7548776662, (count + 0.5) * 0.5698402910
        out, across = np.sqrt(out - np.floor(out)), across - np.floor(across)
        for axis in range(3):
            a, b, c = vertices[i, axis], vertices[j, axis], vertices[k, axis]
            points[count, axis] = scale * (a + out * (b - a + across * (c - b)))
            cube = (points[count, axis] - points[0, axis]) * (1 / _CELL) + _KEY_SPAN // 2
            keys[count] = keys[count] * _KEY_SPAN + int(min(max(cube, 0.0), _KEY_SPAN - 1.0))
    return points, keys


@compiled
def _by_cube(points: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, ...]:
    """The points in the order of their `keys`; and each cube's key, first point and centre."""
    cubes, count = numbered(keys)
    sizes, cube_keys, fullest = np.zeros(count, np.int64), np.empty(count, np.int64), 0
    for point in range(len(points)):
        sizes[cubes[point]] += 1
        cube_keys[cubes[point]], fullest = keys[point], max(fullest, sizes[cubes[point]])
    least = (
        min(_FULL_CUBE, fullest) if count > _MOST_CUBES else 0
    )  # dust and far walls fill cubes thinly; a face does not
    order = np.array([cube for cube in np.argsort(cube_keys) if sizes[cube] >= least])
    starts, ranks = np.zeros(len(order) + 1, np.int64), np.full(count, -1)
    for rank in range(len(order)):
        starts[rank + 1], ranks[order[rank]] = starts[rank] + sizes[order[rank]], rank
    ordered, centres, ends = np.empty((starts[-1], 3)), np.zeros((len(order), 3)), starts.copy()
    for point in range(len(points)):
        at = ranks[cubes[point]]
        if at >= 0:
            for axis in range(3):
                ordered[ends[at], axis] = points[point, axis]
                centres[at, axis] += points[point, axis]
            ends[at] += 1
    for rank in range(len(order)):
        for axis in range(3):
            centres[rank, axis] /= sizes[order[rank]]
    return ordered, cube_keys[order], starts, centres


@compiled(fastmath=True, error_model="numpy")
def _relief(centres: np.ndarray, keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    relief, table = np.zeros((len(centres), 4)), np.empty((4, len(centres)))
    for cell in range(len(centres)):
        table[0, cell], table[1, cell], table[2, cell] = centres[cell, 0], centres[cell, 1], centres[cell, 2]
        table[3, cell] = starts[cell + 1] - starts[cell]
    reach = int(_BUMP_RADIUS / _CELL) + 1
    runs, near = np.zeros((2 * reach + 1, 2), np.int64), np.empty((4, len(centres)))
    gathered, count = -1, 0
    for cell in range(len(centres)):
        if keys[cell] // _KEY_SPAN != gathered:  # cubes that differ in z alone have the same runs
            gathered, count = keys[cell] // _KEY_SPAN, 0
            _advance_runs(keys, keys[cell], runs)
            for slab in range(len(runs)):
                for other in range(np.uint64(runs[slab, 0]), np.uint64(runs[slab, 1])):
                    for row in range(4):
                        near[row, np.uint64(count)] = table[row, other]
                    count += 1
        total = x = y = z = xx = xy = xz = yy = yz = zz = 0.0
        for at in range(count):
            i, j, k = table[0, cell] - near[0, at], table[1, cell] - near[1, at], table[2, cell] - near[2, at]
            weight = near[3, at] * (i * i + j * j + k * k < _BUMP_RADIUS**2)
            total += weight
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
        relief[cell, 3] = abs(height)
    return relief


@compiled(fastmath=True)
def _spin_images(
    centres: np.ndarray, keys: np.ndarray, starts: np.ndarray, relief: np.ndarray, cubes: np.ndarray
) -> np.ndarray:
    images, reach = np.zeros((len(cubes), 8, 8), np.float32), int(_SPIN_RADIUS / _CELL)
    runs = np.zeros((2 * reach + 1, 2), np.int64)
    for bump in np.argsort(cubes):
        cube = cubes[bump]
        _advance_runs(keys, keys[cube], runs)
        for slab in range(len(runs)):
            for other in range(np.uint64(runs[slab, 0]), np.uint64(runs[slab, 1])):
                x, y = centres[cube, 0] - centres[other, 0], centres[cube, 1] - centres[other, 1]
                z = centres[cube, 2] - centres[other, 2]
                squared = x * x + y * y + z * z
                if squared < _SPIN_RADIUS**2:
                    depth = x * relief[cube, 0] + y * relief[cube, 1] + z * relief[cube, 2]
                    # Bins are narrow near the bump, and each cube is shared among four of them.
                    ring = 6.99 * np.sqrt(max(squared - depth * depth, 0.0)) / _SPIN_RADIUS
                    layer = max(1.5 + 8.5 * depth / (abs(depth) + 37), 0.0)
                    row, column, weight = int(ring), int(layer), (starts[other + 1] - starts[other]) / (10 + 20 * ring)
                    out, back = ring - row, layer - column
                    images[bump, row, column] += weight * (1 - out) * (1 - back)
                    images[bump, row, column + 1] += weight * (1 - out) * back
                    images[bump, row + 1, column] += weight * out * (1 - back)
                    images[bump, row + 1, column + 1] += weight * out * back
    flat = images.ravel()
    for at in range(len(flat)):
        flat[at] = np.sqrt(flat[at])
    return flat.reshape(len(cubes), 64)


@compiled
def _advance_runs(keys: np.ndarray, key: int, runs: np.ndarray) -> None:
    """`runs` (2 reach + 1, 2) become, for each x within reach of a cube, the range of the cubes whose y is too.

    They start at 0, and only advance: so the cubes must be visited in order.
    """
    reach = len(runs) // 2
    for slab in range(len(runs)):
        for end in range(2):
            limit = (key // _KEY_SPAN + (slab - reach) * _KEY_SPAN - reach + end * len(runs)) * _KEY_SPAN
            at = np.uint64(runs[slab, end])
            while at < len(keys) and keys[at] < limit:
                at += np.uint64(1)
            runs[slab, end] = at


@compiled(fastmath={"contract"})
def _splat(points: np.ndarray, starts: np.ndarray, centres: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    # With a border, in which the points of cubes on the edge fall.
    border, drop = 8, 10.0  # a face reaches further below its nose than above
    side = COARSE + 2 * border
    depths = np.full((len(matrices), side, side), -np.inf, np.float32)
    for view in range(len(matrices)):
        m, image = matrices[view], depths[view].ravel()
        a, b, c, d = (
            m[0, 0] / COARSE_SPACING,
            m[0, 1] / COARSE_SPACING,
            m[0, 2] / COARSE_SPACING,
            m[0, 3] / COARSE_SPACING + side / 2,
        )
        e, f, g = m[1, 0] / COARSE_SPACING, m[1, 1] / COARSE_SPACING, m[1, 2] / COARSE_SPACING
        h, i, j, k, lift = (m[1, 3] + drop) / COARSE_SPACING + side / 2, m[2, 0], m[2, 1], m[2, 2], m[2, 3]
        reach = COARSE / 2 + 1.6
        for cell in range(len(centres)):
            x, y, z = centres[cell, 0], centres[cell, 1], centres[cell, 2]
            across, upward = a * x + b * y + c * z + d - side / 2, e * x + f * y + g * z + h - side / 2
            if abs(across) > reach or abs(upward) > reach or not -105 < i * x + j * y + k * z + lift < 45:
                continue
            for point in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                x, y, z = points[point, 0], points[point, 1], points[point, 2]
                place = np.uint64(int(e * x + f * y + g * z + h) * side + int(a * x + b * y + c * z + d))
                place = min(place, np.uint64(side * side - 1))
                image[place] = max(image[place], np.float32(i * x + j * y + k * z + lift))
    views = np.empty((len(matrices), COARSE, COARSE), np.float32)
    for view, row, column in np.ndindex(views.shape):
        depth = depths[view, border + row, border + column]
        views[view, row, column] = depth if depth > -np.inf else np.nan
    return views

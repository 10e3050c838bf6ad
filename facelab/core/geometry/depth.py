"""Depth maps: a face as heights over a grid, cleaned of spikes, holes and noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.matrices import moved
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform
from facelab.core.lazy import cached_property

BEHIND_THE_FACE = -110.0
"""Surface further back than this z (mm, face frame) is ears, neck, or the skull seen through a hole."""

_DENSITY_BLUR = 2.5  # mm
_ON_SURFACE = 6.0  # mm behind the map, within which a vertex is a sample of it


@dataclass(frozen=True, slots=True)
class Grid:
    """Pixel [row, column] lies at x = left + column * spacing, y = bottom + row * spacing."""

    left: float
    bottom: float
    spacing: float
    rows: int
    columns: int

    def points(self) -> np.ndarray:
        """(rows, columns, 2): x and y of each pixel."""
        row, column = np.indices((self.rows, self.columns))
        return np.dstack([self.left + column * self.spacing, self.bottom + row * self.spacing])

    @property
    def place(self) -> tuple[float, float, float]:
        """Left, bottom and pixels per mm, as compiled loops take them."""
        return float(self.left), float(self.bottom), 1 / self.spacing


FACE_GRID = Grid(left=-80, bottom=-100, spacing=1, rows=196, columns=161)
"""From below an open jaw to the hairline, in the face frame."""


@dataclass(frozen=True, eq=False)
class DepthMap:
    """`depth` (rows, columns) float32, NaN where there is none; `measured` is False there and in filled holes.

    `samples` (n, 3) are the scan's vertices, if it was made from one.
    """

    depth: np.ndarray
    measured: np.ndarray
    grid: Grid
    samples: np.ndarray | None = None

    @property
    def density(self) -> np.ndarray:
        """(rows, columns): samples a mm². It is low on the side that was turned from the sensor, and in its shadows."""
        assert self.samples is not None
        return _density(self.samples, self.depth, self.grid.place)

    @cached_property
    def planes(self) -> np.ndarray:
        """(rows, columns, 4) float32: each measured pixel's tangent plane n . p = d as (n, d); zeros elsewhere."""
        return _tangent_planes(self.depth, self.measured, self.grid.place)

    def sample(self, places: np.ndarray, *, filled: bool = False) -> np.ndarray:
        """(n, 3) surface points over (n, 2) places. z is NaN off the surface and, unless `filled`, in its holes."""
        places = np.ascontiguousarray(places[:, :2], np.float64)
        usable = np.isfinite(self.depth) if filled else self.measured
        return np.column_stack([places, _interpolate(self.depth, usable, self.grid.place, places)])

    def mesh(self) -> Mesh:
        """The surface as triangles that face +z."""
        index = np.arange(self.depth.size).reshape(self.depth.shape)
        a, b, c, d = (part.ravel() for part in (index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]))
        faces = np.concatenate([np.column_stack([a, b, c]), np.column_stack([a, c, d])])
        whole = Mesh(np.dstack([self.grid.points(), self.depth]).reshape(-1, 3), faces)
        return whole.select(np.isfinite(self.depth).ravel()[faces].all(1))[0]


def face_depth(
    mesh: Mesh,
    frame: Transform,
    *,
    smoothing: float = 1.0,
    grid: Grid = FACE_GRID,
    rounds: int = 0,
    covered: Callable[[np.ndarray], np.ndarray] | None = None,
) -> DepthMap:
    """The scan from the front of its `frame`: despiked, holes filled, smoothed by a Gaussian of `smoothing` mm.

    First each vertex is averaged with its neighbours for some `rounds`: a noisy scan that was turned folds over itself
    when seen from the front. Where `covered` is true of (n, 3) points in the frame, the surface counts as a hole.
    """
    points, faces = _over_grid(mesh.vertices, mesh.faces, frame.matrix, grid.place, grid.rows, grid.columns)
    for _ in range(rounds):
        points = _averaged(points, faces)
    depth, _ = rasterize(points, faces, (grid.left, grid.bottom), grid.spacing, (grid.rows, grid.columns))
    if covered:
        seen = depth > BEHIND_THE_FACE
        depth[seen] = np.where(covered(np.column_stack([grid.points()[seen], depth[seen]])), np.nan, depth[seen])
    depth, measured = _finished(depth, smoothing / grid.spacing)
    return DepthMap(depth, measured, grid, points)


@compiled
def _finished(depth: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The `depth` and `measured` of a `DepthMap`, from what was rasterized."""
    measured = depth > BEHIND_THE_FACE
    depth = _fill_holes(depth, measured)
    if sigma > 0:
        depth = smooth(depth, sigma)
    return depth, measured & (depth == depth)


@compiled(error_model="numpy")
def smooth(depth: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of `sigma` pixels. The rim becomes NaN: a lopsided average would shift a slope."""
    flat = depth.ravel()
    known, heights = np.empty(len(flat), np.float32), np.empty(len(flat), np.float32)
    for at in range(len(flat)):
        known[at], heights[at] = np.isfinite(flat[at]), flat[at] if np.isfinite(flat[at]) else 0
    weights, totals = blur(known.reshape(depth.shape), sigma).ravel(), blur(heights.reshape(depth.shape), sigma).ravel()
    for at in range(len(flat)):
        totals[at] = totals[at] / weights[at] if weights[at] > 0.9 else np.nan
    return totals.reshape(depth.shape)


@compiled(fastmath=True)
def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """A finite float32 image convolved with a Gaussian of `sigma` pixels, taking zeros beyond its edge."""
    rows, columns = image.shape
    reach, total = int(np.ceil(2.5 * sigma)), 0.0
    taps = np.empty(2 * reach + 1, np.float32)
    for shift in range(len(taps)):
        taps[shift] = np.exp(-0.5 * ((shift - reach) / sigma) ** 2)
        total += taps[shift]
    for shift in range(len(taps)):
        taps[shift] /= total
    blurred = np.zeros((rows, columns), np.float32)
    line = np.zeros(columns + 2 * reach, np.float32)
    middle = line[reach:]
    for row in range(rows):
        for column in range(columns):
            middle[column] = 0
        for other in range(max(0, row - reach), min(rows, row + reach + 1)):
            tap, source = taps[other - row + reach], image[other]
            for column in range(columns):
                middle[column] += tap * source[column]
        target = blurred[row]
        for shift in range(len(taps)):
            tap, source = taps[shift], line[shift:]
            for column in range(columns):
                target[column] += tap * source[column]
    return blurred


@compiled(fastmath=True)
def _over_grid(
    vertices: np.ndarray,
    faces: np.ndarray,
    matrix: np.ndarray,
    place: tuple[float, float, float],
    rows: int,
    columns: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices moved by `matrix` and despiked, and the faces that do not lie wholly beyond one side of the grid."""
    left, bottom, density = place
    points, beyond = moved(vertices, matrix), np.empty(len(vertices), np.uint8)
    flat = points.ravel()
    for vertex in range(len(vertices)):
        x, y, z = flat[3 * vertex], flat[3 * vertex + 1], flat[3 * vertex + 2]
        column, row = (x - left) * density, (y - bottom) * density
        sides = (column < -1) + 2 * (column > columns) + 4 * (row < -1) + 8 * (row > rows)
        beyond[vertex] = sides + 16 * (z < BEHIND_THE_FACE)
    kept, count = np.empty_like(faces), 0
    for face in range(len(faces)):
        i, j, k = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        kept[count, 0], kept[count, 1], kept[count, 2] = i, j, k
        count += beyond[i] & beyond[j] & beyond[k] == 0
    return _without_spikes(points, kept[:count]), kept[:count]


@compiled(fastmath=True)
def _without_spikes(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Moves each vertex that stands further from its ring of neighbours than the ring is wide into the ring."""
    rings = np.zeros((len(points), 5), np.float32)  # sums of the edges' x, y, z and squared length, and their count
    for face in range(len(faces)):
        i, j, k = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        a, b, c = _single(points, i), _single(points, j), _single(points, k)
        # Each neighbour of an inner vertex follows it in exactly one triangle.
        _add_edge(rings, i, a, b)
        _add_edge(rings, j, b, c)
        _add_edge(rings, k, c, a)
    for centre in range(len(points)):
        if rings[centre, 4] >= 4:
            share = 1 / rings[centre, 4]
            x, y, z = rings[centre, 0] * share, rings[centre, 1] * share, rings[centre, 2] * share
            # The mean squared edge is the squared offset from the ring's middle plus the ring's squared radius.
            if 2 * (x * x + y * y + z * z) > rings[centre, 3] * share:
                points[centre, 0] += x
                points[centre, 1] += y
                points[centre, 2] += z
    return points


@compiled(inline="always")
def _single(points: np.ndarray, vertex: int) -> tuple[np.float32, ...]:
    return np.float32(points[vertex, 0]), np.float32(points[vertex, 1]), np.float32(points[vertex, 2])


@compiled(inline="always")
def _add_edge(rings: np.ndarray, vertex: int, start: tuple[np.float32, ...], end: tuple[np.float32, ...]) -> None:
    x, y, z = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    rings[vertex, 0] += x
    rings[vertex, 1] += y
    rings[vertex, 2] += z
    rings[vertex, 3] += x * x + y * y + z * z
    rings[vertex, 4] += np.float32(1)


@compiled(fastmath=True)
def _averaged(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Moves each vertex to the mean middle of its triangles."""
    sums = np.zeros((len(points), 4))
    for face in range(len(faces)):
        i, j, k = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        for axis in range(4):
            total = points[i, axis] + points[j, axis] + points[k, axis] if axis < 3 else 3.0
            sums[i, axis] += total
            sums[j, axis] += total
            sums[k, axis] += total
    for vertex in range(len(points)):
        if sums[vertex, 3] > 0:
            for axis in range(3):
                points[vertex, axis] = sums[vertex, axis] / sums[vertex, 3]
    return points


@compiled
def _density(points: np.ndarray, depth: np.ndarray, place: tuple[float, float, float]) -> np.ndarray:
    left, bottom, density = place
    counts = np.zeros(depth.shape, np.float32)
    for point in range(len(points)):
        x, y = (points[point, 0] - left) * density + 0.5, (points[point, 1] - bottom) * density + 0.5
        if 0 <= x < depth.shape[1] and 0 <= y < depth.shape[0]:
            counts[int(y), int(x)] += density**2 * (depth[int(y), int(x)] - points[point, 2] < _ON_SURFACE)
    return blur(counts, _DENSITY_BLUR * density)


@compiled
def _fill_holes(depth: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Bridges each gap along its row and its column, the shorter bridge counting more. The outside stays NaN."""
    rows, columns = depth.shape
    total, weight = np.zeros(rows * columns, np.float32), np.zeros(rows * columns, np.float32)
    heights, known = depth.reshape(-1), measured.reshape(-1)
    for lines, line_step, length, step in ((rows, columns, columns, 1), (columns, 1, rows, columns)):
        for line in range(lines):
            last = -1
            for pixel in range(line * line_step, line * line_step + length * step, step):
                if known[pixel]:
                    if 0 <= last < pixel - step:
                        trust = (step / (pixel - last)) ** 2
                        slope = (heights[pixel] - heights[last]) / (pixel - last)
                        for gap in range(last + step, pixel, step):
                            total[gap] += trust * (heights[last] + slope * (gap - last))
                            weight[gap] += trust
                    last = pixel
    for pixel in range(rows * columns):
        if known[pixel]:
            total[pixel] = heights[pixel]
        else:
            total[pixel] = total[pixel] / weight[pixel] if weight[pixel] > 0 else np.nan
    return total.reshape(rows, columns)


@compiled(error_model="numpy")
def _tangent_planes(depth: np.ndarray, measured: np.ndarray, place: tuple[float, float, float]) -> np.ndarray:
    left, bottom, density = np.float32(place[0]), np.float32(place[1]), np.float32(place[2])
    rows, columns = depth.shape
    planes, line = np.zeros((rows, columns, 4), np.float32), np.empty((4, columns), np.float32)
    one, half, spacing = np.float32(1), density / np.float32(2), np.float32(1) / density
    for row in range(1, rows - 1):
        y = bottom + np.float32(row) * spacing
        for before in range(columns - 2):  # without a branch, so that it runs on vector units
            column = before + 1
            across = (depth[row, before] - depth[row, before + 2]) * half
            upward = (depth[row - 1, column] - depth[row + 1, column]) * half
            forward = one / np.sqrt(across * across + upward * upward + one)
            offset = across * (left + np.float32(column) * spacing) + upward * y + depth[row, column]
            line[0, column], line[1, column], line[2, column] = across * forward, upward * forward, forward
            line[3, column] = offset * forward
        for column in range(1, columns - 1):
            # A cliff is an overhang or the edge of a shadow, not a surface. NaN fails the test too.
            if measured[row, column] and line[2, column] > 0.2:
                for part in range(4):
                    planes[row, column, part] = line[part, column]
    return planes


@compiled
def _interpolate(
    depth: np.ndarray, usable: np.ndarray, place: tuple[float, float, float], places: np.ndarray
) -> np.ndarray:
    left, bottom, density = place
    heights = np.full(len(places), np.nan)
    for point in range(len(places)):
        x, y = (places[point, 0] - left) * density, (places[point, 1] - bottom) * density
        if 0 <= x < depth.shape[1] - 1 and 0 <= y < depth.shape[0] - 1 and usable[int(y + 0.5), int(x + 0.5)]:
            row, column = int(y), int(x)
            right, up = x - column, y - row
            below = depth[row, column] * (1 - right) + depth[row, column + 1] * right
            above = depth[row + 1, column] * (1 - right) + depth[row + 1, column + 1] * right
            heights[point] = below * (1 - up) + above * up
    return heights

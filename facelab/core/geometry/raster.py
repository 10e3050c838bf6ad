"""A z-buffer: what a viewer on +z sees of a mesh.

Most of a scan's triangles cover one pixel or none, and which is as good as random. So the loops here write to lists and
advance by 0 or 1, where a branch would be mispredicted.
"""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.matrices import moved
from facelab.core.geometry.transform import Transform

_EDGE = 1e-9  # pixels exactly on a shared edge must not fall between its two triangles
_LOW_HALF = 0xFFFFFFFF
_FRAGMENT = np.dtype([("depth", "f4"), ("pixel", "u4"), ("face", "i4")], align=True)
_BATCH = 1024  # fragments
_POINTS = 4096  # moved at a time, so that a dense scan is not copied whole


def rasterize(
    points: np.ndarray,
    faces: np.ndarray,
    origin: tuple[float, float],
    spacing: float,
    shape: tuple[int, int],
    frame: Transform | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The largest z over each pixel (float32, NaN where there is no surface) and the face that gives it (or -1).

    Pixel [row, column] lies at x = origin[0] + column * spacing, y = origin[1] + row * spacing, in `frame` if given.
    """
    points, faces = np.ascontiguousarray(points, np.float64), np.ascontiguousarray(faces, np.int32)
    place = float(origin[0]), float(origin[1]), 1 / spacing
    return z_buffer(points, faces, (frame or Transform()).matrix, place, *shape)


@compiled(error_model="numpy")
def z_buffer(
    points: np.ndarray,
    faces: np.ndarray,
    matrix: np.ndarray,
    place: tuple[float, float, float],
    rows: int,
    columns: int,
) -> tuple[np.ndarray, np.ndarray]:
    """`rasterize` for compiled loops. `place` is the origin, and the pixels in a unit of length."""
    x, y, z, cells = _in_pixels(points, matrix, place, rows, columns)
    depth, seen = np.full(rows * columns, np.nan, np.float32), np.full(rows * columns, -1, np.int32)
    corners, fragments, count = faces.ravel().view(np.uint32), np.empty(_BATCH, _FRAGMENT), np.uint32(0)
    for face in _across_lines(corners, cells):
        i, j, k = corners[3 * face], corners[3 * face + 1], corners[3 * face + 2]
        first, last = _lines_between(cells[i] & _LOW_HALF, cells[j] & _LOW_HALF, cells[k] & _LOW_HALF)
        row, last_row = _lines_between(cells[i] >> 32, cells[j] >> 32, cells[k] >> 32)
        ax, ay, az = x[i], y[i], z[i]
        bx, by, bz, cx, cy, cz = x[j] - ax, y[j] - ay, z[j] - az, x[k] - ax, y[k] - ay, z[k] - az
        area = bx * cy - cx * by
        if abs(area) < 1e-12:
            continue
        per_area, column = 1 / area, first
        while row <= last_row:
            u, v = ((column - ax) * cy - cx * (row - ay)) * per_area, (bx * (row - ay) - (column - ax) * by) * per_area
            fragment = fragments[count]
            fragment.depth, fragment.pixel, fragment.face = az + u * bz + v * cz, row * columns + column, face
            count += np.uint32(min(u, v, 1 - u - v) >= -_EDGE)
            if count == _BATCH:
                _keep_nearest(fragments, depth, seen)
                count = np.uint32(0)
            row, column = (row, column + 1) if column < last else (row + 1, first)
    _keep_nearest(fragments[:count], depth, seen)
    return depth.reshape(rows, columns), seen.reshape(rows, columns)


@compiled
def _in_pixels(
    points: np.ndarray, matrix: np.ndarray, place: tuple[float, float, float], rows: int, columns: int
) -> tuple[np.ndarray, ...]:
    """Each point's x and y in pixels, its z, and its `_cell` along y and along x as the halves of one number."""
    left, bottom, density = place
    x, y, z, cells = (
        np.empty(len(points)),
        np.empty(len(points)),
        np.empty(len(points)),
        np.empty(len(points), np.int64),
    )
    for start in range(0, len(points), _POINTS):
        part = slice(start, start + _POINTS)
        flat, xs, ys, zs, halves = moved(points[part], matrix).ravel(), x[part], y[part], z[part], cells[part]
        for at in range(len(xs)):
            column, row = (flat[3 * at] - left) * density, (flat[3 * at + 1] - bottom) * density
            xs[at], ys[at], zs[at] = column, row, flat[3 * at + 2]
            halves[at] = _cell(row, rows) << 32 | _cell(column, columns)
    return x, y, z, cells


@compiled
def _cell(place: float, lines: int) -> int:
    """2 n + 1 on the line of pixels n, and 2 n just before it. NaN goes before all."""
    place = min(place if place > -0.5 else -0.5, lines - 0.5)
    return int(np.ceil(place - _EDGE) + np.floor(place + _EDGE) + 1)


@compiled
def _lines_between(a: int, b: int, c: int) -> tuple[int, int]:
    """The first and last line of pixels between three cells."""
    return min(a, b, c) >> 1, (max(a, b, c) - 1) >> 1


@compiled
def _across_lines(corners: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The triangles that reach both a row and a column of pixels."""
    found, count = np.empty(len(corners) // 3, np.uint32), np.uint32(0)
    for face in range(len(found)):
        i, j, k = corners[3 * face], corners[3 * face + 1], corners[3 * face + 2]
        apart = (cells[i] ^ cells[j]) | (cells[i] ^ cells[k])
        found[count] = face
        count += np.uint32((apart & _LOW_HALF != 0) & (apart > _LOW_HALF))
    return found[:count]


@compiled
def _keep_nearest(fragments: np.ndarray, depth: np.ndarray, seen: np.ndarray) -> None:
    for fragment in fragments:
        if not depth[fragment.pixel] >= fragment.depth:
            depth[fragment.pixel], seen[fragment.pixel] = fragment.depth, fragment.face

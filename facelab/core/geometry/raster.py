"""A z-buffer: what a viewer on +z sees of a mesh."""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.transform import Transform

_EDGE = 1e-9  # pixels exactly on a shared edge must not fall between its two triangles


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
    matrix = frame.matrix if frame else np.eye(4)
    return _rasterize(points, faces, matrix, float(origin[0]), float(origin[1]), 1 / spacing, *shape)


@compiled(error_model="numpy")
def _rasterize(
    points: np.ndarray,
    faces: np.ndarray,
    m: np.ndarray,
    left: float,
    bottom: float,
    density: float,
    rows: int,
    columns: int,
) -> tuple[np.ndarray, np.ndarray]:
    # Each vertex in pixels, and the first column and row not before it and the last ones not after it.
    places, bounds = np.empty((len(points), 3)), np.empty((len(points), 4), np.int32)
    for vertex in range(len(points)):
        a, b, c = points[vertex, 0], points[vertex, 1], points[vertex, 2]
        x = (m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3] - left) * density
        y = (m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3] - bottom) * density
        places[vertex, 0], places[vertex, 1] = x, y
        places[vertex, 2] = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
        x, y = min(x if x > -1 else -1.0, columns), min(y if y > -1 else -1.0, rows)  # NaN goes outside
        bounds[vertex, 0], bounds[vertex, 1] = max(np.ceil(x - _EDGE), 0), max(np.ceil(y - _EDGE), 0)
        bounds[vertex, 2], bounds[vertex, 3] = min(np.floor(x + _EDGE), columns - 1), min(np.floor(y + _EDGE), rows - 1)
    depth, seen = np.full(rows * columns, np.nan, np.float32), np.full(rows * columns, -1, np.int32)
    for face in range(len(faces)):
        i, j, k = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        first, row = min(bounds[i, 0], bounds[j, 0], bounds[k, 0]), min(bounds[i, 1], bounds[j, 1], bounds[k, 1])
        last, last_row = max(bounds[i, 2], bounds[j, 2], bounds[k, 2]), max(bounds[i, 3], bounds[j, 3], bounds[k, 3])
        if min(last - first, last_row - row) < 0:
            continue
        ax, ay, az = places[i, 0], places[i, 1], places[i, 2]
        bx, by, cx, cy = places[j, 0] - ax, places[j, 1] - ay, places[k, 0] - ax, places[k, 1] - ay
        area = bx * cy - cx * by
        if abs(area) < 1e-12:
            continue
        per_area, column = 1 / area, first
        while row <= last_row:  # one loop, not two: most triangles have one pixel, and each loop's end is mispredicted
            u, v = ((column - ax) * cy - cx * (row - ay)) * per_area, (bx * (row - ay) - (column - ax) * by) * per_area
            if min(u, v, 1 - u - v) >= -_EDGE:
                z, pixel = az + u * (places[j, 2] - az) + v * (places[k, 2] - az), np.uint32(row * columns + column)
                if not depth[pixel] >= z:
                    depth[pixel], seen[pixel] = z, face
            row, column = (row, column + 1) if column < last else (row + 1, first)
    return depth.reshape(rows, columns), seen.reshape(rows, columns)

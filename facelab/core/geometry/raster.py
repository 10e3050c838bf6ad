"""A z-buffer: what a viewer on +z sees of a mesh."""

import numpy as np

from facelab.core.compiled import compiled


def rasterize(
    points: np.ndarray, faces: np.ndarray, origin: tuple[float, float], spacing: float, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The largest z over each pixel (float32, NaN where there is no surface) and the face that gives it (or -1).

    Pixel [row, column] lies at x = origin[0] + column * spacing, y = origin[1] + row * spacing.
    """
    points, faces = np.ascontiguousarray(points, np.float64), np.ascontiguousarray(faces, np.int32)
    return _rasterize(points, faces, float(origin[0]), float(origin[1]), 1 / spacing, *shape)


@compiled
def _rasterize(
    points: np.ndarray, faces: np.ndarray, left: float, bottom: float, density: float, rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    depth = np.full((rows, columns), np.nan, np.float32)
    seen = np.full((rows, columns), -1, np.int32)
    edge = 1e-9  # pixels exactly on a shared edge must not fall between its two triangles
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, bx, cx = (points[a, 0] - left) * density, (points[b, 0] - left) * density, (points[c, 0] - left) * density
        first_column = int(np.ceil(max(0.0, min(ax, bx, cx) - edge)))
        last_column = int(np.floor(min(columns - 1.0, max(ax, bx, cx) + edge)))
        if first_column > last_column:
            continue
        ay, by = (points[a, 1] - bottom) * density, (points[b, 1] - bottom) * density
        cy = (points[c, 1] - bottom) * density
        first_row = int(np.ceil(max(0.0, min(ay, by, cy) - edge)))
        last_row = int(np.floor(min(rows - 1.0, max(ay, by, cy) + edge)))
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if first_row > last_row or abs(area) < 1e-12:
            continue
        per_area = 1 / area
        for row in range(first_row, last_row + 1):
            for column in range(first_column, last_column + 1):
                u = ((column - ax) * (cy - ay) - (cx - ax) * (row - ay)) * per_area
                v = ((bx - ax) * (row - ay) - (column - ax) * (by - ay)) * per_area
                if u >= -edge and v >= -edge and u + v <= 1 + edge:
                    z = points[a, 2] + u * (points[b, 2] - points[a, 2]) + v * (points[c, 2] - points[a, 2])
                    if not depth[row, column] >= z:
                        depth[row, column], seen[row, column] = z, face
    return depth, seen

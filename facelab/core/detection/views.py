"""The fine frontal depth map that landmarks are read from, and the part of a scan that it needs."""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.matrices import moved
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE

AVERAGE = average_landmarks().positions(MANUAL)

FINE = (112, 80)  # rows, columns: from under an open jaw to above the brows
FINE_SPACING = 1.5
FINE_ORIGIN = (-59.25, -106.0)  # symmetric in x, so that flipping the columns mirrors the face

FINE_PLACE = (*FINE_ORIGIN, 1 / FINE_SPACING)

_BOX_CENTRE, _BOX_REACH = np.array([0.0, -25, -35]), np.array([90.0, 115, 75])
FRAME_WEIGHTS = np.array([1.0 if label in STABLE else 0.3 if label == "chin" else 0.15 for label in MANUAL])


def standard_frame(points: np.ndarray) -> Transform:
    """The face frame of the 20 `points`, scaled so that the face has the average size."""
    return fit_similarity(points, AVERAGE, FRAME_WEIGHTS)


def face_part(mesh: Mesh, frame: Transform) -> Mesh:
    """The mesh moved into `frame`, with all its vertices but only the triangles around the face.

    What hangs well in front of the face is left out.
    """
    return Mesh(*_within_box(mesh.vertices, mesh.faces, frame.matrix))


def fine_view(part: Mesh, frame: Transform | None = None, margin: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The depth map of `part` as `frame` shows it, and each pixel's triangle, with `margin` more pixels all round."""
    left, bottom = (edge - margin * FINE_SPACING for edge in FINE_ORIGIN)
    shape = (FINE[0] + 2 * margin, FINE[1] + 2 * margin)
    return rasterize(part.vertices, part.faces, (left, bottom), FINE_SPACING, shape, frame)


def pixel_values(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """What an image over the fine view, of any resolution, holds at (n, 3) points. Its edges go on for ever."""
    return image.take(pixels_at(np.ascontiguousarray(points, np.float64), *image.shape))


@compiled(nogil=False)
def pixels_at(points: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The flat indices that `pixel_values` reads."""
    pixels = np.empty(len(points), np.int64)
    for at in range(len(points)):
        x = ((points[at, 0] - FINE_ORIGIN[0]) / FINE_SPACING + 0.5) * (rows / FINE[0])
        y = ((points[at, 1] - FINE_ORIGIN[1]) / FINE_SPACING + 0.5) * (rows / FINE[0])
        pixels[at] = int(min(y if y > 0 else 0, rows - 1)) * columns + int(min(x if x > 0 else 0, columns - 1))
    return pixels


@compiled
def _within_box(vertices: np.ndarray, faces: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points, inside = moved(vertices, matrix), np.empty(len(vertices), np.uint8)
    flat = points.ravel()
    for at in range(len(inside)):
        x, y, z = flat[3 * at] - _BOX_CENTRE[0], flat[3 * at + 1] - _BOX_CENTRE[1], flat[3 * at + 2] - _BOX_CENTRE[2]
        inside[at] = (abs(x) < _BOX_REACH[0]) & (abs(y) < _BOX_REACH[1]) & (abs(z) < _BOX_REACH[2])
    kept, count = np.empty_like(faces), np.uint32(0)
    for face in range(len(faces)):
        kept[count, 0], kept[count, 1], kept[count, 2] = faces[face, 0], faces[face, 1], faces[face, 2]
        count += inside[np.uint32(faces[face, 0])]
    return points, kept[:count]

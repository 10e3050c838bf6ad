"""The fine frontal depth map that landmarks are read from, and the part of a scan that it needs."""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE

AVERAGE = average_landmarks().positions(MANUAL)

FINE = (112, 80)  # rows, columns: from under an open jaw to above the brows
FINE_SPACING = 1.5
FINE_ORIGIN = (-59.25, -106.0)  # symmetric in x, so that flipping the columns mirrors the face

_BOX_CENTRE, _BOX_REACH = np.array([0.0, -25, -35]), np.array([90.0, 115, 75])
_FRAME_WEIGHTS = np.array([1.0 if label in STABLE else 0.3 if label == "chin" else 0.15 for label in MANUAL])


def standard_frame(points: np.ndarray) -> Transform:
    """The face frame of the 20 `points`, scaled so that the face has the average size."""
    return fit_similarity(points, AVERAGE, _FRAME_WEIGHTS)


def face_part(mesh: Mesh, frame: Transform) -> tuple[Mesh, np.ndarray]:
    """The triangles around the face, moved into `frame`, and where their vertices stand in `mesh`.

    What hangs well in front of the face is left out.
    """
    points, faces, kept = _within_box(mesh.vertices, mesh.faces, frame.matrix)
    return Mesh(points, faces), kept


def fine_view(part: Mesh, frame: Transform, margin: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The depth map of `part` as `frame` shows it, and each pixel's triangle, with `margin` more pixels all round."""
    left, bottom = (edge - margin * FINE_SPACING for edge in FINE_ORIGIN)
    shape = (FINE[0] + 2 * margin, FINE[1] + 2 * margin)
    return rasterize(part.vertices, part.faces, (left, bottom), FINE_SPACING, shape, frame)


def pixel_values(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """What an image over the fine view, of any resolution, holds at (n, 3) points. Its edges go on for ever."""
    places = ((points[:, :2] - FINE_ORIGIN) / FINE_SPACING + 0.5) * (len(image) / FINE[0])
    columns, rows = np.clip(np.nan_to_num(places), 0, np.array(image.shape[::-1]) - 1).astype(int).T
    return image[rows, columns]


@compiled
def _within_box(vertices: np.ndarray, faces: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, ...]:
    points, inside = np.empty_like(vertices), np.ones(len(vertices), np.bool_)
    for vertex in range(len(vertices)):
        x, y, z = vertices[vertex, 0], vertices[vertex, 1], vertices[vertex, 2]
        for axis in range(3):
            points[vertex, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]
            inside[vertex] &= abs(points[vertex, axis] - _BOX_CENTRE[axis]) < _BOX_REACH[axis]
    numbers, kept = np.full(len(vertices), -1, np.int32), np.empty(len(vertices), np.int32)
    moved, triangles, count, size = np.empty_like(vertices), np.empty_like(faces), 0, 0
    for face in range(len(faces)):
        if inside[faces[face, 0]]:
            for corner in range(3):
                vertex = faces[face, corner]
                if numbers[vertex] < 0:
                    numbers[vertex], kept[count] = count, vertex
                    for axis in range(3):
                        moved[count, axis] = points[vertex, axis]
                    count += 1
                triangles[size, corner] = numbers[vertex]
            size += 1
    return moved[:count], triangles[:size], kept[:count]

"""The fine frontal depth map that landmarks are read from, and the part of a scan that it needs."""

import numpy as np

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


def face_part(mesh: Mesh, frame: Transform) -> Mesh:
    """The triangles around the face, moved into `frame`. What hangs well in front of the face is left out."""
    points = frame(mesh.vertices)
    inside = np.ones(len(points), bool)
    for axis in range(3):
        inside &= np.abs(points[:, axis] - _BOX_CENTRE[axis]) < _BOX_REACH[axis]
    return Mesh(points, mesh.faces).select(inside[mesh.faces[:, 0]])[0]


def fine_view(part: Mesh, frame: Transform, margin: int = 0) -> np.ndarray:
    """The depth map of `part` as `frame` shows it, with `margin` more pixels on each side."""
    left, bottom = (edge - margin * FINE_SPACING for edge in FINE_ORIGIN)
    shape = (FINE[0] + 2 * margin, FINE[1] + 2 * margin)
    return rasterize(frame(part.vertices), part.faces, (left, bottom), FINE_SPACING, shape)[0]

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
_MOST_TRIANGLES = 200_000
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


def light(part: Mesh) -> Mesh:
    """`part` with no more detail than a fine view shows, so that drawing it again and again is quick."""
    return part if len(part.faces) <= _MOST_TRIANGLES else clustered(part, 1.0)


def around(part: Mesh, points: np.ndarray) -> Mesh:
    """Of a dense `part`, only the triangles that lie within a few mm of the points in x and y; any other, whole."""
    if len(part.faces) <= _MOST_TRIANGLES:
        return part
    x, y = (np.arange(-128, 128) - points[:, axis, None] for axis in range(2))
    near = (x[:, :, None] ** 2 + y[:, None] ** 2 < 6**2).any(0)
    column, row = (np.clip(part.vertices[:, axis] + 128.5, 0, 255).astype(np.uint8) for axis in range(2))
    return part.select(near[column, row][part.faces[:, 0]])[0]


def clustered(mesh: Mesh, cell: float) -> Mesh:
    """The mesh with all vertices in one cube of side `cell` merged at their mean."""
    keys = cell_keys(mesh.vertices, cell)
    # Neighbours in a file are mostly neighbours in space, so sorting only the first of each run saves most of the work.
    changes = np.r_[True, keys[1:] != keys[:-1]]
    cluster = np.unique(keys[changes], return_inverse=True)[1].astype(np.int32)[np.cumsum(changes) - 1]
    sums = np.column_stack([np.bincount(cluster, mesh.vertices[:, axis]) for axis in range(3)])
    faces = cluster[mesh.faces]
    whole = (faces[:, 0] != faces[:, 1]) & (faces[:, 1] != faces[:, 2]) & (faces[:, 2] != faces[:, 0])
    return Mesh(sums / np.bincount(cluster)[:, None], faces[whole])


KEY_SPAN = 1 << 20


def cell_keys(points: np.ndarray, cell: float) -> np.ndarray:
    """One integer for the cube that each point lies in, ordered by x, then y, then z."""
    keys = np.zeros(len(points), np.int64)
    for axis in range(3):
        keys *= KEY_SPAN
        keys += np.clip(points[:, axis] / cell + KEY_SPAN // 2, 0, KEY_SPAN - 1).astype(np.int64)
    return keys


def fine_view(part: Mesh, frame: Transform, margin: int = 0) -> np.ndarray:
    """The depth map of `part` as `frame` shows it, with `margin` more pixels on each side."""
    left, bottom = (edge - margin * FINE_SPACING for edge in FINE_ORIGIN)
    shape = (FINE[0] + 2 * margin, FINE[1] + 2 * margin)
    return rasterize(frame(part.vertices), part.faces, (left, bottom), FINE_SPACING, shape)[0]

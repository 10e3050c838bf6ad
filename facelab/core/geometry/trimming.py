"""Choosing the triangles of a scan to leave out. Each function returns an (m,) mask of them."""

import numpy as np

from facelab.core.geometry.mesh import Mesh, triangle_areas
from facelab.core.geometry.repair import connected_pieces

# An ellipsoid in the face frame, for a face of average size: from the hairline to under the chin, back to the ears.
_FACE_CENTRE, _FACE_RADII = np.array([0, 4, -44.0]), np.array([92, 116, 72.0])


def touching(mesh: Mesh, vertices: np.ndarray) -> np.ndarray:
    """The triangles that have a corner among the vertices of an (n,) mask."""
    corners = vertices[mesh.faces]
    return corners[:, 0] | corners[:, 1] | corners[:, 2]


def off_face(mesh: Mesh) -> np.ndarray:
    """Of a mesh in the face frame, scaled to the average face: all that reaches beyond the face."""
    return touching(mesh, (((mesh.vertices - _FACE_CENTRE) / _FACE_RADII) ** 2).sum(1) > 1)


def smaller_pieces(mesh: Mesh, trimmed: np.ndarray) -> np.ndarray:
    """All but the connected piece with the largest area, of what is not `trimmed` already."""
    kept = mesh.faces[~trimmed]
    pieces = connected_pieces(kept, len(mesh.vertices))
    largest = np.bincount(pieces[kept[:, 0]], triangle_areas(mesh.vertices, kept)).argmax()
    return pieces[mesh.faces[:, 0]] != largest

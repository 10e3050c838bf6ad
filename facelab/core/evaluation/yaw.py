"""Where the scanner stood, told from the scan itself, since a file's axes may point anywhere."""

import numpy as np

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform

_FACE_RADIUS = 110.0  # mm from the nose tip
_TRIANGLES = 4000


def scanner_direction(mesh: Mesh, frame: Transform) -> np.ndarray:
    """(3,) unit vector in the face frame, from the face towards the scanner.

    A range scan's triangles all look equally large from where it was taken. For any other mesh, the same least-squares
    fit gives the direction that most of its surface faces.
    """
    corners = frame(mesh.vertices[mesh.faces[:: max(1, len(mesh.faces) // _TRIANGLES)]])
    corners = corners[np.linalg.norm(corners[:, 0], axis=1) < _FACE_RADIUS]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    direction = np.linalg.lstsq(areas, np.ones(len(areas)), rcond=None)[0]
    if not direction.any():
        return np.array([0.0, 0.0, 1.0])
    return direction / np.copysign(np.linalg.norm(direction), direction[2])


def estimate_yaw(mesh: Mesh, frame: Transform) -> float:
    """Degrees that the face was turned from the scanner; positive towards the subject's left."""
    x, _, z = scanner_direction(mesh, frame)
    return float(np.degrees(np.arctan2(-x, z)))

"""Rebuild resources/generic_face.npz, the face that `warp` deforms: python -m training.generic_face"""

import numpy as np

from facelab.core.geometry.depth import DepthMap, face_depth
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import MANUAL
from facelab.core.matching.warp import CONTROL_POINTS, CROP_OFFSET, CROP_RADIUS
from facelab.core.resources import resource
from facelab.core.simulation.face import make_face

STEP = 9.0  # mm between control points, seen from the front
MARGIN = 6.0  # mm that points keep from the crop's edge, so that they still lie over a face of another shape


def within_crop(points: np.ndarray, margin: float) -> np.ndarray:
    return np.linalg.norm(points - CROP_OFFSET, axis=1) < CROP_RADIUS - margin


def control_points(depth: DepthMap) -> np.ndarray:
    """The points of a symmetric hexagonal lattice that are nearest to the bridge of the nose."""
    row, column = np.mgrid[-12:13, 0:10].reshape(2, -1)
    lattice = depth.sample(np.c_[(column + 0.5 * (row % 2)) * STEP, row * STEP * np.sqrt(0.75)])
    lattice = lattice[within_crop(lattice, MARGIN)]
    chosen: list[np.ndarray] = []
    for point in lattice[np.argsort(np.linalg.norm(lattice - [0, 25, -20], axis=1))]:
        both = [point, point * [-1, 1, 1]] if point[0] else [point]
        if len(chosen) + len(both) <= CONTROL_POINTS:
            chosen += both
    return np.array(chosen)


def steady_points(depth: DepthMap) -> np.ndarray:
    """A grid over the forehead, eyes and nose."""
    points = depth.sample(np.mgrid[-60:61:4, -70:70:4].reshape(2, -1).T)
    x, y, _ = points.T
    return points[within_crop(points, MARGIN) & ((y > 10) | ((np.abs(x) < 18) & (y > -14)))]


def main() -> None:
    mesh, _, landmarks = make_face(spacing=1.5)
    face, _ = mesh.select(within_crop(mesh.vertices, 0)[mesh.faces].any(1))
    # The vertices just outside are drawn in to the sphere, for a clean edge.
    offsets = face.vertices - CROP_OFFSET
    vertices = CROP_OFFSET + offsets * np.minimum(CROP_RADIUS / np.linalg.norm(offsets, axis=1, keepdims=True), 1)
    depth = face_depth(mesh, Transform())
    np.savez_compressed(
        resource("generic_face.npz"),
        vertices=vertices.astype(np.float32),
        faces=face.faces.astype(np.uint16),
        landmarks=landmarks.positions(MANUAL),
        controls=control_points(depth),
        steady=steady_points(depth),
    )


if __name__ == "__main__":
    main()

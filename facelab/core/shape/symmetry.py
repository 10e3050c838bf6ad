"""A face against its mirror image."""

from dataclasses import dataclass

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.geometry.vectors import dots
from facelab.core.shape.fields import FACE, built_in_regions, smoothed, template_areas
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import MIRROR, face_template

_SCALES = (3.0,) * 2 + (1.5,) * 2 + (0.8,) * 3 + (0.5,) * 5  # mm of the robust loss, step by step
_WIDTH = 2.0  # mm of the Gaussian that keeps single vertices from setting the maximum
_LEAST_SHARED = 0.25  # of the face


@dataclass(frozen=True, eq=False)
class Symmetry:
    """`frame` moves the scan rigidly to a face frame in which its midplane is x = 0.

    `distances` (n,) are the mm by which each vertex of the template lies further out than its mirror image, so the two
    sides have opposite signs. They are NaN unless the scan shows both.
    """

    frame: Transform
    distances: np.ndarray


def symmetry(fit: TemplateFit) -> Symmetry:
    """Finds the plane that best mirrors the face on to itself. A swelling on one side has little say in it."""
    template = face_template()
    open_skin = np.zeros(len(fit.seen), bool)
    open_skin[template.samples] = True
    both = fit.seen & open_skin
    both &= both[template.mirror]
    areas = template_areas() * built_in_regions()[FACE]
    if areas[both].sum() < _LEAST_SHARED * areas.sum():
        raise FaceLabError("The scan shows too little of both sides of the face to compare them.")
    frame = Transform(fit.pose.rotation, fit.pose.translation).inverse()
    for scale in _SCALES:
        distances, motions = _mirror_distances(fit, frame)
        weights = both * areas / (1 + (distances / scale) ** 2) ** 2
        shift, about_y, about_z = -np.linalg.solve((motions.T * weights) @ motions, (motions.T * weights) @ distances)
        frame = Transform(rotation(np.degrees(about_y), 0, np.degrees(about_z)), np.array([shift, 0, 0])) @ frame
    distances = np.where(both, _mirror_distances(fit, frame)[0], np.nan)
    once = smoothed(distances, _WIDTH)
    # Tukey's twicing: what smoothing took off a peak is smoothed and put back.
    return Symmetry(frame, np.where(both, once + smoothed(distances - once, _WIDTH), np.nan))


def _mirror_distances(fit: TemplateFit, frame: Transform) -> tuple[np.ndarray, np.ndarray]:
    """(n,) distances, and (n, 3) how they change as the face shifts along x and turns about y and z.

    They are taken along the mean of the pair's normals, so that a slip along curved skin does not count.
    """
    mirror = face_template().mirror
    points, normals = frame(fit.vertices), fit.mesh.vertex_normals @ frame.rotation.T
    normals = normals + normals[mirror] * MIRROR
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    moves = np.column_stack([normals[:, 0], np.cross(points, normals)[:, 1:]])
    return dots(points - points[mirror] * MIRROR, normals), moves - moves[mirror]

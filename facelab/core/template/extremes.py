"""Points that are defined as extremes, found by that definition on the fitted surface."""

from typing import NamedTuple

import numpy as np

from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template

_OUTWARD = 0.75  # least cosine between a candidate's normal and the direction, which keeps alare off the cheek
_TIE = 0.08  # mm within which vertices share the extreme; about the height of a facet
_PULL = 120.0  # mm: on a flat or evenly sloping surface, the point leaves the template's place as if on such a sphere


class Extreme(NamedTuple):
    """The furthest point in a `direction` of the face frame, within `reach` mm of the template's own."""

    direction: tuple[float, float, float]
    reach: float


EXTREMES = {
    "glabella": Extreme((0, 0, 1), 9),
    "sublabiale": Extreme((0, 0, -1), 6),
    "chin": Extreme((0, 0, 1), 9),
    "menton": Extreme((0, -0.98, 0.2), 9),  # tilted, as the skin behind it goes on sloping down to the neck
    "alare_right": Extreme((-1, 0, 0), 6),
    "alare_left": Extreme((1, 0, 0), 6),
    "zygion_right": Extreme((-1, 0, 0), 13),
    "zygion_left": Extreme((1, 0, 0), 13),
}


def refine(fit: TemplateFit, label: str) -> np.ndarray:
    """(3,): one of `EXTREMES` on the scan. The template's place, if the scan does not show it. A midline point keeps
    to the midline."""
    template, (direction, reach) = face_template(), EXTREMES[label]
    vertex, along = template.landmarks[label], fit.pose.rotation @ direction
    distances = np.linalg.norm(template.parted - template.parted[vertex], axis=1)
    near = fit.seen & (distances < reach)
    if template.mirror[vertex] == vertex:
        near &= template.mirror == np.arange(len(near))
    else:
        near &= fit.mesh.vertex_normals @ along > _OUTWARD
    if not (fit.seen[vertex] and near.any()):
        return fit.vertices[vertex]
    heights = fit.vertices[near] @ along / fit.pose.scale - distances[near] ** 2 / (2 * _PULL)
    shares = np.exp((heights - heights.max()) / _TIE)
    return shares @ fit.vertices[near] / shares.sum()

"""How much a deformation strains a surface, and undoing the folds that it makes."""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh

_ATTEMPTS = 60
_AROUND = 8.0  # mm from a fold within which vertices may give way


def strain(neutral: Mesh, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change of area around each vertex (n,) in per cent, and the indices of the triangles that turned over."""
    before, after, folded = _areas(neutral.vertices, vertices, neutral.faces)
    return 100 * (after - before) / np.maximum(before, 1e-12), np.flatnonzero(folded)


def unfolded(neutral: Mesh, vertices: np.ndarray) -> np.ndarray:
    """The vertices with the motion evened out around each triangle that turned over, until none is left.

    Only a few rings of vertices give way, so a motion that is far too strong keeps some folds.
    """
    folded = strain(neutral, vertices)[1]
    if not len(folded):
        return vertices
    from scipy.spatial import KDTree

    from facelab.core.template.topology import adjacency

    folds = KDTree(neutral.vertices[neutral.faces[folded, 0]])
    near = np.isfinite(folds.query(neutral.vertices, distance_upper_bound=_AROUND)[0])
    part, members = neutral.select(near[neutral.faces].any(1))
    links, shifts = adjacency(part.faces, len(members)), vertices[members] - part.vertices
    counts = links.sum(1)[:, None]
    for attempt in range(_ATTEMPTS):
        loose = np.zeros(len(members), bool)
        loose[part.faces[strain(part, part.vertices + shifts)[1]]] = True
        if not loose.any():
            break
        for _ in range(attempt // 8):
            loose |= links @ loose > 0
        rows = np.flatnonzero(loose & near[members])
        neighbours = links[rows]
        for _ in range(1 + attempt // 2):
            shifts[rows] = (shifts[rows] + neighbours @ shifts / counts[rows]) / 2
    vertices = vertices.copy()
    vertices[members] = part.vertices + shifts
    return vertices


@compiled
def _areas(old: np.ndarray, new: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    before, after, folded = np.zeros(len(old)), np.zeros(len(old)), np.zeros(len(faces), np.bool_)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        was, now, agreement, girth = 0.0, 0.0, 0.0, 0.0
        for j, k in ((1, 2), (2, 0), (0, 1)):
            p = (old[b, j] - old[a, j]) * (old[c, k] - old[a, k]) - (old[b, k] - old[a, k]) * (old[c, j] - old[a, j])
            q = (new[b, j] - new[a, j]) * (new[c, k] - new[a, k]) - (new[b, k] - new[a, k]) * (new[c, j] - new[a, j])
            was, now, agreement = was + p * p, now + q * q, agreement + p * q
            girth += (old[b, j] - old[a, j]) ** 2 + (old[c, j] - old[a, j]) ** 2
        was, now = np.sqrt(was), np.sqrt(now)
        folded[face] = agreement < 0 and was > girth / 50  # a sliver has no side to turn over to
        for vertex in (a, b, c):
            before[vertex] += was
            after[vertex] += now
    return before, after, folded

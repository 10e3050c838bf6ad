"""How much a deformation strains a surface, and undoing the folds that it makes."""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.expression.mouth import faces_touching
from facelab.core.geometry.mesh import Mesh
from facelab.core.template.topology import edges_of

_REACHES = np.geomspace(2.5, 11, 8).tolist()  # mm around a fold that stiffen, at each attempt
_STIFFENING = 0.15  # tuned on the real scans at twice the library's strength


def strain(neutral: Mesh, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change of area around each vertex (n,) in per cent, and the indices of the triangles that turned over."""
    before, after, folded = _areas(neutral.vertices, vertices, neutral.faces)
    return 100 * (after - before) / np.maximum(before, 1e-12), np.flatnonzero(folded)


def unfolded(neutral: Mesh, vertices: np.ndarray) -> np.ndarray:
    """The vertices with the motion evened out around each triangle that turned over.

    The skin is made stiffer around each fold, and the motion is smoothed by that stiffness along the mesh's edges, so
    nothing crosses between parted lips. What is still folded gets more, over a wider patch. Patches stay small,
    or they would take the expression away; so a motion that is far too strong keeps some folds.
    """
    folded = strain(neutral, vertices)[1]
    if not len(folded):
        return vertices
    from scipy import sparse
    from scipy.sparse.linalg import splu
    from scipy.spatial import KDTree

    rest, stiffness, best, fewest = neutral.vertices, np.zeros(len(vertices)), vertices, len(folded)
    for reach in _REACHES:
        folds = KDTree(rest[np.unique(neutral.faces[folded])])
        near = np.flatnonzero(((rest > folds.mins - reach) & (rest < folds.maxes + reach)) @ np.ones(3) == 3)
        distances = folds.query(rest[near], distance_upper_bound=reach)[0]
        stiffness[near] += _STIFFENING * (reach * np.maximum(1 - (distances / reach) ** 2, 0)) ** 2
        part, members = neutral.select(faces_touching(neutral.faces, stiffness > 0))
        starts, ends = edges_of(part.faces).T
        lengths = ((part.vertices[starts] - part.vertices[ends]) ** 2).sum(1)
        springs = np.minimum(stiffness[members[starts]], stiffness[members[ends]]) / np.maximum(lengths, 0.01)
        links = sparse.csc_array((springs, (starts, ends)), (len(members),) * 2)
        system = sparse.diags_array(1 + links.sum(0) + links.sum(1)) - links - links.T
        eased = vertices.copy()
        eased[members] = part.vertices + splu(system.tocsc(), "MMD_AT_PLUS_A").solve(vertices[members] - part.vertices)
        if len(folded := strain(neutral, eased)[1]) < fewest:
            best, fewest = eased, len(folded)
        if not fewest:
            break
    return best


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

"""From the model's face to the scan's own surface: through settled points, on to the skin, and without folds."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from scipy.spatial.distance import cdist

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.vectors import dots
from facelab.core.template.model import Template
from facelab.core.template.target import CLEAN, Pairs, Target
from facelab.core.template.topology import face_normals

# Tuned on simulated scans, clean and covered (seed 1), and on faces given a swelling or a cleft.
_ALIKE = 0.5  # least cosine between the normals of a pair
_NEAR, _FAR = 1.0, 25.0  # mm from the model: surely its skin, and surely not
_STEEPEST, _STEEPEST_NEAR_HAIR = 0.9, 0.5  # the scan's rise over the model, in mm a mm; steeper is another surface
_REACH = 9.0  # mm around a settled point that follow it, besides its own move
_SNAPS, _UNFOLDINGS = 3, 30
_FOLDED = -0.1  # cosine between neighbouring triangles


def follow(places: np.ndarray, sources: np.ndarray, moves: np.ndarray, slack: float = 0.0) -> np.ndarray:
    """(n, 3): how `places` move when `sources` (k, 3) move by `moves` (k, 3). A longer move takes more along.

    With `slack`, the sources are not followed exactly.
    """
    reach = _REACH + np.linalg.norm(moves, axis=1)

    def kernel(points: np.ndarray) -> np.ndarray:
        # Matern's kernel: with a Gaussian, neighbours that disagree would make the surface overshoot.
        distances = cdist(points, sources) * (2.5 / reach)
        return (1 + distances) * np.exp(-distances)

    return kernel(places) @ np.linalg.lstsq(kernel(sources) + slack * np.eye(len(sources)), moves, rcond=1e-6)[0]


def on_to_skin(
    template: Template, target: Target, vertices: np.ndarray, pinned: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices moved on to the scan, which of them it shows, and how far out it lay from each (NaN: nothing there).

    The `pinned` ones stay. Those that the scan does not show follow their neighbours.
    """
    normals = Mesh(vertices, template.faces).vertex_normals
    pairs = target.pair(vertices, normals, thorough=True)
    residuals = np.where(pairs.opposite, pairs.heights, np.nan)
    seen = _same_skin(template, vertices, normals, pairs, target.noise)
    moves = pairs.points - vertices
    moves[pinned] = 0
    known = seen.copy()
    known[pinned] = True
    # Nearest points crowd into a ridge and leave a groove empty, so the moves are evened out and made again.
    moves = _spread(template, moves, known, 1 + 4 * target.noise**2)
    moves[pinned] = 0
    moved = unfold(template, vertices + moves, pinned)
    if target.noise > CLEAN:
        return moved, seen, residuals
    loose = np.setdiff1d(np.arange(len(moved)), pinned, assume_unique=True)
    for _ in range(_SNAPS):
        pairs = target.pair(moved[loose], normals[loose], thorough=True)
        near = pairs.opposite & (np.abs(pairs.heights) < np.where(seen[loose], 3 * _NEAR, _NEAR))
        seen[loose] = near & (dots(pairs.normals, normals[loose]) > 0)
        moved[loose[seen[loose]]] = pairs.points[seen[loose]]
        snapped, moved = moved, unfold(template, moved, pinned)
        if not len(loose := np.setdiff1d(np.flatnonzero((moved != snapped).any(1)), pinned)):
            break
    return moved, seen & (dots(moved - snapped, moved - snapped) < _NEAR**2), residuals


def _same_skin(template: Template, vertices: np.ndarray, normals: np.ndarray, pairs: Pairs, noise: float) -> np.ndarray:
    """(n,) whether a vertex's pair is skin. A swelling rises gradually from fitting skin; a hand is beyond a step."""
    usable = pairs.opposite & (dots(normals, pairs.normals) > _ALIKE) & (np.abs(pairs.heights) < _FAR)
    a, b = template.edges.T
    along = vertices[a] - vertices[b]
    steepest = _STEEPEST + template.near_hair[a] * (_STEEPEST_NEAR_HAIR - _STEEPEST)
    joined = usable[a] & usable[b] & ((pairs.heights[a] - pairs.heights[b]) ** 2 < steepest**2 * dots(along, along))
    links = sparse.coo_array((np.ones(joined.sum(), bool), (a[joined], b[joined])), (len(vertices),) * 2)
    pieces = connected_components(links, directed=False)[1]
    fitting = np.bincount(pieces, np.abs(pairs.heights) < _NEAR + noise) / np.bincount(pieces)
    return usable & (fitting[pieces] > 0.5)


def _spread(template: Template, moves: np.ndarray, known: np.ndarray, stiffness: float) -> np.ndarray:
    """The `known` ones of (n, 3) moves, smoothed and carried a few rings into the gaps between them."""
    share = np.where(known, 1 / (1 + stiffness), 0)[:, None]
    spread = moves * known[:, None]
    held, free = share * moves, 1 - share
    for _ in range(12):
        spread = held + free * (template.averaging @ spread)
    return spread


def folds(template: Template, vertices: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
    """The triangles that have collapsed, or are turned against a neighbour further than the mean face has them.

    With the (n,) mask `near`, only those that touch these vertices are looked at.
    """
    (pairs, on_mean), faces = template.hinges, template.faces
    if near is None:
        first, second = face_normals(vertices, faces).take(pairs.T, axis=0)
    else:
        touched = near[faces[:, 0]] | near[faces[:, 1]] | near[faces[:, 2]]
        some = np.flatnonzero(touched[pairs[:, 0]] | touched[pairs[:, 1]])
        pairs, on_mean = pairs[some], on_mean[some]
        first, second = (face_normals(vertices, faces[side]) for side in pairs.T)
    return np.unique(pairs[~(dots(first, second) >= np.minimum(_FOLDED, on_mean - 0.3))])


def unfold(template: Template, vertices: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """The vertices, of a face in the face frame, moved as little as undoes its folds.

    Edges round a fold are drawn towards the mean's, harder each time it is still there, so the least is changed.
    """
    (a, b), count = template.edges.T, len(vertices)
    unfolded, stiffness, hold, folded = vertices.copy(), np.zeros(count), np.ones(count), folds(template, vertices)
    hold[pinned] = 1e7  # gives way in the end, when settled points are in each other's way
    for _ in range(_UNFOLDINGS):
        if not len(folded):
            break
        corners = template.faces[folded]
        stiffness[corners] = 2.5 * stiffness[corners] + 0.15
        stiff = np.flatnonzero(stiffness[a] + stiffness[b])
        ends = stiffness[template.edges[stiff]]
        moving, columns = np.unique(template.edges[stiff], return_inverse=True)
        signed = np.outer(np.sqrt(ends.min(1) + np.minimum(ends.max(1) / 4, 1)), (1, -1))
        differences = sparse.csr_array((signed.ravel(), columns.ravel(), 2 * np.arange(len(stiff) + 1)))
        system = differences.T @ differences + sparse.diags_array(hold[moving])
        mean = template.mean[moving]
        unfolded[moving] = mean + spsolve(system.tocsc(), hold[moving, None] * (vertices[moving] - mean))
        folded = folds(template, unfolded, np.bincount(moving, minlength=count) > 0)
    return unfolded

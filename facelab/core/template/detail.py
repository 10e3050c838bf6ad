"""From the model's face to the scan's own surface: through settled points, on to the skin, and without folds."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.distance import cdist

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.repair import connected_pieces
from facelab.core.geometry.vectors import dots
from facelab.core.template.model import Template
from facelab.core.template.target import CLEAN, Pairs, Target
from facelab.core.template.topology import face_normal

# Tuned on simulated scans, clean and covered (seed 1), and on faces given a swelling or a cleft.
_ALIKE = 0.5  # least cosine between the normals of a pair
_NEAR, _FAR = 1.0, 25.0  # mm from the model: surely its skin, and surely not
_STEEPEST, _STEEPEST_NEAR_HAIR = 0.9, 0.5  # the scan's rise over the model, in mm a mm; steeper is another surface
_REACH = 9.0  # mm around a settled point that follow it, besides its own move
_RINGS, _SNAPS, _UNFOLDINGS = 12, 3, 30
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
    pieces = connected_pieces(_gentle(template.edges, template.near_hair, vertices, pairs.heights, usable), len(usable))
    fitting = np.bincount(pieces, np.abs(pairs.heights) < _NEAR + noise)
    return usable & (2 * fitting > np.bincount(pieces))[pieces]


@compiled
def _gentle(
    edges: np.ndarray, near_hair: np.ndarray, vertices: np.ndarray, heights: np.ndarray, usable: np.ndarray
) -> np.ndarray:
    """The edges between usable vertices along which the scan rises gently, each as a triangle with a corner twice."""
    gentle, count = np.empty((len(edges), 3), np.int32), 0
    for edge in range(len(edges)):
        a, b, squared = edges[edge, 0], edges[edge, 1], 0.0
        for axis in range(3):
            squared += (vertices[a, axis] - vertices[b, axis]) ** 2
        steepest = _STEEPEST + near_hair[a] * (_STEEPEST_NEAR_HAIR - _STEEPEST)
        gentle[count, 0], gentle[count, 1], gentle[count, 2] = a, b, b
        count += usable[a] & usable[b] & ((heights[a] - heights[b]) ** 2 < steepest**2 * squared)
    return gentle[:count]


def _spread(template: Template, moves: np.ndarray, known: np.ndarray, stiffness: float) -> np.ndarray:
    """The `known` ones of (n, 3) moves, smoothed and carried a few rings into the gaps between them."""
    rings = template.averaging
    return _relax(rings.indptr, rings.indices, moves * known[:, None], known / (1 + stiffness))


@compiled(fastmath=True)
def _relax(starts: np.ndarray, neighbours: np.ndarray, moves: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Time and again, each vertex takes its share of its own move, and the rest from its neighbours."""
    spread, before = moves.copy(), np.empty_like(moves)
    for _ in range(_RINGS):
        spread, before = before, spread
        for vertex in range(len(moves)):
            x = y = z = 0.0
            for slot in range(np.uintp(starts[vertex]), np.uintp(starts[vertex + 1])):
                other = np.uintp(neighbours[slot])
                x, y, z = x + before[other, 0], y + before[other, 1], z + before[other, 2]
            own, each = shares[vertex], (1 - shares[vertex]) / (starts[vertex + 1] - starts[vertex])
            for axis, total in enumerate((x, y, z)):
                spread[vertex, axis] = own * moves[vertex, axis] + each * total
    return spread


def folds(template: Template, vertices: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
    """The triangles that have collapsed, or are turned against a neighbour further than the mean face has them.

    With the (n,) mask `near`, only those that touch these vertices are looked at.
    """
    near = np.ones(len(vertices), bool) if near is None else near
    return np.flatnonzero(_folded(np.ascontiguousarray(vertices), template.faces, *template.hinges, near))


@compiled
def _folded(
    vertices: np.ndarray, faces: np.ndarray, hinges: np.ndarray, on_mean: np.ndarray, near: np.ndarray
) -> np.ndarray:
    touched, folded = np.empty(len(faces), np.bool_), np.zeros(len(faces), np.bool_)
    for face in range(len(faces)):
        touched[face] = near[faces[face, 0]] | near[faces[face, 1]] | near[faces[face, 2]]
    for hinge in range(len(hinges)):
        one, other = hinges[hinge, 0], hinges[hinge, 1]
        if touched[one] | touched[other]:
            p, q = face_normal(vertices, faces, one), face_normal(vertices, faces, other)
            if not p[0] * q[0] + p[1] * q[1] + p[2] * q[2] >= min(_FOLDED, on_mean[hinge] - 0.3):
                folded[one] = folded[other] = True
    return folded


def unfold(template: Template, vertices: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """The vertices, of a face in the face frame, moved as little as undoes its folds.

    Edges round a fold are drawn towards the mean's, harder each time it is still there, so the least is changed.
    """
    count = len(vertices)
    unfolded, stiffness, hold, folded = vertices.copy(), np.zeros(count), np.ones(count), folds(template, vertices)
    hold[pinned] = 1e7  # gives way in the end, when settled points are in each other's way
    for _ in range(_UNFOLDINGS):
        if not len(folded):
            break
        corners = template.faces[folded]
        stiffness[corners] = 2.5 * stiffness[corners] + 0.15
        moving, *columns = _pulls(template.edges, stiffness, hold)
        system = sparse.csc_array(tuple(columns), (len(moving),) * 2)
        mean = template.mean[moving]
        unfolded[moving] = mean + spsolve(system, hold[moving, None] * (vertices[moving] - mean))
        folded = folds(template, unfolded, np.bincount(moving, minlength=count) > 0)
    return unfolded


@compiled
def _pulls(edges: np.ndarray, stiffness: np.ndarray, hold: np.ndarray) -> tuple[np.ndarray, ...]:
    """The vertices at stiff edges, and their system's compressed columns: the edges' Laplacian, plus `hold`."""
    degrees, numbers, size = np.zeros(len(hold), np.int32), np.empty(len(hold), np.int32), 0
    stiff, stiff_count = np.empty(len(edges), np.int32), 0
    for edge in range(len(edges)):
        stiff[stiff_count] = edge
        stiff_count += stiffness[edges[edge, 0]] + stiffness[edges[edge, 1]] > 0
    for edge in stiff[:stiff_count]:
        degrees[edges[edge, 0]] += 1
        degrees[edges[edge, 1]] += 1
    moving, starts = np.empty(len(hold), np.int64), np.zeros(len(hold) + 1, np.int32)
    for vertex in range(len(hold)):
        if degrees[vertex]:
            moving[size], numbers[vertex], starts[size + 1] = vertex, size, starts[size] + 1 + degrees[vertex]
            size += 1
    values, rows = np.empty(starts[size]), np.empty(starts[size], np.int32)
    for column in range(size):
        values[starts[column]], rows[starts[column]] = hold[moving[column]], column
    for edge in stiff[:stiff_count]:
        a, b = edges[edge, 0], edges[edge, 1]
        weight = min(stiffness[a], stiffness[b]) + min(max(stiffness[a], stiffness[b]) / 4, 1.0)
        for _ in range(2):
            diagonal = starts[numbers[a]]
            values[diagonal] += weight
            values[diagonal + degrees[a]], rows[diagonal + degrees[a]] = -weight, numbers[b]
            degrees[a] -= 1
            a, b = b, a
    return moving[:size], values, rows, starts[: size + 1]

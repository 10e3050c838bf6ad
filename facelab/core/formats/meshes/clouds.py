"""A surface through a point cloud's own points, of a single view or a whole head.

Each point proposes the Delaunay triangles round it in its tangent plane, and those with the most votes are kept
(after Boltcheva and Levy's restricted Voronoi cells, 2017).
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from facelab.core.compiled import compiled
from facelab.core.errors import BadFileError

MAX_POINTS = 400_000  # a denser cloud is thinned: this is finer than 0.5 mm over a whole head
_NEIGHBOURS = 24
_NEAREST = 12  # of them give a point its tangent plane
_CHUNK = 20_000


def surface_faces(points: np.ndarray) -> np.ndarray:
    """(m, 3) consistently wound triangles over (n, 3) distinct points. Gaps of several spacings stay open."""
    if len(points) <= _NEIGHBOURS:
        raise BadFileError(f"it has no faces, and its {len(points)} points are too few to make a surface of.")
    kept = _thinned(points)
    points = points[kept] - points[kept].mean(axis=0)
    distances, neighbours = (each[:, 1:] for each in KDTree(points).query(points, _NEIGHBOURS + 1))
    reach = distances[:, -1].copy()
    # Triangles are chosen on a copy: smoothed, so that noise cannot fold them, and shaken, so that a grid has no ties.
    smooth = _tangent_planes(points, neighbours)[1]
    normals = _oriented(_tangent_planes(smooth, neighbours)[0], neighbours[:, :8], points)
    smooth += np.random.default_rng(0).normal(size=points.shape) * 0.02 * distances[:, :1]
    across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    following = _fans(smooth, np.ascontiguousarray(neighbours), across, np.cross(normals, across), reach)

    centre, slot = np.nonzero(following >= 0)
    proposed = np.column_stack([centre, neighbours[centre, slot], following[centre, slot]])
    longest = np.linalg.norm(points[proposed] - points[np.roll(proposed, 1, axis=1)], axis=2).max(axis=1)
    proposed = proposed[longest < 2 * reach[proposed].min(axis=1)]  # a stray point reaches far, but is not reached
    faces = _agreed(proposed, len(points))
    if len(faces) < len(points) / 2:
        raise BadFileError("it has no faces, and its points do not lie on a surface.")
    return kept[faces]


def _thinned(points: np.ndarray) -> np.ndarray:
    kept = np.arange(len(points))
    low, high = np.percentile(points[:: 1 + len(points) // 50_000], [1, 99], axis=0)
    cell = max(float((high - low).max()), 1e-12) / 1000
    while len(kept) > MAX_POINTS:
        cells = np.clip((points[kept] - low) / cell + 2**19, 0, 2**20 - 1).astype(np.int64) @ [1, 2**20, 2**40]
        kept = kept[np.sort(np.unique(cells, return_index=True)[1])]
        cell *= 1.25
    return kept


def _tangent_planes(points: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's normal, and the point moved onto its neighbours' plane."""
    normals, flattened = np.empty((2, *points.shape))
    for start in range(0, len(points), _CHUNK):
        part = slice(start, start + _CHUNK)
        offsets = points[neighbours[part, :_NEAREST]] - points[part, None]
        centre = offsets.mean(axis=1, keepdims=True)
        offsets -= centre
        normals[part] = np.linalg.eigh(offsets.mT @ offsets)[1][..., 0]
        flattened[part] = points[part] + normals[part] * (centre[:, 0] * normals[part]).sum(axis=1, keepdims=True)
    return normals, flattened


def _oriented(normals: np.ndarray, neighbours: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Turns normals to one side, passing it on by the flattest route (Hoppe et al. 1992); outward on the whole."""
    count = len(normals)
    own, other = np.repeat(np.arange(count), neighbours.shape[1]), neighbours.ravel()
    bend = 1.001 - np.abs(np.einsum("nx,nkx->nk", normals, normals[neighbours])).ravel()
    tree = minimum_spanning_tree(coo_array((bend, (own, other)), (count, count))).tocoo()
    piece = connected_components(tree, directed=False)[1]
    roots = np.unique(piece, return_index=True)[1]
    # One more node above all the pieces lets a single search reach every point.
    rows, columns = np.append(tree.row, np.full(len(roots), count)), np.append(tree.col, roots)
    forest = coo_array((np.ones(len(rows)), (rows, columns)), (count + 1, count + 1))
    parent = breadth_first_order(forest, count, directed=False)[1][:count]
    parent[roots] = roots
    sign = np.where((normals * normals[parent]).sum(axis=1) < 0, -1.0, 1.0)
    for _ in range(count.bit_length()):
        sign, parent = sign * sign[parent], parent[parent]
    outward = np.bincount(piece, sign * (normals * points).sum(axis=1)) >= 0
    return normals * np.where(outward[piece], sign, -sign)[:, None]


def _agreed(proposed: np.ndarray, count: int) -> np.ndarray:
    """By votes, each triangle that runs along no edge in the direction that an earlier one does."""
    proposed = np.take_along_axis(proposed, (proposed.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    _, first, votes = np.unique(proposed @ [count**2, count, 1], return_index=True, return_counts=True)
    faces = proposed[first[np.argsort(-votes, kind="stable")]]
    names, edges = np.unique(faces * count + np.roll(faces, -1, axis=1), return_inverse=True)
    return faces[_first_come(edges.reshape(-1, 3), len(names))]


@compiled
def _first_come(edges: np.ndarray, count: int) -> np.ndarray:
    taken, kept = np.zeros(count, np.bool_), np.zeros(len(edges), np.bool_)
    for face in range(len(edges)):
        a, b, c = edges[face, 0], edges[face, 1], edges[face, 2]
        if not (taken[a] or taken[b] or taken[c]):
            kept[face] = taken[a] = taken[b] = taken[c] = True
    return kept


@compiled
def _fans(
    points: np.ndarray, neighbours: np.ndarray, across: np.ndarray, up: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """For each neighbour that bounds a point's Voronoi cell, the next one anticlockwise; otherwise -1."""
    size = neighbours.shape[1]
    following = np.full(neighbours.shape, -1, np.int64)
    x, y, half = np.empty(size), np.empty(size), np.empty(size)
    for point in range(len(points)):
        for j in range(size):
            x[j] = y[j] = half[j] = 0.0
            for axis in range(3):
                offset = points[neighbours[point, j], axis] - points[point, axis]
                x[j] += offset * across[point, axis]
                y[j] += offset * up[point, axis]
                half[j] += offset * offset / 2
        for j in range(size):
            # The bisector with j is foot * (x, y) + t * (-y, x); each other neighbour bounds t on one side.
            length = x[j] ** 2 + y[j] ** 2 + 1e-300
            foot, low, high, bound = half[j] / length, -np.inf, np.inf, -1
            for other in range(size):
                slope = x[j] * y[other] - y[j] * x[other]
                room = half[other] - foot * (x[j] * x[other] + y[j] * y[other])
                if slope > 0 and room / slope < high:
                    high, bound = room / slope, other
                elif slope < 0:
                    low = max(low, room / slope)
            if bound >= 0 and low < high and (foot**2 + high**2) * length < reach[point] ** 2:
                following[point, j] = neighbours[point, bound]
    return following

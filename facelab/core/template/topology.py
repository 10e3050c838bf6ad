"""Which vertices and triangles of a mesh touch."""

import numpy as np
from scipy import sparse

_COLLAPSED = 1e-3  # twice the area in mm², as when a triangle's corners have all come on to one edge of a scan


def edges_of(faces: np.ndarray) -> np.ndarray:
    """(3m, 2): each triangle's three edges in turn, directed as it is wound."""
    return np.stack([faces, np.roll(faces, -1, 1)], 2).reshape(-1, 2)


def adjacency(faces: np.ndarray, count: int) -> sparse.csr_array:
    """(count, count): 1 where two vertices share an edge."""
    starts, ends = edges_of(faces).T
    links = sparse.csr_array((np.ones(2 * len(starts)), (np.r_[starts, ends], np.r_[ends, starts])), (count, count))
    return links.sign()


def border_edges(faces: np.ndarray) -> np.ndarray:
    """(k, 2): the edges that belong to one triangle only."""
    edges = edges_of(faces)
    _, first, counts = np.unique(_keys(edges), return_index=True, return_counts=True)
    return edges[first[counts == 1]]


def adjacent_faces(faces: np.ndarray) -> np.ndarray:
    """(k, 2): the pairs of triangles that share an edge."""
    keys = _keys(edges_of(faces))
    order = np.argsort(keys)
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    return np.column_stack([order[shared], order[shared + 1]]) // 3


def face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(m, 3) unit normals; NaN for a triangle that has collapsed."""
    # Axis by axis, which is twice as fast as `area_vectors`; unfolding spends most of its time here.
    a, b, c = np.ascontiguousarray(vertices.T).take(faces.T, axis=1).swapaxes(0, 1)
    (ux, uy, uz), (vx, vy, vz) = b - a, c - a
    normals = np.array([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx])
    lengths = np.sqrt((normals**2).sum(0))
    return (normals / np.where(lengths > _COLLAPSED, lengths, np.nan)).T


def _keys(edges: np.ndarray) -> np.ndarray:
    return edges.min(1).astype(np.int64) << 32 | edges.max(1)

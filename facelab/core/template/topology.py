"""Which vertices and triangles of a mesh touch."""

import numpy as np
from scipy import sparse

from facelab.core.compiled import compiled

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
    return _face_normals(np.ascontiguousarray(vertices, float), np.ascontiguousarray(faces, np.int32))


@compiled
def _face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    normals = np.empty(faces.shape)
    for face in range(len(faces)):
        normals[face, 0], normals[face, 1], normals[face, 2] = face_normal(vertices, faces, face)
    return normals


@compiled(error_model="numpy")
def face_normal(vertices: np.ndarray, faces: np.ndarray, face: int) -> tuple[float, float, float]:
    a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
    ux, uy, uz = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1], vertices[b, 2] - vertices[a, 2]
    vx, vy, vz = vertices[c, 0] - vertices[a, 0], vertices[c, 1] - vertices[a, 1], vertices[c, 2] - vertices[a, 2]
    x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    length = np.sqrt(x * x + y * y + z * z)
    scale = 1 / length if length > _COLLAPSED else np.nan
    return x * scale, y * scale, z * scale


def _keys(edges: np.ndarray) -> np.ndarray:
    return edges.min(1).astype(np.int64) << 32 | edges.max(1)

"""Making a dense mesh quick to draw."""

from dataclasses import dataclass

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh

_MOST_TRIANGLES = 250_000


@dataclass(frozen=True, eq=False)
class Thinned:
    """`mesh` stands in for another, whose vertex i became its vertex `merged[i]`."""

    mesh: Mesh
    merged: np.ndarray


def thin(mesh: Mesh, cell: float) -> Mesh:
    """As `cluster`, but a mesh that is quick to draw already is left alone."""
    return mesh if len(mesh.faces) <= _MOST_TRIANGLES else cluster(mesh, cell).mesh


def cluster(mesh: Mesh, cell: float) -> Thinned:
    """Merges the vertices in each cube of side `cell` at their mean (Rossignac and Borrel 1993)."""
    merged, count = cubes(mesh.vertices, cell)
    sums, faces = _merge(mesh.vertices, mesh.faces, merged, count)
    return Thinned(Mesh(sums[:, :3] / sums[:, 3:], faces), merged)


def cubes(points: np.ndarray, cell: float) -> tuple[np.ndarray, int]:
    """Bins (n, 3) points into voxels of side `cell`: each point's voxel, numbered as first met, and their count."""
    return _cubes(np.ascontiguousarray(points, np.float64), 1 / cell)


@compiled
def _cubes(vertices: np.ndarray, density: float) -> tuple[np.ndarray, int]:
    """Numbers the occupied cubes, through a hash table: sorting millions of keys would take ten times as long."""
    merged, keys, count = np.empty(len(vertices), np.int32), np.empty(len(vertices), np.int64), 0
    bits = int(np.log2(len(vertices) + 1)) + 2
    table, mask = np.zeros(1 << bits, np.int32), (1 << bits) - 1  # one more than a cube's number, or 0
    for vertex in range(len(vertices)):
        key = 0
        for axis in range(3):
            key = (key + int(np.floor(vertices[vertex, axis] * density))) * 0x2545F4914F6CDD1D
        slot = (key >> (64 - bits)) & mask
        while table[slot] and keys[table[slot] - 1] != key:
            slot = (slot + 1) & mask
        if not table[slot]:
            keys[count] = key
            count += 1
            table[slot] = count
        merged[vertex] = table[slot] - 1
    return merged, count


@compiled
def _merge(vertices: np.ndarray, faces: np.ndarray, merged: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cube's sum of x, y, z and 1, and the triangles that still have three corners."""
    sums = np.zeros((count, 4))
    for vertex in range(len(vertices)):
        for axis in range(4):
            sums[merged[vertex], axis] += vertices[vertex, axis] if axis < 3 else 1.0
    kept, size = np.empty((len(faces), 3), np.int32), 0
    for face in range(len(faces)):
        a, b, c = merged[faces[face, 0]], merged[faces[face, 1]], merged[faces[face, 2]]
        if a != b and b != c and c != a:
            kept[size, 0], kept[size, 1], kept[size, 2] = a, b, c
            size += 1
    return sums, kept[:size].copy()

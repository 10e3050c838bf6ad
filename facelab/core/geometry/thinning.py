"""Making a dense mesh quick to draw."""

from dataclasses import dataclass

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh

_MOST_TRIANGLES = 250_000
_SCATTER = 0x2545F4914F6CDD1D  # an odd multiplier that mixes all bits into the highest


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
    return numbered(_cube_keys(np.ascontiguousarray(points, np.float64), 1 / cell))


@compiled
def numbered(keys: np.ndarray) -> tuple[np.ndarray, int]:
    """Numbers the different int64 keys as first met, and counts them. Sorting would take ten times as long."""
    numbers, known, count = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64), 0
    bits = int(np.log2(len(keys) + 1)) + 2
    table, mask = np.zeros(1 << bits, np.int32), (1 << bits) - 1  # one more than a key's number, or 0
    for at in range(len(keys)):
        slot = (keys[at] * _SCATTER >> (64 - bits)) & mask
        while table[slot] and known[table[slot] - 1] != keys[at]:
            slot = (slot + 1) & mask
        if not table[slot]:
            known[count] = keys[at]
            count += 1
            table[slot] = count
        numbers[at] = table[slot] - 1
    return numbers, count


@compiled
def _cube_keys(points: np.ndarray, density: float) -> np.ndarray:
    keys = np.zeros(len(points), np.int64)
    for point in range(len(points)):
        for axis in range(3):
            keys[point] = keys[point] * _SCATTER + int(np.floor(points[point, axis] * density))
    return keys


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

"""A scan made fit to walk on: without doubled faces or loose fragments, with its holes closed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh

_WIDEST_HOLE = 260.0  # mm around; a wide open mouth is less, the edge of a scan more
_MOST_HOLE_EDGES = 600
_FRAGMENT = 0.05  # of the largest piece's vertices


@dataclass(frozen=True, eq=False)
class RepairedSurface:
    """Faces from `first_patch` on close holes. Those at vertex v are `fans[fan_starts[v]:fan_starts[v + 1]]`.

    `pieces` (n,) numbers the connected piece of each vertex.
    """

    mesh: Mesh
    first_patch: int
    fan_starts: np.ndarray
    fans: np.ndarray
    pieces: np.ndarray

    @cached_property
    def rim(self) -> np.ndarray:
        """(n,) whether each vertex is on the scan's edge, or on that of a hole too wide to close."""
        rim = np.zeros(len(self.mesh.vertices), bool)
        rim[np.array(_open_edges(self.mesh.faces, self.fan_starts, self.fans), int).ravel()] = True
        return rim


def repair(mesh: Mesh) -> RepairedSurface:
    """Winding and non-manifold spots are left as they are: nothing that walks on the result depends on them."""
    faces = mesh.faces.compress(_distinct(mesh.faces, *_fans(mesh.faces, len(mesh.vertices))), 0)
    pieces = connected_pieces(faces, len(mesh.vertices))
    sizes = np.bincount(pieces)
    faces = faces.compress((sizes >= _FRAGMENT * sizes.max())[pieces[faces[:, 0]]], 0)
    rims = _loops(_open_edges(faces, *_fans(faces, len(mesh.vertices))))
    # The rim of a small scan is no hole: a lid on it would be a short cut.
    patches = [_patch(mesh.vertices, rim) for rim in rims if len(rim) ** 2 < 2 * len(faces) or len(rim) <= 4]
    closed = Mesh(mesh.vertices, np.concatenate([faces, *patches]))
    fan_starts, fans = _fans(closed.faces, len(closed.vertices))
    return RepairedSurface(closed, len(faces), fan_starts, fans, pieces)


@compiled
def connected_pieces(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """For each vertex, the lowest vertex that it is joined to."""
    roots = np.arange(vertex_count)
    for face in range(len(faces)):
        for corner in range(2):
            a, b = faces[face, corner], faces[face, corner + 1]
            while roots[a] != a or roots[b] != b:
                roots[a], roots[b] = roots[roots[a]], roots[roots[b]]
                a, b = roots[a], roots[b]
            roots[max(a, b)] = min(a, b)
    for vertex in range(vertex_count):
        roots[vertex] = roots[roots[vertex]]
    return roots


@compiled
def _fans(faces: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    starts, fans = np.zeros(vertex_count + 2, np.int32), np.empty(3 * len(faces), np.int32)
    for face in range(len(faces)):
        for corner in range(3):
            starts[faces[face, corner] + 2] += 1
    for vertex in range(vertex_count):
        starts[vertex + 2] += starts[vertex + 1]
    for face in range(len(faces)):
        for corner in range(3):
            fans[starts[faces[face, corner] + 1]] = face
            starts[faces[face, corner] + 1] += 1
    return starts, fans


@compiled
def _distinct(faces: np.ndarray, starts: np.ndarray, fans: np.ndarray) -> np.ndarray:
    """Whether each face has three different corners that no earlier face has."""
    distinct = np.empty(len(faces), np.bool_)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        distinct[face] = a != b and b != c and c != a
        for slot in range(starts[a], starts[a + 1]):
            if fans[slot] >= face:
                break
            p, q, r = faces[fans[slot], 0], faces[fans[slot], 1], faces[fans[slot], 2]
            if b in (p, q, r) and c in (p, q, r):
                distinct[face] = False
    return distinct


@compiled
def _open_edges(faces: np.ndarray, starts: np.ndarray, fans: np.ndarray) -> list[tuple[int, int]]:
    """The edges with an odd number of faces. An even number of them meet at any vertex, so they form loops."""
    edges: list[tuple] = [(0, 0)][:0]
    odd = np.zeros(len(starts), np.bool_)
    for a in range(len(starts) - 2):
        for counting in (True, False):
            for slot in range(starts[a], starts[a + 1]):
                for corner in range(3):
                    b = np.int64(faces[fans[slot], corner])
                    if b > a and (counting or odd[b]):
                        odd[b] = not odd[b]
                        if not counting:
                            edges.append((a, b))
    return edges


def _loops(edges: list[tuple[int, int]]) -> list[list[int]]:
    """Joins edges into loops that visit no vertex twice, so that holes which touch come apart."""
    onward: dict[int, list[int]] = {}
    for a, b in edges:
        onward.setdefault(a, []).append(b)
        onward.setdefault(b, []).append(a)
    loops = []
    for vertex in onward:
        trail = {vertex: None}
        while onward[vertex]:
            previous, vertex = vertex, onward[vertex].pop()
            onward[vertex].remove(previous)
            if vertex in trail:
                loops.append([trail.popitem()[0]])
                while loops[-1][-1] != vertex:
                    loops[-1].append(trail.popitem()[0])
            trail[vertex] = None
    return loops


def _patch(vertices: np.ndarray, rim: list[int]) -> np.ndarray:
    if len(rim) == 3:
        return np.array([rim])
    corners, points = np.array(rim), vertices[rim]
    if len(rim) > _MOST_HOLE_EDGES or np.linalg.norm(points[1:] - points[:-1], axis=1).sum() > _WIDEST_HOLE:
        return np.empty((0, 3), int)
    return corners[_least_area(points)]


@compiled
def _least_area(rim: np.ndarray) -> np.ndarray:
    """The triangles of least area that span a closed line (Barequet and Sharir 1995); short edges break ties."""
    count = len(rim)
    squared, cost, apex = np.zeros((count, count)), np.zeros((count, count)), np.zeros((count, count), np.int64)
    for span in range(1, count):
        for a in range(count - span):
            b = a + span
            for axis in range(3):
                squared[a, b] += (rim[a, axis] - rim[b, axis]) ** 2
            for c in range(a + 1, b):
                heron = 4 * squared[a, c] * squared[c, b] - (squared[a, c] + squared[c, b] - squared[a, b]) ** 2
                total = cost[a, c] + cost[c, b] + np.sqrt(max(heron, 0.0)) + 0.05 * squared[a, b]
                if c == a + 1 or total < cost[a, b]:
                    cost[a, b], apex[a, b] = total, c
    triangles = np.zeros((count - 2, 3), np.int64)
    triangles[0, 2], made = count - 1, 1
    for index in range(count - 2):
        triangles[index, 1] = apex[triangles[index, 0], triangles[index, 2]]
        for side in range(2):
            if triangles[index, side + 1] - triangles[index, side] > 1:
                triangles[made, 0], triangles[made, 2] = triangles[index, side], triangles[index, side + 1]
                made += 1
    return triangles

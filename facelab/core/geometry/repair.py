"""A scan made fit to walk on: without doubled faces or loose fragments, with its holes closed."""

from dataclasses import dataclass

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh
from facelab.core.lazy import cached_property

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
        rim[_open_edges(self.mesh.faces, len(rim)).ravel()] = True
        return rim


def repair(mesh: Mesh) -> RepairedSurface:
    """Winding and non-manifold spots are left as they are: nothing that walks on the result depends on them."""
    count = len(mesh.vertices)
    faces, pieces = mesh.faces, connected_pieces(mesh.faces, count)
    sizes = np.bincount(pieces)
    kept = _kept(faces, (sizes >= _FRAGMENT * sizes.max())[pieces])
    faces = faces if kept.all() else faces.compress(kept, 0)
    patches = _patches(mesh.vertices, _open_edges(faces, count), len(faces))
    closed = np.concatenate([faces, patches]) if len(patches) else faces
    fan_starts, fans = faces_round(closed, count)
    return RepairedSurface(Mesh(mesh.vertices, closed), len(faces), fan_starts, fans, pieces)


@compiled
def connected_pieces(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """For each vertex, the lowest vertex that it is joined to."""
    roots = np.arange(vertex_count)
    for face in range(len(faces)):
        a, b, c = roots[faces[face, 0]], roots[faces[face, 1]], roots[faces[face, 2]]
        if a == b and b == c:
            continue
        while (roots[a] != a) | (roots[b] != b) | (roots[c] != c):
            roots[a], roots[b], roots[c] = roots[roots[a]], roots[roots[b]], roots[roots[c]]
            a, b, c = roots[a], roots[b], roots[c]
        roots[a] = roots[b] = roots[c] = lowest = min(a, b, c)
        roots[faces[face, 0]] = roots[faces[face, 1]] = roots[faces[face, 2]] = lowest
    for vertex in range(vertex_count):
        roots[vertex] = roots[roots[vertex]]
    return roots


@compiled
def faces_round(faces: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """`starts` and `fans`: the faces at vertex v are `fans[starts[v]:starts[v + 1]]`."""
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
def _kept(faces: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Whether each face has three different, `wanted` corners that no earlier face has."""
    kept = np.empty(len(faces), np.bool_)
    # The faces so far are listed by their lowest corner, and told apart by the other two.
    latest, earlier = np.full(len(wanted), -1, np.int32), np.empty(len(faces), np.int32)
    others = np.empty(len(faces), np.int64)
    for face in range(len(faces)):
        a, b, c = np.int64(faces[face, 0]), faces[face, 1], faces[face, 2]
        low, high = min(a, b, c), max(a, b, c)
        others[face], other = high << 32 | (a + b + c - low - high), latest[low]
        while other >= 0 and others[other] != others[face]:
            other = earlier[other]
        kept[face] = other < 0 and a != b and b != c and c != a and wanted[a]
        earlier[face], latest[low] = latest[low], face
    return kept


def _open_edges(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """(k, 2): the edges with an odd number of faces. An even number of them meet at any vertex, so they form loops."""
    keys, counts = np.unique(_edges_by_rims(faces, vertex_count), return_counts=True)
    return np.column_stack(np.divmod(keys[counts % 2 == 1], vertex_count)).astype(np.int32)


@compiled
def _edges_by_rims(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """The faces' edges between vertices that have an open one, each as its lower end * `vertex_count` + its higher."""
    # Round any other vertex each neighbour comes twice, and so their hashes cancel.
    left = np.zeros(vertex_count, np.int64)
    for face in range(len(faces)):
        x, y, z = _hash(faces[face, 0]), _hash(faces[face, 1]), _hash(faces[face, 2])
        left[faces[face, 0]] ^= y ^ z
        left[faces[face, 1]] ^= x ^ z
        left[faces[face, 2]] ^= x ^ y
    keys, count = np.empty(faces.size, np.int64), 0
    for face in range(len(faces)):
        if left[faces[face, 0]] | left[faces[face, 1]]:
            for corner in range(3):
                a, b = faces[face, corner], faces[face, (corner + 1) % 3]
                if left[a] and left[b]:
                    keys[count], count = min(a, b) * vertex_count + max(a, b), count + 1
    return keys[:count]


@compiled
def _hash(vertex: int) -> int:
    mixed = (vertex + 1) * 0x2545F4914F6CDD1D
    return (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D


@compiled
def _patches(vertices: np.ndarray, edges: np.ndarray, face_count: int) -> np.ndarray:
    """The triangles that close the holes among open `edges`.

    The edges are joined into loops that visit no vertex twice, so that holes which touch come apart.
    """
    ends = edges.reshape(-1)
    latest, earlier = np.full(len(vertices), -1, np.int32), np.empty(len(ends), np.int32)
    for end in range(len(ends)):
        earlier[end], latest[ends[end]] = latest[ends[end]], end
    walked, place = np.zeros(len(edges), np.bool_), np.full(len(vertices), -1, np.int32)
    trail, patches, made = np.empty(len(ends), np.int32), np.empty((len(edges), 3), np.int32), 0
    for vertex in ends:
        trail[0], place[vertex], length = vertex, 0, 1
        while latest[trail[length - 1]] >= 0:
            end = latest[trail[length - 1]]
            latest[trail[length - 1]] = earlier[end]
            if walked[end // 2]:
                continue
            walked[end // 2], reached = True, ends[end ^ 1]
            if place[reached] < 0:
                trail[length], place[reached], length = reached, length, length + 1
                continue
            rim, length = trail[place[reached] : length][::-1], place[reached] + 1
            for slot in range(len(rim) - 1):
                place[rim[slot]] = -1
            if _is_hole(vertices, rim, face_count):
                for triangle in _least_area(vertices, rim):
                    for corner in range(3):
                        patches[made, corner] = rim[triangle[corner]]
                    made += 1
        place[vertex] = -1
    return patches[:made]


@compiled
def _is_hole(vertices: np.ndarray, rim: np.ndarray, face_count: int) -> bool:
    """The rim of a small scan is no hole: a lid on it would be a short cut."""
    around = 0.0
    for slot in range(len(rim) - 1):
        around += np.sqrt(_squared(vertices, rim[slot], rim[slot + 1]))
    few = len(rim) <= 4 or (len(rim) ** 2 < 2 * face_count and len(rim) <= _MOST_HOLE_EDGES)
    return len(rim) == 3 or (few and around <= _WIDEST_HOLE)


@compiled
def _squared(vertices: np.ndarray, a: int, b: int) -> float:
    x, y, z = vertices[a, 0] - vertices[b, 0], vertices[a, 1] - vertices[b, 1], vertices[a, 2] - vertices[b, 2]
    return x * x + y * y + z * z


@compiled
def _least_area(vertices: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """The triangles of least area that span a closed line (Barequet and Sharir 1995); short edges break ties."""
    count = len(rim)
    squared, cost, apex = np.zeros((count, count)), np.zeros((count, count)), np.zeros((count, count), np.int64)
    totals = np.empty(count)
    for span in range(1, count):
        for a in range(count - span):
            b = a + span
            base = squared[a, b] = squared[b, a] = _squared(vertices, rim[a], rim[b])
            # Slices along rows, and the least in a loop of its own: so the roots are taken several at a time.
            to_a, to_b, cost_a, cost_b = squared[a, a + 1 :], squared[b, a + 1 :], cost[a, a + 1 :], cost[b, a + 1 :]
            for c in range(span - 1):
                heron = 4 * to_a[c] * to_b[c] - (to_a[c] + to_b[c] - base) ** 2
                totals[c] = cost_a[c] + cost_b[c] + np.sqrt(max(heron, 0.0)) + 0.05 * base
            least = np.inf
            for c in range(span - 1):
                if totals[c] < least:
                    least, apex[a, b] = totals[c], a + 1 + c
            cost[a, b] = cost[b, a] = least if span > 1 else 0.0
    triangles = np.zeros((count - 2, 3), np.int64)
    triangles[0, 2], made = count - 1, 1
    for index in range(count - 2):
        triangles[index, 1] = apex[triangles[index, 0], triangles[index, 2]]
        for side in range(2):
            if triangles[index, side + 1] - triangles[index, side] > 1:
                triangles[made, 0], triangles[made, 2] = triangles[index, side], triangles[index, side + 1]
                made += 1
    return triangles

"""Closest points for fitting, found by walking over the mesh from a vertex nearby.

Seven times as fast as `SurfaceLocator`, but a walk may stop at the near side of a hole or a fold.
"""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import Hits, places, to_triangle
from facelab.core.geometry.repair import faces_round

_CELLS = 48  # along the longest side of the mesh's box
_FACES_A_WALK = 200  # whose reading in order takes about as long as one walk waits for memory


class SurfaceWalker:
    """Built once for a mesh whose vertices are all in use, then queried from any thread."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        columns = np.ascontiguousarray(mesh.vertices.T)
        self._low, extent = columns.min(1), np.ptp(columns, axis=1)
        self._density = _CELLS / max(extent.max(), 1e-9)
        self._starts = np.full((extent * self._density).astype(int) + 3, -1, np.int32)
        _seed(mesh.vertices, self._low + extent / 2, self._low, self._density, self._starts)
        self._fans = faces_round(mesh.faces, len(mesh.vertices))

    def closest(self, points: np.ndarray, near: np.ndarray | None = None) -> Hits:
        """The nearest place on the surface to each of (n, 3) finite points, walking from them or from `near` (n, 3)."""
        points = np.ascontiguousarray(points, np.float64)
        near = points if near is None else np.ascontiguousarray(near, np.float64)
        if len(points) * _FACES_A_WALK > len(self.mesh.faces):
            for array in (self.mesh.vertices, self.mesh.faces, *self._fans):
                array.max()  # brings it into the cache in order, several times as fast as the walks would at random
        grid = self._low, self._density, self._starts
        return Hits(*_walk(self.mesh.vertices, self.mesh.faces, *self._fans, *grid, points, near))


@compiled
def _cell(points: np.ndarray, row: int, low: np.ndarray, density: float, shape: tuple[int, int, int]) -> int:
    """In a grid that has an empty cell all round."""
    cell = 0
    for axis in range(3):
        cell = cell * shape[axis] + 1 + int(min(max(0.0, (points[row, axis] - low[axis]) * density), shape[axis] - 3))
    return cell


@compiled
def _seed(vertices: np.ndarray, centre: np.ndarray, low: np.ndarray, density: float, grid: np.ndarray) -> None:
    """Gives each cell its outermost vertex, so that a walk from outside starts on the outside; and an empty cell that
    of the nearest full one."""
    cells, steps = grid.reshape(-1), (1, grid.shape[2], grid.shape[1] * grid.shape[2])
    outermost = np.zeros(len(cells), np.float32)
    for vertex in range(len(vertices)):
        cell, out = _cell(vertices, vertex, low, density, grid.shape), 0.0
        for axis in range(3):
            out += (vertices[vertex, axis] - centre[axis]) ** 2
        if out >= outermost[cell]:
            cells[cell], outermost[cell] = vertex, out
    queue, size = np.empty(len(cells), np.int32), 0
    for cell in range(len(cells)):
        if cells[cell] >= 0:
            queue[size], size = cell, size + 1
    for turn in range(len(cells)):
        for step in steps:
            for other in (queue[turn] - step, queue[turn] + step):
                if 0 <= other < len(cells) and cells[other] < 0:
                    cells[other], queue[size], size = cells[queue[turn]], other, size + 1


@compiled
def _walk(
    vertices: np.ndarray,
    faces: np.ndarray,
    first: np.ndarray,
    fans: np.ndarray,
    low: np.ndarray,
    density: float,
    grid: np.ndarray,
    points: np.ndarray,
    near: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    weights, starts = np.empty_like(points), grid.reshape(-1)
    found, distances = np.empty(len(points), np.int32), np.empty(len(points))
    for query in range(len(points)):
        x, y, z = points[query, 0], points[query, 1], points[query, 2]
        # From vertex to vertex first, which is cheap; then over the triangles round each.
        vertex, before = starts[_cell(near, query, low, density, grid.shape)], -1
        best = (vertices[vertex, 0] - x) ** 2 + (vertices[vertex, 1] - y) ** 2 + (vertices[vertex, 2] - z) ** 2
        while vertex != before:
            before = vertex
            for slot in range(first[before], first[before + 1]):
                fan = fans[slot]
                a = faces[fan, (faces[fan, 0] == before) + 2 * (faces[fan, 1] == before)]  # its next corner
                distance = (vertices[a, 0] - x) ** 2 + (vertices[a, 1] - y) ** 2 + (vertices[a, 2] - z) ** 2
                best, vertex = min(best, distance), a if distance < best else vertex
        before, best, face, u, v = -1, np.inf, fans[first[vertex]], 0.0, 0.0
        while vertex != before:
            before = vertex
            for slot in range(first[before], first[before + 1]):
                a, b, c = faces[fans[slot], 0], faces[fans[slot], 1], faces[fans[slot], 2]
                ax, ay, az = vertices[a, 0], vertices[a, 1], vertices[a, 2]
                ab = (vertices[b, 0] - ax, vertices[b, 1] - ay, vertices[b, 2] - az)
                ac = (vertices[c, 0] - ax, vertices[c, 1] - ay, vertices[c, 2] - az)
                distance, s, t = to_triangle(ab, ac, (x - ax, y - ay, z - az))
                if distance < best:
                    best, face, u, v = distance, fans[slot], s, t
                    vertex = a if 1 - s - t >= max(s, t) else b if s >= t else c
        found[query], distances[query] = face, np.sqrt(best)
        weights[query, 0], weights[query, 1], weights[query, 2] = 1 - u - v, u, v
    return places(vertices, faces, found, weights), found, weights, distances

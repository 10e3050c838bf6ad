"""Closest points for fitting, found by walking over the mesh from a vertex nearby.

Seven times as fast as `SurfaceLocator`, but a walk may stop at the near side of a hole or a fold.
"""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import Hits, to_triangle

_CELLS = 48  # along the longest side of the mesh's box


class SurfaceWalker:
    """Built once for a mesh whose vertices are all in use, then queried from any thread."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        columns = np.ascontiguousarray(mesh.vertices.T)
        self._low, extent = columns.min(1), np.ptp(columns, axis=1)
        self._density = _CELLS / max(extent.max(), 1e-9)
        self._shape = (extent * self._density).astype(int) + 1
        self._starts = np.full(self._shape + 2, -1, np.int32)
        # The outermost vertex of each cell comes last and stays, so that a walk from outside starts on the outside.
        order = np.argsort(((columns.T - self._low - extent / 2).astype(np.float32) ** 2) @ np.ones(3, np.float32))
        self._starts.flat[self._cells(mesh.vertices)[order]] = order
        self._first, self._fans = _index(mesh.faces, len(mesh.vertices), self._starts)

    def closest(self, points: np.ndarray, near: np.ndarray | None = None) -> Hits:
        """The nearest place on the surface to each of (n, 3) finite points, walking from them or from `near` (n, 3)."""
        starts = self._starts.ravel()[self._cells(points if near is None else near)]
        points = np.ascontiguousarray(points, np.float64)
        return Hits(*_walk(self.mesh.vertices, self.mesh.faces, self._first, self._fans, points, starts))

    def _cells(self, points: np.ndarray) -> np.ndarray:
        x, y, z = (
            np.clip((points[:, axis] - self._low[axis]) * self._density, 0, size - 1).astype(int) + 1
            for axis, size in enumerate(self._shape)
        )
        return (x * self._starts.shape[1] + y) * self._starts.shape[2] + z


@compiled
def _index(faces: np.ndarray, count: int, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives each empty cell of `grid` the vertex of the nearest full one. Returns the faces round each vertex."""
    cells, steps = grid.reshape(-1), (1, grid.shape[2], grid.shape[1] * grid.shape[2])
    queue, size = np.empty(len(cells), np.int32), 0
    for cell in range(len(cells)):
        if cells[cell] >= 0:
            queue[size], size = cell, size + 1
    for turn in range(len(cells)):
        for step in steps:
            for other in (queue[turn] - step, queue[turn] + step):
                if 0 <= other < len(cells) and cells[other] < 0:
                    cells[other], queue[size], size = cells[queue[turn]], other, size + 1
    first, fans = np.zeros(count + 2, np.int32), np.empty(faces.size, np.int32)
    for vertex in faces.reshape(-1):
        first[vertex + 2] += 1
    for vertex in range(count):
        first[vertex + 2] += first[vertex + 1]
    for corner, vertex in enumerate(faces.reshape(-1)):
        fans[first[vertex + 1]] = corner // 3
        first[vertex + 1] += 1
    return first, fans


@compiled
def _walk(
    vertices: np.ndarray, faces: np.ndarray, first: np.ndarray, fans: np.ndarray, points: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    nearest, weights = np.empty_like(points), np.empty_like(points)
    found, distances = np.empty(len(points), np.int32), np.empty(len(points))
    for query in range(len(points)):
        x, y, z = points[query, 0], points[query, 1], points[query, 2]
        # From vertex to vertex first, which is cheap; then over the triangles round each.
        vertex, before, best = starts[query], -1, np.inf
        while vertex != before:
            before = vertex
            for slot in range(first[before], first[before + 1]):
                for corner in range(3):
                    a = faces[fans[slot], corner]
                    distance = (vertices[a, 0] - x) ** 2 + (vertices[a, 1] - y) ** 2 + (vertices[a, 2] - z) ** 2
                    if distance < best:
                        best, vertex = distance, a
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
        for axis in range(3):
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            nearest[query, axis] = (1 - u - v) * vertices[a, axis] + u * vertices[b, axis] + v * vertices[c, axis]
    return nearest, found, weights, distances

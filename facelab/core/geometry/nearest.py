"""Closest points and ray hits on a mesh, through a tree of bounding boxes."""

from typing import NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh

_LEAF = 8


class Hits(NamedTuple):
    """Places on a surface. Where a ray misses, the face is -1, the distance infinite and the point NaN."""

    points: np.ndarray  # (n, 3)
    faces: np.ndarray  # (n,)
    barycentric: np.ndarray  # (n, 3), the weights of the face's corners
    distances: np.ndarray  # (n,)


class SurfaceLocator:
    """Built once a mesh, then queried from any thread."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        low = mesh.vertices.min(0)
        keys = _z_order_keys(mesh.vertices, mesh.faces, low, 1023 / max(float((mesh.vertices - low).max()), 1e-30))
        keys.sort()
        self._order = (keys & 0xFFFFFFFF).astype(np.int32)
        self._boxes = _boxes(mesh.vertices, mesh.faces, self._order)

    def closest(self, points: np.ndarray) -> Hits:
        """The nearest place on the surface to each of (n, 3) points."""
        points = np.array(points, np.float64, order="C").reshape(-1, 3)
        return self._search(points, points, along_rays=False)

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Where each ray first meets the surface, from either side. Both are (n, 3) or (3,)."""
        rays = np.broadcast_arrays(np.reshape(origins, (-1, 3)), np.reshape(directions, (-1, 3)))
        origins, directions = (np.array(each, np.float64, order="C") for each in rays)
        return self._search(origins, directions / np.linalg.norm(directions, axis=1, keepdims=True), along_rays=True)

    def _search(self, points: np.ndarray, directions: np.ndarray, *, along_rays: bool) -> Hits:
        vertices, faces = self.mesh.vertices, self.mesh.faces
        found, weights, distances = _search(vertices, faces, self._order, self._boxes, points, directions, along_rays)
        return Hits(np.einsum("nc,ncx->nx", weights, vertices[faces[found]]), found, weights, distances)


@compiled
def _z_order_keys(vertices: np.ndarray, faces: np.ndarray, low: np.ndarray, density: float) -> np.ndarray:
    """Sorting these puts neighbouring faces together; the low half of each is the face's index."""
    keys = np.empty(len(faces), np.int64)
    for face in range(len(faces)):
        code = 0
        for axis in range(3):
            centre = (
                vertices[faces[face, 0], axis] + vertices[faces[face, 1], axis] + vertices[faces[face, 2], axis]
            ) / 3
            bits = int((centre - low[axis]) * density)
            bits = (bits | bits << 16) & 0x030000FF
            bits = (bits | bits << 8) & 0x0300F00F
            bits = (bits | bits << 4) & 0x030C30C3
            code |= ((bits | bits << 2) & 0x09249249) << axis
        keys[face] = code << 32 | face
    return keys


@compiled
def _boxes(vertices: np.ndarray, faces: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A full binary tree: node k has children 2k and 2k + 1, and holds its low corner then its high corner."""
    leaves = 1
    while leaves * _LEAF < len(order):
        leaves *= 2
    boxes = np.empty((2 * leaves, 6))
    for node in range(2 * leaves - 1, 0, -1):
        for axis in range(3):
            low, high = np.inf, -np.inf
            if node < leaves:
                low = min(boxes[2 * node, axis], boxes[2 * node + 1, axis])
                high = max(boxes[2 * node, axis + 3], boxes[2 * node + 1, axis + 3])
            else:
                for slot in range((node - leaves) * _LEAF, min((node - leaves + 1) * _LEAF, len(order))):
                    for corner in range(3):
                        value = vertices[faces[order[slot], corner], axis]
                        low, high = min(low, value), max(high, value)
            boxes[node, axis], boxes[node, axis + 3] = low, high
    return boxes


@compiled
def _search(
    vertices: np.ndarray,
    faces: np.ndarray,
    order: np.ndarray,
    boxes: np.ndarray,
    points: np.ndarray,
    directions: np.ndarray,
    along_rays: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found, weights, distances = np.empty(len(points), np.int32), np.empty((len(points), 3)), np.empty(len(points))
    leaves = len(boxes) // 2
    nodes, bounds = np.empty(64, np.int64), np.empty(64)
    for query in range(len(points)):
        p = (points[query, 0], points[query, 1], points[query, 2])
        d = (directions[query, 0], directions[query, 1], directions[query, 2])
        best, best_face, best_u, best_v = np.inf, -1, np.nan, np.nan
        nodes[0], bounds[0], depth = 1, 0.0, 1 if np.isfinite(p[0] + p[1] + p[2]) else 0
        while depth:
            depth -= 1
            node = nodes[depth]
            if bounds[depth] >= best:
                continue
            if node < leaves:
                left, right = _to_box(boxes, 2 * node, p, d, along_rays), _to_box(boxes, 2 * node + 1, p, d, along_rays)
                nearer = 2 * node + (right < left)
                nodes[depth], bounds[depth] = nearer ^ 1, max(left, right)
                nodes[depth + 1], bounds[depth + 1] = nearer, min(left, right)
                depth += 2
                continue
            for slot in range((node - leaves) * _LEAF, min((node - leaves + 1) * _LEAF, len(order))):
                face = order[slot]
                a = _row(vertices, faces[face, 0])
                ab, ac = _minus(_row(vertices, faces[face, 1]), a), _minus(_row(vertices, faces[face, 2]), a)
                ap = _minus(p, a)
                distance, u, v = _along_ray(ab, ac, ap, d) if along_rays else to_triangle(ab, ac, ap)
                if distance < best:
                    best, best_face, best_u, best_v = distance, face, u, v
        found[query], distances[query] = best_face, best if along_rays else np.sqrt(best)
        weights[query, 0], weights[query, 1], weights[query, 2] = 1 - best_u - best_v, best_u, best_v
    return found, weights, distances


Vector = tuple[float, float, float]


@compiled
def _to_box(boxes: np.ndarray, node: int, p: Vector, d: Vector, along_rays: bool) -> float:
    """The distance along the ray to the box, or else the squared distance to it."""
    if boxes[node, 0] > boxes[node, 3]:
        return np.inf
    enter, leave, squared = 0.0, np.inf, 0.0
    for axis in range(3):
        low, high = boxes[node, axis] - p[axis], boxes[node, axis + 3] - p[axis]
        if not along_rays:
            squared += max(low, -high, 0.0) ** 2
        elif d[axis] != 0:
            enter, leave = (
                max(enter, min(low / d[axis], high / d[axis])),
                min(leave, max(low / d[axis], high / d[axis])),
            )
        elif low > 0 or high < 0:
            return np.inf
    if along_rays:
        return enter if enter <= leave * (1 + 1e-12) else np.inf
    return squared


@compiled
def to_triangle(ab: Vector, ac: Vector, ap: Vector) -> tuple[float, float, float]:
    """The squared distance to the closest point a + u ab + v ac, then u and v."""
    bb, bc, cc, pb, pc = _dot(ab, ab), _dot(ab, ac), _dot(ac, ac), _dot(ap, ab), _dot(ap, ac)
    area = bb * cc - bc * bc
    u, v = cc * pb - bc * pc, bb * pc - bc * pb
    if area > 1e-12 * bb * cc and u >= 0 and v >= 0 and u + v <= area:
        u, v = u / area, v / area
    else:
        on_ab, on_ac = min(max(pb / (bb + 1e-300), 0.0), 1.0), min(max(pc / (cc + 1e-300), 0.0), 1.0)
        on_bc = min(max((pc - pb + bb - bc) / max(bb - 2 * bc + cc, 1e-300), 0.0), 1.0)
        least = np.inf
        for s, t in ((on_ab, 0.0), (0.0, on_ac), (1 - on_bc, on_bc)):
            cost = s * s * bb + 2 * s * t * bc + t * t * cc - 2 * (s * pb + t * pc)
            if cost < least:
                least, u, v = cost, s, t
    gap = (ap[0] - u * ab[0] - v * ac[0], ap[1] - u * ab[1] - v * ac[1], ap[2] - u * ab[2] - v * ac[2])
    return _dot(gap, gap), u, v


@compiled
def _along_ray(ab: Vector, ac: Vector, ap: Vector, d: Vector) -> tuple[float, float, float]:
    """Moller and Trumbore's test: the distance to the hit a + u ab + v ac, then u and v."""
    across, up = _cross(d, ac), _cross(ap, ab)
    volume = _dot(ab, across)
    if volume == 0:
        return np.inf, 0.0, 0.0
    distance, u, v = _dot(ac, up) / volume, _dot(ap, across) / volume, _dot(d, up) / volume
    inside = u >= -1e-9 and v >= -1e-9 and u + v <= 1 + 1e-9 and distance >= 0
    return distance if inside else np.inf, u, v


@compiled
def _row(vertices: np.ndarray, index: int) -> Vector:
    return vertices[index, 0], vertices[index, 1], vertices[index, 2]


@compiled
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compiled
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]

"""Closest points and ray hits on a mesh, through a tree of bounding boxes."""

from typing import NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.mesh import Mesh

_LEAF = 12  # triangles at most; of 8, 12 and 24, the best in benchmarks/geometry.py
_DENSE, _DENSE_LEAF = 500_000, 32  # a denser scan's tree takes longer to build than to search, and much memory
_FLOAT32_STEP = 2.0**-23

_inlined = compiled(forceinline=True, error_model="numpy")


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
        keys = _z_order_keys(mesh.vertices, mesh.faces)
        keys.sort()
        self._order = keys.astype(np.int32)  # their low halves
        self._nodes = _split(keys, _DENSE_LEAF if len(keys) > _DENSE else _LEAF)
        self._boxes = _boxes(mesh.vertices, mesh.faces, self._order, self._nodes)

    def closest(self, points: np.ndarray, among_first: int | None = None) -> Hits:
        """The nearest place to each of (n, 3) points on the surface, or on so many of its first faces."""
        points = np.array(points, np.float64, order="C").reshape(-1, 3)
        return self._search(points, points, False, len(self.mesh.faces) if among_first is None else among_first)

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Where each ray first meets the surface, from either side. Both are (n, 3) or (3,)."""
        rays = np.broadcast_arrays(np.reshape(origins, (-1, 3)), np.reshape(directions, (-1, 3)))
        origins, directions = (np.array(each, np.float64, order="C") for each in rays)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return self._search(origins, directions, True, len(self.mesh.faces))

    def _search(self, points: np.ndarray, directions: np.ndarray, along_rays: bool, count: int) -> Hits:
        tree = self._order, self._nodes, self._boxes
        return Hits(*_search(self.mesh.vertices, self.mesh.faces, *tree, points, directions, along_rays, count))


@compiled
def _z_order_keys(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Sorting these puts neighbouring faces together; the low half of each is the face's index."""
    low = high = _row(vertices, 0)
    for vertex in range(len(vertices)):
        low, high = _least(low, _row(vertices, vertex)), _most(high, _row(vertices, vertex))
    density = 1023 / max(max(_minus(high, low)), 1e-30)
    codes, keys = np.zeros(len(vertices), np.int64), np.empty(len(faces), np.int64)
    for vertex in range(len(vertices)):
        for axis in range(3):
            bits = int((vertices[vertex, axis] - low[axis]) * density)
            bits = (bits | bits << 16) & 0x030000FF
            bits = (bits | bits << 8) & 0x0300F00F
            bits = (bits | bits << 4) & 0x030C30C3
            codes[vertex] |= ((bits | bits << 2) & 0x09249249) << axis
    for face in range(len(faces)):
        keys[face] = min(codes[faces[face, 0]], codes[faces[face, 1]], codes[faces[face, 2]]) << 32 | face
    return keys


@compiled
def _split(keys: np.ndarray, leaf: int) -> np.ndarray:
    """A tree over sorted keys, each node halved at the highest bit in which its keys differ (Lauterbach et al. 2009).

    A row holds a node's first and last key, and its first child, which the second follows; 0 for a leaf.
    """
    nodes, count, node = np.empty((2 * len(keys) + 1, 3), np.int32), 1, 0
    nodes[0, 0], nodes[0, 1] = 0, len(keys) - 1
    while node < count:
        first, last = nodes[node, 0], nodes[node, 1]
        nodes[node, 2] = 0
        if last - first >= leaf:
            low, high = first, last
            while high - low > 1:
                middle = (low + high) // 2
                if keys[middle] ^ keys[first] < keys[middle] ^ keys[last]:
                    low = middle
                else:
                    high = middle
            nodes[count, 0], nodes[count, 1], nodes[count + 1, 0], nodes[count + 1, 1] = first, low, high, last
            nodes[node, 2] = count
            count += 2
        node += 1
    return nodes[:count].copy()


@compiled
def _boxes(vertices: np.ndarray, faces: np.ndarray, order: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Each node's low corner, then its high corner, rounded outward to float32."""
    boxes = np.empty((len(nodes), 6), np.float32)
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, 2]
        if child:
            for axis in range(3):
                boxes[node, axis] = min(boxes[child, axis], boxes[child + 1, axis])
                boxes[node, axis + 3] = max(boxes[child, axis + 3], boxes[child + 1, axis + 3])
            continue
        low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
        for slot in range(nodes[node, 0], nodes[node, 1] + 1):
            for corner in range(3):
                point = _row(vertices, faces[order[slot], corner])
                low, high = _least(low, point), _most(high, point)
        for axis in range(3):
            boxes[node, axis] = low[axis] - abs(low[axis]) * _FLOAT32_STEP
            boxes[node, axis + 3] = high[axis] + abs(high[axis]) * _FLOAT32_STEP
    return boxes


@compiled(error_model="numpy")
def _search(
    vertices: np.ndarray,
    faces: np.ndarray,
    order: np.ndarray,
    tree: np.ndarray,
    boxes: np.ndarray,
    points: np.ndarray,
    directions: np.ndarray,
    along_rays: bool,
    face_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    found, weights, distances = np.empty(len(points), np.int32), np.empty((len(points), 3)), np.empty(len(points))
    nodes, bounds = np.empty(66, np.int64), np.empty(66)  # a key has 62 bits, and each level takes one
    for query in range(len(points)):
        p = (points[query, 0], points[query, 1], points[query, 2])
        d = (directions[query, 0], directions[query, 1], directions[query, 2])
        best, best_face, best_u, best_v = np.inf, -1, np.nan, np.nan
        nodes[0], bounds[0], depth = 0, 0.0, 1 if np.isfinite(p[0] + p[1] + p[2]) else 0
        while depth:
            depth -= 1
            node = nodes[depth]
            if bounds[depth] >= best:
                continue
            child = tree[node, 2]
            if child:
                if along_rays:
                    left, right = _along_to_box(boxes, child, p, d), _along_to_box(boxes, child + 1, p, d)
                else:
                    left, right = _to_box(boxes, child, p), _to_box(boxes, child + 1, p)
                nodes[depth], bounds[depth] = child + (right >= left), max(left, right)
                nodes[depth + 1], bounds[depth + 1] = child + (right < left), min(left, right)
                depth += 2
                continue
            for slot in range(tree[node, 0], tree[node, 1] + 1):
                face = order[slot]
                a = _row(vertices, faces[face, 0])
                ab, ac = _minus(_row(vertices, faces[face, 1]), a), _minus(_row(vertices, faces[face, 2]), a)
                ap = _minus(p, a)
                distance, u, v = _along_ray(ab, ac, ap, d) if along_rays else to_triangle(ab, ac, ap)
                if distance < best and face < face_count:
                    best, best_face, best_u, best_v = distance, face, u, v
        found[query], distances[query] = best_face, best if along_rays else np.sqrt(best)
        weights[query, 0], weights[query, 1], weights[query, 2] = 1 - best_u - best_v, best_u, best_v
    return places(vertices, faces, found, weights), found, weights, distances


@compiled
def places(vertices: np.ndarray, faces: np.ndarray, found: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, 3): the points of the faces `found` whose corners have these (n, 3) weights."""
    points = np.empty_like(weights)
    for row in range(len(found)):
        a, b, c = faces[found[row], 0], faces[found[row], 1], faces[found[row], 2]
        u, v, w = weights[row, 0], weights[row, 1], weights[row, 2]
        for axis in range(3):
            points[row, axis] = u * vertices[a, axis] + v * vertices[b, axis] + w * vertices[c, axis]
    return points


Vector = tuple[float, float, float]


@_inlined
def _to_box(boxes: np.ndarray, node: int, p: Vector) -> float:
    """The squared distance to a node's box."""
    x = max(boxes[node, 0] - p[0], p[0] - boxes[node, 3], 0.0)
    y = max(boxes[node, 1] - p[1], p[1] - boxes[node, 4], 0.0)
    z = max(boxes[node, 2] - p[2], p[2] - boxes[node, 5], 0.0)
    return x * x + y * y + z * z


@_inlined
def _along_to_box(boxes: np.ndarray, node: int, p: Vector, d: Vector) -> float:
    """The distance along a ray to a node's box."""
    enter, leave = 0.0, np.inf
    for axis in range(3):
        low, high = boxes[node, axis] - p[axis], boxes[node, axis + 3] - p[axis]
        if d[axis] != 0:
            enter = max(enter, min(low / d[axis], high / d[axis]))
            leave = min(leave, max(low / d[axis], high / d[axis]))
        elif low > 0 or high < 0:
            return np.inf
    return enter if enter <= leave * (1 + 1e-12) else np.inf


@_inlined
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


@_inlined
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
def _least(a: Vector, b: Vector) -> Vector:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


@compiled
def _most(a: Vector, b: Vector) -> Vector:
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])


@compiled
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]

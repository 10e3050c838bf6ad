"""The shortest path across triangles, by unfolding them into a plane.

This is Chen and Han's window propagation with the filter of Xin and Wang (2009), steered towards one goal as in A*.
A window is a stretch of an edge that sees one source (the start, or a vertex that the path bends at) in a straight
line through the unfolded triangles. It needs neither a manifold nor a winding, and weighs every route at once.
"""

from heapq import heappop, heappush

import numpy as np

from facelab.core.compiled import compiled

Vector = tuple[float, float, float]

_VERTEX = -1  # in place of an edge's second end, it marks a step that reaches a vertex
_MOST_WINDOWS = 12  # into one face, the most promising first; doubled sheets would multiply them without end


@compiled(error_model="numpy")
def shortest_path(
    vertices: np.ndarray,
    faces: np.ndarray,
    fan_starts: np.ndarray,
    fans: np.ndarray,
    start: Vector,
    start_face: int,
    goal: Vector,
    goal_face: int,
    narrowest: float,
    guide: np.ndarray,
    leeway: float,
) -> tuple[np.ndarray, int]:
    """The path's corners (k, 3) from the start to the goal (none if there is no way), and the highest face it enters.

    Windows narrower than `narrowest` of their edge are dropped. If `guide` (k, 3) has
    any points, the search keeps within `leeway` of them.
    """
    reach = np.full(len(vertices), np.inf)
    astray = np.full(len(vertices), np.inf if len(guide) else 0.0, np.float32)  # from the guide, once measured
    # A step is (a, b, face, parent, low, high, sx, sy, behind): the stretch low..high of the edge from a to b, about
    # to enter the face. Its source lies sx along the edge, sy before it, and `behind` from the start.
    steps: list[tuple] = [(-1, _VERTEX, start_face, -1, 0.0, 0.0, 0.0, 0.0, 0.0)]
    offers, queue = steps[:0], [(0.0, 0)]
    entered = np.zeros(len(faces), np.int8)
    best, last = np.inf, -1
    while queue:
        bound, index = heappop(queue)
        if bound >= best:
            break
        a, b, face, _, low, high, sx, sy, behind = steps[index]
        offers.clear()
        if b == _VERTEX:
            if a >= 0 and behind > reach[a]:
                continue
            source = start if a < 0 else _point(vertices, a)
            for slot in range(1 if a < 0 else fan_starts[a + 1] - fan_starts[a]):
                face = start_face if a < 0 else fans[fan_starts[a] + slot]
                if face == goal_face and behind + _distance(source, goal) < best:
                    best, last = behind + _distance(source, goal), index
                for corner in range(3):
                    p, q = np.int64(faces[face, corner]), np.int64(faces[face, (corner + 1) % 3])
                    x, y, length = _beside(_point(vertices, p), _point(vertices, q), source)
                    if p != a:
                        offers.append((p, _VERTEX, face, index, 0.0, 0.0, 0.0, 0.0, behind + _norm(x, y)))
                    if p != a and q != a:
                        offers.append((p, q, face, index, 0.0, length, x, y, behind))
        else:
            c = np.int64(faces[face, 0]) + faces[face, 1] + faces[face, 2] - a - b
            cx, cy, length = _beside(_point(vertices, a), _point(vertices, b), _point(vertices, c))
            if entered[face] == _MOST_WINDOWS or _outrun(
                reach[a] - behind, reach[b] - behind, length, low, high, sx, sy
            ):
                continue
            entered[face] += 1
            if face == goal_face:
                x, y, _length = _beside(_point(vertices, a), _point(vertices, b), goal)
                gate = _gate(low, high, sx, sy, x, y)
                total = behind + _norm(gate - sx, sy) + _norm(x - gate, y)
                if total < best:
                    best, last = total, index
            gate = _gate(low, high, sx, sy, cx, cy)
            total = behind + _norm(gate - sx, sy) + _norm(cx - gate, cy)
            offers.append((c, _VERTEX, face, index, 0.0, 0.0, 0.0, 0.0, total))
            for _side in range(2):  # the edge from a to c, then the same in a mirror
                if gate > low:
                    edge = _norm(cx, cy)
                    near = min(max(low * sy / (cx * sy - cy * (low - sx)), 0.0), 1.0)
                    far = min(max(gate * sy / (cx * sy - cy * (gate - sx)), 0.0), 1.0)
                    own = behind + _norm(near * cx - sx, near * cy + sy)
                    if own < reach[b] + _norm(near * cx - length, near * cy) + 1e-9:
                        x, y = (sx * cx - sy * cy) / edge, abs(sx * cy + sy * cx) / edge
                        offers.append((a, c, face, index, near * edge, far * edge, x, y, behind))
                a, b, low, gate, sx, cx = b, a, length - high, length - gate, length - sx, length - cx

        for a, b, face, _, low, high, sx, sy, behind in offers:
            if astray[a] == np.inf:
                for k in range(len(guide)):
                    astray[a] = min(astray[a], _distance(_point(guide, k), _point(vertices, a)))
            if b == _VERTEX:
                if behind < reach[a] - 1e-9 and astray[a] < leeway:
                    reach[a] = behind
                    heappush(queue, (behind + _distance(_point(vertices, a), goal), len(steps)))
                    steps.append((a, b, face, index, low, high, sx, sy, behind))
                continue
            x, y, length = _beside(_point(vertices, a), _point(vertices, b), goal)
            useful = high - low > narrowest * length + 1e-9 and sy > 1e-9 and astray[a] < leeway + high
            if not useful or _outrun(reach[a] - behind, reach[b] - behind, length, low, high, sx, sy):
                continue
            gate = _gate(low, high, sx, sy, x, y)
            bound = behind + _norm(gate - sx, sy) + _norm(x - gate, y)
            for slot in range(fan_starts[a], fan_starts[a + 1]):
                beyond = np.int64(fans[slot])
                if beyond != face and b in (faces[beyond, 0], faces[beyond, 1], faces[beyond, 2]):
                    heappush(queue, (bound, len(steps)))
                    steps.append((a, b, beyond, index, low, high, sx, sy, behind))

    corners = [goal][: 1 if last >= 0 else 0]
    point, highest = goal, goal_face
    while last >= 0:
        a, b, face, last, low, high, sx, sy, behind = steps[last]
        if b == _VERTEX:
            point = start if a < 0 else _point(vertices, a)
        else:
            p, q = _point(vertices, a), _point(vertices, b)
            x, y, length = _beside(p, q, point)
            share = _gate(low, high, sx, sy, x, y) / length
            point = (p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1]), p[2] + share * (q[2] - p[2]))
        corners.append(point)
        highest = max(highest, face)
    path = np.empty((len(corners), 3))
    for index, point in enumerate(corners):
        path[-1 - index, 0], path[-1 - index, 1], path[-1 - index, 2] = point
    return path, highest


@compiled
def _point(vertices: np.ndarray, index: int) -> Vector:
    return vertices[index, 0], vertices[index, 1], vertices[index, 2]


@compiled
def _norm(x: float, y: float) -> float:
    return np.sqrt(x * x + y * y)


@compiled
def _distance(p: Vector, q: Vector) -> float:
    return np.sqrt((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2)


@compiled(error_model="numpy")
def _beside(a: Vector, b: Vector, point: Vector) -> Vector:
    """How far a point lies along the line from a to b and how far from it, and the length from a to b."""
    ex, ey, ez = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    px, py, pz = point[0] - a[0], point[1] - a[1], point[2] - a[2]
    length = max(np.sqrt(ex * ex + ey * ey + ez * ez), 1e-12)
    across = np.sqrt((ey * pz - ez * py) ** 2 + (ez * px - ex * pz) ** 2 + (ex * py - ey * px) ** 2)
    return (ex * px + ey * py + ez * pz) / length, across / length if length > 1e-12 else _distance(a, point), length


@compiled(error_model="numpy")
def _gate(low: float, high: float, sx: float, sy: float, x: float, y: float) -> float:
    """Where the shortest way from the source to the point (x, y) beyond the edge passes through the window."""
    return min(max(sx + (x - sx) * sy / (sy + y), low), high)


@compiled(error_model="numpy")
def _outrun(to_a: float, to_b: float, length: float, low: float, high: float, sx: float, sy: float) -> bool:
    """Whether all of a window is reached sooner some other way, judging by the distances to its edge's ends."""
    if to_a + high < _norm(high - sx, sy) - 1e-9 or to_b + length - low < _norm(low - sx, sy) - 1e-9:
        return True
    slope = (to_b - to_a) / length
    if not abs(slope) < 1:
        return False
    # The distance from one front is convex along an edge, so a useful window dips below the chord between the ends.
    # Where two fronts meet that can fail, and the path then bends at a vertex, by a hair.
    lowest = min(max(sx + sy * slope / np.sqrt(1 - slope * slope), low), high)
    return to_a + slope * lowest + 1e-6 * length < _norm(lowest - sx, sy)

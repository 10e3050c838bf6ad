"""The shortest path across triangles, by unfolding them into a plane.

This is Chen and Han's window propagation with the filter of Xin and Wang (2009), steered towards one goal as in A*.
A window is a stretch of an edge that sees one source (the start, or a vertex that the path bends at) in a straight
line through the unfolded triangles. It needs neither a manifold nor a winding, and weighs every route at once.
"""

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.repair import RepairedSurface

Vector = tuple[float, float, float]

_MOST_WINDOWS = 12  # through one edge, the most promising first; doubled sheets would multiply them without end
# Steps wait in buckets, by the root of the mm by which their bound exceeds the straight line. A heap is much slower,
# and a third as many buckets to the mm lengthen some paths by 0.1%.
_BUCKETS, _FINENESS = 1 << 15, 1000.0
_NONE, _FULL = -1, -2

# The edge from a to b of a face, laid on the x axis, with the face's third corner at (cx, cy) and the goal at (gx, gy).
# `onward` is the same edge of the next face round it.
_EDGE = np.dtype(
    [(name, "i4") for name in ("a", "b", "c", "face", "onward", "windows")]
    + [(name, "f8") for name in ("length", "cx", "cy", "gx", "gy")]
)
# A step reaches a vertex over the face of its edge, or else is a window: the stretch low..high of the edge, about to
# leave its face. The source lies sx along the edge, sy before it, and `behind` from the start. No path that takes the
# step is shorter than `bound`. `later` follows it in its bucket.
_STEP = np.dtype(
    [(name, "i4") for name in ("edge", "vertex", "parent", "later")]
    + [(name, "f8") for name in ("low", "high", "sx", "sy", "behind", "bound")]
)


def shortest_path(
    surface: RepairedSurface, ends: np.ndarray, faces: np.ndarray, narrowest: float, guide: np.ndarray, leeway: float
) -> tuple[np.ndarray, int]:
    """The corners (k, 3) of the path between (2, 3) `ends` on two `faces`, and the highest face that it enters.

    It has none if there is no way. Windows narrower than `narrowest` of their edge are dropped. If `guide` (k, 3) has
    any points, the search keeps within `leeway` of them.
    """
    mesh, room, last = surface.mesh, 1 << 14, _FULL
    if surface.pieces[mesh.faces[faces[0], 0]] != surface.pieces[mesh.faces[faces[1], 0]]:
        return ends[:0], _NONE
    ends = _inside(mesh.vertices, mesh.faces, ends, faces)
    while last == _FULL:
        room *= 4
        steps, edges = np.empty(room, _STEP), np.empty(room // 2, _EDGE)
        query = ends, faces, narrowest, guide, leeway
        last = _propagate(mesh.vertices, mesh.faces, surface.fan_starts, surface.fans, *query, steps, edges)
    return _trace(mesh.vertices, ends, faces, steps, edges, last)


@compiled(nogil=False)  # it is over sooner than the GIL could be handed over and back
def _inside(vertices: np.ndarray, faces: np.ndarray, ends: np.ndarray, end_faces: np.ndarray) -> np.ndarray:
    """The ends moved a hair into their faces: a source exactly on an edge would see nothing through it."""
    moved = ends.copy()
    for end in range(2):
        for corner in range(3):
            for axis in range(3):
                moved[end, axis] += 1e-6 / 3 * (vertices[faces[end_faces[end], corner], axis] - ends[end, axis])
    return moved


@compiled(error_model="numpy", fastmath={"contract", "arcp", "nsz"})
def _propagate(
    vertices: np.ndarray,
    faces: np.ndarray,
    fan_starts: np.ndarray,
    fans: np.ndarray,
    ends: np.ndarray,
    end_faces: np.ndarray,
    narrowest: float,
    guide: np.ndarray,
    leeway: float,
    steps: np.ndarray,
    edges: np.ndarray,
) -> int:
    """Fills `steps` and `edges`. Returns the path's last step, or `_NONE` for no way, or `_FULL` for want of room."""
    goal, goal_face = _point(ends, 1), end_faces[1]
    reach = np.full(len(vertices), np.inf)
    astray = np.full(len(vertices) if len(guide) else 0, np.inf, np.float32)  # from the guide, once measured
    laid_out = np.zeros(len(faces), np.int32)
    earliest, latest = np.full(_BUCKETS, _NONE, np.int32), np.empty(_BUCKETS, np.int32)
    step_count, edge_count, bucket, straight = 0, 3, 0, _distance(_point(ends, 0), goal)
    best, last = np.inf, _NONE

    def first_edge(face: int) -> int:
        """A face is laid out when it is first met: a path meets few of a scan's, but each of them many times."""
        nonlocal edge_count
        if not laid_out[face]:
            laid_out[face] = edge_count
            for turn in range(3):
                edge = edges[edge_count + turn]
                edge.a, edge.b, edge.c = faces[face, turn], faces[face, (turn + 1) % 3], faces[face, (turn + 2) % 3]
                edge.face, edge.onward, edge.windows = face, _NONE, 0
                p, q = _point(vertices, edge.a), _point(vertices, edge.b)
                edge.cx, edge.cy, edge.length = _beside(p, q, _point(vertices, edge.c))
                edge.gx, edge.gy, _ = _beside(p, q, goal)
                if len(guide) and astray[edge.a] == np.inf:
                    astray[edge.a] = _nearest(guide, p)
            edge_count += 3
        return laid_out[face]

    def onward(number: int) -> int:
        edge = edges[number]
        if edge.onward == _NONE:
            following = lowest = len(faces)
            for slot in range(fan_starts[edge.a], fan_starts[edge.a + 1]):
                face = fans[slot]
                shares = (faces[face, 0] == edge.b) | (faces[face, 1] == edge.b) | (faces[face, 2] == edge.b)
                lowest = min(lowest, face if shares else lowest)
                following = min(following, face if shares & (face > edge.face) else following)
            other = first_edge(following if following < len(faces) else lowest)
            for turn in range(3):
                if edges[other + turn].c != edge.a and edges[other + turn].c != edge.b:
                    edge.onward = other + turn
        return edge.onward

    def queue(edge: int, vertex: int, parent: int, window: tuple, behind: float, bound: float) -> None:
        nonlocal step_count
        step = steps[step_count]
        step.edge, step.vertex, step.parent, step.later = edge, vertex, parent, _NONE
        (step.low, step.high, step.sx, step.sy), step.behind, step.bound = window, behind, bound
        into = min(max(int(np.sqrt(max(bound - straight, 0.0)) * _FINENESS), bucket), _BUCKETS - 1)
        if earliest[into] == _NONE:
            earliest[into] = step_count
        else:
            steps[latest[into]].later = step_count
        latest[into] = step_count
        step_count += 1

    def offer_vertex(edge: int, vertex: int, parent: int, behind: float) -> None:
        if behind < reach[vertex] - 1e-9 and (not len(guide) or astray[vertex] < leeway):
            reach[vertex] = behind
            queue(
                edge, vertex, parent, (0.0, 0.0, 0.0, 0.0), behind, behind + _distance(_point(vertices, vertex), goal)
            )

    def offer_window(number: int, parent: int, low: float, high: float, sx: float, sy: float, behind: float) -> None:
        edge = edges[number]
        wide = high - low > narrowest * edge.length + 1e-9 and sy > 1e-9
        if wide and (not len(guide) or astray[edge.a] < leeway + high):  # noqa: SIM102
            if not _outrun(reach[edge.a] - behind, reach[edge.b] - behind, edge.length, low, high, sx, sy):
                gate = _gate(low, high, sx, sy, edge.gx, edge.gy)
                bound = behind + _norm(gate - sx, sy) + _norm(edge.gx - gate, edge.gy)
                queue(number, _NONE, parent, (low, high, sx, sy), behind, bound)

    queue(_NONE, _NONE, _NONE, (0.0, 0.0, 0.0, 0.0), 0.0, 0.0)  # the start
    while bucket < _BUCKETS and straight + (bucket / _FINENESS) ** 2 < best:
        index = earliest[bucket]
        if index == _NONE:
            bucket += 1
            continue
        step = steps[index]
        earliest[bucket], behind, vertex = step.later, step.behind, step.vertex
        if step.bound >= best or (vertex != _NONE and behind > reach[vertex]):
            continue
        if (
            vertex != _NONE or not index
        ):  # a source: it sees the far edge of each face round it, and the start all three
            source = _point(vertices, vertex) if index else _point(ends, 0)
            for slot in range(fan_starts[vertex + 1] - fan_starts[vertex] if index else 3):
                if step_count + 3 > len(steps) or edge_count + 3 > len(edges):
                    return _FULL
                face = fans[fan_starts[vertex] + slot] if index else end_faces[0]
                if face == goal_face and behind + _distance(source, goal) < best:
                    best, last = behind + _distance(source, goal), index
                number = first_edge(face) + (
                    (faces[face, 0] == vertex) + 2 * (faces[face, 1] == vertex) if index else slot
                )
                edge = edges[number]
                x, y = edge.cx, edge.cy
                if not index:
                    x, y, _ = _beside(_point(vertices, edge.a), _point(vertices, edge.b), source)
                offer_vertex(number, edge.a, index, behind + _norm(x, y))
                offer_vertex(number, edge.b, index, behind + _norm(edge.length - x, y))
                offer_window(number, index, 0.0, edge.length, x, y, behind)
            continue

        left, number, sy = edges[step.edge], step.edge, step.sy
        to_a, to_b, length = reach[left.a] - behind, reach[left.b] - behind, left.length
        if left.windows == _MOST_WINDOWS or _outrun(to_a, to_b, length, step.low, step.high, step.sx, sy):
            continue
        left.windows += 1
        while True:  # into each other face at this edge
            if step_count + 3 > len(steps) or edge_count + 3 > len(edges):
                return _FULL
            number = onward(number)
            if number == step.edge:
                break
            edge, low, high, sx = edges[number], step.low, step.high, step.sx
            if edge.a != left.a:
                low, high, sx = length - high, length - low, length - sx
            if edge.face == goal_face:
                best, last = step.bound, index
            cx, cy, turn, opposite = edge.cx, edge.cy, number % 3, edge.b
            gate = _gate(low, high, sx, sy, cx, cy)
            offer_vertex(number, edge.c, index, behind + _norm(gate - sx, sy) + _norm(cx - gate, cy))
            for mirrored in range(2):  # the edge between a and c, then that between b and c
                if gate > low:
                    near = min(max(low * sy / (cx * sy - cy * (low - sx)), 0.0), 1.0)
                    far = min(max(gate * sy / (cx * sy - cy * (gate - sx)), 0.0), 1.0)
                    own = behind + _norm(near * cx - sx, near * cy + sy)
                    if own < reach[opposite] + _norm(near * cx - length, near * cy) + 1e-9:
                        child = number - turn + (turn + 2 - mirrored) % 3
                        size = edges[child].length
                        x, y = (sx * cx - sy * cy) / size, abs(sx * cy + sy * cx) / size
                        near, far, x = (near, far, x) if mirrored else (1 - far, 1 - near, size - x)
                        offer_window(child, index, near * size, far * size, x, y, behind)
                opposite, low, gate, sx, cx = edge.a, length - high, length - gate, length - sx, length - cx
    return last


@compiled(error_model="numpy", nogil=False)
def _trace(
    vertices: np.ndarray, ends: np.ndarray, end_faces: np.ndarray, steps: np.ndarray, edges: np.ndarray, last: int
) -> tuple[np.ndarray, int]:
    """The path back from the goal through the step `last`, and the highest face that it enters."""
    count, index = int(last != _NONE), last
    while index != _NONE:
        count, index = count + 1, steps[index].parent
    path, point, highest = np.empty((count, 3)), _point(ends, 1), max(end_faces[0], end_faces[1])
    for row in range(count - 1, -1, -1):
        path[row, 0], path[row, 1], path[row, 2] = point
        if last <= 0:
            point = _point(ends, 0)
            continue
        step, edge = steps[last], edges[steps[last].edge]
        if step.vertex != _NONE:
            point = _point(vertices, step.vertex)
        else:
            p, q = _point(vertices, edge.a), _point(vertices, edge.b)
            x, y, length = _beside(p, q, point)
            share = _gate(step.low, step.high, step.sx, step.sy, x, y) / length
            point = (p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1]), p[2] + share * (q[2] - p[2]))
        highest, last = max(highest, edge.face), step.parent
    return path, highest


@compiled(fastmath=True)
def _nearest(points: np.ndarray, p: Vector) -> float:
    """The distance to the nearest of (k, 3) points."""
    least = 1e300
    for k in range(len(points)):
        least = min(least, (points[k, 0] - p[0]) ** 2 + (points[k, 1] - p[1]) ** 2 + (points[k, 2] - p[2]) ** 2)
    return np.sqrt(least)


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

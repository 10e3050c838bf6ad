"""Shortest paths across triangles, by unfolding them into a plane.

This is Chen and Han's window propagation, steered towards one goal as in A*. A window is a stretch of an edge that sees
one source (the start, or a vertex that the path bends at) in a straight line through the unfolded triangles. It is
kept only if it is the shortest way yet to one of a few samples along its edge; a path that needed a dropped one bends
at a vertex instead, by a hair. The search needs neither a manifold nor a winding, and weighs every route at once.
"""

from typing import NamedTuple

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.repair import RepairedSurface

Vector = tuple[float, float, float]

MOST_SAMPLES = 3  # along an edge
# Steps wait in buckets, by the root of the mm by which their bound exceeds the straight line. A heap is much slower,
# and a third as many buckets to the mm lengthen some paths by 0.1%.
_BUCKETS, _FINENESS = 1 << 15, 1000.0
_NONE, _START = -1, 0
_NO_WINDOW = (0.0, 0.0, 0.0, 0.0)

# The edge from a to b of a face, laid on the x axis, with the face's third corner at (cx, cy) and the goal at (gx, gy).
# `onward` is the same edge of the next face round it. A face that is `astray` from the guide is not entered. `reach` is
# the shortest way so far to each sample.
_EDGE = np.dtype(
    [(name, "u4") for name in ("a", "b", "c", "face", "onward", "astray")]
    + [("reach", "f8", (MOST_SAMPLES,))]
    + [(name, "f8") for name in ("length", "cx", "cy", "gx", "gy")]
)
# A step reaches a vertex over the face of its edge, or else is a window: the stretch low..high of the edge, about to
# leave its face. The source lies sx along the edge, sy before it, and `behind` from the start. No path that takes the
# step is shorter than `bound`. `later` follows it in its bucket.
_STEP = np.dtype(
    [(name, "i4") for name in ("edge", "vertex", "parent", "later")]
    + [(name, "f8") for name in ("low", "high", "sx", "sy", "behind", "bound")]
)
# How many steps and edges are in use, the bucket that is being emptied, and the last step and length of the best path.
_TALLY = np.dtype([(name, "i8") for name in ("steps", "edges", "bucket", "last")] + [("best", "f8")])


class _Search(NamedTuple):
    """One search: a `RepairedSurface`'s arrays, what is asked, and its working room."""

    vertices: np.ndarray
    faces: np.ndarray
    fan_starts: np.ndarray
    fans: np.ndarray
    samples: int
    guide: np.ndarray
    leeway: float
    start: Vector
    goal: Vector
    start_face: int
    goal_face: int
    straight: float  # the distance from start to goal
    reach: np.ndarray  # of each vertex, the shortest way to it so far
    laid_out: np.ndarray  # of each face, the first of its three `edges`; 0 until it is met
    earliest: np.ndarray  # of each bucket, its first step
    latest: np.ndarray  # and its last
    tally: np.ndarray
    steps: np.ndarray
    edges: np.ndarray


# The parts of a search are compiled into one loop, and count no references to its arrays, which would take as long.
_part = compiled(
    forceinline=True, _nrt=False, no_cpython_wrapper=True, error_model="numpy", fastmath={"contract", "arcp", "nsz"}
)


def shortest_paths(
    surface: RepairedSurface, ends: np.ndarray, faces: np.ndarray, samples: int, guide: np.ndarray, leeway: float
) -> list[tuple[np.ndarray, int]]:
    """For each pair of (2n, 3) `ends`, which lie on `faces`: a path's corners (k, 3), and the highest face it enters.

    It has none if there is no way. More `samples` make it more exact. If `guide` (k, 3) has any points, the search
    keeps within `leeway` of them.
    """
    mesh = surface.mesh
    given = mesh.vertices, mesh.faces, surface.fan_starts, surface.fans, samples, guide, leeway
    return _search_all(given, surface.pieces, ends, faces)


@compiled
def _search_all(given: tuple, pieces: np.ndarray, ends: np.ndarray, end_faces: np.ndarray) -> list:
    """The searches share their room, as making it takes longer than a short one does."""
    vertices, faces = given[:2]
    reach, laid_out = np.full(len(vertices), np.inf), np.zeros(len(faces), np.uint32)
    earliest, latest = np.full(_BUCKETS, _NONE, np.int32), np.empty(_BUCKETS, np.uint32)
    tally, steps, edges = np.zeros(1, _TALLY), np.empty(1 << 16, _STEP), np.empty(1 << 14, _EDGE)
    paths: list[tuple[np.ndarray, int]] = []
    while 2 * len(paths) < len(ends):
        row = 2 * len(paths)
        first, last = end_faces[row], end_faces[row + 1]
        if pieces[faces[first, 0]] != pieces[faces[last, 0]]:
            paths.append((np.empty((0, 3)), _NONE))
            continue
        start = _inside(vertices, faces, first, _point(ends, row))
        goal = _inside(vertices, faces, last, _point(ends, row + 1))
        asked = start, goal, first, last, _distance(start, goal)
        search = _Search(*(given + asked + (reach, laid_out, earliest, latest, tally, steps, edges)))
        if _propagate(search):
            paths.append(_trace(search))
        _clear(search)
        if row == 2 * len(paths):
            steps, edges = np.empty(4 * len(steps), _STEP), np.empty(4 * len(edges), _EDGE)
    return paths


@_part
def _propagate(search: _Search) -> bool:
    """Takes the most promising step, until none can better the best path. Returns False if the room runs out."""
    tally = search.tally[0]
    tally.steps, tally.edges, tally.bucket, tally.last, tally.best = 0, 3, 0, _NONE, np.inf
    _queue(search, _NONE, _NONE, _NONE, _NO_WINDOW, 0.0, search.straight)
    while tally.bucket < _BUCKETS and search.straight + (tally.bucket / _FINENESS) ** 2 < tally.best:
        index = search.earliest[tally.bucket]
        if index == _NONE:
            tally.bucket += 1
            continue
        step = search.steps[index]
        search.earliest[tally.bucket] = step.later
        if step.bound >= tally.best:
            continue
        if index == _START:
            _leave_start(search)
        elif not (_cross_edge(search, index) if step.vertex == _NONE else _leave_vertex(search, index)):
            return False
    return True


@_part
def _leave_start(search: _Search) -> None:
    """The start sees all three edges of its face."""
    first = _lay_out(search, search.start_face)
    for number in range(first, first + 3):
        edge = search.edges[number]
        x, y, _ = _beside(_point(search.vertices, edge.a), _point(search.vertices, edge.b), search.start)
        _open_window(search, number, _START, x, y)


@_part
def _leave_vertex(search: _Search, index: int) -> bool:
    """A vertex sees the far edge of each face round it. Returns False if the room runs out."""
    vertex = search.steps[index].vertex
    if search.steps[index].behind > search.reach[vertex]:  # a shorter way to it has been found since
        return True
    for slot in range(search.fan_starts[vertex], search.fan_starts[vertex + 1]):
        if _full(search):
            return False
        face = search.fans[slot]
        number = _lay_out(search, face) + (search.faces[face, 0] == vertex) + 2 * (search.faces[face, 1] == vertex)
        edge = search.edges[number]
        if not edge.astray:
            _open_window(search, number, index, edge.cx, edge.cy)
    return True


@_part
def _open_window(search: _Search, number: int, source: int, x: float, y: float) -> None:
    """Offers a whole edge and its ends to the step `source`, which lies at (x, y) on the edge's face."""
    edge, step, tally = search.edges[number], search.steps[source], search.tally[0]
    if edge.face == search.goal_face:
        tally.best, tally.last = step.bound, source
    _offer_vertex(search, number, edge.a, source, step.behind + _norm(x, y))
    _offer_vertex(search, number, edge.b, source, step.behind + _norm(edge.length - x, y))
    _offer_window(search, number, source, 0.0, edge.length, x, y, step.behind)


@_part
def _cross_edge(search: _Search, index: int) -> bool:
    """Takes a window into each other face at its edge. Returns False if the room runs out."""
    step = search.steps[index]
    left, number = search.edges[step.edge], np.intp(step.edge)
    while not _full(search):
        number = _onward(search, number)
        if number == step.edge:
            return True
        edge, low, high, sx = search.edges[number], step.low, step.high, step.sx
        if edge.a != left.a:
            low, high, sx = edge.length - high, edge.length - low, edge.length - sx
        if not edge.astray:
            _cross_face(search, number, index, low, high, sx, step.sy, step.behind)
    return False


@_part
def _cross_face(
    search: _Search, number: int, index: int, low: float, high: float, sx: float, sy: float, behind: float
) -> None:
    """The line from the source to the face's far corner splits a window in two, one for each of the other edges."""
    edge, turn, tally = search.edges[number], number % 3, search.tally[0]
    if edge.face == search.goal_face:
        tally.best, tally.last = search.steps[index].bound, index
    cx, cy, length = edge.cx, edge.cy, edge.length
    gate = _gate(low, high, sx, sy, cx, cy)
    _offer_vertex(search, number, edge.c, index, behind + _norm(gate - sx, sy) + _norm(cx - gate, cy))
    for mirrored in range(2):  # the edge between a and c; then, in a mirror, that between b and c
        if gate > low:
            # The shares of that edge at which the rays through `low` and `gate` meet it.
            near = min(max(low * sy / (cx * sy - cy * (low - sx)), 0.0), 1.0)
            far = min(max(gate * sy / (cx * sy - cy * (gate - sx)), 0.0), 1.0)
            child = number - turn + (turn + 2 - mirrored) % 3
            size = search.edges[child].length
            x, y = (sx * cx - sy * cy) / size, abs(sx * cy + sy * cx) / size
            near, far, x = (near, far, x) if mirrored else (1 - far, 1 - near, size - x)
            _offer_window(search, child, index, near * size, far * size, x, y, behind)
        low, gate, sx, cx = length - high, length - gate, length - sx, length - cx


@_part
def _offer_vertex(search: _Search, number: int, vertex: int, parent: int, behind: float) -> None:
    if behind < search.reach[vertex] - 1e-9:
        search.reach[vertex] = behind
        bound = behind + _distance(_point(search.vertices, vertex), search.goal)
        _queue(search, number, vertex, parent, _NO_WINDOW, behind, bound)


@_part
def _offer_window(
    search: _Search, number: int, parent: int, low: float, high: float, sx: float, sy: float, behind: float
) -> None:
    """Queues a window if it is the shortest way yet to one of its edge's samples."""
    edge, useful = search.edges[number], False
    if not (sy > 1e-9 and 0 <= low < high):
        return
    spacing, by_a, by_b = edge.length / search.samples, search.reach[edge.a], search.reach[edge.b] + edge.length
    for sample in range(int(low / spacing + 0.5), min(int(high / spacing + 0.5), search.samples)):
        at = (sample + 0.5) * spacing
        way = behind + _norm(at - sx, sy)
        useful |= way < min(edge.reach[sample], by_a + at, by_b - at) - 1e-9
        edge.reach[sample] = min(edge.reach[sample], way)
    if useful:
        gate = _gate(low, high, sx, sy, edge.gx, edge.gy)
        bound = behind + _norm(gate - sx, sy) + _norm(edge.gx - gate, edge.gy)
        _queue(search, number, _NONE, parent, (low, high, sx, sy), behind, bound)


@_part
def _queue(search: _Search, edge: int, vertex: int, parent: int, window: tuple, behind: float, bound: float) -> None:
    tally = search.tally[0]
    index, tally.steps = tally.steps, tally.steps + 1
    step = search.steps[index]
    step.edge, step.vertex, step.parent, step.later = edge, vertex, parent, _NONE
    (step.low, step.high, step.sx, step.sy), step.behind, step.bound = window, behind, bound
    bucket = min(max(int(np.sqrt(max(bound - search.straight, 0.0)) * _FINENESS), tally.bucket), _BUCKETS - 1)
    if search.earliest[bucket] == _NONE:
        search.earliest[bucket] = index
    else:
        search.steps[search.latest[bucket]].later = index
    search.latest[bucket] = index


@_part
def _lay_out(search: _Search, face: int) -> int:
    """The first of a face's edges. It is laid out when first met: a path meets few faces, but each many times."""
    tally, faces, vertices = search.tally[0], search.faces, search.vertices
    if not search.laid_out[face]:
        search.laid_out[face] = first = tally.edges
        tally.edges += 3
        for turn in range(3):
            edge = search.edges[first + turn]
            edge.a, edge.b, edge.c = faces[face, turn], faces[face, (turn + 1) % 3], faces[face, (turn + 2) % 3]
            edge.face, edge.onward = face, 0
            for sample in range(MOST_SAMPLES):
                edge.reach[sample] = np.inf
            p, q = _point(vertices, edge.a), _point(vertices, edge.b)
            edge.cx, edge.cy, edge.length = _beside(p, q, _point(vertices, edge.c))
            edge.gx, edge.gy, _ = _beside(p, q, search.goal)
        size = max(edge.length, _norm(edge.cx, edge.cy))
        astray = len(search.guide) > 0 and _nearest(search.guide, p) > search.leeway + size
        for turn in range(3):
            search.edges[first + turn].astray = astray
    return search.laid_out[face]


@_part
def _onward(search: _Search, number: int) -> int:
    """The same edge of the next face round it; itself if it has no other."""
    edge, faces = search.edges[number], search.faces
    if not edge.onward:
        following = lowest = len(faces)
        for slot in range(search.fan_starts[edge.a], search.fan_starts[edge.a + 1]):
            face = search.fans[slot]
            shares = (faces[face, 0] == edge.b) | (faces[face, 1] == edge.b) | (faces[face, 2] == edge.b)
            lowest = min(lowest, face if shares else lowest)
            following = min(following, face if shares & (face > edge.face) else following)
        first = _lay_out(search, following if following < len(faces) else lowest)
        for other in range(first, first + 3):
            if search.edges[other].c != edge.a and search.edges[other].c != edge.b:
                edge.onward = other
    return edge.onward


@_part
def _full(search: _Search) -> bool:
    """Whether there may be no room for what one more face brings."""
    return search.tally[0].steps + 3 > len(search.steps) or search.tally[0].edges + 3 > len(search.edges)


@_part
def _clear(search: _Search) -> None:
    """Makes the room ready for the next search."""
    for number in range(3, search.tally[0].edges):
        search.reach[search.edges[number].a], search.laid_out[search.edges[number].face] = np.inf, 0
    for bucket in range(_BUCKETS):
        search.earliest[bucket] = _NONE


@compiled(error_model="numpy", no_cpython_wrapper=True)
def _trace(search: _Search) -> tuple[np.ndarray, int]:
    """The best path, found back from the goal, and the highest face that it enters."""
    steps, last = search.steps, search.tally[0].last
    count, index = int(last != _NONE), last
    while index != _NONE:
        count, index = count + 1, steps[index].parent
    path, point, highest = np.empty((count, 3)), search.goal, int(max(search.start_face, search.goal_face))
    for row in range(count - 1, -1, -1):
        path[row, 0], path[row, 1], path[row, 2] = point
        if last == _START:
            point = search.start
            continue
        step, edge = steps[last], search.edges[steps[last].edge]
        if step.vertex != _NONE:
            point = _point(search.vertices, step.vertex)
        else:
            p, q = _point(search.vertices, edge.a), _point(search.vertices, edge.b)
            x, y, length = _beside(p, q, point)
            point = _between(p, q, _gate(step.low, step.high, step.sx, step.sy, x, y) / length)
        highest, last = max(highest, edge.face), step.parent
    return path, highest


@compiled
def _inside(vertices: np.ndarray, faces: np.ndarray, face: int, end: Vector) -> Vector:
    """An end moved a hair into its face: a source exactly on an edge would see nothing through it."""
    a, b, c = _point(vertices, faces[face, 0]), _point(vertices, faces[face, 1]), _point(vertices, faces[face, 2])
    return _between(end, _between(_between(a, b, 1 / 2), c, 1 / 3), 1e-6)


@compiled
def _between(p: Vector, q: Vector, share: float) -> Vector:
    return p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1]), p[2] + share * (q[2] - p[2])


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

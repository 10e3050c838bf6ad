"""Opening a mouth (Lu and Jain, section 2.2.4): the line where the lips meet, the gap along it, and the cut."""

from dataclasses import dataclass, replace

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.repair import connected_pieces
from facelab.core.geometry.transform import Transform
from facelab.core.geometry.vectors import lengths_of, smoothstep
from facelab.core.landmarks.labels import LOWER_LIP, MANUAL, SPLIT, UPPER_LIP
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.lazy import cached_property
from facelab.core.template.topology import adjacency

_UPPER, _LOWER = ([MANUAL.index(label) for label in lip] for lip in (UPPER_LIP, LOWER_LIP))
_MODES = np.arange(1, 4)  # the gap's shape: an ellipse, a lean to one side, and full or pinched corners
_STILL_SHUT, _FULLY_PARTED = 2.5, 7.0  # mm that the lips' borders move apart; closed lips stretch before they part
_CORNER = 0.6  # over this share of the mouth's quarter width, the gap tapers to a point
_CUT_DEPTH = 20.0  # mm behind the line; deeper surfaces, such as the throat, stretch instead
_NARROWEST_MOUTH = 5.0  # mm
_LIP_FRONT = 4.0  # mm from the line, beyond which a vertex on the front surely belongs to the lip on its side
_OVERLAP = 8.0  # mm from the line, within which a lip may hang across it
_ATTACHED = 5.0  # mm by which a vertex must be nearer to one lip, along the surface, to go with it wherever it lies
_HAIR = 1e-6  # mm; the height of the cut's two edges above and below the line


@dataclass(frozen=True, eq=False)
class MouthLine:
    """`points` (k, 3) run from the right corner through the split points to the left corner, in the face frame."""

    points: np.ndarray
    lip_places: np.ndarray  # (5,) x of each pair of lip points

    @classmethod
    def of(cls, landmarks: LandmarkSet, frame: Transform) -> "MouthLine":
        right, left = frame(landmarks.require(["mouth_right", "mouth_left"]))
        if left[0] - right[0] < _NARROWEST_MOUTH:
            raise LandmarkError("The mouth's corners are swapped or too close. Left and right are the subject's.")
        middles = frame((landmarks.require(UPPER_LIP) + landmarks.require(LOWER_LIP)) / 2)
        split = frame(landmarks.positions(SPLIT))
        split = np.where(np.isfinite(split), split, middles)
        split = split[(split[:, 0] > right[0]) & (split[:, 0] < left[0])]
        return cls(np.vstack([right, split[split[:, 0].argsort()], left]), middles[:, 0])

    @property
    def half_width(self) -> float:
        return float(self.points[-1, 0] - self.points[0, 0]) / 2

    def along(self, x: np.ndarray) -> np.ndarray:
        """-1 at the right corner, 1 at the left."""
        return (x - self.points[0, 0]) / self.half_width - 1

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points[:, 1] - np.interp(points[:, 0], self.points[:, 0], self.points[:, 1])

    def depths(self, points: np.ndarray) -> np.ndarray:
        return np.interp(points[:, 0], self.points[:, 0], self.points[:, 2]) - points[:, 2]

    def rim(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two rings (2k, 3) for a scan with these points, one on the lips' edges and one behind them; their heights.

        Each runs out along the upper lip and back along the lower.
        """
        angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        x = self.points[0, 0] + (1 - np.cos(angles)) * self.half_width
        y, z = (np.interp(x, self.points[:, 0], self.points[:, axis]) for axis in (1, 2))
        # The edge is the foremost surface on the line. A full head's lips go on inward from there.
        points = points[(np.abs(self.heights(points)) < 0.5) & (np.abs(self.depths(points)) < _CUT_DEPTH / 2)]
        apart = np.abs(points[:, 0] - x[:, None]) + 0.3 * self.depths(points)
        on_edge = np.unique(points[apart.argmin(1)], axis=0) if len(points) else self.points
        edge, thickness = (
            np.interp(x, on_edge[:, 0], on_edge[:, 2]),
            np.percentile([0, *self.depths(points)], 95).clip(0),
        )
        sides, inner = np.tanh(4 * np.sin(angles)), z - thickness * (1 + np.cos(angles) ** 6)
        outer = (x, y, edge - max(0.3 * thickness - 0.5, 0))
        rings = [outer, (x, y + max(1.5 - thickness / 3, -0.6) * sides, np.minimum(edge, inner) - 3)]
        return np.vstack([np.column_stack(ring) for ring in rings]), np.tile(0.01 * sides, 2)

    def parting(self, points: np.ndarray, heights: np.ndarray | None = None) -> np.ndarray:
        """(n, 3) fields that jump across the line between the corners, and are smooth everywhere else.

        They are the modes of a slit in a plane: on the lower lip, sin(k t) / 2 at the place cos t along it.
        """
        heights = (self.heights(points) if heights is None else heights).astype(np.float32)
        x, y = self.along(points[:, 0]).astype(np.float32), np.abs(heights) / np.float32(self.half_width)
        # With p = x + iy, the first mode is p - sqrt(p * p - 1). In real numbers, which are several times as fast.
        real = x * x - y * y - 1
        size = np.sqrt(real * real + 4 * (x * y) ** 2)
        a = x - np.copysign(np.sqrt(np.maximum(size + real, 0) / 2), x)
        b = y - np.sqrt(np.maximum(size - real, 0) / 2)
        blur = np.maximum(self.depths(points).astype(np.float32) - _CUT_DEPTH, 0) / 2
        # A slit's ends are round, which strains the skin there without bound; a mouth's are pointed.
        first = b * np.sqrt(np.tanh(size / _CORNER)) * heights / (2 * np.sqrt(heights**2 + blur**2) + 1e-30)
        return np.column_stack([first, 2 * a * first, (3 * a * a - b * b) * first])

    def opening(self, motion: np.ndarray) -> np.ndarray:
        """(3, 3): how much of each `parting` mode a motion of the face's points has; zero if the lips stay shut."""
        apart = motion[_LOWER] - motion[_UPPER]
        apart[:, 1] = np.minimum(apart[:, 1], 0)
        apart *= smoothstep(-apart[1:4, 1].mean(), _STILL_SHUT, _FULLY_PARTED)
        return self._gap_to_modes @ apart

    @cached_property
    def _gap_to_modes(self) -> np.ndarray:
        modes = np.sin(np.arccos(np.clip(self.along(self.lip_places), -1, 1))[:, None] * _MODES)
        # The higher modes are damped, or a small error near a corner would make the lips cross there.
        return np.linalg.solve(modes.T @ modes + np.diag([1e-6, 1, 1]), modes.T)


def part_lips(
    mesh: Mesh, appearance: Appearance, points: np.ndarray, line: MouthLine
) -> tuple[Mesh, Appearance, np.ndarray]:
    """The scan cut along the line, with the height (n,) of each vertex above it, negative for the lower lip.

    `points` are its vertices in the face frame. They keep their places in the list. Lips that are apart are not cut.
    """
    heights = line.heights(points)
    heights[heights == 0] = _HAIR
    near = np.abs(heights) < _OVERLAP
    some = points[near]
    near[near] = (np.abs(line.along(some[:, 0])) < 1.2) & (line.depths(some) < 2 * _CUT_DEPTH)
    nearby = faces_touching(mesh.faces, near)
    region, members = Mesh(points, mesh.faces).select(nearby)
    heights[members] = _attached_heights(region, heights[members], line)
    above = heights[mesh.faces[nearby]] > 0
    nearby = nearby[(above[:, 0] != above[:, 1]) | (above[:, 0] != above[:, 2])]

    # Edge k of a face runs from its corner k to the next.
    starts, ends = mesh.faces[nearby], np.roll(mesh.faces[nearby], -1, 1)
    crossing = heights[starts] * heights[ends] < 0
    shares = np.divide(heights[starts], heights[starts] - heights[ends], np.zeros(starts.shape), where=crossing)
    at = _between(points[starts[crossing]], points[ends[crossing]], shares[crossing])
    cut = crossing.copy()
    cut[crossing] = (np.abs(line.along(at[:, 0])) < 1) & (line.depths(at) < _CUT_DEPTH)
    edges = np.minimum(starts, ends).astype(np.int64) * len(points) + np.maximum(starts, ends)
    # A cut that ends in a face runs on to its far corner, which must not lie beyond the corner of the mouth.
    beyond = np.abs(line.along(points[np.roll(starts, 1, 1), 0])) > 1
    while (tearing := cut & beyond & (cut.sum(1, keepdims=True) == 1)).any():
        cut &= ~np.isin(edges, edges[tearing])
    if not cut.any():
        return mesh, appearance, heights

    # Each cut edge gets two new vertices: the upper lip's, then the lower lip's.
    _, firsts, numbers = np.unique(edges[cut], return_index=True, return_inverse=True)
    new_vertices = np.zeros(starts.shape, int)
    new_vertices[cut] = len(points) + 2 * numbers

    def with_new(values: np.ndarray) -> np.ndarray:
        added = _between(values[starts[cut][firsts]], values[ends[cut][firsts]], shares[cut][firsts])
        return np.concatenate([values, added.repeat(2, 0).astype(values.dtype)])

    rows, blends, faces = _pieces(starts, cut, shares, new_vertices, heights < 0)
    parents = nearby[rows]
    whole = np.ones(len(mesh.faces), bool)
    whole[parents] = False
    colours, uv, textures = appearance.vertex_colours, appearance.corner_uv, appearance.face_texture
    appearance = replace(
        appearance,
        vertex_colours=None if colours is None else with_new(colours),
        corner_uv=None
        if uv is None
        else np.concatenate([uv.compress(whole, 0), blends.astype(uv.dtype) @ uv[parents]]),
        face_texture=None if textures is None else np.concatenate([textures[whole], textures[parents]]),
    )
    parted = Mesh(with_new(mesh.vertices), np.concatenate([mesh.faces.compress(whole, 0), faces.astype(np.int32)]))
    return parted, appearance, np.concatenate([heights, np.tile([_HAIR, -_HAIR], len(firsts))])


@compiled
def faces_touching(faces: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The indices of the faces that have a corner among the `chosen` (n,) vertices."""
    found, count = np.empty(len(faces), np.intp), 0
    for face in range(len(faces)):
        found[count] = face
        count += chosen[faces[face, 0]] | chosen[faces[face, 1]] | chosen[faces[face, 2]]
    return found[:count]


def _between(start: np.ndarray, end: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return start * (1 - shares[:, None]) + end * shares[:, None]


def _pieces(
    corners: np.ndarray, cut: np.ndarray, shares: np.ndarray, new_vertices: np.ndarray, lower: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The triangles that cut faces fall into: each one's row, its corners as blends of the face's, and its vertices."""
    rows = np.flatnonzero(cut.any(1))
    # Each face is turned so that its first edge is cut and its last is not. The cut may end at its far corner.
    first = (cut & ~np.roll(cut, 1, 1))[rows].argmax(1)
    order = rows[:, None], (first[:, None] + np.arange(3)) % 3
    corners, through, shares, new = corners[order], cut[order][:, 1], shares[order], new_vertices[order]
    unit, side = np.eye(3)[order[1]], lower[corners]
    on_edges = unit[:, :2] * (1 - shares[:, :2, None]) + unit[:, 1:] * shares[:, :2, None]
    # The three corners, then each cut edge's new vertex for the side of its start and for that of its end.
    vertices = np.c_[corners, new[:, [0, 0, 1, 1]] + side[:, [0, 1, 1, 2]]]
    blends = np.concatenate([unit, on_edges.repeat(2, 1)], 1)
    patterns = np.where(through[:, None, None], [[0, 3, 6], [4, 1, 5], [0, 6, 2]], [[0, 3, 2], [4, 1, 2], [0, 0, 0]])
    kept = np.c_[np.ones((len(rows), 2), bool), through]
    which = np.nonzero(kept)[0][:, None], patterns[kept]
    return rows[which[0][:, 0]], blends[which], vertices[which]


def _attached_heights(region: Mesh, heights: np.ndarray, line: MouthLine) -> np.ndarray:
    """The heights, with the sign changed where a vertex hangs across the line from the lip that it belongs to.

    That happens on full heads, whose lips overlap and whose teeth are pieces of their own.
    """
    from scipy.sparse.csgraph import dijkstra

    points = region.vertices
    front = (np.abs(line.along(points[:, 0])) < 1) & (line.depths(points) < 3)
    lips = [np.flatnonzero(front & (side * heights > _LIP_FRONT)) for side in (1, -1)]
    if not all(map(len, lips)):
        return heights
    graph = adjacency(region.faces, len(points))
    edges = points.repeat(np.diff(graph.indptr), 0) - points.take(graph.indices, 0)
    graph.data = lengths_of(edges) + _HAIR
    to_upper, to_lower = (np.minimum(dijkstra(graph, True, lip, min_only=True), 1e6) for lip in lips)
    pieces = connected_pieces(region.faces, len(points))
    loose = np.minimum(to_upper, to_lower) == 1e6
    sides = np.where(np.abs(to_upper - to_lower) > _ATTACHED, to_lower - to_upper, heights)
    sides = np.where(loose, np.bincount(pieces, heights)[pieces], sides)
    return np.where(np.abs(line.along(points[:, 0])) < 1, np.copysign(heights, sides), heights)

"""Opening a mouth (Lu and Jain, section 2.2.4): the line where the lips meet, the gap along it, and the cut."""

from dataclasses import dataclass, replace

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.repair import connected_pieces
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import LOWER_LIP, MANUAL, SPLIT, UPPER_LIP
from facelab.core.landmarks.sets import LandmarkSet

_UPPER, _LOWER = ([MANUAL.index(label) for label in lip] for lip in (UPPER_LIP, LOWER_LIP))
_MODES = np.arange(1, 4)  # the gap's shape: an ellipse, a lean to one side, and full or pinched corners
_STILL_SHUT, _FULLY_PARTED = 2.5, 7.0  # mm that the lips' borders move apart; closed lips stretch before they part
_CORNER = 0.6  # over this share of the mouth's quarter width, the gap tapers to a point
_CUT_DEPTH = 20.0  # mm behind the line; deeper surfaces, such as the throat, stretch instead
_NARROWEST_MOUTH = 5.0  # mm
_LIP_FRONT = 4.0  # mm from the line, beyond which a vertex on the front surely belongs to the lip on its side
_ATTACHED = 5.0  # mm by which a vertex must be nearer to one lip, along the surface, to go with it wherever it lies
_HAIR = 1e-6  # mm; the height of the cut's two edges above and below the line


def smoothstep(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    share = np.clip((values - zero_at) / (one_at - zero_at), 0, 1)
    return share * share * (3 - 2 * share)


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
        """Two rings (2k, 3) behind the lips of a scan with these points, one close and one deeper; their heights.

        Each runs out along the upper lip and back along the lower.
        """
        points = points[np.abs(points[:, 1] - self.points[:, 1].mean()) < self.half_width / 2]
        depths = self.depths(points)[(np.abs(self.along(points[:, 0])) < 1) & (np.abs(self.heights(points)) < 2)]
        thickness = np.percentile([0, *depths[depths < _CUT_DEPTH / 2]], 95).clip(0)
        angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        x = self.points[0, 0] + (1 - np.outer([1.0, 1.08], np.cos(angles)).ravel()) * self.half_width
        y, z = (np.interp(x, self.points[:, 0], self.points[:, axis]) for axis in (1, 2))
        heights = np.outer([0.5 + thickness / 3, 2.0 + thickness / 3], np.tanh(4 * np.sin(angles))).ravel()
        return np.column_stack([x, y + heights, z - thickness - np.repeat([0.8, 3.5], len(angles))]), heights

    def parting(self, points: np.ndarray, heights: np.ndarray | None = None) -> np.ndarray:
        """(n, 3) fields that jump across the line between the corners, and are smooth everywhere else.

        They are the modes of a slit in a plane: on the lower lip, sin(k t) / 2 at the place cos t along it.
        """
        heights = self.heights(points) if heights is None else heights
        place = (self.along(points[:, 0]) + 1j * np.abs(heights) / self.half_width).astype(np.complex64)
        first = 1 / (place + np.sqrt(place - 1) * np.sqrt(place + 1))
        blur = np.maximum(self.depths(points) - _CUT_DEPTH, 0) / 2
        side = heights / (2 * np.sqrt(heights**2 + blur**2) + 1e-30)
        # A slit's ends are round, which strains the skin there without bound; a mouth's are pointed.
        side *= np.sqrt(np.tanh(np.abs(place * place - 1) / _CORNER))
        return np.column_stack([first.imag, (first * first).imag, (first * first * first).imag]) * side[:, None]

    def opening(self, motion: np.ndarray) -> np.ndarray:
        """(3, 3): how much of each `parting` mode a motion of the face's points has; zero if the lips stay shut."""
        apart = motion[_LOWER] - motion[_UPPER]
        apart[:, 1] = np.minimum(apart[:, 1], 0)
        apart *= smoothstep(-apart[1:4, 1].mean(), _STILL_SHUT, _FULLY_PARTED)
        modes = np.sin(np.arccos(np.clip(self.along(self.lip_places), -1, 1))[:, None] * _MODES)
        # The higher modes are damped, or a small error near a corner would make the lips cross there.
        return np.linalg.solve(modes.T @ modes + np.diag([1e-6, 1, 1]), modes.T @ apart)


def part_lips(
    mesh: Mesh, appearance: Appearance, frame: Transform, line: MouthLine
) -> tuple[Mesh, Appearance, np.ndarray]:
    """The scan cut along the line, with the height (n,) of each vertex above it, negative for the lower lip.

    The scan's vertices keep their places in the list. Lips that are already apart are not cut.
    """
    points = frame(mesh.vertices)
    heights = line.heights(points)
    heights[heights == 0] = _HAIR
    near = (np.abs(line.along(points[:, 0])) < 1.5) & (np.abs(heights) < line.half_width)
    near &= line.depths(points) < 2 * _CUT_DEPTH
    nearby = np.flatnonzero(near[mesh.faces[:, 0]] | near[mesh.faces[:, 1]] | near[mesh.faces[:, 2]])
    region, members = Mesh(points, mesh.faces).select(nearby)
    heights[members] = _attached_heights(region, heights[members], line)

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

    parents, faces, blends = [], [], []
    for row in np.flatnonzero(cut.any(1)):
        for corners, blend in _pieces(starts[row], cut[row], shares[row], new_vertices[row], heights[starts[row]] < 0):
            parents.append(nearby[row])
            faces.append(corners)
            blends.append(blend)
    whole = np.ones(len(mesh.faces), bool)
    whole[parents] = False
    colours, uv, textures = appearance.vertex_colours, appearance.corner_uv, appearance.face_texture
    appearance = replace(
        appearance,
        vertex_colours=None if colours is None else with_new(colours),
        corner_uv=None if uv is None else np.concatenate([uv[whole], np.array(blends, uv.dtype) @ uv[parents]]),
        face_texture=None if textures is None else np.concatenate([textures[whole], textures[parents]]),
    )
    parted = Mesh(with_new(mesh.vertices), np.concatenate([mesh.faces[whole], faces]))
    return parted, appearance, np.concatenate([heights, np.tile([_HAIR, -_HAIR], len(firsts))])


def _between(start: np.ndarray, end: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return start * (1 - shares[:, None]) + end * shares[:, None]


def _pieces(
    corners: np.ndarray, cut: np.ndarray, shares: np.ndarray, new_vertices: np.ndarray, lower: np.ndarray
) -> list[tuple[list[int], list[np.ndarray]]]:
    """The triangles that a cut face falls into: their vertices, and each vertex as a blend of the face's corners."""
    unit = np.eye(3)
    polygons: list[list[tuple[int, np.ndarray]]] = [[], []]
    # Walk round the face, changing polygon at each cut edge. Where the cut ends in it, both share the far corner.
    first = int(cut.argmax()) + 1
    current = 0
    for step in range(3):
        corner, following = (first + step) % 3, (first + step + 1) % 3
        polygons[current].append((corners[corner], unit[corner]))
        if cut[corner]:
            blend = unit[corner] * (1 - shares[corner]) + unit[following] * shares[corner]
            polygons[current].append((new_vertices[corner] + lower[corner], blend))
            current = 1 - current
            polygons[current].append((new_vertices[corner] + lower[following], blend))
        elif step == 1 and cut.sum() == 1:
            current = 1
            polygons[current].append((corners[corner], unit[corner]))
    fans = [(polygon[0], *polygon[k : k + 2]) for polygon in polygons for k in range(1, len(polygon) - 1)]
    return [([vertex for vertex, _ in fan], [blend for _, blend in fan]) for fan in fans]


def _attached_heights(region: Mesh, heights: np.ndarray, line: MouthLine) -> np.ndarray:
    """The heights, with the sign changed where a vertex hangs across the line from the lip that it belongs to.

    That happens on full heads, whose lips overlap and whose teeth are pieces of their own.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import dijkstra

    points = region.vertices
    front = (np.abs(line.along(points[:, 0])) < 1) & (line.depths(points) < 3)
    lips = [np.flatnonzero(front & (side * heights > _LIP_FRONT)) for side in (1, -1)]
    if not all(map(len, lips)):
        return heights
    edges = region.faces.ravel(), np.roll(region.faces, 1, 1).ravel()
    graph = coo_array((np.ones(region.faces.size), edges), (len(points),) * 2).tocsr()
    starts, ends = graph.nonzero()
    graph.data = np.linalg.norm(points[starts] - points[ends], axis=1) + _HAIR
    to_upper, to_lower = (np.minimum(dijkstra(graph, False, lip, min_only=True), 1e6) for lip in lips)
    pieces = connected_pieces(region.faces, len(points))
    loose = np.minimum(to_upper, to_lower) == 1e6
    sides = np.where(np.abs(to_upper - to_lower) > _ATTACHED, to_lower - to_upper, heights)
    sides = np.where(loose, np.bincount(pieces, heights)[pieces], sides)
    return np.where(np.abs(line.along(points[:, 0])) < 1, np.copysign(heights, sides), heights)

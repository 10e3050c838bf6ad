"""The inside of an open mouth: the jaw's motion, a scan's own teeth, and what is invented where it has none."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter

from facelab.core.expression.mouth import faces_touching
from facelab.core.expression.teeth import dentition, tubes
from facelab.core.expression.transfer import Target
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.repair import connected_pieces
from facelab.core.geometry.thinning import cubes
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.geometry.vectors import smoothstep
from facelab.core.landmarks.labels import LOWER_LIP, MANUAL, UPPER_LIP

_CHIN, _UPPER_LIP = MANUAL.index("chin"), MANUAL.index("lip_upper_3")
_BORDERS = [[MANUAL.index(label) for label in ("mouth_right", *lip, "mouth_left")] for lip in (UPPER_LIP, LOWER_LIP)]
_SHUT = 23.0  # mm between the borders of the lips of an average face, if they are full and just touch
_TEETH_REACH, _LEAST_TEETH = 18.0, 25  # mm from the lips' line, on average; and pixels of the skin's depth
_HINGE = np.array([0.0, -12, -108])  # of the average jaw, with its slide
_BEHIND_LIP, _BELOW_LINE = 11.5, 2.2  # mm from the upper lip's border and from the lips' line to the incisors' edge
_AVERAGE_HALF_WIDTH = 25.0  # mm, of a mouth
_BOX = np.array([48.0, 42, 60])  # mm beside the middle of the mouth, above and below it, and behind it
_STEP, _SIDE = 2.0, 80  # mm a pixel, and pixels a side, of the skin's depth
_SKIN = 1.2  # mm that invented surfaces keep behind the skin
_MOST_GIVE = 4.0  # mm
_HIDDEN = 5.0  # mm behind the front, beyond which a surface is not the skin
_SHADE = np.array([0.85, 1.05, 1.15], np.float32)  # light that has bounced about a mouth is red
_LINING = np.array([[128, 58, 56], [66, 24, 26], [40, 14, 16], [26, 9, 11], [16, 6, 8], [12, 5, 6]])  # lips to throat


@dataclass(frozen=True, eq=False)
class Interior:
    """Invented surfaces behind parted lips, with their `colours` (n, 3) uint8. They are never measured or matched.

    Without `teeth` they are only a dark lining.
    """

    mesh: Mesh
    colours: np.ndarray
    teeth: bool


def jaw_motion(target: Target, motion: np.ndarray) -> Transform:
    """How the lower jaw moves in the face frame: it turns about its hinge as far as the chin drops.

    It rises only as far as the target's lips are apart.
    """
    hinge, points = target.to_average.inverse()(_HINGE), target.points
    rise = min(1.1 * motion[_CHIN, 1], max(_parted_by(target), 0))
    turn = rotation(0, float(np.degrees(min(-rise / (points[_CHIN, 2] - hinge[2]), 0.6))), 0)
    return Transform(turn, hinge - turn @ hinge + [motion[_CHIN, 0], 0, 0])


class Mouth:
    """The surroundings of one scan's mouth. `mesh` has its lips cut apart, and is in the face frame.

    `heights` (n,) are those of `part_lips`, or None if the lips were not cut.
    """

    def __init__(self, target: Target, mesh: Mesh, heights: np.ndarray | None) -> None:
        self._target, line = target, target.mouth
        self._size = 1 / target.to_average.scale
        x = line.points[[0, -1], 0].mean()
        self._middle = np.array([x, *(np.interp(x, line.points[:, 0], line.points[:, axis]) for axis in (1, 2))])
        near = np.abs(mesh.vertices[:, 1] - self._middle[1]) < _BOX[1] * self._size
        near &= np.abs(mesh.vertices[:, 0] - x) < _BOX[0] * self._size
        near &= mesh.vertices[:, 2] > self._middle[2] - 1.5 * _BOX[2] * self._size
        part, members = mesh.select(faces_touching(mesh.faces, near))
        behind = self._behind(self._depth_map(part, 1), part.vertices)
        pieces, above = connected_pieces(part.faces, len(members)), line.heights(part.vertices)
        # A tooth, a gum or a tongue is a piece that lies wholly in the mouth; the skin's piece reaches beyond it.
        beyond = np.bincount(pieces, ~near[members] | (line.depths(part.vertices) < -2)) > 0
        central = np.bincount(pieces, np.abs(above) - _TEETH_REACH * self._size) < 0
        inner = (~beyond & central)[pieces]
        lower, shares = (np.bincount(pieces, above + _BELOW_LINE) < 0)[pieces], inner.astype(float)
        if heights is not None and _parted_by(target) > 0:
            shares = np.maximum(shares, _between_lips(target, part.vertices) * (behind < _HIDDEN))
            lower = np.where(inner, lower, heights[members] < 0)
        own = shares > 0
        self._teeth_rows, self._teeth_points = members[own], part.vertices[own]
        self._teeth_shares, self._on_jaw = shares[own, None], lower[own]
        self._has_teeth = cubes(part.vertices[shares > 0.5], _STEP)[1] > _LEAST_TEETH
        # One vertex of the skin for each pixel of its depth is enough, however dense the scan.
        slit = (np.abs(above) < 3) & (line.depths(part.vertices) > 1.5)  # what a scanner saw between the lips
        skin = np.flatnonzero(~inner & ~slit & (behind < _HIDDEN))
        cells, count = cubes(part.vertices.take(skin, 0), _STEP)
        self.skin_vertices, merged = np.empty(count, int), np.full(len(members), -1, np.int32)
        self.skin_vertices[cells], merged[skin] = members[skin], cells
        a, b, c = faces = merged.take(part.faces.T)
        self._skin_faces = faces.compress((a != b) & (b != c) & (c != a) & ((a | b | c) >= 0), 1).T.copy()
        self.rim, self.rim_heights = line.rim(part.vertices.compress(~inner & (np.abs(above) < 2), 0))

    def hold_teeth(self, motion: np.ndarray, vertices: np.ndarray) -> None:
        """Puts the scan's own teeth, among its moved `vertices`, where their jaws take them."""
        if len(self._teeth_rows):
            held = self._teeth_points.copy()
            held[self._on_jaw] = jaw_motion(self._target, motion)(held[self._on_jaw])
            gaps = self._target.frame.inverse()(held) - vertices[self._teeth_rows]
            vertices[self._teeth_rows] += self._teeth_shares * gaps

    def interior(self, motion: np.ndarray, skin: np.ndarray, rim: np.ndarray, *, teeth: bool) -> Interior:
        """In the face frame, given where `skin_vertices` and `rim` have moved to. Without `teeth`, only the lining."""
        jaw, middle, size = jaw_motion(self._target, motion), self._middle, self._size
        turn = np.linspace(0, 2 * np.pi, len(rim) // 2, endpoint=False)
        around = np.column_stack([-np.cos(turn), np.sin(turn), -(np.abs(np.cos(turn)) ** 2)])
        rings = [(35, 19, 26, 6), (36, 20, 18, 30), (26, 15, 6, 54), (0, 0, 0, 60)]
        deep = middle + size * np.array([around * each[:3] - [0, 0, each[3]] for each in rings])
        deep += smoothstep(around[:, 1], 0.4, -0.4)[:, None] * (jaw(deep) - deep)
        lining = tubes([np.concatenate([rim.reshape(2, -1, 3), deep])])
        points, faces, colours = lining.vertices, lining.faces, _LINING.repeat(len(turn), 0).astype(float)
        depth = self._depth_map(Mesh(skin, self._skin_faces), 3)
        if teeth := teeth and not self._has_teeth:
            placed, shaded = self._teeth(motion, jaw, depth)
            faces = np.vstack([faces, dentition().mesh.faces + len(points)])
            points, colours = np.vstack([points, placed]), np.vstack([colours, shaded])
        hidden = points[len(rim) :]
        hidden[:, 2] -= self._protrusion(depth, hidden)
        return Interior(Mesh(points, faces), colours.clip(0, 255).astype(np.uint8), teeth)

    def _teeth(self, motion: np.ndarray, jaw: Transform, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The dentition's points and colours, sized to the face."""
        made, middle, size = dentition(), self._middle, self._size
        front = min(self._target.points[_UPPER_LIP, 2] - _BEHIND_LIP * size, middle[2] - 4)
        width = np.sqrt(size * self._target.mouth.half_width / _AVERAGE_HALF_WIDTH)
        placed = made.mesh.vertices * [width, size, size] + [middle[0], middle[1] - _BELOW_LINE * size, front]
        placed[made.on_jaw] = jaw(placed[made.on_jaw])
        # Light falls off with depth, and the faster the narrower the mouth is.
        gap = np.linalg.norm(self._target.mouth.opening(motion)[0])
        light = np.exp((placed[:, 2] - front) / (size * (13 + 1.1 * gap))) * (0.72 + 0.28 * min(gap / 8, 1))
        # Lips that are drawn back further than the teeth allow take the arches along, rather than dent them.
        placed[:, 2] -= min(np.sort(self._protrusion(depth, placed[::3]))[-20], _MOST_GIVE)
        return placed, made.colours * np.exp(np.log(light).astype(np.float32)[:, None] * _SHADE)

    def _depth_map(self, surface: Mesh, within: int) -> np.ndarray:
        """The least z of the surface's front `within` so many pixels; far in front where there is none."""
        corner = self._middle[:2] - _SIDE / 2 * _STEP
        depth = rasterize(surface.vertices, surface.faces, tuple(corner), _STEP, (_SIDE, _SIDE))[0]
        return minimum_filter(np.nan_to_num(depth, nan=99), within)

    def _behind(self, depth: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(n,) mm by which points lie behind a depth map."""
        column, row = ((points[:, :2] - self._middle[:2]) / _STEP + (_SIDE + 1) / 2).astype(int).clip(0, _SIDE - 1).T
        return depth[row, column] - points[:, 2]

    def _protrusion(self, depth: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.maximum(_SKIN - self._behind(depth, points), 0)


def _parted_by(target: Target) -> float:
    """About how many mm the target's lips are apart; negative if they are shut."""
    upper, lower = target.points[_BORDERS, 1][:, 3]
    return float(upper - lower - _SHUT / target.to_average.scale)


def _between_lips(target: Target, points: np.ndarray) -> np.ndarray:
    """(n,) from 0 to 1: how surely each point is seen between parted lips, by how far it lies behind their borders."""
    borders = target.points[_BORDERS]
    (top, bottom), (top_z, bottom_z) = (
        [np.interp(points[:, 0], np.sort(border[:, 0]), border[:, axis]) for border in borders] for axis in (1, 2)
    )
    between = (points[:, 1] - bottom) / np.maximum(top - bottom, 1e-6)
    recess = bottom_z + between * (top_z - bottom_z) - points[:, 2]
    return smoothstep(recess, 5, 8) * smoothstep(np.abs(between - 0.5), 0.45, 0.3)

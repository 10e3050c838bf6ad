"""Teeth, gums and a tongue of FaceLab's own making, at an average adult's size.

The origin is the middle of the upper incisors' edge; x, y and z run as in the face frame.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from facelab.core.geometry.mesh import Mesh

# From the midline back, in mm: each crown's width along the arch, its height, and its thickness.
_UPPER = np.array([[8.6, 6.6, 7.6, 7, 6.7, 10.3, 9.3], [10.5, 9, 10.2, 8.4, 7.6, 7, 6.5], [6, 5.5, 7, 8, 8, 10, 10]])
_LOWER = np.array([[5.3, 5.8, 6.9, 7, 7.1, 11, 10.5], [9, 9.2, 10, 8.3, 8, 7.3, 7], [5, 5, 6.5, 7, 8, 10, 10]])
_SHORT_BY = np.array([0, 0.7, 0, 0.3, 0.4, 0.5, 0.5])  # mm by which an edge stops short of the bite
_ARCH = np.array([[0, 0], [8.4, -1.3], [17.2, -7.5], [21.6, -15], [24.4, -22], [27.3, -31], [30, -46]])  # x and z
_RISE = 0.1  # of the bite, a mm further back
_OVERBITE, _OVERJET = 1.8, 2.6
_ENAMEL, _GUM, _TONGUE = np.array([[232, 220, 196], [170, 98, 94], [205, 112, 116]])


@dataclass(frozen=True, eq=False)
class Dentition:
    """`colours` (n, 3) run from 0 to 255. `on_jaw` (n,) marks the lower teeth, their gums and the tongue."""

    mesh: Mesh
    colours: np.ndarray
    on_jaw: np.ndarray


@cache
def dentition() -> Dentition:
    upper, lower = _arch(_UPPER, upward=1), [*_arch(_LOWER, upward=-1), _tongue()]
    grids = [grid for grid, _ in upper + lower]
    colours = np.vstack([np.broadcast_to(colour, grid.shape).reshape(-1, 3) for grid, colour in upper + lower])
    on_jaw = np.arange(len(colours)) >= sum(grid.size // 3 for grid, _ in upper)
    return Dentition(tubes(grids), colours, on_jaw)


def tubes(grids: list[np.ndarray]) -> Mesh:
    """One mesh from grids (rings, points, 3), each of whose rings is closed."""
    faces, first = [], 0
    for grid in grids:
        index = first + np.arange(grid.size // 3).reshape(grid.shape[:2])
        a, b, c, d = index[:-1], np.roll(index[:-1], 1, 1), np.roll(index[1:], 1, 1), index[1:]
        faces.append(np.stack([a, b, c, a, c, d], -1).reshape(-1, 3))
        first += index.size
    return Mesh(np.vstack([grid.reshape(-1, 3) for grid in grids]), np.vstack(faces))


def _arch(sizes: np.ndarray, upward: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The crowns and the gum of one jaw, each as a grid with its colours."""
    lengths = np.r_[0, np.linalg.norm(np.diff(_ARCH, axis=0), axis=1).cumsum()]
    curve = CubicSpline(np.r_[-lengths[:0:-1], lengths], np.vstack([_ARCH[:0:-1] * [-1, 1], _ARCH]))
    stretch = 1.0 if upward > 0 else 1.08  # the lower arch is shorter, since it runs inside the upper

    def placed(along: np.ndarray, height: np.ndarray, inward: np.ndarray) -> np.ndarray:
        along, height, inward = np.broadcast_arrays(along * stretch, height, inward + _OVERJET * (upward < 0))
        (x, z), (dx, dz) = np.moveaxis(curve(along), -1, 0), np.moveaxis(curve(along, 1), -1, 0)
        return np.stack([x + inward * dz, upward * height + _OVERBITE * (upward < 0) - _RISE * z, z - inward * dx], -1)

    widths, heights, thicknesses = sizes
    middles = widths.cumsum() - widths / 2
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    across, through = (np.sign(each) * np.abs(each) ** 0.55 for each in (np.cos(turn).round(9), np.sin(turn).round(9)))
    levels = np.array([0, 0, 0.07, 0.3, 0.7, 1.15])[:, None]
    parts = []
    for tooth, (middle, width, height, thickness) in enumerate(zip(middles, widths, heights, thicknesses, strict=True)):
        edge = 0.85 if tooth < 2 else 0.35 if tooth < 5 else 0.7  # a canine or a premolar ends in a point
        wide = np.array([0, edge, (edge + 2) / 3, 1.02, 0.97, 0.75])[:, None] * width / 2
        thick = np.array([0, 0.2, 0.35, 0.6, 1, 1] if tooth < 3 else [0, 0.6, 0.8, 1, 1, 0.9])[:, None] * thickness / 2
        lean = np.array([1.0, 0.7, 0.35, 0, 0, 0.7])[:, None]
        # Darker between the teeth, and warmer towards the gum.
        colours = _ENAMEL * (1 - 0.3 * across**4)[:, None] * (1 - levels[..., None] * [0.04, 0.09, 0.17])
        for side in (-1, 1):
            up = _SHORT_BY[tooth] * (1 - levels) + height * levels
            parts.append((placed(side * middle + wide * across, up, lean + thick * (1 - through)), colours))

    within = np.tile(np.linspace(-1, 1, 6, endpoint=False), len(widths))
    along = middles.repeat(6) + within * widths.repeat(6) / 2
    edge = np.interp(along, middles, heights) * (0.98 - 0.36 * within**2)
    along, edge, within = np.r_[-along[:0:-1], along], np.r_[edge[:0:-1], edge], np.r_[within[:0:-1], within]
    sunk, top = 0.9 * within**2, np.full(len(along), 19.0)
    up = np.column_stack([edge - 0.3, edge + 0.7, (edge + top) / 2, top, top, edge - 1])
    inward = np.column_stack([sunk + 0.8, sunk - 0.3, sunk / 2 - 0.5, 0.05 * top, 0.7 * top, 0.4 * top])
    return [*parts, (placed(along[:, None], up, inward), _GUM * np.array([1, 1.08, 0.92, 0.6, 0.5, 0.8])[:, None])]


def _tongue() -> tuple[np.ndarray, np.ndarray]:
    back, turn = np.linspace(0, np.pi, 11)[:, None], np.linspace(0, 2 * np.pi, 20, endpoint=False)
    x, z = 20 * np.sin(back) ** 0.8 * np.cos(turn), -33 + 24.5 * np.cos(back) + 0 * turn
    groove = np.exp(-((x / 3.5) ** 2)) * np.sin(back)
    y = -5 - 0.2 * (z + 8) + 7 * np.sin(back) ** 0.7 * np.sin(turn) - groove
    return np.stack([x, y, z], -1), _TONGUE * (1 - 0.15 * groove[..., None])

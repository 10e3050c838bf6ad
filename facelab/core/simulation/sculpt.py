"""The average head: a smooth blank lofted through a net of points, with each feature modelled on to it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from facelab.core.geometry.vectors import smoothstep
from facelab.core.simulation import outlines
from facelab.core.simulation.outlines import MOUTH_CORNER, MOUTH_LEVEL, PUPIL, bell

# The left half of the blank, from the neck up to the crown, each row from the midline to behind the ear (x, y, z).
# Breadths follow adult norms: 140 mm across the cheekbones, 108 across the jaw's angles, 148 across the skull.
# fmt: off
_NET = np.array([
    [0,-122,-87,  8,-122,-88,  16,-122,-91,  24,-121,-95,  33,-120,-101, 44,-118,-111, 54,-116,-128, 58,-112,-160],
    [0,-105,-81,  8,-105,-82,  15,-105,-85,  23,-104,-89,  31,-103,-95,  41,-102,-106, 50,-100,-124, 51,-98,-158],
    [0,-91,-68,   7,-91,-69,   14,-90,-72,   22,-89,-77,   30,-88,-86,   41,-86,-100,  49,-85,-120,  50,-84,-156],
    [0,-85,-42,   8,-84.7,-43.5, 15,-83,-49, 23,-80.5,-58, 31,-77,-73,   42,-73,-93,   50,-71,-116,  50,-70,-154],
    [0,-80,-25.5, 10,-79.5,-27.3, 19,-77.5,-34, 28,-74,-47, 37,-69,-65,  46,-63,-87,   51,-59,-112,  50,-58,-153],
    [0,-69,-20.3, 11,-69,-22,  22,-68,-29.5, 33,-66,-43,   43,-61.5,-61, 52,-55,-84,   54,-49,-110,  51,-48,-153],
    [0,-55,-21.8, 13,-55,-24,  25,-54.5,-31, 37,-54,-42,   48,-51,-59,   56,-46,-82,   57,-40,-109,  52,-39,-153],
    [0,-38.5,-17, 14,-38.5,-20.8, 28,-38.5,-29.5, 41,-38.5,-39, 53,-37.5,-57, 60,-34,-81, 61,-29,-110, 54,-28,-154],
    [0,-20,-15.8, 15,-20,-20.5, 30,-20,-28,  45,-20,-37.5, 57,-20,-55,   65,-19,-80,   65,-17,-111,  57,-16,-155],
    [0,-4,-22,    16,-4,-26,   32,-4,-29,    47,-4,-36,    60,-4,-52,    68,-4,-79,    69,-4,-112,   61,-4,-156],
    [0,12,-27,    16,12,-30.5, 32,12,-33.3,  47,12,-38.8,  61,12,-53,    70,12,-80,    72,12,-113,   66,12,-157],
    [0,29,-30,    16,29,-37.5, 32,29,-40,    47,29,-45.8,  60,29,-57,    69,29,-81,    73,29,-114,   70,29,-158],
    [0,41,-26,    16,41,-30.5, 32,41,-31.5,  47,41,-38.5,  60,41,-56,    68,41,-82,    73.5,41,-115, 71,41,-158],
    [0,52,-22,    16,52,-23,   32,52,-26.5,  47,52,-35,    60,52,-55.5,  68,52,-83,    74,52,-116,   72,52,-158],
    [0,78,-25,    16,78,-26.5, 32,78,-31,    46,78,-40.5,  59,77,-59,    68,76,-86,    74,75,-118,   70,75,-158],
    [0,102,-35,   16,102,-37,  31,101,-42,   44,100,-52,   56,99,-68,    65,98,-91,    69,97,-120,   64,96,-158],
    [0,126,-60,   14,125,-62,  27,123,-66.5, 38,121,-74,   47,119,-86,   54,118,-102,  56,117,-124,  50,115,-155],
    [0,139,-102,  8,138.6,-103, 15,137.7,-105, 21,136.6,-108, 26,135.5,-113, 29,135,-120, 30,134,-130, 26,132,-148],
]).reshape(-1, 8, 3)
# fmt: on
_MOUTH_ROW, _CHEEK_ROW = 7, 9
_SEAM = np.linspace(-0.75, 0.75, 6)  # rows packed between the lips, which unfold into the inside of an open mouth


@dataclass(frozen=True, eq=False)
class Head:
    """A grid of points (rows from the neck up, columns from the subject's right, 3) in the face frame.

    `flat` is where each lay on the blank, which is where the outlines apply; `seam` are the rows from the lower
    lip's edge to the upper lip's; `nostrils` (rows, columns) is 1 within them.
    """

    points: np.ndarray
    flat: np.ndarray
    seam: slice
    nostrils: np.ndarray


@lru_cache(maxsize=4)
def average_head(spacing: float) -> Head:
    """The head with points about `spacing` mm apart over the face, and further apart away from it."""
    flat, seam = _blank(spacing)
    x, y, z = np.moveaxis(flat, -1, 0)
    front = smoothstep(z, -75, -55)
    points = flat.copy()
    points[..., 1] += front * outlines.lip_line(x) * bell(y, MOUTH_LEVEL, 9)
    points[..., 2] += front * (_eyes(x, y, z) + _lips(x, y) + _folds(x, y))
    nostrils = _add_nose(points)
    _add_ears(points)

    def both_sides(half: np.ndarray) -> np.ndarray:
        other = half[:, :0:-1] * [-1, 1, 1] if half.ndim == 3 else half[:, :0:-1]
        return np.concatenate([other, half], axis=1)

    return Head(both_sides(points), both_sides(flat), seam, both_sides(nostrils))


def _blank(spacing: float) -> tuple[np.ndarray, slice]:
    def lengths(line: np.ndarray) -> np.ndarray:
        return np.r_[0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))]

    def steps(start: float, stop: float, places: list[float], relative: list[float]) -> np.ndarray:
        fine = np.linspace(start, stop, 400)
        count = np.cumsum(1 / np.interp(fine, places, relative)) * (stop - start) / 400 / spacing
        return np.interp(np.linspace(count[0], count[-1], max(3, round(count[-1]) + 1)), count, fine)

    up, across = lengths(_NET[:, 0]), lengths(_NET[_CHEEK_ROW])
    up -= up[_MOUTH_ROW]
    density = [-70.0, -25, -10, 55, 64, 76, 95, 150], [2.6, 1.2, 0.85, 1, 0.6, 0.6, 1.1, 2.8]
    below, above = steps(up[0], _SEAM[0], *density), steps(_SEAM[-1], up[-1], *density)
    rows = np.r_[below, _SEAM[1:-1], above]
    columns = steps(0, across[-1], [0, 48, 75, 115, 135, 175], [0.85, 0.9, 1.7, 2.2, 1.3, 1.5])
    whole = np.concatenate([_NET[:, :0:-1] * [-1, 1, 1], _NET], axis=1)
    sideways = _cubic_weights(np.r_[-across[:0:-1], across], columns)
    blank = np.einsum("ri,ick->rck", _cubic_weights(up, rows), sideways @ whole)
    blank[:, 0, 0] = 0
    return blank, slice(len(below) - 1, len(below) - 1 + len(_SEAM))


def _cubic_weights(knots: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(places, knots): the natural cubic spline through values at the knots, as a matrix."""

    def basis(at: np.ndarray) -> np.ndarray:
        return np.c_[np.abs((at[:, None] - knots) / 100) ** 3, np.ones(len(at)), at / 100]

    system = np.r_[basis(knots), np.c_[basis(knots)[:, -2:].T, np.zeros((2, 2))]]
    return basis(places) @ np.linalg.inv(system)[:, : len(knots)]


def _blend(a: np.ndarray, b: np.ndarray, width: float) -> np.ndarray:
    """The smaller of two values, rounded off where they are within `width` of each other."""
    return np.minimum(a, b) - np.maximum(width - np.abs(a - b), 0) ** 2 / (4 * width)


def _eyes(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    across, up = x - PUPIL[0], y - PUPIL[1]
    globe = -34.8 - 0.2 * across - across**2 / 27 - (up - 1) ** 2 / 36
    outside = outlines.outside_eye(x, y)
    lids = -_blend(-z, -globe - 0.6, 4.0)
    opening = smoothstep(outside, 0.5, -0.7)
    cornea = 0.7 * bell(np.hypot(across, up), 0, 4.5)
    crease = 0.9 * bell(outside, 4.2, 1.1) * smoothstep(up, -1, 3) + 0.3 * bell(outside, 4.5, 1.6) * smoothstep(
        up, -2, -5
    )
    return lids - z + opening * (cornea - 1.6) - crease * bell(across, 0, 16)


def _lips(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    upper, lower = outlines.lip_borders(x)
    height = y - MOUTH_LEVEL
    fullness = smoothstep(x, MOUTH_CORNER + 2.5, 6)

    def pout(distance: np.ndarray, border: np.ndarray, skin: float, roundness: float) -> np.ndarray:
        rise = np.sqrt(1 - (1 - np.clip(distance / (roundness * border + 0.5), 0, 1)) ** 2)
        return rise * (1 - np.clip((distance - border) / skin, 0, 1)) ** 2

    top = 3.9 * pout(height, upper, 15, 0.85) + 0.5 * bell(x, 0, 4) * bell(height, 3, 2.5)
    bottom = 5.2 * pout(-height, 0.92 * lower, 9, 0.75)
    between = smoothstep(height, 8, 11) * smoothstep(height, 24, 16)
    philtrum = between * (0.55 * bell(x, 7.4 - 0.17 * height, 2.4) - 0.75 * bell(x, 0, 3))
    corner = 1.3 * bell(x, MOUTH_CORNER, 3.5) * bell(height, 0, 2.6)
    return fullness * np.where(height > 0, top, bottom) + philtrum - corner


def _folds(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from_fold = x - (20.5 + 13 * np.sin(np.clip((-6 - y) / 38, 0, 1) * np.pi / 2))
    nasolabial = bell(y, -17, 17) * (0.8 * bell(from_fold, 8, 8) - 0.35 * bell(from_fold, 0, 3.5))
    return nasolabial - 1.0 * bell(x, 0, 14) * bell(y, -55 - x**2 / 110, 3.5)


def _ellipsoid(points: np.ndarray, centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
    """About the signed distance to it."""
    scaled = (points - centre) / radii
    size = np.linalg.norm(scaled, axis=-1)
    return size * (size - 1) / np.linalg.norm(scaled / radii, axis=-1)


def _rod(points: np.ndarray, start: tuple[float, ...], end: tuple[float, ...], radius: float) -> np.ndarray:
    axis, offsets = np.subtract(end, start), points - start
    along = np.clip(offsets @ axis / (axis @ axis), 0, 1)
    return np.linalg.norm(offsets - along[:, None] * axis, axis=-1) - radius


def _nostril(points: np.ndarray) -> np.ndarray:
    return _rod(points, (5.6, -11.8, -11.5), (8.6, -14.0, -17), 2.2)


def _add_nose(points: np.ndarray) -> np.ndarray:
    """Pushes the skin outwards to the surface of a solid nose, so that the alae and the tip can overhang."""
    x, y, z = np.moveaxis(points, -1, 0)
    near = (x < 32) & (y > -27) & (y < 58) & (z > -60)
    skin = points[near]
    rays = np.c_[skin[:, 0] / 42, np.minimum(skin[:, 1] - 4, 0) / 55, np.ones(len(skin))]

    def distance(reach: np.ndarray) -> np.ndarray:
        at = skin + reach[:, None] * rays
        bridge = _rod(at, (0, 33, -31.6), (0, 4, -9.6), 5.6)
        walls = _ellipsoid(at, (0, 2, -30), (15.5, 22, 18))
        tip = _ellipsoid(at, (0, -0.8, -9.6), (10.5, 9.0, 9.6))
        columella = _rod(at, (0, -7, -9), (0, -12.4, -16.5), 3.2)
        ala = _rod(at, (7.0, -5.0, -14.5), (12.6, -8.0, -23), 6.0)
        body = _blend(_blend(_blend(bridge, tip, 3), walls, 7), columella, 3)
        # The wings melt into the nose, but meet the cheek in a crease.
        joined = _blend(_blend(body, ala, 4), reach, 2.5 + 10 * smoothstep(at[:, 1], -8, 10))
        return -_blend(-joined, _nostril(at), 2.5)

    inside, outside = np.full(len(skin), -6.0), np.full(len(skin), 32.0)
    for _ in range(15):
        middle = (inside + outside) / 2
        solid = distance(middle) < 0
        inside, outside = np.where(solid, middle, inside), np.where(solid, outside, middle)
    points[near] = skin + ((inside + outside) / 2)[:, None] * rays
    nostrils = np.zeros(near.shape)
    nostrils[near] = smoothstep(_nostril(points[near]), 1.0, 0)
    return nostrils


def _add_ears(points: np.ndarray) -> None:
    back, up, size = outlines.ear_coordinates(points[..., 1], points[..., 2])
    flap = smoothstep(size, 1.14, 0.86) * (points[..., 0] > 45)
    stand = np.clip(8 + 0.5 * back + 0.07 * up, 0, None)
    groove = 2.6 * bell(size, 0.68, 0.11) * smoothstep(up, -16, -4)
    bowl = 9 * bell(back, -3, 6.5) * bell(up, -3, 8.5)
    tragus = 3 * bell(back, -11.5, 3) * bell(up, -4, 4.5)
    points[..., 0] += flap * (stand - groove - bowl) + tragus * (points[..., 0] > 45)
    points[..., 2] -= 0.25 * flap * stand

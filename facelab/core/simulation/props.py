"""What is scanned along with a face: hair, clothes, and things in front of it.

Heads here have the average size and lie in the face frame.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter, grey_closing, grey_dilation, map_coordinates

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import rotation
from facelab.core.geometry.vectors import smoothstep
from facelab.core.simulation.heads import Head
from facelab.core.simulation.shapes import Rng, bump, drift, joined, lump, noise, rod, sheet

_STEP = 2.5  # mm between the vertices of what is draped over a face
_Y, _X = np.mgrid[-130:110:_STEP, -95:95:_STEP]
_PLANE = np.c_[_X.ravel(), _Y.ravel(), np.zeros(_X.size)]


def beard_heights(head: Head, rng: Rng) -> np.ndarray:
    """(n,) how far a beard and moustache stand off each vertex."""
    points = head.vertices
    x, y, z = points.T
    tufts = 1 + rng.uniform(0, 0.25) * noise(points, rng, rng.uniform(8, 25))
    top = head.mouth[1] + rng.uniform(-8, 12) + 0.008 * x**2
    beard = smoothstep(top - y, 0, 15) * smoothstep(z + 130, 0, 30) * smoothstep(y + 135, 0, 30)
    lips = smoothstep(bump(points, head.mouth, (30, 14, 50)), 0, 0.6)
    beard *= smoothstep(rng.choice([35, 100, 100]) - np.abs(x), 0, 15) * (1 - lips)
    moustache = bump(points, head.at("lip_upper_3") + np.array([0, rng.uniform(3, 7), 0]), (26, 5.5, 30))
    length = min(1 + rng.exponential(5), 22) * (rng.random() < 0.8)
    return tufts * (length * beard + rng.uniform(0, 5) * moustache)


def hair_heights(head: Head, rng: Rng) -> np.ndarray:
    """(n,) how far hair, a cap or a hood stands off each vertex."""
    points = head.vertices
    x, y, z = points.T
    line = rng.uniform(45, 110) - (x / rng.uniform(10, 25)) ** 2 + rng.normal(0, 0.15) * x
    line += rng.uniform(0, 7) * noise(points * (1, 0.2, 1), rng, 35)
    scalp = smoothstep(y - line, 0, rng.uniform(3, 25))
    back = smoothstep(-rng.uniform(70, 140) - z, 0, 15) * smoothstep(y + rng.uniform(0, 130), 0, 20)
    locks = 1 + rng.uniform(0, 0.3) * noise(points, rng, rng.uniform(40, 100))
    locks += rng.uniform(0, 0.2) * noise(points * (1, rng.uniform(0.2, 1), 1), rng, rng.uniform(12, 30))
    return rng.uniform(3, 36) * np.maximum(scalp, back) * locks


def long_hair(rng: Rng) -> Mesh:
    opening = rng.uniform(0.45, 1.1, 2)
    around, down = np.linspace(opening[0], 2 * np.pi - opening[1], 70), np.linspace(-rng.uniform(40, 220), 130, 36)
    angle, y = np.meshgrid(around, down)
    taper = np.sqrt(1 - np.clip((y - 50) / 95, 0, 1) ** 2)
    width, depth = taper * rng.uniform(80, 115), taper * rng.uniform(90, 120)
    curtain = sheet(np.dstack([np.sin(angle) * width, y, np.cos(angle) * depth - 115]))
    waves = drift(curtain.vertices * (1, rng.uniform(0.2, 1), 1), rng, rng.uniform(25, 80))
    return curtain.with_vertices(curtain.vertices + rng.uniform(1, 6) * waves)


def body(rng: Rng, turn: np.ndarray) -> Mesh:
    """A clothed chest, shoulders and upper arms, perhaps with a collar or scarf, turned about the neck by `turn`."""
    top, width, depth = rng.uniform([-165, 165, 95], [-105, 235, 145])
    parts = [lump(rng, (0, top - 230, 10), (0.85 * width, 235, depth), rng.uniform(1, 8), 30)]
    parts.append(lump(rng, (0, top - 75, -10), (width, 70, 0.65 * depth), rng.uniform(1, 5), 20))
    parts += [lump(rng, (side * width, top - 215, 0), (50, 170, 55), rng.uniform(1, 6), 14) for side in (-1, 1)]
    if rng.random() < 0.5:
        collar = lump(rng, (0, 0, 0), rng.uniform([68, 15, 72], [95, 38, 105]), rng.uniform(1, 6))
        parts.append(collar.with_vertices(collar.vertices @ rotation(0, 20, 0).T + (0, top + rng.uniform(-10, 15), 5)))
    whole = joined(parts)
    creases = rng.uniform(0, 2) * drift(whole.vertices, rng, 45)
    return whole.with_vertices((whole.vertices + creases) @ turn.T + (0, 0, -120))


def clutter(head: Head, rng: Rng) -> list[Mesh]:
    """Now and then a long beard, a hat's brim, a headrest or loose fragments."""
    parts = []
    if rng.random() < 0.03:
        parts.append(lump(rng, head.at("chin") - (0, 35, 35), rng.uniform([35, 40, 30], [60, 55, 42]), 2))
    if rng.random() < 0.05:
        parts.append(lump(rng, (0, rng.uniform(62, 90), -75), (95, 9, 110), 1))
    if rng.random() < 0.08:
        parts.append(lump(rng, (0, rng.uniform(-60, 20), -235), rng.uniform([120, 100, 40], [250, 220, 90]), 4))
    for _ in range(rng.integers(1, 6) if rng.random() < 0.15 else 0):
        parts.append(lump(rng, rng.uniform([-130, -150, -80], [130, 130, 60]), rng.uniform(1, 12, 3), 2, 5))
    return parts


def glasses(head: Head, rng: Rng) -> Mesh:
    """Clear lenses are not scanned; dark ones are, and some wrap around the face like goggles."""
    if rng.random() < 0.25:
        level, half = head.eyes[:, 1].mean() - rng.uniform(0, 4), rng.uniform(13, 25)
        notch = rng.uniform(0, 25) * np.exp(-((_X / 12) ** 2))
        inside = (np.abs(_X) < rng.uniform(58, 80)) & (level + half > _Y) & (level - half + notch < _Y)
        return _draped(_envelope(head, rng) + rng.uniform(1, 10), inside)
    nasion = head.at("nasion")
    front = nasion[2] + rng.uniform(1, 12)
    width, height, rim, drop, bend = rng.uniform([22, 13, 1.5, 0, 200], [30, 24, 6, 6, 700])
    angle = np.linspace(0, 2 * np.pi, 25)[:, None]
    outline = np.hstack([np.cos(angle), np.sin(angle)])
    outline = np.sign(outline) * np.abs(outline) ** rng.uniform(0.5, 1)
    dark = rng.random() < 0.55
    shown = slice(0, 25 if dark else rng.choice([13, 25, 25]))
    parts = [lump(rng, (nasion[0], nasion[1], front), (11, rim / 2 + 0.5, 2), 0, 5)]
    for eye in head.eyes:
        rings = [outline * (width, height) * share for share in ((0, 0.5, 1) if dark else (1,))]
        flat = np.stack([*rings, outline * (width + rim, height + rim)])[:, shown] + eye[:2] + (0, -drop)
        parts.append(sheet(np.dstack([flat, front - flat[..., 0] ** 2 / bend])))
        parts.append(lump(rng, (np.sign(eye[0]) * 70, eye[1] + 5, front - 65), (2, rim, 55), 0, 5))
    return joined(parts)


def mask(head: Head, rng: Rng) -> Mesh:
    """A pleated or moulded mask or a scarf, over the nose or pulled down below it."""
    top = rng.uniform(6, 24) if rng.random() < 0.8 else rng.uniform(-60, -12)
    edge = top - rng.uniform(0, 0.35) * np.abs(_X)
    bottom = rng.choice([head.at("chin")[1], -75]) - rng.uniform(5, 50) + _X**2 / rng.uniform(80, 700)
    pleats = rng.uniform(0, 1.5) * np.sin(_Y / rng.uniform(1.8, 4) + _field(rng, 90)) + rng.random() * _field(rng, 30)
    cup = rng.exponential(4) * np.exp(-((_X / 40) ** 2) - ((_Y + 35) / 35) ** 2)
    inside = (edge > _Y) & (bottom < _Y) & (np.abs(_X) < rng.uniform(55, 90))
    depth = _envelope(head, rng)
    if rng.random() < 0.5:  # a stiff mask keeps a shape of its own, which tells nothing of the mouth behind it
        shell = -(_X**2) / rng.uniform(50, 140) - (_Y + rng.uniform(0, 40)) ** 2 / rng.uniform(150, 900)
        depth = np.maximum(depth, shell + rng.uniform(0, 10))
    return _draped(depth + rng.uniform(1, 5) + pleats + cup, inside)


def hand(head: Head, rng: Rng) -> Mesh:
    """A flat hand or a fist over the mouth, the chin, a cheek or an eye."""
    length, spread, radius = rng.uniform([15, 0, 7], [90, 0.15, 10.5])
    parts = [lump(rng, (0, -45, 4), (42, 52, rng.uniform(11, 22)), 1, 12)]
    parts.append(rod(np.array([0, -85, 0]), np.array([rng.normal(0, 30), -250, 0]), 28))
    for finger in (-1.5, -0.5, 0.5, 1.5):
        knuckle, reach = np.array([2.1 * radius * finger, -8, 4]), max(length, 45 * rng.random()) - 7 * abs(finger)
        joints = [knuckle + share * reach * np.array([spread * finger, 1, 0]) for share in (0, 0.4, 0.7, 1.05)]
        parts += [rod(start, end, radius) for start, end in pairwise(joints)]
    side = rng.choice([-1, 1])
    parts.append(rod(np.array([35 * side, -60, 0]), np.array([rng.uniform(50, 85) * side, -5, 0]), radius + 1))
    flat = joined(parts)
    places = [head.mouth - (0, 8, 0), head.at("chin") - (0, 15, 0), head.eyes[1] + (14, 0, 0), (60, -25, 0)]
    which = rng.choice(4, p=[0.4, 0.1, 0.35, 0.15])
    roll = rng.uniform(0, 100) if which < 2 else rng.uniform(-10, 80)
    points = (flat.vertices - (0, rng.uniform(-20, 25), 0)) @ rotation(0, 0, roll).T
    points[:, :2] += np.array(places[which][:2]) + rng.normal(0, 7, 2)
    points[:, 0] *= side
    rest = _envelope(head, rng)
    rest += rng.uniform(0, 1) * (rest.max() - rest)  # a hand is stiffer than cloth
    cells = [(points[:, 1] - _Y[0, 0]) / _STEP, (points[:, 0] - _X[0, 0]) / _STEP]
    points[:, 2] += map_coordinates(rest, cells, order=1, mode="nearest") + rng.uniform(0, 20)
    return flat.with_vertices(points)


def fringe(head: Head, rng: Rng) -> Mesh:
    """Hair that falls over the forehead, or over an eye and a cheek."""
    angle = rng.choice([-1, 1]) * rng.uniform(0, 1.7)
    across = _X * np.sin(angle) + (_Y - 25) * np.cos(angle)
    strands = _field(rng, rng.uniform(8, 25), 0.15)
    inside = across + rng.uniform(0, 6) * strands + rng.uniform(0, 6) * _field(rng, 120) > rng.uniform(3, 40)
    depth = _envelope(head, rng) + rng.uniform(2, 12) + rng.uniform(0.3, 2.2) * strands + 1.5 * _field(rng, 60)
    return _draped(depth, inside & (-rng.uniform(10, 130) < _Y))


def patch(head: Head, rng: Rng) -> Mesh:
    """Anything else, anywhere on the face: a dressing, a dummy, a cup, a telephone."""
    x, y, _ = rng.choice(head.landmarks[:10]) + rng.normal(0, 14, 3)
    angle, (length, width) = rng.uniform(0, np.pi), rng.uniform([15, 12], [130, 42])
    along, across = (np.dstack([_X - x, _Y - y]) @ rotation(0, 0, np.degrees(angle))[:2, :2]).transpose(2, 0, 1)
    power = rng.uniform(2, 5)
    outward = np.abs(along / length) ** power + np.abs(across / width) ** power + 0.15 * _field(rng, 60)
    depth = _envelope(head, rng)
    depth += rng.choice([0, rng.random()]) * (depth[outward < 1.2].max(initial=-60) - depth) + rng.uniform(2, 24)
    ribs = rng.uniform(0, 5) * np.abs(np.sin(across / rng.uniform(4, 8))) * (rng.random() < 0.5)
    dome = rng.exponential(5) * np.sqrt(np.clip(1 - outward, 0, 1))
    return _draped(depth + ribs + dome + rng.uniform(0, 1.5) * _field(rng, 40), outward < 1)


COVERS: dict[str, Callable[[Head, Rng], Mesh]] = {
    "hand": hand,
    "mask": mask,
    "glasses": glasses,
    "hair": fringe,
    "patch": patch,
}


def _field(rng: Rng, wavelength: float, upward: float = 1.0) -> np.ndarray:
    return noise(_PLANE * (1, upward, 1), rng, wavelength).reshape(_X.shape)


def _envelope(head: Head, rng: Rng) -> np.ndarray:
    """The depth, over `_X` and `_Y`, of a cloth of random stiffness that is stretched over the face."""
    depth = rasterize(head.vertices, head.faces, (_X[0, 0], _Y[0, 0]), _STEP, _X.shape)[0]
    depth = np.fmax(depth, -rng.uniform(70, 110))
    taut = grey_dilation(grey_closing(depth, rng.integers(3, 25)), rng.choice([1, 3, 5, 9]))
    return np.maximum(gaussian_filter(taut, rng.uniform(1, 4)), gaussian_filter(depth, 0.8) + 1)


def _draped(depth: np.ndarray, inside: np.ndarray) -> Mesh:
    return sheet(np.dstack([_X, _Y, np.where(inside, depth, np.nan)]))

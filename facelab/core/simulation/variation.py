"""How faces differ from the average, and how they move: sums of smooth pushes, mirrored on both sides."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from facelab.core.geometry.transform import rotation
from facelab.core.geometry.vectors import smoothstep
from facelab.core.simulation import outlines
from facelab.core.simulation.outlines import MOUTH_CORNER, bell
from facelab.core.simulation.sculpt import Head

Triple = tuple[float, float, float]


class Push(NamedTuple):
    """Moves the skin within about `reach` of `centre` by `move` (mm), on the left side and mirrored on the right."""

    centre: Triple
    reach: Triple
    move: Triple


# One standard deviation of each way in which people differ.
TRAITS = {
    "nose length": Push((0, -6, -12), (26, 24, 30), (0, 2.0, 0)),
    "nose projection": Push((0, 0, 0), (20, 24, 19), (0, 0, 2.3)),
    "nose tilt": Push((0, -1, 0), (14, 12, 13), (0, 1.4, 0)),
    "nose width": Push((17, -8, -22), (12, 13, 16), (1.9, 0, 0)),
    "tip width": Push((8, 0, -5), (8, 10, 10), (1.0, 0, 0)),
    "bridge height": Push((0, 33, -22), (12, 17, 16), (0, 0, 2.0)),
    "bridge hump": Push((0, 19, -12), (10, 10, 12), (0, 0, 1.1)),
    "bridge width": Push((8, 18, -22), (9, 17, 14), (1.1, 0, 0)),
    "eye spacing": Push((32, 32, -38), (27, 24, 40), (1.6, 0, 0)),
    "eye level": Push((32, 32, -38), (28, 24, 40), (0, 1.3, 0)),
    "eye depth": Push((31, 30, -38), (19, 13, 30), (0, 0, 1.7)),
    "eye slant": Push((46, 30, -44), (13, 14, 25), (0, 1.1, 0)),
    "brow ridge": Push((18, 50, -24), (30, 12, 30), (0, 0, 1.6)),
    "brow level": Push((34, 51, -28), (26, 11, 30), (0, 1.5, 0)),
    "forehead slope": Push((0, 100, -35), (70, 42, 60), (0, 0, 3.6)),
    "forehead corners": Push((45, 75, -40), (24, 28, 35), (1.2, 0, 1.8)),
    "temples": Push((68, 50, -80), (30, 36, 45), (2.2, 0, 0)),
    "cheekbone width": Push((64, 10, -62), (24, 25, 40), (2.4, 0, 0)),
    "cheekbone projection": Push((43, 8, -37), (20, 16, 30), (0.5, 0, 1.9)),
    "cheek fullness": Push((48, -26, -44), (23, 25, 34), (2.3, 0, 1.9)),
    "midface": Push((0, -18, -18), (36, 28, 40), (0, 0, 1.9)),
    "mouth level": Push((0, -40, -18), (40, 19, 35), (0, 1.6, 0)),
    "mouth width": Push((26, -39, -28), (17, 16, 25), (1.9, 0, 0)),
    "mouth projection": Push((0, -38, -14), (25, 14, 25), (0, 0, 1.6)),
    "upper lip": Push((0, -28, -13), (20, 6.5, 20), (0, 1.1, 0.4)),
    "lower lip": Push((0, -48, -15), (20, 6.5, 20), (0, -1.1, 0.5)),
    "chin projection": Push((0, -72, -22), (32, 22, 40), (0, 0, 3.0)),
    "chin length": Push((0, -80, -28), (45, 26, 50), (0, 2.8, 0)),
    "chin width": Push((22, -72, -32), (18, 18, 28), (1.8, 0, 0)),
    "jaw width": Push((54, -50, -85), (30, 32, 48), (3.2, 0, 0)),
    "tip fullness": Push((0, -2, 0), (8, 8, 10), (0, 0, 1.1)),
    "above the tip": Push((0, 9, -6), (8, 6, 10), (0, 0, 0.8)),
    "ala level": Push((14, -11, -18), (8, 8, 12), (0, 1.2, 0)),
    "ala fullness": Push((12, -4, -14), (6, 7, 10), (0.7, 0, 0.9)),
    "nose base": Push((0, -16, -13), (8, 7, 12), (0, 0.9, 0.9)),
    "nose walls": Push((15, 9, -28), (9, 12, 14), (0.5, 0, 1.2)),
    "nose root": Push((0, 38, -24), (10, 8, 14), (0, 1.2, -0.7)),
    "glabella": Push((0, 53, -22), (11, 10, 20), (0, 0, 1.0)),
    "forehead dome": Push((18, 72, -26), (20, 13, 25), (0, 0, 1.1)),
    "outer brow": Push((46, 46, -36), (12, 10, 20), (0.4, 0, 1.3)),
    "upper lid": Push((29, 39, -32), (13, 5, 20), (0, -0.4, 1.2)),
    "eye bulge": Push((31, 30, -35), (10, 8, 20), (0, 0, 1.1)),
    "inner eye": Push((16, 29, -36), (8, 10, 18), (0.8, 0, 1.0)),
    "under the eye": Push((29, 18, -35), (14, 6, 20), (0, 0, 0.9)),
    "inner cheek": Push((28, -6, -28), (10, 13, 20), (0, 0, 1.4)),
    "mouth corner": Push((29, -39, -30), (9, 11, 20), (0, 0.7, 1.0)),
    "under the lip": Push((0, -56, -22), (17, 6, 20), (0, 0, 1.2)),
}

MUSCLES = {
    "smile": (
        Push((27, -38, -29), (17, 14, 28), (6.5, 7.0, -5.0)),
        Push((0, -38, -14), (20, 13, 20), (0, 0.5, -2.0)),
        Push((41, -10, -34), (17, 17, 28), (1.8, 3.0, 3.8)),
    ),
    "cheeks up": (Push((38, 13, -36), (19, 11, 28), (0, 2.4, 1.4)),),
    "brows down": (Push((19, 48, -24), (21, 12, 25), (-2.8, -4.2, 1.3)),),
    "inner brows up": (Push((14, 54, -23), (19, 15, 25), (0, 5.0, 0)),),
    "outer brows up": (Push((42, 55, -32), (20, 14, 28), (0, 4.5, 0.3)),),
    "sneer": (
        Push((15, -7, -24), (14, 17, 17), (0.6, 4.0, 0.8)),
        Push((10, 24, -27), (11, 12, 16), (0, 0.8, 1.0)),
    ),
    "press": (Push((0, -31, -13), (22, 6, 20), (0, -2.0, -1.6)), Push((0, -46, -15), (22, 6, 20), (0, 2.0, -2.0))),
    "pucker": (Push((25, -39, -28), (15, 14, 22), (-6.5, 0, 4.0)), Push((0, -38, -14), (17, 13, 20), (0, 0, 5.5))),
    "puff": (Push((44, -31, -42), (20, 22, 30), (7.5, 0, 6.5)), Push((0, -27, -15), (24, 11, 20), (0, 0, 2.0))),
    "frown": (Push((27, -42, -29), (13, 14, 24), (1.0, -5.0, -0.6)),),
    "chin up": (Push((0, -56, -20), (22, 16, 22), (0, 2.8, 2.8)),),
}
ACTIONS = (*MUSCLES, "jaw", "upper lip up", "lower lip down", "squint")

EXPRESSIONS: dict[str, dict[str, float]] = {
    "neutral": {},
    "smile": {"smile": 0.85, "cheeks up": 0.5, "squint": 0.15},
    "happy": {"smile": 1.05, "jaw": 0.3, "upper lip up": 0.6, "lower lip down": 0.3, "cheeks up": 0.8, "squint": 0.2},
    "angry": {"brows down": 1.0, "press": 0.8, "sneer": 0.35, "squint": 0.35, "chin up": 0.3},
    "surprise": {"jaw": 0.75, "inner brows up": 0.9, "outer brows up": 0.9, "squint": -0.25, "pucker": 0.25},
    "inflated": {"puff": 1.0, "press": 0.4, "pucker": 0.3},
    "deflated": {"puff": -0.7, "pucker": 0.8},
    "disgust": {"sneer": 1.0, "upper lip up": 0.7, "brows down": 0.6, "frown": 0.4, "cheeks up": 0.5, "squint": 0.3},
    "sad": {"frown": 1.0, "inner brows up": 0.7, "chin up": 0.7, "squint": 0.15},
}
_JAW_HINGE = np.array([0, 5, -105])


def pushed(points: np.ndarray, pushes: Iterable[Push], strengths: Iterable[float]) -> np.ndarray:
    """The displacements (rows, columns, 3) of a symmetric grid of points."""
    half = points[:, points.shape[1] // 2 :]
    x, y, z = np.ascontiguousarray(half.reshape(-1, 3).T, np.float32)
    total = np.zeros((3, len(x)), np.float32)
    for (centre, reach, move), strength in zip(pushes, strengths, strict=True):
        band = bell(y, centre[1], reach[1]) * bell(z, centre[2], reach[2]) * float(strength)
        own, opposite = band * bell(x, centre[0], reach[0]), band * bell(x, -centre[0], reach[0])
        both = own + opposite if centre[0] else own
        total[0] += move[0] * (own - opposite)
        total[1] += move[1] * both
        total[2] += move[2] * both
    left = total.T.reshape(half.shape)
    return np.concatenate([left[:, :0:-1] * [-1, 1, 1], left], axis=1)


def drift(points: np.ndarray, rng: np.random.Generator, wavelength: float) -> np.ndarray:
    """Random displacements, about 1 mm along each axis, that change over about `wavelength` mm."""
    waves = rng.normal(size=(3, 10)) * 3.6 / wavelength
    phases = (points @ waves + rng.uniform(0, 2 * np.pi, 10)).astype(np.float32)
    return np.cos(phases) @ rng.normal(size=(10, 3)) / np.sqrt(5)


def motion(head: Head, actions: dict[str, float]) -> np.ndarray:
    """The displacements (rows, columns, 3) of the average head when it performs some of `ACTIONS`."""
    active = [(push, actions[name]) for name, pushes in MUSCLES.items() if name in actions for push in pushes]
    total = pushed(head.points, [push for push, _ in active], [strength for _, strength in active])
    x, y, z = np.abs(head.flat[..., 0]), head.flat[..., 1], head.flat[..., 2]
    front = smoothstep(z, -75, -55)
    height = y - y[head.seam].mean(0)
    below = (np.arange(len(y)) < head.seam.start + 3)[:, None]
    parting = np.clip(1 - (x / MOUTH_CORNER) ** 2, 0, 1) ** 0.65 * front

    # The lips part fully at the midline; past their corners the cheek stretches between the skull and the jaw.
    following = 0.5 + np.where(below, 0.5, -0.5) * (1 - (1 - parting) * np.exp(-np.abs(height) / 13))
    following *= smoothstep(z, -125, -70) * smoothstep(y, -125, -85) * smoothstep(y, 15, -20)
    lever = head.points - _JAW_HINGE
    total += following[..., None] * (lever @ (rotation(0, 12 * actions.get("jaw", 0), 0).T - np.eye(3)))
    lifts = np.where(below, -4 * actions.get("lower lip down", 0), 4.5 * actions.get("upper lip up", 0))
    total[..., 1] += lifts * parting * bell(height, 0, 16)

    upper, lower = outlines.eyelids(x)
    lids = np.clip(y, lower, upper) - (0.6 * lower + 0.4 * upper)
    total[..., 1] -= actions.get("squint", 0) * lids * front * bell(np.maximum(outlines.outside_eye(x, y), 0), 0, 6)
    return total

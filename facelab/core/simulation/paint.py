"""The colours of the parametric face."""

from dataclasses import dataclass

import numpy as np

from facelab.core.geometry.vectors import smoothstep
from facelab.core.simulation import outlines
from facelab.core.simulation.outlines import MOUTH_CORNER, MOUTH_LEVEL, PUPIL, bell
from facelab.core.simulation.sculpt import Head

Colour = tuple[float, float, float] | np.ndarray
_SKINS = np.array([[240, 205, 185], [224, 180, 152], [196, 146, 112], [150, 104, 76], [112, 76, 58]])
_HAIRS = np.array([[150, 116, 74], [92, 64, 44], [52, 40, 34], [34, 30, 30]])
_IRISES = np.array([[92, 126, 150], [100, 116, 84], [104, 72, 44], [62, 42, 30]])


@dataclass(frozen=True)
class Complexion:
    """Each from 0 to 1: light to dark, thin to thick, low to high."""

    skin: float = 0.25
    hair: float = 0.35
    iris: float = 0.6
    brows: float = 0.5
    hairline: float = 0.5

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Complexion":
        skin = rng.random() ** 1.4
        return cls(skin, *rng.uniform(min(1.2 * skin, 0.8), 1, 2), *rng.random(2))


def _shade(palette: np.ndarray, darkness: float) -> np.ndarray:
    return np.array([np.interp(darkness, np.linspace(0, 1, len(palette)), channel) for channel in palette.T])


def paint(head: Head, complexion: Complexion) -> np.ndarray:
    """(rows, columns, 3) colours from 0 to 255, with the mouth shut."""
    middle = head.flat.shape[1] // 2
    x, y, z = np.moveaxis(head.flat[:, middle:], -1, 0).astype(np.float32)
    skin, hair = _shade(_SKINS, complexion.skin), _shade(_HAIRS, complexion.hair)
    colours = np.tile(skin, (*x.shape, 1))
    front = smoothstep(z, -75, -55)

    def coat(colour: Colour, cover: np.ndarray) -> None:
        touched = cover > 0.004
        colours[touched] += cover[touched, None] * (colour - colours[touched])

    back, up, ear = outlines.ear_coordinates(y, z)
    flush = 0.5 * bell(x, 42, 19) * bell(y, -3, 17) + 0.45 * bell(x, 0, 15) * bell(y, -2, 13)
    coat(skin * (0.98, 0.83, 0.82), front * flush + 0.6 * smoothstep(ear, 1.1, 0.8))
    coat(skin * (0.55, 0.4, 0.37), 0.8 * bell(back, -5, 4.5) * bell(up, -4, 6))
    coat(skin * (0.3, 0.19, 0.17), 0.85 * head.nostrils[:, middle:])

    upper, lower = outlines.lip_borders(x)
    height = y - MOUTH_LEVEL
    mouth = front * smoothstep(x, MOUTH_CORNER + 1, MOUTH_CORNER - 1.5)
    coat(skin * (0.87, 0.69, 0.74), mouth * smoothstep(np.maximum(height - upper, -height - lower), 0.6, -1.1))
    coat(skin * (0.42, 0.24, 0.25), mouth * 0.85 * bell(height, 0, 0.8))

    outside = outlines.outside_eye(x, y)
    above = smoothstep(y, 28.5, 31)
    coat(skin * (0.8, 0.72, 0.72), front * (0.45 * bell(outside, 0, 7) + 0.5 * above * bell(outside, 4.2, 1)))
    opening = front * smoothstep(outside, 0.2, -0.6)
    radius = np.hypot(x - PUPIL[0], y - PUPIL[1])
    iris = _shade(_IRISES, complexion.iris)
    coat((232, 226, 220), opening)
    coat((205, 140, 132), opening * smoothstep(x, 22.5, 20))
    coat(0.55 * iris, opening * smoothstep(radius, 6.3, 5.5))
    coat(1.15 * iris, opening * smoothstep(radius, 5.6, 3.8))
    coat((14, 12, 12), opening * smoothstep(radius, 2.6, 1.7))
    coat((250, 250, 250), opening * 0.75 * bell(np.hypot(x - PUPIL[0], y - PUPIL[1] - 2), 0, 0.8))
    coat(0.5 * hair, front * bell(outside, 0.2, 0.8) * (0.3 + 0.62 * above) * smoothstep(x, 17, 24))

    thickness = (2.4 + 1.8 * complexion.brows) * (1 - 0.65 * smoothstep(x, 32, 58))
    brow = (
        smoothstep(np.abs(y - outlines.brow_line(x)) / thickness, 1.35, 0.45)
        * smoothstep(x, 8, 17)
        * smoothstep(x, 58, 48)
    )
    coat(hair, 0.85 * front * brow)

    behind = [30, 42, 54, 66, 80, 92, 103, 110, 125, 142, 152]
    edge = np.interp(-z, behind, [102, 101, 94, 79, 56, 26, 22, 45, 50, 36, -15])
    scalp = smoothstep(y - edge - 12 * (complexion.hairline - 0.5) * front, -6, 8) * smoothstep(ear, 1.0, 1.2)
    coat(hair, 0.95 * scalp)
    return np.concatenate([colours[:, :0:-1], colours], axis=1)

"""The outlines of the average face's features seen from the front, shared by its shape and its colours.

All take x >= 0 (the face is symmetric) and y in the face frame, in mm.
"""

import numpy as np

EYE_INNER, EYE_OUTER = 18.4, 44.6
PUPIL = (31.3, 30.4)
MOUTH_CORNER = 25.4
MOUTH_LEVEL = -38.5


def bell(values: np.ndarray, centre: float | np.ndarray, width: float | np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(((values - centre) / width) ** 2, 50))


def eyelids(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heights of the upper and lower lid's margins; they meet at the corners."""
    along = np.clip((x - EYE_INNER) / (EYE_OUTER - EYE_INNER), 0, 1)
    axis = 28.5 + 1.8 * along
    upper, lower = np.abs(np.sin(np.pi * along**0.95)), np.abs(np.sin(np.pi * along**1.25))
    return axis + 5.1 * upper**0.8, axis - 4.0 * lower**0.85


def outside_eye(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """About the distance to the eye's opening, negative within it."""
    upper, lower = eyelids(x)
    vertical = np.maximum(y - upper, lower - y)
    beyond = np.maximum(np.maximum(EYE_INNER - x, x - EYE_OUTER), 0)
    return np.where(beyond > 0, np.hypot(vertical, beyond), vertical)


def lip_borders(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the upper vermilion reaches above the line of the lips, and the lower one below it."""
    within = np.clip(1 - (x / MOUTH_CORNER) ** 2, 0, 1)
    return 10.6 * within**0.8 - 1.5 * bell(x, 0, 3.6), 9.6 * within**0.72


def lip_line(x: np.ndarray) -> np.ndarray:
    """The line where the lips meet, as an offset from `MOUTH_LEVEL`."""
    return 0.7 * bell(x, 8, 6) - 0.5 * bell(x, 0, 4) - 0.3 * bell(x, 17, 5) + 0.4 * bell(x, 26, 4)


def brow_line(x: np.ndarray) -> np.ndarray:
    return 49.5 - np.where(x < 39, 4.0 * ((x - 39) / 27) ** 2, 6.5 * ((x - 39) / 17) ** 2)


def ear_coordinates(y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Seen from the side: mm behind and above the ear's centre along its leaning axes, and 1 at its outline."""
    back, up = -(z + 127), y - 15
    back, up = 0.97 * back - 0.24 * up, 0.24 * back + 0.97 * up
    return back, up, np.hypot(back / (15.5 + 0.13 * np.clip(up, -30, 15)), up / 30)

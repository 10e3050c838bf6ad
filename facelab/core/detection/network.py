"""The two small convolutional networks, written once for numpy here and for the training script's framework.

The scout looks at a coarse view of a hypothesis and says whether a face is near and where. The marker looks at a fine
frontal view and votes for the 20 landmarks.
"""

from functools import cache
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view

from facelab.core.detection.views import AVERAGE, FINE, FINE_ORIGIN, FINE_SPACING
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL
from facelab.core.resources import resource

TRIPOD = average_landmarks().positions(("eye_outer_right", "eye_outer_left", "nose_tip", "chin"))
"""Four points fixed in the face frame. The scout gives a pose by saying where they are."""

_CELL = 8  # pixels of the fine view that share one vote
_ROWS, _COLUMNS = (np.indices((FINE[0] // _CELL, FINE[1] // _CELL)).reshape(2, -1) + 0.5) * _CELL - 0.5
VOTERS = np.c_[_COLUMNS, _ROWS] * FINE_SPACING + FINE_ORIGIN
# Each cell votes for x and y from its own place, and for z from the average face's.
_VOTE_ORIGINS = np.stack(np.broadcast_arrays(VOTERS[:, :1], VOTERS[:, 1:], AVERAGE[:, 2]), 1).astype(np.float32)
_REACH = 10.0  # mm for an output of one


class Layers(Protocol):
    """Runs named layers on images (n, rows, columns, channels). `arrays` is the module of their array type."""

    arrays: ModuleType

    def conv(self, name: str, images: Any, width: int, size: int = 3, stride: int = 1, linear: bool = False) -> Any: ...

    def enlarge(self, images: Any) -> Any: ...


def scout(layers: Layers, images: Any) -> tuple[Any, Any]:
    """The log odds (n,) that a face is within reach, and `TRIPOD` (n, 4, 3) in each view's coordinates."""
    x = layers.conv("stem", images, 16, 4, 2)
    x = _stage(layers, "middle", x, 32)
    x = _stage(layers, "deep", x, 64)
    x = layers.conv("whole", x.reshape(len(x), 1, 1, -1), 192, 1)
    out = layers.conv("out", x, 1 + TRIPOD.size, 1, linear=True).reshape(len(x), -1)
    return out[:, 0], _REACH * out[:, 1:].reshape(-1, *TRIPOD.shape) + layers.arrays.asarray(TRIPOD.astype(np.float32))


def marker(layers: Layers, images: Any) -> tuple[Any, Any, Any, Any]:
    """The log odds (n,) of a face, landmarks (n, 20, 3), their expected errors (n, 20), and each voter's share."""
    count, arrays = len(images), layers.arrays
    x = layers.conv("stem", images, 16, 4, 2)
    x = _stage(layers, "fine", x, 32)
    cells = _stage(layers, "middle", x, 64)
    deep = _stage(layers, "deep", cells, 96)
    whole = layers.conv("whole", layers.conv("narrow", deep, 32, 1).reshape(count, 1, 1, -1), 96, 1)
    cells = cells + layers.enlarge(layers.conv("context", deep + whole, 64))
    cells = layers.conv("mix", layers.conv("merge", cells, 96), 128, 1)
    votes = layers.conv("votes", cells, 5 * len(MANUAL), 1, linear=True).reshape(count, -1, 5, len(MANUAL))
    shares = arrays.exp(votes[:, :, 0] - arrays.amax(votes[:, :, 0], 1)[:, None])
    shares = shares / shares.sum(1)[:, None]
    means = (shares[:, :, None] * votes[:, :, 1:]).sum(1).swapaxes(1, 2)
    points = _REACH * means[..., :3] + (shares[:, :, None] * arrays.asarray(_VOTE_ORIGINS)).sum(1).swapaxes(1, 2)
    odds = layers.conv("face", whole, 1, 1, linear=True).reshape(count)
    return odds, points, arrays.exp(means[..., 3]), shares


def _stage(layers: Layers, name: str, images: Any, width: int) -> Any:
    halved = layers.conv(name, images, width, stride=2)
    return halved + layers.conv(f"{name}_residual", halved, width)


class StoredLayers:
    """`Layers` in numpy, with trained weights (size * size * channels in, channels out) and biases."""

    arrays: ModuleType = np

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = {name: array.astype(np.float32) for name, array in weights.items()}

    def conv(
        self, name: str, images: np.ndarray, width: int, size: int = 3, stride: int = 1, linear: bool = False
    ) -> np.ndarray:
        if size > 1:
            count, rows, columns, channels = images.shape
            padded = np.zeros((count, rows + 2, columns + 2, channels), np.float32)
            padded[:, 1:-1, 1:-1] = images
            images = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride].transpose(
                0, 1, 2, 4, 5, 3
            )
        weights = self.weights[name]
        out = images.reshape(-1, len(weights)) @ weights
        out += self.weights[f"{name}_bias"]
        return (out if linear else np.maximum(out, 0, out=out)).reshape(*images.shape[:3], width)

    def enlarge(self, images: np.ndarray) -> np.ndarray:
        return images.repeat(2, 1).repeat(2, 2)


@cache
def trained(name: str) -> StoredLayers:
    """The weights of "scout" or "marker"."""
    with np.load(resource(f"detector_{name}.npz")) as file:
        return StoredLayers(dict(file))


@njit(cache=True, nogil=True)
def features(depths: np.ndarray, spacing: float) -> np.ndarray:
    """What the networks see of float32 depth maps (n, rows, columns): presence, depth, and slope along x and y."""
    count, rows, columns = depths.shape
    images = np.zeros((count, rows, columns, 4), np.float32)
    for view in range(count):
        for row in range(rows):
            for column in range(columns):
                z = depths[view, row, column]
                if not z > -100:  # nothing, or the back of the head through a hole
                    continue
                across = (depths[view, row, min(column + 1, columns - 1)] - z) / spacing
                upward = (depths[view, min(row + 1, rows - 1), column] - z) / spacing
                images[view, row, column, 0] = 1
                images[view, row, column, 1] = (z + 35) / 20
                images[view, row, column, 2] = 3 * across / (1 + abs(across)) if across == across else 0
                images[view, row, column, 3] = 3 * upward / (1 + abs(upward)) if upward == upward else 0
    return images

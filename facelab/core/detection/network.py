"""The three small networks, written once for numpy here and for the training script's framework.

The bump network says where to look first. The pose network takes a coarse view of such a place and says whether a face
is near and where. The landmark network takes a fine frontal view and gives the 20 landmarks, what is not skin, and how
large a face of such proportions is.
"""

from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.detection.views import AVERAGE, FINE, FINE_ORIGIN, FINE_SPACING
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL
from facelab.core.lanes import WIDTH, load, store
from facelab.core.resources import resource

POSE_POINTS = average_landmarks().positions(("eye_outer_right", "eye_outer_left", "nose_tip", "chin"))
"""Four points fixed in the face frame. The pose network gives a pose by saying where they are."""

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


class Predictions(NamedTuple):
    """What the landmark network makes of n views."""

    odds: Any  # (n,) log odds of a face
    points: Any  # (n, 20, 3)
    errors: Any  # (n, 20) mm to expect
    shares: Any  # (n, voters, 20) each voter's weight
    log_size: Any  # (n,) of the real face, against the average adult's
    cover: Any  # (n, rows / 2, columns / 2) log odds that the surface is not skin


def bump_network(layers: Layers, spin_images: Any) -> Any:
    """The log odds (n,) that each of n bumps is a nose."""
    x = layers.conv("hidden", layers.conv("stem", spin_images.reshape(len(spin_images), 1, 1, -1), 96, 1), 48, 1)
    return layers.conv("out", x, 1, 1, linear=True).reshape(-1)


def pose_network(layers: Layers, images: Any) -> tuple[Any, Any]:
    """The log odds (n,) that a face is within reach, and `POSE_POINTS` (n, 4, 3) in each view's coordinates."""
    x = layers.conv("stem", images, 16, 4, 2)
    x = _stage(layers, "middle", x, 32)
    x = _stage(layers, "deep", x, 64)
    x = layers.conv("whole", x.reshape(len(x), 1, 1, -1), 192, 1)
    x = x + layers.conv("whole_residual", x, 192, 1)
    out = layers.conv("out", x, 1 + POSE_POINTS.size, 1, linear=True).reshape(len(x), -1)
    points = _REACH * out[:, 1:].reshape(-1, *POSE_POINTS.shape)
    return out[:, 0], points + layers.arrays.asarray(POSE_POINTS.astype(np.float32))


def landmark_network(layers: Layers, images: Any) -> Predictions:
    """Each patch of the view votes for each landmark and its error; the result is their weighted mean."""
    count, arrays = len(images), layers.arrays
    fine = _stage(layers, "fine", layers.conv("stem", images, 16, 4, 2), 32)
    cells = _stage(layers, "middle", fine, 64)
    cells = cells + layers.conv("middle_second_residual", cells, 64)
    deep = _stage(layers, "deep", cells, 96)
    deep = deep + layers.conv("deep_second_residual", deep, 96)
    whole = layers.conv("whole", layers.conv("narrow", deep, 32, 1).reshape(count, 1, 1, -1), 96, 1)
    cells = cells + layers.enlarge(layers.conv("context", deep + whole, 64))
    cells = layers.conv("mix", layers.conv("merge", cells, 96), 128, 1)

    votes = layers.conv("votes", cells, 5 * len(MANUAL), 1, linear=True).reshape(count, -1, 5, len(MANUAL))
    shares = arrays.exp(votes[:, :, 0] - arrays.amax(votes[:, :, 0], 1)[:, None])
    shares = shares / shares.sum(1)[:, None]
    means = (shares[:, :, None] * votes[:, :, 1:]).sum(1).swapaxes(1, 2)
    points = _REACH * means[..., :3] + (shares[:, :, None] * arrays.asarray(_VOTE_ORIGINS)).sum(1).swapaxes(1, 2)

    # Each place of the fine stage gives the cover of its own two by two.
    detail = layers.conv("cover_mix", fine + layers.enlarge(layers.conv("cover_context", cells, 32, 1)), 16, 1)
    cover = layers.conv("cover", detail, 4, 1, linear=True).reshape(count, FINE[0] // 4, FINE[1] // 4, 2, 2)
    return Predictions(
        odds=layers.conv("face", whole, 1, 1, linear=True).reshape(count),
        points=points,
        errors=arrays.exp(means[..., 3]),
        shares=shares,
        log_size=0.2 * layers.conv("size", whole, 1, 1, linear=True).reshape(count),
        cover=cover.swapaxes(2, 3).reshape(count, FINE[0] // 2, FINE[1] // 2),
    )


def _stage(layers: Layers, name: str, images: Any, width: int) -> Any:
    halved = layers.conv(name, images, width, stride=2)
    return halved + layers.conv(f"{name}_residual", halved, width)


class StoredLayers:
    """`Layers` in numpy, with trained weights (size * size * channels in, channels out) and biases."""

    arrays: ModuleType = np

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.panels = {name: _panels(weights[name], weights[f"{name}_bias"]) for name in weights if "_bias" not in name}

    def conv(
        self, name: str, images: np.ndarray, width: int, size: int = 3, stride: int = 1, linear: bool = False
    ) -> np.ndarray:
        least = -np.inf if linear else 0.0
        return _convolve(np.ascontiguousarray(images, np.float32), self.panels[name], width, size, stride, least)

    def enlarge(self, images: np.ndarray) -> np.ndarray:
        return images.repeat(2, 1).repeat(2, 2)


def _panels(weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """(panels, 1 + inputs, WIDTH): the bias and weights of as many channels at a time as there are lanes."""
    rows = np.pad(np.vstack([bias, weights]), ((0, 0), (0, -len(bias) % WIDTH)))
    return np.ascontiguousarray(rows.reshape(len(rows), -1, WIDTH).swapaxes(0, 1), np.float32)


@cache
def trained(name: str) -> StoredLayers:
    """The weights of "bumps", "pose" or "landmarks"."""
    with np.load(resource(f"detector_{name}.npz")) as file:
        return StoredLayers(dict(file))


@compiled
def _convolve(images: np.ndarray, panels: np.ndarray, width: int, size: int, stride: int, least: float) -> np.ndarray:
    """A layer's outputs, raised to `least`. Above a `size` of 1 the images get a border of one pixel of zeros."""
    count, high, wide = len(images), images.shape[1] // stride, images.shape[2] // stride
    bordered = _bordered(images) if size > 1 else images
    _, rows, columns, channels = bordered.shape
    source, corners, last = bordered.ravel(), np.empty(count * high * wide, np.uint64), count * high * wide - 1
    for view in range(count):
        for row in range(high):
            for column in range(wide):
                corners[(view * high + row) * wide + column] = (
                    (view * rows + row * stride) * columns + column * stride
                ) * channels
    # Spare lanes spill into the next pixel, which is written later: so the panels go backwards.
    out = np.empty(len(corners) * width + WIDTH, np.float32)
    for panel in range(len(panels) - 1, -1, -1):
        for first in range(0, len(corners), 6):  # at the end, the last pixel is done several times
            p, q, r = first, min(first + 1, last), min(first + 2, last)
            s, t, u = min(first + 3, last), min(first + 4, last), min(first + 5, last)
            weight = panel * panels.shape[1] * WIDTH
            a = b = c = d = e = f = load(panels, weight)
            for row in range(size):
                start = np.uint64(row * columns * channels)  # an unsigned index needs no check for wrapping around
                for at in range(start, start + np.uint64(size * channels)):
                    weight += WIDTH
                    w = load(panels, weight)
                    a, b = a + w * source[corners[p] + at], b + w * source[corners[q] + at]
                    c, d = c + w * source[corners[r] + at], d + w * source[corners[s] + at]
                    e, f = e + w * source[corners[t] + at], f + w * source[corners[u] + at]
            for pixel, total in ((p, a), (q, b), (r, c), (s, d), (t, e), (u, f)):
                store(out, pixel * width + panel * WIDTH, max(total, least))
    return out[: len(corners) * width].reshape(count, high, wide, width)


@compiled
def _bordered(images: np.ndarray) -> np.ndarray:
    count, rows, columns, channels = images.shape
    bordered = np.zeros((count, rows + 2, columns + 2, channels), np.float32)
    for view in range(count):
        for row in range(rows):
            source, target = images[view, row].ravel(), bordered[view, row + 1].ravel()[channels:]
            for at in range(len(source)):
                target[at] = source[at]
    return bordered


@compiled(error_model="numpy")
def features(depths: np.ndarray, spacing: float) -> np.ndarray:
    """What the networks see of float32 depth maps (n, rows, columns), as six channels.

    They are presence, depth, the slopes along x and y, and those of a blurred copy, which outlast a sensor's noise.
    """
    count, rows, columns = depths.shape
    images, one, per_mm = np.zeros((count, rows, columns, 6), np.float32), np.float32(1), np.float32(1 / spacing)
    for view in range(count):
        sums = np.zeros((2, rows + 8, columns + 8), np.float32)  # of depth and of presence
        for row in range(rows):
            for column in range(columns):
                if depths[view, row, column] > -100:  # not nothing, nor the back of the head through a hole
                    sums[0, row + 4, column + 4], sums[1, row + 4, column + 4] = depths[view, row, column], 1
        flat = sums.ravel()
        for step in (1, columns + 8, 1, columns + 8, 1, columns + 8):  # a binomial blur, which shifts by three pixels
            before, middle, after = flat.copy(), flat[step:].copy(), flat[2 * step :].copy()
            for place in range(len(after)):
                flat[place] = before[place] + middle[place] + middle[place] + after[place]
        for row in range(rows + 2):
            for column in range(columns + 2):
                sums[0, row, column] /= sums[1, row, column]
        for row in range(rows):
            for column in range(columns):
                z = depths[view, row, column]
                if not z > -100:
                    continue
                images[view, row, column, 0], images[view, row, column, 1] = 1, (z + 35) / 20
                slopes = (
                    (depths[view, row, min(column + 1, columns - 1)] - z) * per_mm,
                    (depths[view, min(row + 1, rows - 1), column] - z) * per_mm,
                    (sums[0, row + 1, column + 2] - sums[0, row + 1, column]) * per_mm * np.float32(0.5),
                    (sums[0, row + 2, column + 1] - sums[0, row, column + 1]) * per_mm * np.float32(0.5),
                )
                for channel in range(4):
                    slope = slopes[channel]
                    if slope == slope:
                        images[view, row, column, 2 + channel] = np.float32(3) * slope / (one + abs(slope))
    return images

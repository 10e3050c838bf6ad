"""The three small networks, written once for `inference` and for the training script's framework.

The bump network says where to look first. The pose network takes a coarse view of such a place and says whether a face
is near and where. The landmark network takes a fine frontal view and gives the 20 landmarks, what is not skin, and how
large a face of such proportions is.
"""

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.detection.views import AVERAGE, FINE, FINE_ORIGIN, FINE_SPACING
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL

POSE_POINTS = average_landmarks().positions(("eye_outer_right", "eye_outer_left", "nose_tip", "chin"))
"""Four points fixed in the face frame. The pose network gives a pose by saying where they are."""

_CELL = 8  # pixels of the fine view that share one vote
_ROWS, _COLUMNS = (np.indices((FINE[0] // _CELL, FINE[1] // _CELL)).reshape(2, -1) + 0.5) * _CELL - 0.5
VOTERS = np.c_[_COLUMNS, _ROWS] * FINE_SPACING + FINE_ORIGIN
BEHIND = -100.0  # mm: a surface further back is the back of the head, seen through a hole
_REACH = 10.0  # mm for an output of one
# Each cell votes for x and y from its own place, and for z from the average face's. These are the first cell's.
VOTE_ORIGINS = np.c_[np.tile(VOTERS[0], (len(MANUAL), 1)), AVERAGE[:, 2]].astype(np.float32)


class Layers(Protocol):
    """Named layers and other steps, on images (n, rows, columns, channels) that can also be added."""

    def conv(self, name: str, images: Any, width: int, size: int = 3, stride: int = 1, linear: bool = False) -> Any: ...

    def enlarge(self, images: Any) -> Any:
        """Twice as high and as wide."""

    def flatten(self, images: Any) -> Any:
        """As one pixel."""

    def vote(self, images: Any, topics: int) -> Any:
        """(n, 1, topics, k + 2): the mean over the pixels of k values, the column and the row.

        The channels are (1 + k, topics), and the first of them are the logs of the pixels' weights.
        """


class Weights(Protocol):
    """A network's weights, being learned or stored. `arrays` is the module of the arrays that they work on."""

    arrays: ModuleType

    def run(self, network: Callable[[Layers, Any], tuple[Any, ...]], images: Any) -> Sequence[Any]: ...


class Predictions(NamedTuple):
    """What the landmark network makes of n views."""

    odds: Any  # (n,) log odds of a face
    points: Any  # (n, 20, 3)
    errors: Any  # (n, 20) mm to expect
    log_size: Any  # (n,) of the real face, against the average adult's
    votes: Any  # (n, voters, 20) the log of each voter's weight, but for a constant
    cover: Any  # (n, rows / 2, columns / 2) log odds that the surface is not skin


def bump_network(weights: Weights, spin_images: Any) -> Any:
    """The log odds (n,) that each of n bumps is a nose."""
    return weights.run(_bump_layers, spin_images.reshape(len(spin_images), 1, 1, -1))[0].reshape(-1)


def pose_network(weights: Weights, images: Any) -> tuple[Any, Any]:
    """The log odds (n,) that a face is within reach, and `POSE_POINTS` (n, 4, 3) in each view's coordinates."""
    out = weights.run(_pose_layers, images)[0].reshape(len(images), -1)
    points = _REACH * out[:, 1:].reshape(-1, *POSE_POINTS.shape)
    return out[:, 0], points + weights.arrays.asarray(POSE_POINTS.astype(np.float32))


def landmark_network(weights: Weights, images: Any) -> Predictions:
    """Each patch of the view votes for each landmark and its error; the result is their weighted mean."""
    odds, size, votes, means, cover = weights.run(landmark_layers, images)
    points, errors, log_size = with_units.__wrapped__(
        means[:, 0], size.reshape(-1), weights.arrays.asarray(VOTE_ORIGINS)
    )
    votes = votes.reshape(len(images), len(VOTERS), -1)[..., : len(MANUAL)]
    cover = cover.reshape(-1, FINE[0] // 4, FINE[1] // 4, 2, 2).swapaxes(2, 3).reshape(-1, FINE[0] // 2, FINE[1] // 2)
    return Predictions(odds.reshape(-1), points, errors, log_size, votes, cover)


@compiled
def with_units(means: Any, size: Any, origins: Any) -> tuple[Any, Any, Any]:
    """The `points`, `errors` and `log_size` of `Predictions`, from mean votes of x, y, z, log error, column and row."""
    points = _REACH * means[..., :3] + origins
    points[..., :2] += _CELL * FINE_SPACING * means[..., 4:]
    return points, math.e ** means[..., 3], 0.2 * size


def _bump_layers(layers: Layers, images: Any) -> tuple[Any]:
    x = layers.conv("hidden", layers.conv("stem", images, 96, 1), 48, 1)
    return (layers.conv("out", x, 1, 1, linear=True),)


def _pose_layers(layers: Layers, images: Any) -> tuple[Any]:
    x = layers.conv("stem", images, 16, 4, 2)
    x = _stage(layers, "middle", x, 32)
    x = _stage(layers, "deep", x, 64)
    x = layers.conv("whole", layers.flatten(x), 192, 1)
    x = x + layers.conv("whole_residual", x, 192, 1)
    return (layers.conv("out", x, 1 + POSE_POINTS.size, 1, linear=True),)


def landmark_layers(layers: Layers, images: Any) -> tuple[Any, ...]:
    """The log odds, the size, the votes, their means and the cover, as the last layers leave them."""
    fine = _stage(layers, "fine", layers.conv("stem", images, 16, 4, 2), 32)
    cells = _stage(layers, "middle", fine, 64)
    cells = cells + layers.conv("middle_second_residual", cells, 64)
    deep = _stage(layers, "deep", cells, 96)
    deep = deep + layers.conv("deep_second_residual", deep, 96)
    whole = layers.conv("whole", layers.flatten(layers.conv("narrow", deep, 32, 1)), 96, 1)
    cells = cells + layers.enlarge(layers.conv("context", deep + whole, 64))
    cells = layers.conv("mix", layers.conv("merge", cells, 96), 128, 1)
    votes = layers.conv("votes", cells, 5 * len(MANUAL), 1, linear=True)
    # Each place of the fine stage gives the cover of its own two by two.
    detail = layers.conv("cover_mix", fine + layers.enlarge(layers.conv("cover_context", cells, 32, 1)), 16, 1)
    cover = layers.conv("cover", detail, 4, 1, linear=True)
    odds, size = (layers.conv(name, whole, 1, 1, linear=True) for name in ("face", "size"))
    return odds, size, votes, layers.vote(votes, len(MANUAL)), cover


def _stage(layers: Layers, name: str, images: Any, width: int) -> Any:
    halved = layers.conv(name, images, width, stride=2)
    return halved + layers.conv(f"{name}_residual", halved, width)


@compiled(error_model="numpy")
def features(depths: np.ndarray, spacing: float) -> np.ndarray:
    """What the networks see of float32 depth maps (n, rows, columns), as six channels.

    They are presence, depth, the slopes along x and y, and those of a blurred copy, which outlast a sensor's noise.
    """
    count, rows, columns = depths.shape
    images, zero, one = np.empty((count, rows, columns, 6), np.float32), np.float32(0), np.float32(1)
    here, per_mm = np.empty(columns + 1, np.float32), np.float32(1 / spacing)
    for view in range(count):
        blurred = _blurred(depths[view])
        for row in range(rows):
            for column in range(columns + 1):
                here[column] = depths[view, row, min(column, columns - 1)]
            above, pixels = depths[view, min(row + 1, rows - 1)], images[view, row].ravel()
            for column in range(columns):  # without a branch, so that it runs on vector units
                z, at = here[column], 6 * column
                present = z > BEHIND
                across = (blurred[row + 1, column + 2] - blurred[row + 1, column]) * np.float32(0.5)
                upward = (blurred[row + 2, column + 1] - blurred[row, column + 1]) * np.float32(0.5)
                pixels[at], pixels[at + 1] = (
                    one if present else zero,
                    (z + np.float32(35)) / np.float32(20) if present else zero,
                )
                pixels[at + 2] = _bounded((here[column + 1] - z) * per_mm, present)
                pixels[at + 3] = _bounded((above[column] - z) * per_mm, present)
                pixels[at + 4], pixels[at + 5] = _bounded(across * per_mm, present), _bounded(upward * per_mm, present)
    return images


@compiled(error_model="numpy")
def _bounded(slope: np.float32, present: bool) -> np.float32:
    bounded = np.float32(3) * slope / (np.float32(1) + abs(slope))
    return bounded if present & (slope == slope) else np.float32(0)


@compiled(error_model="numpy")
def _blurred(depth: np.ndarray) -> np.ndarray:
    """A binomial blur of what is present, with a margin of one pixel before its rows and columns, and more after."""
    rows, columns = depth.shape
    sums = np.zeros((2, rows + 8, columns + 8), np.float32)  # of depth and of presence
    for row in range(rows):
        for column in range(columns):
            present = depth[row, column] > BEHIND
            sums[0, row + 4, column + 4] = depth[row, column] if present else np.float32(0)
            sums[1, row + 4, column + 4] = present
    old, new = sums.ravel(), np.zeros(sums.size, np.float32)
    for step in (1, columns + 8, 1, columns + 8, 1, columns + 8):  # each pair shifts it by a pixel
        middle, after = old[step:], old[2 * step :]
        for at in range(len(after)):
            new[at] = old[at] + middle[at] + middle[at] + after[at]
        old, new = new, old
    weights = old[len(old) // 2 :]
    for at in range(len(weights)):
        new[at] = old[at] / weights[at]
    return new[: len(weights)].reshape(rows + 8, columns + 8)

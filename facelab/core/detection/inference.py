"""Running a trained network: its layers are recorded once as steps, and one compiled call takes them all."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.lanes import WIDTH, load, store
from facelab.core.resources import resource

_CONVOLVE, _ADD, _ENLARGE, _FLATTEN, _VOTE = range(5)
# A step's `source` and `other` number the images: the input, then each step's result. Its weights lie at `start:stop`.
_FIELDS = ("kind", "source", "other", "start", "stop", "width", "size", "stride", "linear")
_STEP = np.dtype([(name, "i8") for name in _FIELDS])

Program = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A network's steps, their weights, and the numbers of the images that are its outputs."""


class StoredLayers:
    """A network's trained weights (size * size * channels in, channels out) and biases."""

    arrays: ModuleType = np

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self._weights = weights
        self.program = cache(self._record)

    def run(self, network: Callable[[Any, Any], tuple[Any, ...]], images: np.ndarray) -> list[np.ndarray]:
        return run(self.program(network), np.ascontiguousarray(images, np.float32))

    def _record(self, network: Callable[[Any, Any], tuple[Any, ...]]) -> Program:
        recorder = _Recorder(self._weights)
        outputs = [each.number for each in network(recorder, _Images(recorder, 0))]
        return np.array(recorder.steps, _STEP), np.concatenate(recorder.panels), np.array(outputs, np.int64)


@cache
def trained(name: str) -> StoredLayers:
    """The weights of "bumps", "pose" or "landmarks"."""
    with np.load(resource(f"detector_{name}.npz")) as file:
        return StoredLayers(dict(file))


@dataclass(frozen=True)
class _Images:
    """Stands for images that are not computed yet."""

    recorder: "_Recorder"
    number: int

    def __add__(self, other: "_Images") -> "_Images":
        return self.recorder.step(_ADD, self, other=other.number)


class _Recorder:
    """`Layers` that only note what is asked of them."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self._weights, self.steps, self.panels = weights, list[tuple[int, ...]](), list[np.ndarray]()

    def conv(
        self, name: str, images: _Images, width: int, size: int = 3, stride: int = 1, linear: bool = False
    ) -> _Images:
        # A panel has the bias and the weights of as many channels as there are lanes.
        rows = np.pad(np.vstack([self._weights[f"{name}_bias"], self._weights[name]]), ((0, 0), (0, -width % WIDTH)))
        start = sum(map(len, self.panels))
        self.panels.append(rows.reshape(len(rows), -1, WIDTH).swapaxes(0, 1).astype(np.float32).ravel())
        layer = {"width": width, "size": size, "stride": stride, "linear": linear}
        return self.step(_CONVOLVE, images, start=start, stop=start + rows.size, **layer)

    def enlarge(self, images: _Images) -> _Images:
        return self.step(_ENLARGE, images)

    def flatten(self, images: _Images) -> _Images:
        return self.step(_FLATTEN, images)

    def vote(self, images: _Images, topics: int) -> _Images:
        return self.step(_VOTE, images, width=topics)

    def step(self, kind: int, images: _Images, **fields: int) -> _Images:
        fields |= {"kind": kind, "source": images.number}
        self.steps.append(tuple(fields.get(name, 0) for name in _FIELDS))
        return _Images(self, len(self.steps))


@compiled
def run(program: Program, first: np.ndarray) -> list[np.ndarray]:
    """A network's outputs for some float32 images."""
    (steps, weights, outputs), images = program, [first]
    for step in steps:
        source = images[step.source]
        if step.kind == _CONVOLVE:
            panels = weights[step.start : step.stop].reshape(-(-step.width // WIDTH), -1, WIDTH)
            images.append(
                _convolve(source, panels, step.width, step.size, step.stride, -np.inf if step.linear else 0.0)
            )
        elif step.kind == _ADD:
            images.append(_added(source, images[step.other]))
        elif step.kind == _ENLARGE:
            images.append(_enlarged(source))
        elif step.kind == _FLATTEN:
            images.append(source.reshape(len(source), 1, 1, -1))
        else:
            images.append(_voted(source, step.width))
    return [images[number] for number in outputs]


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


@compiled
def _added(images: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`others` are as large, or have one pixel that is added to all."""
    result = np.empty_like(images)
    for view in range(len(images)):
        other = others[view].ravel()
        pieces, sums = images[view].reshape(-1, len(other)), result[view].reshape(-1, len(other))
        for piece in range(len(pieces)):
            for at in range(len(other)):
                sums[piece, at] = pieces[piece, at] + other[at]
    return result


@compiled
def _enlarged(images: np.ndarray) -> np.ndarray:
    count, rows, columns, channels = images.shape
    result = np.empty((count, 2 * rows, 2 * columns, channels), np.float32)
    for view, row, column in np.ndindex(count, 2 * rows, 2 * columns):
        for channel in range(channels):
            result[view, row, column, channel] = images[view, row // 2, column // 2, channel]
    return result


@compiled(fastmath=True)
def _voted(images: np.ndarray, topics: int) -> np.ndarray:
    count, _, columns, channels = images.shape
    values = channels // topics - 1
    means = np.zeros((count, 1, topics, values + 2), np.float32)
    for view, topic in np.ndindex(count, topics):
        votes, mean, total = images[view].reshape(-1, channels), means[view, 0, topic], 0.0
        most = votes[0, topic]
        for pixel in range(len(votes)):
            most = max(most, votes[pixel, topic])
        for pixel in range(len(votes)):
            if votes[pixel, topic] > most - 16:  # the others' shares are lost in rounding
                share = math.exp(votes[pixel, topic] - most)
                total += share
                for value in range(values):
                    mean[value] += share * votes[pixel, (value + 1) * topics + topic]
                mean[values] += share * (pixel % columns)
                mean[values + 1] += share * (pixel // columns)
        for value in range(len(mean)):
            mean[value] /= total
    return means

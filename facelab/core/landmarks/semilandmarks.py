"""Curves and patches as a scheme defines them: which semilandmarks they have, and how those are related."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from facelab.core.landmarks.labels import mirrored, side_sign
from facelab.core.lazy import cached_property


class Stretch(NamedTuple):
    """The part of a curve between two landmarks: their places in `Curve.route`, and the semilandmarks between."""

    first: int
    last: int
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Curve:
    """A line over the skin through `points`, and back to the first if it is `closed`.

    Those points that are `guides` only steer it. The others are landmarks, which divide it into stretches; `counts`
    says how many semilandmarks each stretch has.
    """

    label: str
    name: str
    points: tuple[str, ...]
    counts: tuple[int, ...]
    closed: bool = False
    guides: tuple[str, ...] = ()

    @property
    def route(self) -> tuple[str, ...]:
        return self.points + self.points[:1] * self.closed

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Of the semilandmarks, in order along the curve."""
        return tuple(f"{self.label}_{number + 1}" for number in range(sum(self.counts)))

    @cached_property
    def stretches(self) -> tuple[Stretch, ...]:
        ends = [index for index, label in enumerate(self.route) if label not in self.guides]
        spans = zip(pairwise(ends), pairwise(np.cumsum([0, *self.counts])), strict=True)
        return tuple(Stretch(first, last, self.labels[start:stop]) for (first, last), (start, stop) in spans)

    @property
    def chain(self) -> tuple[str, ...]:
        """Its landmarks and semilandmarks in order. A closed curve ends with its first landmark again."""
        return (self.route[0], *(each for part in self.stretches for each in (*part.labels, self.route[part.last])))

    @property
    def sides(self) -> np.ndarray:
        """For each semilandmark, a number from -1 on the subject's right to 1 on their left."""
        along = [np.linspace(first, last, len(labels) + 2)[1:-1] for first, last, labels in self.stretches]
        return np.interp(np.concatenate(along), range(len(self.route)), list(map(side_sign, self.route)))

    def mirror_images(self, other: "Curve") -> Iterator[tuple[str, str]]:
        """Its semilandmarks, each with the same one on `other`: the other side's curve, or itself."""
        theirs = {(other.route[part.first], other.route[part.last]): part.labels for part in other.stretches}
        for part in self.stretches:
            first, last = mirrored(self.route[part.first]), mirrored(self.route[part.last])
            # A curve that is its own mirror image runs the other way in the mirror.
            images = theirs.get((last, first), ())[::-1] if other is self else theirs.get((first, last), ())
            if len(images) == len(part.labels):
                yield from zip(part.labels, images, strict=True)


@dataclass(frozen=True)
class Patch:
    """A grid of semilandmarks inside four corner `points`, given in order round it.

    A row runs in the direction from the first corner to the second.
    """

    label: str
    name: str
    points: tuple[str, ...]
    rows: int
    columns: int

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Of the semilandmarks, row by row."""
        return tuple(f"{self.label}_{number + 1}" for number in range(self.rows * self.columns))

    @property
    def sides(self) -> np.ndarray:
        """For each semilandmark, a number from -1 on the subject's right to 1 on their left."""
        a, b, c, d = map(side_sign, self.points)
        starts, ends = np.linspace(a, d, self.rows + 2), np.linspace(b, c, self.rows + 2)
        return np.linspace(starts, ends, self.columns + 2, axis=1)[1:-1, 1:-1].ravel()

    def mirror_images(self, other: "Patch") -> Iterator[tuple[str, str]]:
        """Its semilandmarks, each with the same one on `other`: the other side's patch, or itself."""
        a, b, c, d = map(mirrored, self.points)
        grid = np.reshape(other.labels, (other.rows, other.columns))
        flips: dict[tuple[str, ...], np.ndarray] = {(a, b, c, d): grid}
        flips |= {(b, a, d, c): grid[:, ::-1], (d, c, b, a): grid[::-1]}
        flips |= {(a, d, c, b): grid.T, (c, b, a, d): grid[::-1, ::-1].T}  # two corners on the midline
        if (images := flips.get(other.points)) is not None and images.shape == (self.rows, self.columns):
            yield from zip(self.labels, images.ravel().tolist(), strict=True)


Group = Curve | Patch
"""A group of semilandmarks."""

"""How far apart two people, two sittings, or a person and the detector put the same landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facelab.core.landmarks.sets import LandmarkSet, Source


class Spread(NamedTuple):
    """Distances in mm between two placements of one landmark, or of all. `sd` is None for a single one."""

    landmark: str
    points: int
    mean: float
    sd: float | None
    median: float
    largest: float
    worst_scan: str


@dataclass(frozen=True, eq=False)
class Agreement:
    """`distances` (scans, labels) in mm; NaN where the two have no independent placements to compare."""

    first: str
    second: str
    scans: tuple[str, ...]
    labels: tuple[str, ...]
    distances: np.ndarray

    @property
    def overall(self) -> Spread:
        return self._spread("all", self.distances)

    @property
    def by_landmark(self) -> list[Spread]:
        columns = zip(self.labels, self.distances.T, strict=True)
        return [self._spread(label, column[:, None]) for label, column in columns if np.isfinite(column).any()]

    def _spread(self, name: str, distances: np.ndarray) -> Spread:
        values = distances[np.isfinite(distances)]
        sd = float(values.std(ddof=1)) if len(values) > 1 else None
        worst = self.scans[int(np.nanargmax(distances)) // distances.shape[1]]
        return Spread(name, len(values), float(values.mean()), sd, float(np.median(values)), float(values.max()), worst)


def gaps(first: LandmarkSet, second: LandmarkSet, labels: Sequence[str]) -> np.ndarray:
    """(n,) mm between two sets; NaN where either lacks a point that the scan shows.

    Also NaN where both took the point from the detector: it agrees with itself, which says nothing.
    """
    distances = np.linalg.norm(first.positions(labels) - second.positions(labels), axis=1)
    for index, label in enumerate(labels):
        sources = {each.points[label].source for each in (first, second) if each.placed(label)}
        if Source.ESTIMATED in sources or sources <= {Source.DETECTED, Source.CONFIRMED}:
            distances[index] = np.nan
    return distances

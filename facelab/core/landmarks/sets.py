"""Landmarks and the sets they come in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import chain

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import LandmarkError

DEFAULT_OBSERVER = "default"
DEFAULT_SITTING = "1"
_NOWHERE = (np.nan,) * 3


class Source(StrEnum):
    MANUAL = "manual"
    IMPORTED = "imported"
    DETECTED = "detected"
    CONFIRMED = "confirmed"  # detected, then accepted by a person
    ESTIMATED = "estimated"  # the scan does not show it
    COMPUTED = "computed"


_DECIDED = (Source.MANUAL, Source.IMPORTED, Source.CONFIRMED)


@dataclass(frozen=True, slots=True)
class Landmark:
    """One point. With no position it was skipped on purpose; an unplaced point is simply not in its set.

    `uncertainty` is the error in mm that the detector expects of it.
    """

    position: tuple[float, float, float] | None
    source: Source = Source.MANUAL
    locked: bool = False
    uncertainty: float | None = None

    @classmethod
    def at(cls, point: Iterable[float], source: Source = Source.MANUAL, uncertainty: float | None = None) -> "Landmark":
        x, y, z = map(float, point)
        return cls((x, y, z), source, uncertainty=uncertainty)

    @property
    def settled(self) -> bool:
        """A person or an import decided this point, so no algorithm may move it."""
        return self.locked or self.source in _DECIDED


@dataclass(frozen=True, slots=True)
class LandmarkSet:
    """One observer's points on one scan at one sitting, in the coordinates of the scan's mesh."""

    points: Mapping[str, Landmark] = field(default_factory=dict)
    observer: str = DEFAULT_OBSERVER
    sitting: str = DEFAULT_SITTING

    @classmethod
    def from_positions(cls, labels: Iterable[str], positions: np.ndarray, source: Source) -> "LandmarkSet":
        """Rows of (n, 3) `positions` that hold NaN are left unplaced."""
        rows = zip(labels, positions, strict=True)
        return cls({label: Landmark.at(row, source) for label, row in rows if np.isfinite(row).all()})

    def placed(self, label: str) -> bool:
        return label in self.points and self.points[label].position is not None

    def positions(self, labels: Iterable[str]) -> np.ndarray:
        """(n, 3), with NaN for unplaced and skipped points."""
        rows = [(point and point.position) or _NOWHERE for point in map(self.points.get, labels)]
        return np.fromiter(chain.from_iterable(rows), float, 3 * len(rows)).reshape(-1, 3)

    def require(self, labels: Iterable[str]) -> np.ndarray:
        """As `positions`, for a job that cannot do without any of them."""
        labels = tuple(labels)
        if missing := [label for label in labels if not self.placed(label)]:
            skipped = any(label in self.points for label in missing)
            remedy = "Place them; detection leaves skipped points alone." if skipped else "Place or detect them first."
            raise LandmarkError(f"These landmarks are missing: {', '.join(missing)}. {remedy}")
        return self.positions(labels)

    def key(self, labels: Iterable[str] | None = None) -> str:
        """A hash of where its points are, or those among some labels, and of which are skipped."""
        labels = sorted(self.points.keys() & set(self.points if labels is None else labels))
        # Rounded, so that a round trip through the file's units keeps the key.
        return digest(labels, self.positions(labels).round(6) + 0.0)

    def updated(self, changes: Mapping[str, Landmark | None]) -> "LandmarkSet":
        """A copy with some points replaced; None makes a point unplaced."""
        merged = {**self.points, **changes}
        return self._with({label: point for label, point in merged.items() if point is not None})

    def settled(self) -> "LandmarkSet":
        return self._with({label: point for label, point in self.points.items() if point.settled})

    def scaled(self, factor: float) -> "LandmarkSet":
        def scale(point: Landmark) -> Landmark:
            if point.position is None:
                return point
            x, y, z = point.position
            return replace(point, position=(x * factor, y * factor, z * factor))

        return self if factor == 1 else self._with({label: scale(p) for label, p in self.points.items()})

    def _with(self, points: Mapping[str, Landmark]) -> "LandmarkSet":
        return LandmarkSet(points, self.observer, self.sitting)

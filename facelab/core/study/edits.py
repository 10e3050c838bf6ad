"""What a person can do to a scan's landmarks. Each function returns the changes; `Scan.change_points` makes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source

Changes = Mapping[str, Landmark | None]
"""New points by label; None makes a point unplaced."""


def confirm(landmarks: LandmarkSet, labels: Iterable[str]) -> Changes:
    """Accepts those of the labels that are proposals. An estimate stays marked as one, so it is accepted by locking."""
    return {
        label: replace(point, locked=True)
        if point.source == Source.ESTIMATED
        else replace(point, source=Source.CONFIRMED)
        for label in labels
        if (point := landmarks.points.get(label)) and not point.settled
    }


def clear(landmarks: LandmarkSet, labels: Iterable[str]) -> Changes:
    """Unplaces those of the labels that are not locked."""
    return {label: None for label in labels if label in landmarks.points and not landmarks.points[label].locked}


def lock(landmarks: LandmarkSet, labels: Iterable[str], locked: bool) -> Changes:
    return {label: replace(landmarks.points[label], locked=locked) for label in labels}


def swap(landmarks: LandmarkSet, pairs: Sequence[str]) -> Changes:
    """Exchanges the first label's point with the second's, the third's with the fourth's, and so on."""
    first, second = [*pairs[::2]], [*pairs[1::2]]
    return {label: landmarks.points.get(other) for label, other in zip(first + second, second + first, strict=True)}

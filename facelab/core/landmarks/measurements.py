"""Distances and angles between landmarks."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.landmarks.sets import LandmarkSet, Source


class Kind(StrEnum):
    DISTANCE = "distance"
    SURFACE = "surface"  # the shortest way along the skin
    ANGLE = "angle"  # at the second point
    TO_LINE = "to line"  # from the first point to the line through the other two

    @property
    def point_count(self) -> int:
        return 2 if self in (Kind.DISTANCE, Kind.SURFACE) else 3


@dataclass(frozen=True)
class Measurement:
    name: str
    kind: Kind
    points: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise LandmarkError("A measurement needs a name.")
        if self.kind not in tuple(Kind):
            raise LandmarkError(f"The kind of {self.name!r} must be one of: {', '.join(Kind)}.")
        object.__setattr__(self, "kind", Kind(self.kind))
        object.__setattr__(self, "points", tuple(self.points))
        if not len(set(self.points)) == len(self.points) == self.kind.point_count:
            raise LandmarkError(f"{self.name!r} needs {self.kind.point_count} different landmarks.")

    @property
    def unit(self) -> str:
        return "degrees" if self.kind == Kind.ANGLE else "mm"


@dataclass(frozen=True, eq=False)
class Reading:
    """`value` is None if it cannot be taken. `note` says why, or what to know of it. `path` (k, 3) illustrates it."""

    value: float | None
    note: str = ""
    path: np.ndarray | None = None


def take_reading(measurement: Measurement, landmarks: LandmarkSet, surface: GeodesicSurface | None = None) -> Reading:
    """Only `Kind.SURFACE` needs the `surface`."""
    if missing := [label for label in measurement.points if not landmarks.placed(label)]:
        return Reading(None, f"needs {', '.join(missing)}")
    points = landmarks.positions(measurement.points)
    notes = []
    used = [landmarks.points[label] for label in measurement.points]
    if any(point.source == Source.ESTIMATED for point in used):
        notes.append("uses an estimated point")
    elif any(point.source == Source.DETECTED and not point.settled for point in used):
        notes.append("uses an unreviewed point")

    if measurement.kind == Kind.DISTANCE:
        return Reading(float(np.linalg.norm(points[1] - points[0])), ", ".join(notes), points)
    if measurement.kind == Kind.SURFACE:
        assert surface is not None
        path = surface.path(points[0], points[1])
        return Reading(path.length, " and ".join(notes + ["crosses a filled hole"] * path.crosses_hole), path.points)

    first, second = points[0] - points[1], points[2] - points[1]
    if not second.any() or (measurement.kind == Kind.ANGLE and not first.any()):
        return Reading(None, "has two points in one place")
    if measurement.kind == Kind.ANGLE:
        angle = np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second))
        return Reading(float(angle), ", ".join(notes), points)
    foot = points[1] + second * (first @ second) / (second @ second)
    drawn = np.array([points[0], foot, points[1], points[2]])
    return Reading(float(np.linalg.norm(points[0] - foot)), ", ".join(notes), drawn)

"""Distances and angles between landmarks, and from them to lines and planes."""

from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.landmarks.sets import LandmarkSet, Source


class Kind(StrEnum):
    DISTANCE = "distance"
    SURFACE = "surface"  # the shortest way along the skin
    ANGLE = "angle"  # at the second point
    TO_LINE = "to line"  # from the first point to the line through the other two
    TO_PLANE = "to plane"  # from the first point; positive on the side from which the other three run anticlockwise
    TO_MIDPLANE = "to midplane"  # positive to the subject's left

    @property
    def point_count(self) -> int:
        return {Kind.TO_MIDPLANE: 1, Kind.DISTANCE: 2, Kind.SURFACE: 2, Kind.TO_PLANE: 4}.get(self, 3)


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
            needed = "one landmark" if self.kind.point_count == 1 else f"{self.kind.point_count} different landmarks"
            raise LandmarkError(f"{self.name!r} needs {needed}.")

    @property
    def unit(self) -> str:
        return "degrees" if self.kind == Kind.ANGLE else "mm"

    @property
    def in_profile(self) -> bool:
        """Whether it goes from a point of the midline to a line of the profile, such as the E-line.

        It is then taken as seen from the side, and is positive in front of the line.
        """
        on_midline = all(mirrored(label) == label for label in self.points)
        return self.kind == Kind.TO_LINE and on_midline and any(label in MANUAL for label in self.points[1:])

    def text(self, value: float) -> str:
        """A value with its unit, and with its sign if it can have either."""
        sign = "+" if self.in_profile or self.kind in (Kind.TO_PLANE, Kind.TO_MIDPLANE) else ""
        return f"{value:{sign}z.1f}{'°' if self.kind == Kind.ANGLE else ' mm'}"


@dataclass(frozen=True, eq=False)
class Reading:
    """`value` is None if it cannot be taken. `note` says why, or what to know of it. `path` (k, 3) illustrates it."""

    value: float | None
    note: str = ""
    path: np.ndarray | None = None


def take_reading(
    measurement: Measurement,
    landmarks: LandmarkSet,
    surface: GeodesicSurface | None = None,
    frame: Transform | None = None,
) -> Reading:
    """Only `Kind.SURFACE` needs the `surface`.

    `frame` leads to a face frame. `Kind.TO_MIDPLANE` takes its plane x = 0, and a measurement in profile its axes if
    the landmarks cannot tell them.
    """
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

    if measurement.kind == Kind.TO_MIDPLANE:
        if frame is None:
            return Reading(None, "needs both sides of the face")
        return _to_plane(points[:1], frame.inverse().translation, frame.rotation[0], notes)

    first, second = points[0] - points[1], points[2] - points[1]
    if measurement.kind == Kind.TO_PLANE:
        return _to_plane(points, points[1], np.cross(second, points[3] - points[1]), notes)
    if not second.any() or (measurement.kind == Kind.ANGLE and not first.any()):
        return Reading(None, "has two points in one place")
    if measurement.kind == Kind.ANGLE:
        angle = np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second))
        return Reading(float(angle), ", ".join(notes), points)
    if measurement.in_profile:
        if (frame := _frame_of(landmarks) or frame) is None:
            return Reading(None, "needs the eye corners, to tell front from behind")
        forward = np.cross(frame.rotation[0], second)
        return _to_plane(points, points[1], forward * np.copysign(1, forward @ frame.rotation[2]), notes)
    foot = points[1] + second * (first @ second) / (second @ second)
    drawn = np.array([points[0], foot, points[1], points[2]])
    return Reading(float(np.linalg.norm(points[0] - foot)), ", ".join(notes), drawn)


def _to_plane(points: np.ndarray, origin: np.ndarray, normal: np.ndarray, notes: list[str]) -> Reading:
    """From the first of the points; the others are only drawn."""
    if (length := np.linalg.norm(normal)) < 1e-6:
        return Reading(None, "has its points on one line")
    distance = float((points[0] - origin) @ normal / length)
    drawn = np.vstack([points[0], points[0] - distance * normal / length, points[1:], points[1:2]])
    return Reading(distance, ", ".join(notes), drawn)


def _frame_of(landmarks: LandmarkSet) -> Transform | None:
    """None unless they hold a point on each side of the face."""
    if any(
        mirrored(label) != label and landmarks.placed(label) and landmarks.placed(mirrored(label)) for label in MANUAL
    ):
        with suppress(LandmarkError):
            return face_frame(landmarks)
    return None

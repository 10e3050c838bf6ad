"""Drawing curves and patches on a scan, and spacing their semilandmarks evenly."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from facelab.core.geometry.geodesics import GeodesicPath, GeodesicSurface
from facelab.core.geometry.transform import Transform
from facelab.core.geometry.vectors import normalised
from facelab.core.landmarks.resampling import computed_points
from facelab.core.landmarks.semilandmarks import Curve, Group, Patch
from facelab.core.landmarks.sets import Landmark, LandmarkSet

_HEAD_CENTRE = np.array([0.0, 5.0, -85.0])  # in the face frame: between the cheek arches
_CURVE_SAMPLES, _PATCH_SAMPLES = 160, 36  # at least, along a stretch, and along each side of a patch
_PAST_THE_EDGE = 1.5  # mm up to which a sample still counts as on the scan
_STEPS = 48  # between two points of a curve, before it is resampled


@dataclass(frozen=True, eq=False)
class Track:
    """The skin over which some semilandmarks may slide: a stretch of a curve, or a patch.

    `samples` (rows, columns, 3) are evenly spaced on it, in one row for a curve; `seen` (rows, columns) says which of
    them the scan shows. A place on it is two fractions, down and across. `even` (n, 2) are the places of `labels`.
    """

    labels: tuple[str, ...]
    even: np.ndarray
    samples: np.ndarray
    seen: np.ndarray

    @property
    def is_curve(self) -> bool:
        return len(self.samples) == 1

    def at(self, places: np.ndarray) -> np.ndarray:
        """(n, 3): the points at (n, 2) places."""
        last = np.array(self.seen.shape) - 1
        exact = np.clip(places, 0, 1) * last
        low = exact.astype(int)
        (top, left), (bottom, right) = low.T, np.minimum(low + 1, last).T
        down, across = (exact - low).T[..., None]
        upper, lower = (
            (1 - across) * self.samples[row, left] + across * self.samples[row, right] for row in (top, bottom)
        )
        return (1 - down) * upper + down * lower

    def semilandmarks(self, places: np.ndarray | None = None) -> dict[str, Landmark]:
        """At (n, 2) places, or evenly spaced. Those that the scan does not show are estimates."""
        places = self.even if places is None else places
        nearest = (places * (np.array(self.seen.shape) - 1)).round().astype(int)
        return computed_points(self.labels, self.at(places), self.seen[tuple(nearest.T)])


def trace(
    surface: GeodesicSurface, frame: Transform | None, landmarks: LandmarkSet, groups: Iterable[Group]
) -> list[Track]:
    """Every patch, and every stretch of a curve, whose points are all placed. `frame` is the scan's face frame."""
    skin = _Skin(surface, frame.inverse()(_HEAD_CENTRE) if frame else None)
    tracks = []
    for group in groups:
        if isinstance(group, Curve):
            tracks += _trace_curve(skin, group, landmarks.positions(group.route))
        elif all(map(landmarks.placed, group.points)):
            tracks.append(_trace_patch(skin, group, landmarks.positions(group.points)))
    return tracks


def to_arrays(tracks: Sequence[Track]) -> dict[str, np.ndarray]:
    return {
        f"{number} {name}": np.asarray(value)
        for number, track in enumerate(tracks)
        for name, value in vars(track).items()
    }


def from_arrays(arrays: Mapping[str, np.ndarray]) -> list[Track]:
    names = [field.name for field in fields(Track)]
    parts = ([arrays[f"{number} {name}"] for name in names] for number in range(len(arrays) // len(names)))
    return [Track(tuple(labels.tolist()), *rest) for labels, *rest in parts]


def evenly_spaced(tracks: Iterable[Track]) -> dict[str, Landmark]:
    return {label: point for track in tracks for label, point in track.semilandmarks().items()}


@dataclass(frozen=True, eq=False)
class _Skin:
    """A scan's surface, and a point inside its head if that is known."""

    surface: GeodesicSurface
    centre: np.ndarray | None

    def drape(self, line: np.ndarray) -> np.ndarray:
        """Lays (k, 3) points of a line in space on the skin, keeping its two ends.

        They move square to the line, toward or away from the centre of the head, so a line along the nose stays on
        its ridge; the nearest skin, like the shortest path, would be down one side. Beyond the scan's edge the line
        goes on through the air, and does not follow the edge.
        """
        locator = self.surface.repaired_locator
        nearest = locator.closest(line)
        draped, beyond = nearest.points, self.surface.at_the_edge(nearest)
        if self.centre is not None:
            along, outward = normalised(np.gradient(line, axis=0)), line - self.centre
            outward -= along * (outward * along).sum(1, keepdims=True)
            ahead, behind = locator.cast(line, outward), locator.cast(line, -outward)
            hits = np.where((ahead.distances <= behind.distances)[:, None], ahead.points, behind.points)
            # A ray that grazes the skin, as under the nose, would carry its point far away.
            reach = np.where(beyond, 1.2, 2.5) * nearest.distances + 0.5
            direct = np.minimum(ahead.distances, behind.distances) < reach
            draped, beyond = np.where(direct[:, None], hits, draped), beyond & ~direct
        moves = draped - line
        moves[[0, -1]], beyond[[0, -1]] = 0, False
        known = np.flatnonzero(~beyond)
        return line + np.column_stack([np.interp(range(len(line)), known, axis) for axis in moves[known].T])

    def across(self, start: np.ndarray, end: np.ndarray, count: int) -> np.ndarray:
        """(count, 3): evenly spaced on the skin, straight from one point to another."""
        return _resampled(self.drape(np.linspace(start, end, _STEPS)), count)

    def track(self, labels: tuple[str, ...], even: np.ndarray, samples: np.ndarray) -> Track:
        """Resampling cuts corners, so the samples are put on the skin again, but for those beyond the scan."""
        points = samples.reshape(-1, 3)
        nearest = self.surface.repaired_locator.closest(points)
        points = np.where(self.surface.at_the_edge(nearest)[:, None], points, nearest.points)
        settled, seen = self.surface.settle(points, _PAST_THE_EDGE)
        return Track(labels, even, settled.reshape(samples.shape), seen.reshape(samples.shape[:2]))


def _trace_curve(skin: _Skin, curve: Curve, points: np.ndarray) -> list[Track]:
    """A cubic from each of the route's (k, 3) points to the next, laid on the skin. A missing point is NaN."""
    chords = np.diff(points, axis=0)
    directions = normalised(chords)
    beyond = directions[[-1, 0]] if curve.closed else np.full((2, 3), np.nan)
    padded = np.vstack([beyond[:1], directions, beyond[1:]])
    # The mean of two directions is short where they differ, so a landmark can be a corner, as of the mouth.
    tangents = (padded[:-1] + padded[1:]) / 2
    guiding = np.array([label in curve.guides for label in curve.route])
    tangents[guiding] = normalised(tangents[guiding])
    t = np.linspace(0, 1, _STEPS)[:, None]

    def segment(index: int) -> np.ndarray:
        leaving, arriving = tangents[index : index + 2] - directions[index]
        # At a free end it bends as at its other end, like an arc.
        leaving, arriving = np.nan_to_num(
            np.where(np.isnan([leaving, arriving]), [-arriving, -leaving], [leaving, arriving])
        )
        bulge = t * (1 - t) * ((1 - t) * leaving - t * arriving) * np.linalg.norm(chords[index])
        return skin.drape(points[index] + t * chords[index] + bulge)

    tracks = []
    for first, last, labels in curve.stretches:
        if np.isfinite(points[first : last + 1]).all():
            line = np.vstack([segment(index) for index in range(first, last)])
            line = _resampled(line, _sample_count(len(labels), _CURVE_SAMPLES))
            tracks.append(skin.track(labels, np.column_stack([np.zeros(len(labels)), _inner(len(labels))]), line[None]))
    return tracks


def _trace_patch(skin: _Skin, patch: Patch, corners: np.ndarray) -> Track:
    down, across = (_sample_count(count, _PATCH_SAMPLES) for count in (patch.rows, patch.columns))
    starts, ends = skin.across(corners[0], corners[3], down), skin.across(corners[1], corners[2], down)
    samples = np.array([skin.across(start, end, across) for start, end in zip(starts, ends, strict=True)])
    even = np.stack(np.meshgrid(_inner(patch.rows), _inner(patch.columns), indexing="ij"), axis=-1).reshape(-1, 2)
    return skin.track(patch.labels, even, samples)


def _resampled(line: np.ndarray, count: int) -> np.ndarray:
    return GeodesicPath(line, crosses_hole=False).at(np.linspace(0, 1, count))


def _sample_count(semilandmarks: int, least: int) -> int:
    """So many samples that each evenly spaced semilandmark is one of them."""
    return math.ceil(least / (semilandmarks + 1)) * (semilandmarks + 1) + 1


def _inner(count: int) -> np.ndarray:
    """The fractions that divide a length into `count` + 1 equal parts."""
    return np.arange(1, count + 1) / (count + 1)

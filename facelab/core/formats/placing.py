"""Checking imported landmarks against the geometry: missing-value codes, axes, units and sides."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.units import MM_PER_UNIT
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE, mirrored, side_of
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.wording import first_few

ON_SURFACE_MM = 3.0
_NEAR_SURFACE_MM = 15.0  # for the median point; beyond it they belong to some other scan
_FACE_SHAPE_MM = 9.0  # weighted RMS from the average face, within which points are laid out like a face
_SMALLEST_SPREAD_MM = 15.0
_USUAL_PLACE_MM = 20.0  # from where the average face has a point
_RAS_LPS = (-1, -1, 1)
_FLIPS = {
    (1, 1, 1): "",
    _RAS_LPS: "x and y negated (RAS against LPS)",
    (1, -1, -1): "y and z negated (a camera's axes)",
    (-1, 1, 1): "x negated",
    (1, -1, 1): "y negated",
    (1, 1, -1): "z negated",
}


@dataclass(frozen=True)
class Surface:
    """A scan, for points in its file's coordinates and `space`. `frame` takes those to the face frame."""

    locator: SurfaceLocator  # in mm
    mm_per_unit: float
    space: str = ""
    frame: Transform | None = None

    def distances(self, points: np.ndarray) -> np.ndarray:
        """(n,) in mm, from points (n, 3) in the file's coordinates."""
        return self.locator.closest(points * self.mm_per_unit).distances


def in_scan_coordinates(found: Specimen, surface: Surface) -> Specimen:
    """The points in the scan's axes and units, less missing-value codes. No point is moved onto the surface.

    Raises `LandmarkError` if they do not lie on the scan. What was done is added to the result's notes.
    """
    labels = [label for label in found.labels if found.landmarks.placed(label)]
    if not labels:
        return found
    points = found.landmarks.positions(labels)
    notes: list[str] = []
    real = np.array([label not in found.coded for label in labels])
    if real.any():
        factors, notes = _best_reading(found, points[real], surface)
        points = points * factors
    distances = surface.distances(points)
    typical = np.median(distances[real]) if real.any() else 0
    if typical > _NEAR_SURFACE_MM:
        raise LandmarkError(
            f"its points lie about {typical:,.0f} mm from the scan's surface, in any axes and units. "
            "They seem to belong to another scan, or to this one before it was moved."
        )
    if typical > ON_SURFACE_MM:
        notes.append(f"The points lie about {typical:.1f} mm from the surface. Check that they belong to this scan.")
    moved, codes, astray = dict(found.points), [], []
    for label, point, distance in zip(labels, points, distances, strict=True):
        moved[label] = replace(moved[label], position=Landmark.at(point).position)
        if label in found.coded and distance > max(ON_SURFACE_MM, 2 * typical):
            codes.append(label)
        elif distance > _NEAR_SURFACE_MM and moved[label].source == Source.IMPORTED:
            astray.append(label)
    if astray:
        notes.append(f"These points lie over {_NEAR_SURFACE_MM:.0f} mm from the surface: {first_few(astray)}.")
    return _without_codes(replace(found, points=moved).noting(*notes), codes)


def without_stray_codes(found: Specimen, frame: Transform | None) -> Specimen:
    """Less the codes that happen to lie on the scan: those that repeat, or are far from their label's place."""
    coded = {
        label: found.points[label].position for label in found.labels if label in found.coded & found.points.keys()
    }
    counts, average = Counter(coded.values()), average_landmarks()

    def is_code(label: str) -> bool:
        if frame is None or not average.placed(label):
            return counts[coded[label]] > 1
        return bool(np.linalg.norm(frame(np.array(coded[label])) - average.positions([label])) > _USUAL_PLACE_MM)

    return _without_codes(found, list(filter(is_code, coded)))


def without_plain_codes(found: Specimen) -> Specimen:
    """For want of a scan, less the codes that show as such: all nines, repeated, or far from the other points."""
    others = found.landmarks.positions(label for label in found.points if label not in found.coded)
    others = others[np.isfinite(others).all(axis=1)]
    counts = Counter(found.points[label].position for label in found.coded)

    def is_code(label: str) -> bool:
        point = found.points[label]
        if counts[point.position] > 1 or re.search(r"(?<![\d.])999", str(point.position)):
            return True
        centre = others.mean(axis=0) if len(others) > 2 else np.nan
        return bool(
            np.linalg.norm(np.array(point.position) - centre)
            > 2 * np.linalg.norm(others - centre, axis=1).max(initial=0)
        )

    return _without_codes(found, [label for label in found.labels if label in found.coded and is_code(label)])


def _without_codes(found: Specimen, codes: list[str]) -> Specimen:
    if not codes:
        return found
    kept = replace(found, points=found.landmarks.updated(dict.fromkeys(codes)).points, coded=found.coded - set(codes))
    return kept.noting(f"Taken as missing, since their coordinates are a code such as 9999 or -1: {first_few(codes)}.")


def _best_reading(found: Specimen, points: np.ndarray, surface: Surface) -> tuple[np.ndarray, list[str]]:
    """The factors for x, y and z: as the file declares, unless others put the points on the surface far better."""

    def gap(flip: tuple[int, ...], scale: float) -> float:
        return float(np.median(surface.distances(points[:: 1 + len(points) // 100] * flip * scale)))

    scales = {name: length / surface.mm_per_unit for name, length in MM_PER_UNIT.items()}
    flip = _RAS_LPS if found.space and found.space != (surface.space or "LPS") else (1, 1, 1)
    scale = scales.get(found.units, 1.0)
    # A few points can fit another way by chance, so they must be plainly wrong as they are.
    if (declared := gap(flip, scale)) > (ON_SURFACE_MM / 3 if len(points) > 4 else _NEAR_SURFACE_MM):
        # Points shrunk to a speck would fit any surface that passes through the origin.
        spread = np.linalg.norm(points - points.mean(0), axis=1).max() * surface.mm_per_unit
        others = [(f, s) for s in {1.0, *scales.values()} for f in _FLIPS if spread * s > _SMALLEST_SPREAD_MM]
        others = others if len(points) >= 3 else [((1, 1, 1), 1.0)]
        best, best_flip, best_scale = min(((gap(*other), *other) for other in others), default=(np.inf, flip, scale))
        if best < min(ON_SURFACE_MM, declared / 3):
            flip, scale = best_flip, best_scale
    changes = [_FLIPS[flip]] if _FLIPS[flip] else []
    if scale != 1:
        changes.append(f"their units taken as {next(name for name in scales if scales[name] == scale)}")
    return np.multiply(flip, scale), [f"The points lie on the scan with {' and '.join(changes)}."] if changes else []


def swap_sides(landmarks: LandmarkSet) -> LandmarkSet:
    return replace(landmarks, points={mirrored(label): point for label, point in landmarks.points.items()})


def _fit(landmarks: LandmarkSet) -> tuple[Transform | None, float]:
    """The similarity to the average face, and the weighted RMS left, in mm. Three points would fit anything."""
    labels = [label for label in MANUAL if landmarks.placed(label)]
    points, average = landmarks.positions(labels), average_landmarks().positions(labels)
    weights = np.array([1.0 if label in STABLE else 0.1 for label in labels])
    try:
        fit = fit_similarity(points, average, weights) if len(labels) > 3 else None
    except LandmarkError:
        fit = None
    if fit is None:
        return None, np.inf
    return fit, float(np.sqrt(np.average(((fit(points) - average) ** 2).sum(axis=1), weights=weights)))


def fits_a_face(landmarks: LandmarkSet) -> Transform | None:
    """The similarity from the points to the face frame, if they are laid out like a face."""
    fit, error = _fit(landmarks)
    return fit if error < _FACE_SHAPE_MM else None


def sides_are_swapped(landmarks: LandmarkSet, frame: Transform | None) -> bool:
    """Whether the labels' left and right are the viewer's. `frame` takes the points to the face frame."""
    # A face is not flat, so no turn makes its mirror image fit.
    error, swapped_error = _fit(landmarks)[1], _fit(swap_sides(landmarks))[1]
    if min(error, swapped_error) < _FACE_SHAPE_MM and max(error, swapped_error) > max(
        _FACE_SHAPE_MM, 2 * min(error, swapped_error)
    ):
        return swapped_error < error
    sided = [label for label in landmarks.points if landmarks.placed(label) and side_of(label)]
    if frame is None or len(sided) < 2:
        return False
    leftward = frame(landmarks.positions(sided))[:, 0] > 0
    return all(is_left != (side_of(label) == "left") for label, is_left in zip(sided, leftward, strict=True))

"""Checking imported landmarks against the geometry: their axes, their units and their sides."""

from dataclasses import dataclass, replace

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.units import MM_PER_UNIT
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE, mirrored
from facelab.core.landmarks.sets import Landmark, LandmarkSet

ON_SURFACE_MM = 3.0
_NEAR_SURFACE_MM = 15.0  # for the median point; beyond it they belong to some other scan
_FACE_SHAPE_MM = 9.0  # weighted RMS from the average face, within which points are laid out like a face
_SMALLEST_SPREAD_MM = 15.0
_RAS_LPS = (-1, -1, 1)
_FLIPS = {
    (1, 1, 1): "",
    _RAS_LPS: "x and y negated (RAS against LPS)",
    (-1, 1, 1): "x negated",
    (1, -1, 1): "y negated",
    (1, 1, -1): "z negated",
}


@dataclass(frozen=True)
class Placement:
    """Landmarks in the scan's file's coordinates, each one's distance from the surface in mm, and what was done."""

    landmarks: LandmarkSet
    distances: dict[str, float]
    notes: list[str]
    sides_swapped: bool = False


def place(
    found: Specimen, surface: SurfaceLocator, mm_per_unit: float, space: str, frame: Transform | None
) -> Placement:
    """`surface` is in its file's units and `space`, and `frame` takes it to the face frame.

    The whole set may be brought into the scan's axes and units, but no point is moved onto the surface.
    """
    labels = [label for label in found.labels if found.landmarks.placed(label)]
    if not labels:
        return Placement(found.landmarks, {}, [])
    points = found.landmarks.positions(labels)
    factors, notes = _best_reading(found, points, surface, mm_per_unit, space)
    points = points * factors
    distances = surface.closest(points).distances * mm_per_unit
    if (typical := np.median(distances)) > _NEAR_SURFACE_MM:
        raise LandmarkError(
            f"its points lie about {typical:,.0f} mm from the scan's surface, in any axes and units. "
            "They seem to belong to another scan, or to this one before it was moved."
        )
    moved = {
        label: replace(found.points[label], position=Landmark.at(point).position)
        for label, point in zip(labels, points, strict=True)
    }
    landmarks = found.landmarks.updated(moved)
    if swapped := _sides_are_swapped(landmarks, frame):
        landmarks, labels = swap_sides(landmarks), list(map(mirrored, labels))
        notes.append("Left and right were the viewer's, and have been made the subject's.")
    if typical > ON_SURFACE_MM:
        notes.append(f"The points lie about {typical:.1f} mm from the surface. Check that they belong to this scan.")
    return Placement(landmarks, dict(zip(labels, distances.tolist(), strict=True)), notes, swapped)


def _best_reading(
    found: Specimen, points: np.ndarray, surface: SurfaceLocator, mm_per_unit: float, space: str
) -> tuple[np.ndarray, list[str]]:
    """The factors for x, y and z: as the file declares, unless others put the points on the surface far better."""

    def gap(flip: tuple[int, ...], scale: float) -> float:
        sample = points[:: 1 + len(points) // 100]
        return float(np.median(surface.closest(sample * flip * scale).distances)) * mm_per_unit

    scales = {name: length / mm_per_unit for name, length in MM_PER_UNIT.items()}
    flip = _RAS_LPS if found.space and found.space != (space or "LPS") else (1, 1, 1)
    scale = scales.get(found.units, 1.0)
    # A few points can fit another way by chance, so they must be plainly wrong as they are.
    if (declared := gap(flip, scale)) > (ON_SURFACE_MM / 3 if len(points) > 4 else _NEAR_SURFACE_MM):
        # Points shrunk to a speck would fit any surface that passes through the origin.
        spread = np.linalg.norm(points - points.mean(0), axis=1).max() * mm_per_unit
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


def _sides_are_swapped(landmarks: LandmarkSet, frame: Transform | None) -> bool:
    # A face is not flat, so no turn makes its mirror image fit.
    error, swapped_error = _fit(landmarks)[1], _fit(swap_sides(landmarks))[1]
    if min(error, swapped_error) < _FACE_SHAPE_MM and max(error, swapped_error) > max(
        _FACE_SHAPE_MM, 2 * min(error, swapped_error)
    ):
        return swapped_error < error
    sided = [label for label in landmarks.points if landmarks.placed(label) and label.endswith(("_left", "_right"))]
    if frame is None or len(sided) < 2:
        return False
    leftward = frame(landmarks.positions(sided))[:, 0] > 0
    return all(is_left != label.endswith("_left") for label, is_left in zip(sided, leftward, strict=True))

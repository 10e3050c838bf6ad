"""Finding the mistakes that people make when they place landmarks."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, fit_similarity
from facelab.core.geometry.vectors import lengths_of
from facelab.core.landmarks.labels import STABLE, mirrored
from facelab.core.landmarks.sets import LandmarkSet, Source

OFF_SURFACE = 2.0  # mm
NEAR_SKIN = 8.0  # mm: a surface further from an estimated point is not its own skin
SAME_PLACE = 0.3  # mm
ASTRAY_STABLE, ASTRAY_MOBILE = 18.0, 40.0  # mm from an average face's point; an open jaw moves the chin by 30
LIKELY_SIZES = (0.4, 1.6)  # times an average adult's face; a newborn's is about 0.6
FEWEST_FOR_OUTLIERS = 8
OUTLIER_SPREADS, OUTLIER_MM = 5.5, 4.0


class Fault(StrEnum):
    SIDES = "swapped sides"
    NEIGHBOURS = "swapped neighbours"
    COINCIDENT = "same place"
    ASTRAY = "misplaced"
    OFF_SURFACE = "off the surface"
    OUTLIER = "outlier"
    SIZE = "wrong size"


@dataclass(frozen=True)
class Finding:
    """For the two kinds of swap, `labels` lists the pairs one after the other."""

    fault: Fault
    labels: tuple[str, ...]
    message: str


def check_set(
    landmarks: LandmarkSet,
    reference: Mapping[str, np.ndarray],
    locator: SurfaceLocator | None = None,
    not_skin: Callable[[np.ndarray], np.ndarray] | None = None,
) -> list[Finding]:
    """What looks wrong in one set. `reference` has the points of an average face; `locator` is of the scan.

    `not_skin` gives the chance that places on the scan are a cover. With it, estimated points are checked too.
    """
    labels = [label for label in landmarks.points if landmarks.placed(label)]
    points = landmarks.positions(labels)
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    findings = [
        Finding(Fault.COINCIDENT, (labels[i], labels[j]), f"{labels[i]} and {labels[j]} are in the same place")
        for i, j in np.argwhere(np.triu(apart < SAME_PLACE, 1))
        if labels[i] in reference and labels[j] in reference
    ]
    known = [label for label in reference if landmarks.placed(label)]
    if len(known) >= 5:
        try:
            findings += _check_shape(known, landmarks.positions(known), np.array([reference[label] for label in known]))
        except LandmarkError:
            findings.append(Finding(Fault.ASTRAY, tuple(known), "the points lie on one line"))
    if locator is not None and labels:
        hits = locator.closest(points)
        for label, point, nearest, distance in zip(labels, points, hits.points, hits.distances, strict=True):
            if distance <= OFF_SURFACE:
                continue
            if landmarks.points[label].source != Source.ESTIMATED:
                findings.append(Finding(Fault.OFF_SURFACE, (label,), f"{label} is {distance:.1f} mm off the surface"))
            elif not_skin and distance < NEAR_SKIN and _faces_intact_skin(point, nearest, locator, not_skin):
                message = f"{label} is estimated {distance:.1f} mm off skin that the scan shows, and belongs on it"
                findings.append(Finding(Fault.OFF_SURFACE, (label,), message))
    return findings


def procrustes_outliers(shapes: np.ndarray, labels: Sequence[str]) -> list[list[Finding]]:
    """For each of `shapes` (scans, labels, 3; NaN where missing), the points far from where the others have them.

    Medians and robust fits keep one wrong point from hiding itself or accusing its neighbours.
    """
    findings: list[list[Finding]] = [[] for _ in shapes]
    present = np.isfinite(shapes[..., 0])
    common = np.flatnonzero(present.sum(axis=0) >= FEWEST_FOR_OUTLIERS)
    if len(common) < 5:
        return findings
    consensus, aligned = consensus_shape(shapes[:, common])
    offsets = np.ma.masked_invalid(aligned - consensus)
    spread = 1.4826 * np.ma.median(np.abs(offsets), axis=0)
    # A spread from a few scans is itself uncertain, so it is never taken to be far below the others'.
    spread = np.maximum(spread, max(0.5, float(np.ma.median(spread)))) * (1 + 4 / len(shapes))
    distances, spreads = (np.linalg.norm(each.filled(0), axis=2) for each in (offsets, offsets / spread))
    for scan, column in np.argwhere((spreads > OUTLIER_SPREADS) & (distances > OUTLIER_MM)):
        label = labels[common[column]]
        message = f"{label} is {distances[scan, column]:.1f} mm from where the other scans have it"
        findings[scan].append(Finding(Fault.OUTLIER, (label,), message))
    return findings


def _faces_intact_skin(
    point: np.ndarray, nearest: np.ndarray, locator: SurfaceLocator, not_skin: Callable[[np.ndarray], np.ndarray]
) -> bool:
    """Whether a wide cone of rays toward the `nearest` place meets nothing but skin, so that it is no edge or cover."""
    ahead = nearest - point
    across = np.linalg.norm(ahead) * np.linalg.svd(ahead[None])[2][1:]
    hits = locator.cast(point, ahead + np.vstack([across, -across]))
    return bool((hits.distances < 3 * np.linalg.norm(ahead)).all() and (not_skin(hits.points) < 0.5).all())


def consensus_shape(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of `shapes` (scans, k, 3; NaN where missing) after a robust Procrustes fit, and each fitted."""
    consensus = shapes[np.isfinite(shapes[..., 0]).sum(axis=1).argmax()]
    for _ in range(3):
        aligned = np.array([_aligned(shape, consensus) for shape in shapes])
        consensus = np.ma.median(np.ma.masked_invalid(aligned), axis=0).filled(np.nan)
    return consensus, aligned


def _aligned(shape: np.ndarray, target: np.ndarray) -> np.ndarray:
    both = np.isfinite(shape[:, 0]) & np.isfinite(target[:, 0])
    try:
        return _robust_fit(shape[both], target[both])(shape) if both.sum() >= 5 else shape * np.nan
    except LandmarkError:
        return shape * np.nan


def _robust_fit(source: np.ndarray, target: np.ndarray) -> Transform:
    fit = fit_similarity(source, target)
    for _ in range(6):
        errors = lengths_of(fit(source) - target)
        median = statistics.median(errors.tolist())  # NumPy's takes longer than the fit
        fit = fit_similarity(source, target, 1 / (1 + (errors / (1.5 * median + 1)) ** 2) ** 2)
    return fit


def _check_shape(labels: list[str], points: np.ndarray, reference: np.ndarray) -> list[Finding]:
    def fitted(points: np.ndarray) -> tuple[np.ndarray, float, float]:
        fit = _robust_fit(reference, points)
        moved = fit.inverse()(points)
        return moved, float(lengths_of(moved - reference).mean()), fit.scale

    findings = []
    straight, error, size = fitted(points)
    pairs = [each for label in labels if label < mirrored(label) for each in (label, mirrored(label))]
    # With every side swapped, the points form the mirror image of a face.
    if pairs and error > 5 and (reflected := fitted(points * (-1, 1, 1)))[1] < 0.5 * error:
        message = "left and right are swapped throughout (they are the subject's, not the viewer's)"
        findings.append(Finding(Fault.SIDES, tuple(pairs), message))
        straight = reflected[0]

    points = straight
    while (pair := _likeliest_swap(points, reference)) is not None:
        first, second = labels[pair[0]], labels[pair[1]]
        fault = Fault.SIDES if mirrored(first) == second else Fault.NEIGHBOURS
        findings.append(Finding(fault, (first, second), f"{first} and {second} seem to be swapped"))
        points[list(pair)] = points[list(pair[::-1])]
    if findings:
        points = fitted(points)[0]
    elif not LIKELY_SIZES[0] < size < LIKELY_SIZES[1]:
        message = f"the face is {size:.3g} times the usual size, so the scan's units may be wrong"
        findings.append(Finding(Fault.SIZE, (labels[0],), message))
    for label, distance in zip(labels, lengths_of(points - reference), strict=True):
        if distance > (ASTRAY_STABLE if label in STABLE else ASTRAY_MOBILE):
            findings.append(Finding(Fault.ASTRAY, (label,), f"{label} is {distance:.0f} mm from its usual place"))
    return findings


def _likeliest_swap(points: np.ndarray, reference: np.ndarray) -> tuple[int, int] | None:
    """Two points that lie the wrong way round. Directions decide, since expressions carry neighbours along together."""
    steps, usual = points[:, None] - points, reference[:, None] - reference
    length, usual_length = np.linalg.norm(steps, axis=2), np.linalg.norm(usual, axis=2)
    against = -np.einsum("ijx,ijx->ij", steps, usual)
    offsets = points - reference
    drift = np.linalg.norm(offsets[:, None] + offsets, axis=2) / 2
    swapped = (against > 0.6 * length * usual_length) & (usual_length > 2) & (drift < 20 + 0.2 * usual_length)
    swapped &= (length > 0.4 * usual_length) & (length < 3 * usual_length)
    if not swapped.any():
        return None
    first, second = np.unravel_index(np.where(swapped, against, 0).argmax(), against.shape)
    return int(first), int(second)

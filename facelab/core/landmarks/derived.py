"""The points that follow from the manual ones: geodesic, boundary and mouth-split points."""

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.transform import fit_similarity
from facelab.core.landmarks.frame import average_landmarks, face_frame
from facelab.core.landmarks.labels import BOUNDARY, FIDUCIALS, LOWER_LIP, MANUAL, SPLIT, UPPER_LIP
from facelab.core.landmarks.resampling import GEODESIC, computed_points, resample
from facelab.core.landmarks.sets import Landmark, LandmarkSet

ALL_LABELS = (*MANUAL, *GEODESIC, *BOUNDARY, *SPLIT)

# On the average face: before the ear, at the hairline and on the neck.
_RIGHT_BOUNDARY = np.array([[-72.0, -5, -95], [-42, 98, -55], [-28, -115, -94]])
_AVERAGE_BOUNDARY = np.vstack([_RIGHT_BOUNDARY, _RIGHT_BOUNDARY[::-1] * [-1, 1, 1]])
_BOUNDARY_REACH = 15.0  # mm; with no surface this near, a boundary point stays in the air rather than close in
_FEWEST_FIDUCIALS = 5
_INFLUENCE = 20.0  # mm over which a landmark's own place counts in `carry`
_DEEPEST_CREASE = 6.0  # mm; anything deeper is the inside of the mouth


def complete(surface: GeodesicSurface, landmarks: LandmarkSet, quick: bool = False) -> LandmarkSet:
    """The set with every derived point that its placed points allow. Settled points stay as they are."""
    return landmarks.updated(derive(surface, landmarks, quick) | dict(landmarks.settled().points))


def derive(surface: GeodesicSurface, landmarks: LandmarkSet, quick: bool = False) -> dict[str, Landmark]:
    """The derived points as the manual ones give them, whatever else the set holds."""
    manual = LandmarkSet({label: point for label, point in landmarks.points.items() if label in MANUAL})
    return resample(surface, manual, quick).points | propose_helpers(surface, manual)


def propose_helpers(surface: GeodesicSurface, landmarks: LandmarkSet) -> dict[str, Landmark]:
    """The boundary and split points that are not settled in `landmarks`, as far as its placed points allow."""
    if sum(map(landmarks.placed, FIDUCIALS)) < _FEWEST_FIDUCIALS:
        return {}
    try:
        boundary = carry(_AVERAGE_BOUNDARY, landmarks)
    except LandmarkError:  # points on one line do not yet say how the face lies
        return {}
    proposals = computed_points(BOUNDARY, *surface.settle(boundary, _BOUNDARY_REACH)) | _split(surface, landmarks)
    settled = landmarks.settled().points
    return {label: point for label, point in proposals.items() if label not in settled}


def carry(points: np.ndarray, landmarks: LandmarkSet) -> np.ndarray:
    """Takes (n, 3) points from the average face to this one. Unlike a spline, it stays calm far from the landmarks."""
    labels = [label for label in MANUAL if landmarks.placed(label)]
    average, own = average_landmarks().positions(labels), landmarks.positions(labels)
    # The ten points of the lips must not outvote the rest.
    fit = fit_similarity(average, own, np.array([0.2 if label.startswith("lip") else 1 for label in labels]))
    nearness = np.exp(-((points[:, None] - average) ** 2).sum(2) / (2 * _INFLUENCE**2))
    return fit(points) + nearness @ (own - fit(average)) / (nearness.sum(1, keepdims=True) + 0.1)


def _split(surface: GeodesicSurface, landmarks: LandmarkSet) -> dict[str, Landmark]:
    """Between each pair of lip points, the bottom of the crease where the lips meet."""
    frame = face_frame(landmarks)
    upper, lower = frame(landmarks.positions(UPPER_LIP)), frame(landmarks.positions(LOWER_LIP))
    paired = np.isfinite(upper + lower).all(1)
    if not paired.any():
        return {}
    fractions = np.linspace(0, 1, 41)
    chords = upper[paired, None] + fractions[:, None] * (lower - upper)[paired, None]
    # Three rays side by side, to see the crease through a scanner's noise.
    ahead = 15.0
    origins = chords[:, :, None] + np.array([[-1.5, 0, ahead], [0, 0, ahead], [1.5, 0, ahead]])
    hits = surface.repaired_locator.cast(frame.inverse()(origins.reshape(-1, 3)), -frame.rotation[2])
    depth = np.minimum(hits.distances - ahead, _DEEPEST_CREASE).reshape(origins.shape[:3]).mean(2)
    brim = np.maximum(np.minimum.accumulate(depth, 1), np.minimum.accumulate(depth[:, ::-1], 1)[:, ::-1])
    # Where the lips are flat, a point takes the usual place; and it keeps in line with its neighbours.
    crease = depth - brim + 0.15
    common = fractions[(crease.sum(0) * np.exp(-(((fractions - 0.47) / 0.25) ** 2))).argmax()]
    deepest = np.arange(len(depth)), (crease * np.exp(-(((fractions - common) / 0.15) ** 2))).argmax(1)
    points = frame.inverse()(chords[deepest] - depth[deepest][:, None] * [0, 0, 1])
    return computed_points(tuple(np.array(SPLIT)[paired].tolist()), *surface.settle(points, _DEEPEST_CREASE))

"""Sliding semilandmarks to minimise bending energy (Bookstein 1997; Gunz, Mitteroecker and Bookstein 2005)."""

from collections.abc import Sequence

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.spline import ThinPlateSpline
from facelab.core.landmarks.checks import consensus_shape
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.landmarks.tracing import Track, evenly_spaced
from facelab.core.progress import Progress, silent

_ROUNDS = 2  # of finding the consensus; with many more, the semilandmarks of all scans would creep along together
_STEPS, _HALVINGS = 6, 4
_TANGENT_REACH = 0.02  # of a track, to each side: far enough to see its direction through a scanner's noise
_SMOOTHING = 0.01  # mm; lets two points of the consensus coincide
_FEWEST_POINTS = 5


def slide(
    landmarks: Sequence[LandmarkSet],
    tracks: Sequence[Sequence[Track]],
    labels: Sequence[str],
    progress: Progress = silent,
) -> list[dict[str, Landmark]]:
    """Each scan's semilandmarks, slid along its `tracks` until it is the least bent form of the scans' consensus.

    `labels` are the landmarks and semilandmarks that count. A scan slides with those that it has.
    """
    slid = [evenly_spaced(each) for each in tracks]
    for round_ in range(_ROUNDS):
        shapes = np.array([each.updated(own).positions(labels) for each, own in zip(landmarks, slid, strict=True)])
        consensus = np.ma.masked_invalid(consensus_shape(shapes)[1]).mean(0).filled(np.nan)
        for index, (shape, own) in enumerate(zip(shapes, tracks, strict=True)):
            progress("Sliding semilandmarks", round_ * len(shapes) + index, _ROUNDS * len(shapes))
            present = np.isfinite(shape + consensus).all(1)
            rows = {label: row for row, label in enumerate(np.array(labels)[present].tolist())}
            sliding = [track for track in own if track.labels and track.labels[0] in rows]
            if sliding and len(rows) >= _FEWEST_POINTS:
                slid[index] |= _slide_one(shape[present], bending_matrix(consensus[present]), sliding, rows)
    return slid


def bending_matrix(reference: np.ndarray) -> np.ndarray:
    """(k, k) B of (k, 3) points, such that the trace of YᵀBY is the bending energy of the spline to points Y."""
    try:
        return -ThinPlateSpline.fit(reference, np.eye(len(reference)), _SMOOTHING).weights
    except LandmarkError as error:
        raise LandmarkError("The scheme's points lie in one plane, so they cannot slide. Add a landmark.") from error


def _slide_one(
    shape: np.ndarray, bending: np.ndarray, tracks: list[Track], rows: dict[str, int]
) -> dict[str, Landmark]:
    """Gauss-Newton steps along the tangents, each taken on the tracks themselves, so no point leaves the skin."""
    moving = np.array([rows[label] for track in tracks for label in track.labels])
    splits = np.cumsum([len(track.labels) for track in tracks])[:-1]
    free = np.vstack([np.broadcast_to([not track.is_curve, True], track.even.shape) for track in tracks])
    owners = moving[np.nonzero(free)[0]]  # the row of the point that each free fraction moves

    def points(places: np.ndarray) -> np.ndarray:
        return np.vstack([track.at(own) for track, own in zip(tracks, np.split(places, splits), strict=True)])

    def bent(places: np.ndarray) -> tuple[float, np.ndarray]:
        """The bending energy, and half its gradient at each point."""
        moved = shape - shape.mean(0)
        moved[moving] = points(places) - shape.mean(0)
        pull = bending @ moved
        return float((moved * pull).sum()), pull

    places = np.vstack([track.even for track in tracks])
    energy, pull = bent(places)
    for _ in range(_STEPS):
        sides = [points(places + reach) - points(places - reach) for reach in _TANGENT_REACH * np.eye(2)]
        tangents = np.stack(sides, axis=1)[free] / (2 * _TANGENT_REACH)
        system = bending[np.ix_(owners, owners)] * (tangents @ tangents.T)
        system += 1e-6 * (np.trace(system) / len(system) + 1) * np.eye(len(system))
        step = np.zeros_like(places)
        step[free] = -np.linalg.solve(system, (tangents * pull[owners]).sum(1))
        for halving in range(_HALVINGS):
            parts = np.split(np.clip(places + step / 2**halving, 0, 1), splits)
            # Semilandmarks keep their order along a curve.
            tried = np.vstack(
                [np.sort(own, 0) if track.is_curve else own for track, own in zip(tracks, parts, strict=True)]
            )
            if (found := bent(tried))[0] < energy:
                places, (energy, pull) = tried, found
                break
        else:
            break
    slid = (track.semilandmarks(own) for track, own in zip(tracks, np.split(places, splits), strict=True))
    return {label: point for points in slid for label, point in points.items()}

"""The face frame: millimetres, the average nose tip at the origin, x to the subject's left, y up, z forward."""

import json
from contextlib import suppress
from functools import cache

import numpy as np

from facelab.core.errors import LandmarkError
from facelab.core.geometry.transform import Transform, fit_rigid
from facelab.core.landmarks.labels import ANCHORS, MANUAL, STABLE
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.resources import resource

_UNLIKE = 6.0  # mm from the average face, on average
_EYES_APART = (30.0, 200.0)  # mm; beyond these the scan's units are wrong, and a face frame would lose it from sight
_WRONG_FRAME = 35.0  # mm between the nose tip that was found and the one that was placed
_STABLE = np.isin(MANUAL, STABLE)
# The mouth and chin move with expressions, so together they count about as much as one stable point.
_WEIGHTS = np.where(_STABLE, 1.0, 0.05)


@cache
def average_landmarks() -> LandmarkSet:
    """The 20 manual landmarks of an average neutral face, in the face frame."""
    table = json.loads(resource("average_landmarks.json").read_text("utf-8"))
    return LandmarkSet.from_positions(table, np.array(list(table.values())), Source.COMPUTED)


@cache
def _average() -> np.ndarray:
    return average_landmarks().positions(MANUAL)


def face_frame(landmarks: LandmarkSet) -> Transform:
    """The rigid motion from a scan's coordinates to the face frame. Any three manual landmarks are enough."""
    return face_frame_of(landmarks.positions(MANUAL))


def face_frame_of(points: np.ndarray) -> Transform:
    """As `face_frame`, from the manual landmarks (20, 3), of which the unplaced are NaN."""
    placed = np.isfinite(points[:, 0])
    return fit_rigid(points[placed], _average()[placed], _WEIGHTS[placed])


def corrected_frame(found: Transform | None, landmarks: LandmarkSet) -> Transform | None:
    """The face frame that a search `found`, unless it found none or the anchors that a person placed are elsewhere."""
    anchors = landmarks.settled().positions(ANCHORS)
    if found and (np.isnan(anchors).any() or np.linalg.norm(found(anchors[-1])) < _WRONG_FRAME):
        return found
    right, left, tip = landmarks.positions(ANCHORS)
    if np.isfinite(tip).all() and _EYES_APART[0] < np.linalg.norm(right - left) < _EYES_APART[1]:
        with suppress(LandmarkError):
            return face_frame(landmarks)
    return found


def checked_face_frame(landmarks: LandmarkSet) -> Transform:
    """As `face_frame`, but refuses swapped sides, with which it would give the back of the head as the face."""
    frame = face_frame_of(points := landmarks.positions(MANUAL))
    stable = _STABLE & np.isfinite(points[:, 0])
    points, average = points[stable], _average()[stable]
    if len(points) > 3 and (error := np.linalg.norm(frame(points) - average, axis=1).mean()) > _UNLIKE:
        reflected = points * (-1, 1, 1)
        if np.linalg.norm(fit_rigid(reflected, average)(reflected) - average, axis=1).mean() < 0.8 * error:
            raise LandmarkError("Left and right seem to be swapped: they are the subject's. Correct them in Annotate.")
    return frame

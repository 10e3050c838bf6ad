"""The statistical face that `robust` fits to every scan. `training/matcher` learns it."""

import math
from dataclasses import dataclass, fields
from functools import cache

import numpy as np

from facelab.core.geometry.registration import Shape, floats, shape_of
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.lazy import cached_property
from facelab.core.resources import resource

POINTS, COARSE_POINTS = 704, 224
MOTION_MODES, COARSE_MODES, SENSOR_MODES, IDENTITY_MODES = 48, 24, 4, 80
NUISANCE_MODES = MOTION_MODES + SENSOR_MODES
"""The modes in which two scans of one person differ."""

_STABLE = np.isin(MANUAL, STABLE)
_AT_REST = 1.0  # mm of motion, below which a face is called neutral


@dataclass(frozen=True, eq=False)
class FaceModel:
    """Average `points` (n, 3) of a face, ordered so that any first few cover it, and how they vary.

    `modes` (k, n, 3) are displacements of one standard deviation: first those of expression, then those of a sensor's
    blur and distortion, then those of identity, with the largest last.
    """

    points: np.ndarray
    modes: np.ndarray
    worth: np.ndarray  # (n,): how well each point tells people apart, 1 on average
    areas: np.ndarray  # (n,): the mm² that each stands for, seen from the front
    neighbours: np.ndarray  # (n, 9): the nearest points, starting with itself
    coarse_neighbours: np.ndarray  # the same among the first COARSE_POINTS
    growth: np.ndarray  # (IDENTITY_MODES,): the weights that double the face's size
    expressions: np.ndarray  # (e,) names
    expression_weights: np.ndarray  # (e, MOTION_MODES)
    landmark_regression: np.ndarray  # (61, COARSE_MODES): from `landmark_offsets` to a first guess of the weights

    @cached_property
    def whole(self) -> Shape:
        """All points and modes, each mode at unit stiffness."""
        return shape_of(self.points, self.modes, 1.0)

    @cached_property
    def coarse(self) -> Shape:
        """The first points and modes of expression."""
        shape = shape_of(self.points[:COARSE_POINTS], self.modes[:COARSE_MODES, :COARSE_POINTS], 1.0)
        return shape._replace(trust=floats(self.worth[:COARSE_POINTS]))

    def motion(self, weights: np.ndarray) -> np.ndarray:
        """(n, 3): the points' displacements by the weights of the first modes."""
        return np.tensordot(weights, self.modes[: len(weights)], 1)

    def sizing(self, landmarks: np.ndarray) -> Transform:
        """Scales the average face to one with these (20, 3) manual landmarks, both in the face frame."""
        stable = np.isfinite(landmarks[:, 0]) & _STABLE
        if stable.sum() < 3:
            return Transform()
        ours, theirs = self._landmarks[stable], landmarks[stable]
        here, there = ours.sum(0) / len(ours), theirs.sum(0) / len(ours)
        scale = math.sqrt(np.vdot(theirs - there, theirs - there) / np.vdot(ours - here, ours - here))
        return Transform(translation=there - scale * here, scale=scale)

    def landmark_offsets(self, landmarks: np.ndarray, sizing: Transform) -> np.ndarray:
        """(61,): the landmarks' offsets from the average's, with their `sizing` undone, and a constant."""
        offsets = (sizing.inverse()(landmarks) - self._landmarks).ravel()
        return np.concatenate([np.where(np.isnan(offsets), 0, offsets), [1]])

    def nearest_expressions(self, weights: np.ndarray) -> np.ndarray:
        """For weights (g, k), the index of the named expression that they go furthest along, however faintly worn."""
        along = weights[:, :MOTION_MODES] @ self._expression_axes
        along[:, self.expressions == "neutral"] = _AT_REST
        return along.argmax(1).astype(np.int8)

    @cached_property
    def _expression_axes(self) -> np.ndarray:
        sizes = np.sqrt((self.modes[:MOTION_MODES] ** 2).sum(2).mean(1))
        named = self.expression_weights * sizes
        return floats((named * sizes / np.linalg.norm(named, axis=1, keepdims=True)).T)

    @cached_property
    def _landmarks(self) -> np.ndarray:
        return average_landmarks().positions(MANUAL)


def learned_arrays(kind: type) -> dict[str, np.ndarray]:
    """The fields of a dataclass, from `resources/matcher.npz`."""
    with np.load(resource("matcher.npz")) as stored:
        return {field.name: stored[field.name] for field in fields(kind)}


@cache
def built_in_model() -> FaceModel:
    arrays = learned_arrays(FaceModel)
    return FaceModel(**arrays | {"modes": arrays["modes"].astype(np.float32)})

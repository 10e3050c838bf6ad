"""The statistical face that `robust` fits to every scan. `training/matcher` learns it."""

from dataclasses import dataclass, fields
from functools import cache

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.geometry.registration import Shape, floats, shape_of
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.lazy import cached_property
from facelab.core.resources import resource

POINTS, COARSE_POINTS = 704, 224
MOTION_MODES, COARSE_MODES, SENSOR_MODES, IDENTITY_MODES = 48, 24, 4, 80
NUISANCE_MODES = MOTION_MODES + SENSOR_MODES
"""The modes in which two scans of one person differ."""

_STABLE, _AVERAGE = np.isin(MANUAL, STABLE), average_landmarks().positions(MANUAL)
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

    def nearest_expressions(self, weights: np.ndarray) -> np.ndarray:
        """For weights (g, k), the index of the named expression that they go furthest along, however faintly worn."""
        return _furthest_along(floats(weights), self._expression_axes, self.expressions.tolist().index("neutral"))

    @cached_property
    def _expression_axes(self) -> np.ndarray:
        sizes = np.sqrt((self.modes[:MOTION_MODES] ** 2).sum(2).mean(1))
        named = self.expression_weights * sizes
        return floats(named * sizes / np.linalg.norm(named, axis=1, keepdims=True))


@compiled(fastmath=True, nogil=False)
def _furthest_along(weights: np.ndarray, axes: np.ndarray, neutral: int) -> np.ndarray:
    found = np.full(len(weights), neutral, np.int8)
    for row in range(len(weights)):
        furthest = np.float32(_AT_REST)
        for axis in range(len(axes)):
            along = np.float32(0)
            for mode in range(MOTION_MODES):
                along += weights[row, mode] * axes[axis, mode]
            if along > furthest and axis != neutral:
                found[row], furthest = axis, along
    return found


@compiled(error_model="numpy", fastmath=False)  # or it would take its caller's, and overlook NaN
def landmark_offsets(landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (20, 3) manual landmarks in the face frame, of which some may be NaN.

    The (4, 4) matrix that scales the average face to their size; and (61,) their offsets from the average's with that
    undone, and a constant.
    """
    stable = [at for at in range(len(landmarks)) if _STABLE[at] and np.isfinite(landmarks[at, 0])]
    sizing, here, there = np.eye(4), np.zeros(3), np.zeros(3)
    if len(stable) >= 3:
        for at in stable:
            here, there = here + _AVERAGE[at] / len(stable), there + landmarks[at] / len(stable)
        ours = theirs = 0.0
        for at in stable:
            for axis in range(3):
                ours, theirs = (
                    ours + (_AVERAGE[at, axis] - here[axis]) ** 2,
                    theirs + (landmarks[at, axis] - there[axis]) ** 2,
                )
        for axis in range(3):
            sizing[axis, axis] = np.sqrt(theirs / ours)
            sizing[axis, 3] = there[axis] - sizing[axis, axis] * here[axis]
    offsets = np.ones(landmarks.size + 1)
    for at, axis in np.ndindex(landmarks.shape):
        offset = (landmarks[at, axis] - sizing[axis, 3]) / sizing[axis, axis] - _AVERAGE[at, axis]
        offsets[3 * at + axis] = 0 if np.isnan(offset) else offset
    return sizing, offsets


def learned_arrays(kind: type) -> dict[str, np.ndarray]:
    """The fields of a dataclass, from `resources/matcher.npz`."""
    with np.load(resource("matcher.npz")) as stored:
        return {field.name: stored[field.name] for field in fields(kind)}


@cache
def built_in_model() -> FaceModel:
    arrays = learned_arrays(FaceModel)
    return FaceModel(**arrays | {"modes": arrays["modes"].astype(np.float32)})

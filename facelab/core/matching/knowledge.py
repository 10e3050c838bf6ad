"""What the default method knows of faces in general. `training/matcher.py` learns it."""

from dataclasses import dataclass, fields
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from facelab.core.digest import digest
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.resources import resource

_STABLE = np.isin(MANUAL, STABLE)
_AT_REST = 1.0  # mm of motion, below which a face is called neutral
_LANDMARK_NOISE = 2.0  # mm², generous because people place landmarks by different conventions


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Average `points` (n, 3) of a face, ordered so that any first few cover it, and how they behave.

    `modes` (k, n, 3) are the principal ways in which one person's points move, each of one standard deviation, and
    `expression_weights` (e, k) those of the named `expressions`. `worth` (n,) is how well a point tells people apart.
    """

    points: np.ndarray
    modes: np.ndarray
    worth: np.ndarray
    expressions: np.ndarray
    expression_weights: np.ndarray
    cues: np.ndarray  # (61, k): a linear guess of the weights from `departures`
    forecasts: np.ndarray  # (fits, 2): slope and intercept from each fit's raw log distance to the common scale
    hopeless: np.ndarray  # (fits,): a pair with a larger forecast gets no further fit
    rates: np.ndarray  # (r,), rising: the shares of pairs of different people that fall below `thresholds`
    thresholds: np.ndarray

    @cached_property
    def key(self) -> str:
        return digest(*(getattr(self, field.name) for field in fields(self)))

    def sizing(self, landmarks: np.ndarray) -> Transform:
        """Scales the average face to one with these (20, 3) manual landmarks, both in the face frame."""
        stable = np.isfinite(landmarks[:, 0]) & _STABLE
        if stable.sum() < 3:
            return Transform()
        ours, theirs = self._landmarks[stable], landmarks[stable]
        scale = float(np.sqrt(theirs.var(0).sum() / ours.var(0).sum()))
        return Transform(translation=theirs.mean(0) - scale * ours.mean(0), scale=scale)

    def departures(self, landmarks: np.ndarray) -> np.ndarray:
        """(61,): the landmarks' offsets from the average's, whatever the face's size, and a constant."""
        return np.append(np.nan_to_num(self.sizing(landmarks).inverse()(landmarks) - self._landmarks), 1)

    def places(self, landmarks: np.ndarray) -> np.ndarray:
        """(n, 2): where the points lie on a face with these (20, 3) manual landmarks, all in the face frame."""
        offsets = np.nan_to_num(landmarks - self._landmarks)[:, :2]
        return self.points[:, :2] + self._follow @ offsets

    def nearest_expressions(self, weights: np.ndarray) -> np.ndarray:
        """For weights (g, k), the index of the named expression that they go furthest along, however faintly worn."""
        named = self.expression_weights * self._sizes
        along = weights @ (named * self._sizes / np.linalg.norm(named, axis=1, keepdims=True)).T.astype(np.float32)
        along[:, self.expressions == "neutral"] = _AT_REST
        return along.argmax(1).astype(np.int8)

    def forecast(self, fit: int, raw: np.ndarray) -> np.ndarray:
        """The log distance that the last fit would give, on a scale where typical strangers have 0."""
        return self.forecasts[fit, 0] * raw + self.forecasts[fit, 1]

    def threshold(self, false_accept_rate: float) -> float:
        """Beyond the measured rates, the log distance is taken to have a normal tail."""
        deviates = np.array([*map(NormalDist().inv_cdf, self.rates.tolist())])
        logs, wanted = np.log(self.thresholds), NormalDist().inv_cdf(false_accept_rate)
        slope = (logs[2] - logs[0]) / (deviates[2] - deviates[0])
        return float(np.exp(np.interp(wanted, deviates, logs) + slope * min(wanted - deviates[0], 0)))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.sqrt((self.modes**2).sum(2).mean(1))

    @cached_property
    def _landmarks(self) -> np.ndarray:
        return average_landmarks().positions(MANUAL)

    @cached_property
    def _follow(self) -> np.ndarray:
        """(n, 20): Gaussian-process regression of each point's offset on the landmarks' offsets."""
        marks = self._landmarks[:, :2]

        def covariance(places: np.ndarray) -> np.ndarray:
            apart = ((places[:, None] - marks) ** 2).sum(2)
            # A shift of 2 mm, a stretch of 5%, and 2 mm more that changes over 25 mm.
            return 2**2 + 0.05**2 * places @ marks.T + 2**2 * np.exp(-apart / (2 * 25**2))

        among = covariance(marks) + _LANDMARK_NOISE * np.eye(len(MANUAL))
        return covariance(self.points[:, :2]) @ np.linalg.inv(among)


@cache
def built_in_knowledge() -> Knowledge:
    with np.load(resource("matcher.npz")) as stored:
        arrays = dict(stored)
    return Knowledge(**arrays | {"modes": arrays["modes"].astype(np.float32)})

"""Thresholds for any false-accept rate, from the scores of a sample of pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.trials import Trials

_FEWEST_IMPOSTORS = 10
_KEPT = 300  # scores of each kind
_TAIL = 0.02  # the share of the impostors, and at least the fewest, whose spread is extrapolated


@dataclass(frozen=True, slots=True)
class ScoreSample:
    """What is kept of the scores: no name, and no way back to a pair.

    `impostors` are those at `ranks` (from 1) among all the impostor pairs, lowest first. `tail` is the scale of an
    exponential fitted to the lowest. `genuine` are evenly spaced in rank among `genuine_pairs`; a failure is None.
    """

    ranks: Sequence[int]
    impostors: Sequence[float]
    tail: float
    genuine: Sequence[float | None]
    genuine_pairs: int

    @classmethod
    def of(cls, trials: Trials) -> "ScoreSample":
        impostors, genuine = (np.sort(rows[~np.isnan(rows)]) for rows in (trials.impostors, trials.genuine))
        if len(impostors) < _FEWEST_IMPOSTORS:
            raise FaceLabError(
                f"{len(impostors)} pairs of different people are too few to measure a threshold. Add more people."
            )
        ranks = np.unique(np.geomspace(1, len(impostors), _KEPT).round().astype(int))
        lowest = impostors[: max(_FEWEST_IMPOSTORS, round(_TAIL * len(impostors)))]
        spaced = genuine[np.linspace(0, len(genuine) - 1, min(len(genuine), _KEPT)).round().astype(int)]
        kept = [score if np.isfinite(score) else None for score in spaced.tolist()]
        tail = float(np.mean(lowest[-1] - lowest[:-1]))
        return cls(ranks.tolist(), impostors[ranks - 1].tolist(), tail, kept, len(genuine))

    @property
    def impostor_pairs(self) -> int:
        return self.ranks[-1]

    def reaches(self, far: float) -> bool:
        """Whether there are enough pairs to show that rate."""
        return far * (self.impostor_pairs + 1) >= 1

    def threshold(self, far: float) -> float:
        """The score that a new pair of different people is expected to reach with a chance of at most `far`.

        A new score falls under the k-th lowest of n with a chance of k / (n + 1). Below the lowest, the chance is
        taken to fall exponentially, which is slower than a normal distribution's and so errs towards rejecting.
        """
        rank = far * (self.impostor_pairs + 1)
        score = self.impostors[max(int(np.searchsorted(self.ranks, rank, "right")) - 1, 0)]
        return float(np.nextafter(score + self.tail * min(np.log(rank), 0), -np.inf))

    def accepted(self, far: float) -> float:
        """The share of the genuine pairs that lie within the threshold."""
        limit = self.threshold(far)
        return float(np.mean([score is not None and score <= limit for score in self.genuine]))

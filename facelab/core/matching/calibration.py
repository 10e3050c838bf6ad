"""From the terms of `robust`'s score to a log likelihood ratio that means the same at every quality."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.matching.face_model import learned_arrays

TERMS = ("baseline", "shape", "difference", "detail", "surface")
"""A pair that stopped early lacks the last."""

_TRAINED_RANGE = (np.e, 0.25, 0.14, 0.4, 0.05), (np.e, 3.0, 1.1, 1.8, 1.0)  # of the conditions; the first is constant
_MARGIN = 0.5  # on every threshold: without it, other simulated scanners met the promised rate with nothing to spare
_CALIBRATED_OTHERS = 99
_FEWEST_OTHERS, _ASSUMED_LIKENESS = 25, 4.0  # with fewer others it nears that of the demo's people, who are alike
_LEAST_LIKENESS = -3.0  # below this, a few dozen others say nothing of the rare close stranger
_MOST_ALIKE = 9.0  # a log ratio above this may be the same person under another name


@dataclass(frozen=True, eq=False)
class Calibration:
    """Two logistic regressions, in which each term's coefficient is linear in the pair's `conditions`.

    `rates` (r,) rise. In no population and at no quality that training saw does a larger share of pairs of different
    people exceed `thresholds` (r,), once `likeness` is added to them.
    """

    quick: np.ndarray  # (4, 5)
    full: np.ndarray  # (5, 5)
    rates: np.ndarray
    thresholds: np.ndarray

    def evidence(self, terms: np.ndarray, conditions: np.ndarray) -> np.ndarray:
        """(g, 5): each of the `terms` (g, 5) as its part of the natural log of the likelihood ratio, 0 if missing."""
        return _evidence(terms, conditions, self.quick, self.full)

    def threshold(self, false_accept_rate: float, others: np.ndarray) -> float:
        """The log ratio to exceed, for a probe whose log ratios with other people are `others`.

        Beyond the measured rates it grows as Markov's inequality asks of a true likelihood ratio.
        """
        wanted, measured = np.log(false_accept_rate), np.log(self.rates)
        calibrated = np.interp(wanted, measured, self.thresholds) + max(measured[0] - wanted, 0)
        return float(calibrated + likeness(others) + _MARGIN)


def likeness(others: np.ndarray) -> np.ndarray:
    """(...,): the log of a probe's mean likelihood ratio with people who it is not, from the logs (..., n)."""
    mean = np.exp(np.minimum(others, _MOST_ALIKE)).sum(-1) / max(others.shape[-1], 1)
    mean *= np.clip(_CALIBRATED_OTHERS / max(others.shape[-1], 1), 1, 4)  # a small sample misses the rare high ratios
    lacking = max(1 - others.shape[-1] / _FEWEST_OTHERS, 0)
    return np.log(mean + np.exp(_LEAST_LIKENESS + lacking * (_ASSUMED_LIKENESS - _LEAST_LIKENESS)))


@compiled(error_model="numpy")
def conditions(probe: np.ndarray, gallery: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """(g, 5) from the scans' noise, misfit and distinctness, (3,) and (g, 3), and the share of skin that both show."""
    found, (least, most) = np.empty((len(shared), len(_TRAINED_RANGE[0]))), _TRAINED_RANGE
    for row, at in np.ndindex(found.shape):
        value = np.sqrt(probe[at - 1] ** 2 + gallery[row, at - 1] ** 2) if 1 <= at <= len(probe) else shared[row]
        found[row, at] = np.log(min(max(value, least[at]), most[at]))
    return found


@compiled(nogil=False)
def _evidence(terms: np.ndarray, conditions: np.ndarray, quick: np.ndarray, full: np.ndarray) -> np.ndarray:
    parts = np.zeros(terms.shape)
    for row in range(len(terms)):
        coefficients = full if np.isfinite(terms[row, -1]) else quick
        for term, condition in np.ndindex(coefficients.shape):
            parts[row, term] += terms[row, term] * coefficients[term, condition] * conditions[row, condition]
    return parts


@cache
def built_in_calibration() -> Calibration:
    return Calibration(**learned_arrays(Calibration))

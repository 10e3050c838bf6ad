"""Learning how the terms of `robust`'s score add up, and its thresholds, from simulated studies of many kinds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from facelab.core.matching.calibration import TERMS, Calibration, likeness
from facelab.core.matching.protocol import Arrays, stacked
from facelab.core.matching.robust import Robust, enrolled

RATES = np.array([1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 0.5, 0.9])
_FITTED = 0.3  # the share of each study's pairs that are fitted directly, the likeliest first
_FEWEST_BEYOND = 6  # pairs that a group must have beyond a threshold to have a say in it

Prepared = tuple[int, Arrays]  # a person's number, and a scan of theirs


@dataclass(frozen=True, eq=False)
class Trials:
    """p probes against g gallery scans: `terms` (p, g, 5), `conditions` (p, g, 5), and who is the `same`."""

    terms: np.ndarray
    conditions: np.ndarray
    same: np.ndarray

    @classmethod
    def of(cls, method: Robust, gallery: Sequence[Prepared], probes: Sequence[Prepared]) -> "Trials":
        index = stacked([enrolled(scan) for _, scan in gallery])
        same = np.equal.outer([person for person, _ in probes], [person for person, _ in gallery])
        pairs = [method.pairs(scan, index) for _, scan in probes]
        likely = np.array([each.terms[:, 1] + 0.08 * each.terms[:, TERMS.index("detail")] for each in pairs])
        for (_, scan), each, chosen in zip(
            probes, pairs, same | (likely > np.quantile(likely, 1 - _FITTED)), strict=True
        ):
            method.fit_directly(scan, index, each, np.flatnonzero(chosen))
        return cls(np.array([each.terms for each in pairs]), np.array([each.conditions for each in pairs]), same)

    def log_ratios(self, calibration: Calibration) -> np.ndarray:
        evidence = calibration.evidence(self.terms.reshape(-1, len(TERMS)), self.conditions.reshape(-1, 5))
        return evidence.sum(1).reshape(self.same.shape)


def calibrate(cohorts: Sequence[Sequence[Trials]], report: Callable[[str], None] = print) -> Calibration:
    """From each cohort's trials. It reports the thresholds that each would need alone."""
    studies = [study for cohort in cohorts for study in cohort]
    terms = np.concatenate([study.terms.reshape(-1, len(TERMS)) for study in studies])
    conditions = np.concatenate([study.conditions.reshape(-1, 5) for study in studies])
    same, fitted = np.concatenate([study.same.ravel() for study in studies]), np.isfinite(terms[:, -1])
    sizes = [sum(study.same.size for study in cohort) for cohort in cohorts]
    members, prior = np.repeat(np.eye(len(cohorts)), sizes, 0), np.log(same.sum() / (~same).sum())
    quick = _coefficients(terms[:, :-1], conditions, members, same, prior)
    full = _coefficients(terms[fitted], conditions[fitted], members[fitted], same[fitted], prior)
    draft = Calibration(quick, full, RATES, np.zeros(len(RATES)))
    # The strictest of any cohort, and of its cleanest, noisiest, best and least seen halves.
    thresholds = np.full(len(RATES), -np.inf)
    for cohort in cohorts:
        excess = np.concatenate([_beyond_likeness(study.log_ratios(draft), study.same) for study in cohort])
        qualities = np.concatenate([study.conditions[~study.same][:, [1, 4]] for study in cohort])
        halves = qualities > np.median(qualities, 0)
        for group in (excess, *(excess[half] for half in (*halves.T, *~halves.T))):
            measured = RATES * len(group) >= _FEWEST_BEYOND
            thresholds[measured] = np.maximum(thresholds[measured], np.quantile(group, 1 - RATES[measured]))
        report(" ".join(f"{value:6.1f}" for value in np.quantile(excess, 1 - RATES)))
    return Calibration(quick, full, RATES[np.isfinite(thresholds)], thresholds[np.isfinite(thresholds)])


def _beyond_likeness(ratios: np.ndarray, same: np.ndarray) -> np.ndarray:
    """The log ratios of different people, each less the probe's likeness to the rest."""
    beyond = []
    for row, own in zip(ratios, same, strict=True):
        strangers = row[~own]
        others = np.tile(strangers, (len(strangers), 1))[~np.eye(len(strangers), dtype=bool)]
        beyond.append(strangers - likeness(others.reshape(len(strangers), -1)))
    return np.concatenate(beyond)


def _coefficients(
    terms: np.ndarray, conditions: np.ndarray, cohorts: np.ndarray, same: np.ndarray, prior: float
) -> np.ndarray:
    """(terms, conditions), with the `prior` log odds of one person taken out.

    The slopes are learned within the `cohorts` (n, c): what all of a population share, such as detail that the model
    lacks, would else count against a pair. Detail and difference have one slope each, as their others did not carry
    over between cohorts.
    """
    free = np.ones((terms.shape[1], conditions.shape[1]), bool)
    free[[TERMS.index("difference"), TERMS.index("detail")], 1:] = False
    design = (terms[:, :, None] * conditions[:, None] * free).reshape(len(terms), -1)
    weights, intercepts = np.split(_logistic(np.hstack([design, cohorts]), same, prior), [design.shape[1]])
    # That of the varied populations. Where people are more alike, `likeness` raises the threshold.
    weights[0] += np.quantile(intercepts, 0.6)
    return weights.reshape(free.shape)


def _logistic(design: np.ndarray, same: np.ndarray, offset: float) -> np.ndarray:
    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ weights + offset
        loss = np.logaddexp(0, np.where(same, -odds, odds)).sum() + weights @ weights / 2
        return loss, design.T @ (expit(odds) - same) + weights

    def curvature(weights: np.ndarray) -> np.ndarray:
        chances = expit(design @ weights + offset)
        return (design.T * chances * (1 - chances)) @ design + np.eye(len(weights))

    return minimize(cost, np.zeros(design.shape[1]), method="trust-exact", jac=True, hess=curvature, tol=1e-3).x

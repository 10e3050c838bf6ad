"""CMC, ROC and the rates read from them, with 95% intervals from resampling subjects."""

from dataclasses import dataclass

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.trials import Trials

STANDARD_FAR = 0.001
STRANGERS_LET_IN = 0.01
RESAMPLES = 1000
_BAND_POINTS = 150  # curves are resampled at about twice this many genuine scores, or at all if there are no more
_SLACK = 1 + 1e-12  # 1 false accept in 1,000 is within a rate of 0.001, however the division rounds


@dataclass(frozen=True, slots=True)
class Rate:
    """A fraction and its 95% interval. It is not `resolved` if it was read at a false-accept rate below one error."""

    value: float
    low: float
    high: float
    resolved: bool = True


@dataclass(frozen=True, eq=False)
class Cmc:
    """The share of mated probes found within each rank from 1, and its interval."""

    rates: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False)
class Histogram:
    """The share of genuine and of impostor scores between each two `edges`."""

    edges: np.ndarray
    genuine: np.ndarray
    impostors: np.ndarray


@dataclass(frozen=True, eq=False)
class Roc:
    """Every corner of the curve. A score at or below a threshold is accepted, so tied scores move together."""

    thresholds: np.ndarray
    false_accepts: np.ndarray
    true_accepts: np.ndarray
    genuine_count: int
    impostor_count: int
    drawn: np.ndarray  # (RESAMPLES,): those that hold both kinds of pair
    resampled_false: np.ndarray  # (drawn, points)
    resampled_true: np.ndarray
    histogram: Histogram

    def rate_at(self, far: float) -> Rate:
        """The largest true-accept rate that a threshold gives without passing `far`."""
        value = _true_at(self.false_accepts[None], self.true_accepts[None], far)[0]
        low, high = _interval(value, _true_at(self.resampled_false, self.resampled_true, far), self.genuine_count)
        return Rate(float(value), float(low), float(high), far * self.impostor_count * _SLACK >= 1)

    def threshold_at(self, far: float) -> float:
        return float(self.thresholds[self._last_within(far)])

    def tied_at(self, far: float) -> float:
        """The share of genuine scores that are rejected at `far` only because they equal an impostor's."""
        last = self._last_within(far)
        return float(self.true_accepts[last + 1] - self.true_accepts[last])

    @property
    def equal_error(self) -> Rate:
        value = _equal_error(self.false_accepts[None], self.true_accepts[None])[0]
        low, high = _interval(value, _equal_error(self.resampled_false, self.resampled_true), self.genuine_count)
        return Rate(float(value), float(low), float(high))

    @property
    def equal_error_threshold(self) -> float:
        return float(self.thresholds[np.argmax(self.false_accepts + self.true_accepts >= 1)])

    def band(self) -> np.ndarray:
        """(points, 4): false-accept rates from one error up, each with its true-accept rate and interval."""
        rates = ((far, self.rate_at(far)) for far in np.geomspace(1 / self.impostor_count, 1, 60))
        return np.array([(far, rate.value, rate.low, rate.high) for far, rate in rates])

    def resampled_rates(self, far: float) -> np.ndarray:
        """(RESAMPLES,) `rate_at` of each resample, or NaN. All results of the same subjects have the same resamples."""
        return self._by_resample(_true_at(self.resampled_false, self.resampled_true, far))

    @property
    def resampled_equal_errors(self) -> np.ndarray:
        return self._by_resample(_equal_error(self.resampled_false, self.resampled_true))

    def _by_resample(self, values: np.ndarray) -> np.ndarray:
        spread = np.full(RESAMPLES, np.nan)
        spread[self.drawn] = values
        return spread

    def _last_within(self, far: float) -> int:
        return int(np.searchsorted(self.false_accepts, far * _SLACK, "right")) - 1


@dataclass(frozen=True, eq=False)
class Figures:
    """The results of some probes. A curve is None if the probes lack the trials it needs."""

    probes: int
    strangers: int
    failed: int
    subjects: int
    cmc: Cmc | None
    roc: Roc | None
    open_set: Roc | None  # mated probes ranked first and accepted, against strangers' probes accepted

    @property
    def rank1(self) -> Rate | None:
        return Rate(float(self.cmc.rates[0]), float(self.cmc.low[0]), float(self.cmc.high[0])) if self.cmc else None

    @property
    def eer(self) -> Rate | None:
        return self.roc.equal_error if self.roc else None

    @property
    def open_set_rate(self) -> Rate | None:
        return self.open_set.rate_at(STRANGERS_LET_IN) if self.open_set else None

    def verification_rate(self, far: float = STANDARD_FAR) -> Rate | None:
        return self.roc.rate_at(far) if self.roc else None


def check_far(far: float) -> None:
    if not 0 < far < 1:
        raise FaceLabError(f"A false-accept rate is a fraction between 0 and 1, such as 0.001 for 0.1%, not {far:g}.")


def measure(trials: Trials, candidates: int) -> Figures:
    """The CMC goes up to rank `candidates`. The same trials always give the same intervals."""
    _, subjects = np.unique(trials.subjects, return_inverse=True)
    draws = _Draws(subjects)
    mated = trials.mated
    found = np.where(mated, np.where(trials.ranks == 1, trials.genuine[:, 0], np.inf), np.nan)
    strangers_best = np.where(mated, np.nan, trials.impostors[:, 0])
    return Figures(
        probes=len(mated),
        strangers=int((~mated).sum()),
        failed=int(trials.failed.sum()),
        subjects=draws.count,
        cmc=_cmc(trials.ranks, candidates, draws),
        roc=_roc(trials.genuine, trials.impostors, draws),
        open_set=_roc(found[:, None], strangers_best[:, None], draws),
    )


class _Draws:
    """Resamples of the probes' subjects. One person's errors go together, so a subject brings all its probes."""

    def __init__(self, subjects: np.ndarray) -> None:
        self.subjects, self.count = subjects, int(subjects.max()) + 1
        drawn = np.random.default_rng(0).integers(self.count, size=(RESAMPLES, self.count))
        drawn += self.count * np.arange(RESAMPLES)[:, None]
        self.times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)

    def shares(self, rows: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """(resamples, limits): the share of the values in sorted `rows` up to each limit; NaN if none is drawn."""
        limits = np.append(limits, np.inf)
        counts = np.zeros((self.count, len(limits)))
        for subject, row in zip(self.subjects, rows, strict=True):
            counts[subject] += row.searchsorted(limits, "right")
        totals = self.times @ counts
        return totals[:, :-1] / np.where(totals[:, -1:] > 0, totals[:, -1:], np.nan)


def _cmc(ranks: np.ndarray, candidates: int, draws: _Draws) -> Cmc | None:
    ordered = np.sort(ranks[~np.isnan(ranks)])
    if not len(ordered):
        return None
    every = np.arange(1.0, candidates + 1)
    rates = _shares(ordered, every)
    some = np.unique(np.geomspace(1, candidates, 2 * _BAND_POINTS).round())
    resampled = draws.shares(ranks[:, None], some)
    low, high = _interval(rates[some.astype(int) - 1], resampled[~np.isnan(resampled[:, 0])], len(ordered))
    return Cmc(rates, np.interp(every, some, low), np.interp(every, some, high))


def _roc(genuine_rows: np.ndarray, impostor_rows: np.ndarray, draws: _Draws) -> Roc | None:
    genuine, impostors = genuine_rows[~np.isnan(genuine_rows)], impostor_rows[~np.isnan(impostor_rows)]
    if not len(genuine) or not len(impostors):
        return None
    genuine.sort()
    impostors.sort()
    steps = np.unique(genuine[np.isfinite(genuine)])
    thresholds = _corners(steps, impostors)
    if len(steps) > 2 * _BAND_POINTS:  # closest together among the worst scores, where published rates lie
        from_end = np.r_[np.geomspace(1, len(steps), _BAND_POINTS), np.linspace(1, len(steps), _BAND_POINTS)]
        steps = steps[-from_end.round().astype(int)]
    some = _corners(steps, impostors)
    false, true = draws.shares(impostor_rows, some), draws.shares(genuine_rows, some)
    drawn = ~np.isnan(false[:, 0] + true[:, 0])
    # The farthest impostors tell nothing, and a few wild ones would squeeze the rest into one bar.
    ends = np.r_[steps, impostors[0], impostors[int(0.995 * len(impostors))]]
    edges = np.histogram_bin_edges(ends, 60)
    limits = np.r_[-np.inf, edges[1:]]
    return Roc(
        thresholds,
        _shares(impostors, thresholds),
        _shares(genuine, thresholds),
        len(genuine),
        len(impostors),
        drawn,
        false[drawn],
        true[drawn],
        Histogram(edges, np.diff(_shares(genuine, limits)), np.diff(_shares(impostors, limits))),
    )


def _shares(ordered: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return ordered.searchsorted(limits, "right") / len(ordered)


def _corners(steps: np.ndarray, impostors: np.ndarray) -> np.ndarray:
    """The curve rises only at genuine scores: thresholds at and just below each, and at both ends, trace it exactly."""
    steps = np.r_[steps, impostors[0], impostors[-1]]
    return np.unique(np.r_[steps, np.nextafter(steps, -np.inf)])


def _true_at(false: np.ndarray, true: np.ndarray, far: float) -> np.ndarray:
    """One rate for each row of (curves, points)."""
    return true[np.arange(len(true)), (false <= far * _SLACK).sum(1) - 1]


def _equal_error(false: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Where each row of (curves, points), joined by straight lines, has as many false accepts as false rejects."""
    excess = false + true - 1  # rises from -1 to at least 0
    curves, after = np.arange(len(false)), (excess >= 0).argmax(1)
    below, above = excess[curves, after - 1], excess[curves, after]
    return false[curves, after - 1] + (false[curves, after] - false[curves, after - 1]) * below / (below - above)


def _interval(value: np.ndarray, resampled: np.ndarray, trials: int) -> tuple[np.ndarray, np.ndarray]:
    """The middle 95% of the resamples, widened to Wilson's interval: resampling alone calls a perfect score certain."""
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
    spread = 1.96**2 / trials
    centre = (value + spread / 2) / (1 + spread)
    reach = np.sqrt(spread * value * (1 - value) + spread**2 / 4) / (1 + spread)
    return np.minimum(low, centre - reach).clip(0, value), np.maximum(high, centre + reach).clip(value, 1)

"""Whether two results on the same people differ by more than chance would make them."""

from dataclasses import dataclass

import numpy as np

from facelab.core.evaluation.metrics import Figures
from facelab.core.evaluation.trials import Trials

LEVEL = 0.05
BETTER, WORSE, UNCLEAR = "better", "worse", "no clear difference"
_SWAPS = 9999


@dataclass(frozen=True, slots=True)
class Difference:
    """The first result's rate less the second's, its 95% interval, the two-sided `p`, and the verdict on the first."""

    value: float
    low: float
    high: float
    p: float
    verdict: str


def paired_test(first: tuple[Trials, Figures], second: tuple[Trials, Figures], far: float) -> dict[str, Difference]:
    """The differences in rank-1, verification rate and equal error rate, under their names in JSON.

    The two must have probes of the same subjects, though not the same probes. The unit of the test is the subject,
    as one person's errors go together. A figure that either result lacks is left out.
    """
    (ours, our_figures), (theirs, their_figures) = first, second
    if set(ours.subjects) != set(theirs.subjects):
        raise ValueError("A paired test needs probes of the same subjects on both sides.")
    found = {}
    if our_figures.cmc and their_figures.cmc:
        ranks = [(each, each.ranks[:, None], 1.0) for each in (ours, theirs)]
        found["rank1"] = _difference(our_figures.cmc.rates[0] - their_figures.cmc.rates[0], ranks, np.zeros(0))
    if (a := our_figures.roc) and (b := their_figures.roc):
        sides = (ours, a), (theirs, b)
        found[f"vr_at_far_{far:g}"] = _difference(
            a.rate_at(far).value - b.rate_at(far).value,
            [(each, each.genuine, roc.threshold_at(far)) for each, roc in sides],
            a.resampled_rates(far) - b.resampled_rates(far),
        )
        found["eer"] = _difference(
            a.equal_error.value - b.equal_error.value,
            [(each, each.genuine, roc.equal_error_threshold) for each, roc in sides],
            a.resampled_equal_errors - b.resampled_equal_errors,
            lower_is_better=True,
        )
    return found


def _difference(
    value: float, sides: list[tuple[Trials, np.ndarray, float]], resampled: np.ndarray, *, lower_is_better: bool = False
) -> Difference:
    """Each side has its trials, their (probes, k) outcomes padded with NaN, and the limit of a success.

    Swapping the sides' successes holds the thresholds fixed. The `resampled` differences find them anew each time, but
    are overconfident about a few errors. So the larger p counts, and the wider interval.
    """
    counts = [np.count_nonzero(~np.isnan(outcomes)) for _, outcomes, _ in sides]
    ours, theirs = (
        np.bincount(np.unique(trials.subjects, return_inverse=True)[1], (outcomes <= limit).sum(1)) / count
        for (trials, outcomes, limit), count in zip(sides, counts, strict=True)
    )
    gains = ours - theirs
    # The variance has one more disagreement each way than was seen, so that no interval is a point.
    reach = 1.96 * np.sqrt(len(gains) * gains.var() + 2 / min(counts) ** 2)
    low, high, p = value - reach, value + reach, _swapped_p(gains)
    if len(resampled := resampled[~np.isnan(resampled)]):
        low, high = min(low, np.quantile(resampled, LEVEL / 2)), max(high, np.quantile(resampled, 1 - LEVEL / 2))
        p = max(p, min(1.0, 2 * (1 + min((resampled <= 0).sum(), (resampled >= 0).sum())) / (1 + len(resampled))))
    if p >= LEVEL or low <= 0 <= high:
        low, high, verdict = min(low, 0), max(high, 0), UNCLEAR
    else:
        verdict = BETTER if (value > 0) != lower_is_better else WORSE
    return Difference(float(value), max(float(low), -1.0), min(float(high), 1.0), float(p), verdict)


def _swapped_p(gains: np.ndarray) -> float:
    """How often the subjects' gains sum to as much, either way, when each is given a random sign."""
    gains = gains[gains != 0]
    signs = 2 * np.random.default_rng(0).integers(2, size=(_SWAPS, len(gains)), dtype=np.int8) - 1
    sums = np.einsum("rs,s->r", signs, gains)
    return float(1 + (np.abs(sums) >= abs(gains.sum()) - 1e-12).sum()) / (1 + _SWAPS)

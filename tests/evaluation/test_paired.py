import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binomtest

from facelab.core.evaluation.protocols import Protocol, choose_pairs
from facelab.core.evaluation.results import Evaluation, Origin
from facelab.core.evaluation.scores import Sample
from facelab.core.evaluation.thresholds import ScoreSample
from facelab.core.evaluation.trials import Trials


def pairs_of(people, probes=1):
    gallery = [Sample(f"g{n}", f"s{n}", role="gallery") for n in range(people)]
    probed = [Sample(f"p{n}", f"s{n // probes}", role="probe") for n in range(people * probes)]
    return choose_pairs(Protocol(), gallery + probed)


def evaluated(pairs, scores):
    return Evaluation.of(Origin("test"), "", pairs, scores, 0.01)


def missing(pairs, rows):
    scores = np.random.default_rng(0).normal(size=pairs.counted.shape) - 20 * pairs.genuine
    scores[rows] += 40 * pairs.genuine[rows]
    return evaluated(pairs, scores)


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"), [(0, 4, "no clear difference"), (1, 10, "better"), (9, 0, "worse")]
)
def test_with_one_probe_a_subject_it_is_mcnemars_exact_test(ours, theirs, verdict):
    pairs = pairs_of(60)
    found = missing(pairs, range(ours)).against(missing(pairs, range(20, 20 + theirs)))
    assert found["rank1"].p == pytest.approx(binomtest(ours, ours + theirs).pvalue, abs=0.01)
    assert found["rank1"].value == pytest.approx((theirs - ours) / 60)
    assert {each.verdict for each in found.values()} == {verdict}


def test_one_persons_many_misses_count_once():
    pairs = pairs_of(30, probes=10)
    assert missing(pairs, []).against(missing(pairs, range(20)))["rank1"].verdict == "no clear difference"


def test_two_perfect_results_are_not_certain_to_be_equal():
    found = (perfect := missing(pairs_of(30), [])).against(perfect)["rank1"]
    assert found.low < -0.05 < 0.05 < found.high
    assert found.p == 1


def test_equal_methods_are_seldom_called_different():
    pairs, rng, verdicts = pairs_of(30, probes=2), np.random.default_rng(1), []
    for _ in range(40):
        # Each method finds some people hard, in both of their probes.
        ease = rng.normal(3, 1, (2, 30, 1)).repeat(2, 1)
        first, second = (evaluated(pairs, rng.normal(size=(60, 30)) - each * pairs.genuine) for each in ease)
        verdicts += [each.verdict != "no clear difference" for each in first.against(second).values()]
    assert np.mean(verdicts) < 0.08


@pytest.mark.parametrize("far", [1e-2, 1e-3, 1e-5])
def test_a_measured_threshold_keeps_its_rate_on_new_pairs(far):
    pairs, rng = pairs_of(40), np.random.default_rng(0)
    samples = [ScoreSample.of(Trials.from_scores(pairs, rng.normal(size=(40, 40)))) for _ in range(60)]
    rate = np.mean([ndtr(sample.threshold(far)) for sample in samples])
    assert far / 10 < rate < 1.5 * far

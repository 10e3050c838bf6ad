import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.metrics import roc_curve, top_k_accuracy_score

from facelab.core.evaluation import tables
from facelab.core.evaluation.metrics import Rate
from facelab.core.evaluation.results import Evaluation, Origin
from facelab.core.evaluation.scores import Pairs, Sample


def evaluation(scores, probes, gallery, expressions=None):
    expressions = expressions or [""] * len(probes)
    pairs = Pairs(
        tuple(Sample(f"p{row}", str(subject), expressions[row]) for row, subject in enumerate(probes)),
        tuple(Sample(f"g{column}", str(subject)) for column, subject in enumerate(gallery)),
        np.ones((len(probes), len(gallery)), bool),
    )
    return Evaluation.of(Origin("test"), "", pairs, np.array(scores, float))


def noisy(seed, people=60, each=8, gap=2.5, strangers=0):
    probes, gallery = np.arange(people + strangers).repeat(each), np.arange(people)
    genuine = probes[:, None] == gallery
    return np.random.default_rng(seed).normal(size=genuine.shape) - gap * genuine, probes, gallery


@pytest.mark.parametrize("decimals", [12, 1, 0], ids=["distinct", "some ties", "mostly ties"])
@pytest.mark.parametrize("seed", range(3))
def test_verification_agrees_with_scikit_learn(seed, decimals):
    scores, probes, gallery = noisy(seed, strangers=5)
    scores = scores.round(decimals)
    genuine = probes[:, None] == gallery
    false, true, _ = roc_curve(genuine.ravel(), -scores.ravel(), drop_intermediate=False)
    figures = evaluation(scores, probes, gallery).figures

    for far in 0.0001, 0.001, 0.01, 0.2:
        assert figures.verification_rate(far).value == pytest.approx(true[false <= far].max())
        assert (scores[~genuine] <= figures.roc.threshold_at(far)).mean() <= far
    assert figures.eer.value == pytest.approx(brentq(lambda far: 1 - far - np.interp(far, false, true), 0, 1))
    assert np.trapezoid(figures.roc.true_accepts, figures.roc.false_accepts) == pytest.approx(np.trapezoid(true, false))


def test_cmc_agrees_with_scikit_learn():
    scores, probes, gallery = noisy(0)
    rates = evaluation(scores, probes, gallery).figures.cmc.rates
    for rank in 1, 2, 5, 30:
        assert rates[rank - 1] == pytest.approx(top_k_accuracy_score(probes, -scores, k=rank))
    assert rates[-1] == 1


def test_a_matcher_that_says_the_same_of_everybody_gets_nothing_right():
    result = evaluation(np.ones((3, 3)), "abc", "abc")
    figures = result.figures
    assert any("100% of the genuine scores equal impostor scores" in warning for warning in result.warnings)
    assert list(figures.cmc.rates) == [0, 0, 1]
    assert (figures.verification_rate().value, figures.eer.value) == (0, 0.5)


def test_a_failed_probe_is_a_miss_and_its_impostor_pairs_are_no_credit():
    result = evaluation([[0, 5], [np.nan, np.nan]], "ab", "ab")
    figures = result.figures
    assert (figures.rank1.value, figures.cmc.rates[-1], figures.verification_rate(0.9).value) == (0.5, 0.5, 0.5)
    assert (figures.probes, figures.failed, figures.roc.impostor_count) == (2, 1, 1)
    assert [(miss.probe.name, miss.rank) for miss in result.misses()] == [("p1", None)]
    assert any("count as misses: p1" in warning for warning in result.warnings)


def test_when_everything_fails_nothing_is_ranked_first():
    report = evaluation(np.full((2, 2), np.nan), "ab", "ab").as_dict()
    assert (report["rank1"], report["failed"], report["eer"]) == (0, 2, None)


def test_a_gallery_scan_that_failed_costs_its_subject_and_is_named():
    result = evaluation([[0, np.nan, 4], [3, np.nan, 4]], "ab", "abc")
    assert (result.figures.rank1.value, result.figures.failed) == (0.5, 0)
    assert any("g1" in warning for warning in result.warnings)


def test_several_scans_of_a_subject_are_one_candidate():
    result = evaluation([[1, 9, 2, 3, 8]], "a", "babac")
    (miss,) = result.misses()
    assert (miss.rank, miss.mate.name, miss.rival.name) == (2, "g3", "g0")
    assert len(result.figures.cmc.rates) == 3


def test_open_set_rate_by_direct_count():
    scores, probes, gallery = noisy(1, gap=4, strangers=40)
    strangers = probes >= len(gallery)
    first_kept_out = np.sort(scores[strangers].min(1))[strangers.sum() // 100]
    mated = scores[~strangers]
    expected = ((mated.argmin(1) == probes[~strangers]) & (mated.min(1) < first_kept_out)).mean()
    figures = evaluation(scores, probes, gallery).figures
    assert figures.open_set_rate.value == pytest.approx(expected)
    assert figures.rank1.value == (mated.argmin(1) == probes[~strangers]).mean()
    assert figures.strangers == 320


def test_errors_that_cluster_in_few_people_widen_the_interval():
    probes, gallery = np.arange(40).repeat(20), np.arange(40)

    def width(missed):
        scores = np.where(probes[:, None] == gallery, 2.0 * missed[:, None], 1.0)
        figures = evaluation(scores, probes, gallery).figures
        assert figures.rank1.value == 0.9
        return np.array([rate.high - rate.low for rate in (figures.rank1, figures.verification_rate())])

    assert (width(probes < 4) > 3 * width(np.arange(800) % 10 == 0)).all()


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    rng, probes, gallery = np.random.default_rng(0), np.arange(40).repeat(6), np.arange(40)
    covered = 0
    for _ in range(100):
        missed = rng.random(240) < rng.beta(1, 4, 40)[probes]  # people differ; one probe in five is missed overall
        rate = evaluation(np.where(probes[:, None] == gallery, 2.0 * missed[:, None], 1), probes, gallery).figures.rank1
        covered += rate.low <= 0.8 <= rate.high
    assert covered >= 88


def test_a_perfect_score_on_a_few_probes_is_not_called_certain():
    result = evaluation(1 - np.eye(12), range(12), range(12))
    assert result.figures.rank1.value == 1
    assert result.figures.rank1.low < 0.8
    assert not result.figures.verification_rate(0.001).resolved
    assert any("132 impostor pairs are too few" in warning for warning in result.warnings)
    assert "*" in tables.summary([result]).rows[0][2]


def test_a_group_is_measured_as_if_it_were_evaluated_alone():
    scores, probes, gallery = noisy(2)
    expressions = ["neutral", "Smile", "inflated", "wink"] * 120
    groups = evaluation(scores, probes, gallery, expressions).breakdown("expression size")
    alone = evaluation(scores[1::4], probes[1::4], gallery).figures
    assert list(groups) == ["neutral", "small", "large", "unknown"]
    assert (groups["small"].rank1, groups["small"].eer) == (alone.rank1, alone.eer)


def test_wrong_with_one_method_and_right_with_another():
    rigid = evaluation([[2, 1], [1, 2], [0, 1]], "aba", "ab")
    deformable = evaluation([[0, 1], [1, 2], [2, 1]], "aba", "ab")
    assert [miss.probe.name for miss in rigid.misses(but_right_with=deformable)] == ["p0"]


def test_rounding_never_hides_an_error():
    assert tables.percent(Rate(0.9999, 0.99, 1.0)) == "99.9% [99.0, 100.0]"

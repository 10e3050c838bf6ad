import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import procrustes as scipy_procrustes
from scipy.spatial.transform import Rotation
from sklearn.decomposition import PCA

from facelab.core.shape.components import principal_components
from facelab.core.shape.effects import Design, permutation_test, shuffles, z_scores
from facelab.core.shape.procrustes import procrustes, realigned_within

POINTS = np.random.default_rng(0).normal(0, 30, (12, 3))
EVEN = np.ones(len(POINTS))


def scattered(shapes, rng, scaled=True):
    turns = Rotation.random(len(shapes), rng=rng).as_matrix()
    sizes = rng.uniform(0.8, 1.25, (len(shapes), 1, 1)) if scaled else 1
    return shapes @ turns * sizes + rng.normal(0, 200, (len(shapes), 1, 3))


def by_scipy(shapes, keep_size):
    shapes = shapes - shapes.mean(1, keepdims=True)
    sizes = np.linalg.norm(shapes, axis=(1, 2))
    shapes, mean = shapes if keep_size else shapes * (sizes.mean() / sizes)[:, None, None], shapes[0]
    for _ in range(30):
        shapes = np.array([shape @ orthogonal_procrustes(shape, mean)[0] for shape in shapes])
        mean = shapes.mean(0)
    return shapes, sizes


@pytest.mark.parametrize("keep_size", [False, True])
@pytest.mark.parametrize("count", [10, 60])
def test_coordinates_and_components_equal_those_of_scipy_and_scikit_learn(count, keep_size):
    rng = np.random.default_rng(1)
    shapes = scattered(POINTS + rng.normal(0, 3, (count, *POINTS.shape)), rng)
    ours, (theirs, sizes) = procrustes(shapes, EVEN, keep_size=keep_size), by_scipy(shapes, keep_size)
    theirs = theirs @ orthogonal_procrustes(theirs.mean(0), ours.coordinates.mean(0))[0]
    centre = ours.coordinates.mean((0, 1))
    np.testing.assert_allclose(ours.coordinates - centre, theirs, atol=1e-6)
    np.testing.assert_allclose(ours.sizes, sizes, atol=1e-6)
    components, reference = principal_components(ours.coordinates, EVEN), PCA().fit(theirs.reshape(count, -1))
    scores = reference.transform(theirs.reshape(count, -1))[:, :9]
    signs = np.sign((scores * components.scores[:, :9]).sum(0))
    np.testing.assert_allclose(components.scores[:, :9], scores * signs, atol=1e-6)
    np.testing.assert_allclose(components.variance[:9], reference.explained_variance_ratio_[:9], atol=1e-9)
    modes = reference.components_[:9] * (signs * np.sqrt(reference.explained_variance_[:9]))[:, None]
    np.testing.assert_allclose(components.modes[:9].reshape(9, -1), modes, atol=1e-6)


def test_a_mirror_image_is_not_reflected_into_place():
    shapes = np.array([POINTS, POINTS, POINTS * (-1, 1, 1)])
    assert scipy_procrustes(shapes[0], shapes[2])[2] < 1e-12
    aligned = procrustes(shapes, EVEN).coordinates
    assert np.abs(aligned[0] - aligned[2]).max() > 10


def test_missing_points_change_neither_place_nor_size_nor_scores():
    rng = np.random.default_rng(2)
    points, mode, scores = rng.normal(0, 30, (200, 3)), rng.normal(0, 0.5, (200, 3)), rng.normal(size=30)
    whole = scattered(points + scores[:, None, None] * mode, rng)
    holed = whole.copy()
    holed[:10, points[:, 0] > 10] = np.nan
    complete, partial = (procrustes(each, np.ones(200)) for each in (whole, holed))
    np.testing.assert_allclose(partial.sizes, complete.sizes, rtol=0.005)
    assert np.isnan(partial.coordinates).sum() == np.isnan(holed).sum()
    components = principal_components(partial.coordinates, np.ones(200))
    assert components.variance[0] > 0.98
    assert abs(np.corrcoef(components.scores[:, 0], scores)[0, 1]) > 0.995


def test_copies_of_one_shape_have_no_components():
    aligned = procrustes(scattered(np.array([POINTS] * 4), np.random.default_rng(0)), EVEN).coordinates
    assert principal_components(aligned, EVEN).scores.shape == (4, 0)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=8), st.booleans())
def test_a_shuffle_never_parts_a_subjects_observations(counts, within_only):
    subjects = np.repeat(np.arange(len(counts)), counts)
    for order in shuffles(subjects, 5, within_only=within_only):
        assert sorted(order) == list(range(len(subjects)))
        moves = set(zip(subjects, subjects[order], strict=True))
        assert len(moves) == len(counts)
        assert not within_only or all(one == other for one, other in moves)


@pytest.mark.parametrize("kind", ["groups", "three groups", "number", "paired"])
def test_one_coordinate_gets_the_p_and_the_estimate_of_the_classical_test(kind):
    rng = np.random.default_rng(3)
    values = {"number": rng.normal(40, 10, 36), "three groups": np.arange(36) % 3}.get(kind, np.arange(36) % 2)
    subjects = np.arange(36) // 2 if kind == "paired" else np.arange(36)
    y = rng.normal(size=36) + 0.3 * values / values.std() + (kind == "paired") * rng.normal(0, 5, 36)[subjects]
    shapes = np.zeros((36, 1, 3))
    shapes[:, 0, 0] = y
    effect = permutation_test(
        shapes, np.ones(1), Design(subjects, values, kind != "number", kind == "paired"), None, 9999
    )
    parts = [y[values == each] for each in np.unique(values)]
    tests = {"paired": stats.ttest_rel, "number": lambda *_: stats.linregress(values, y)}
    assert effect.p == pytest.approx(tests.get(kind, stats.f_oneway)(*parts).pvalue, abs=0.015)
    assert effect.point_p[0] == pytest.approx(effect.p, abs=1e-3)
    change = stats.linregress(values, y).slope if kind == "number" else parts[1].mean() - parts[0].mean()
    assert effect.changes[0, 0, 0] == pytest.approx(change, rel=1e-4)
    if kind in ("groups", "number"):
        assert effect.r_squared == pytest.approx(np.corrcoef(values, y)[0, 1] ** 2, rel=1e-4)


def test_false_positives_stay_at_five_percent_only_if_subjects_are_permuted():
    rng, subjects, found = np.random.default_rng(4), np.repeat(np.arange(14), [2, 3] * 7), []
    for _ in range(200):
        shapes = POINTS + rng.normal(0, 2, (14, 12, 3))[subjects] + rng.normal(0, 0.4, (len(subjects), 12, 3))
        shapes[rng.random(shapes.shape[:2]) < 0.1] = np.nan
        effects = [
            permutation_test(shapes, EVEN, Design(units, subjects < 6, True), None, 99)
            for units in (subjects, np.arange(len(subjects)))
        ]
        found.append([(each.p <= 0.05, (each.point_p <= 0.05).any()) for each in effects])
    by_subject, by_scan = np.mean(found, 0)
    assert ((by_subject >= 0.015) & (by_subject <= 0.09)).all()
    assert by_scan.min() > 0.5


def test_a_point_that_one_group_lacks_is_not_tested():
    rng, groups = np.random.default_rng(5), np.arange(20) % 2
    shapes = POINTS + rng.normal(0, 1, (20, 12, 3))
    shapes[groups == 1, 0] += 4
    shapes[groups == 1, 1] = np.nan
    effect = permutation_test(shapes, EVEN, Design(np.arange(20), groups, True))
    assert np.flatnonzero(effect.point_p < 0.05).tolist() == [0]
    assert np.isnan(effect.point_p[1]) and np.isnan(effect.changes[0, 1]).all()
    shapes[groups == 1] = np.nan
    assert permutation_test(shapes, EVEN, Design(np.arange(20), groups, True)) is None


def test_three_against_three_cannot_be_significant():
    shapes = POINTS + np.repeat([0, 50], 3)[:, None, None] + np.random.default_rng(6).normal(size=(6, 12, 3))
    effect = permutation_test(shapes, EVEN, Design(np.arange(6), np.repeat([0, 1], 3), True))
    assert effect.p == effect.least_p == pytest.approx(0.1, abs=0.03)


def test_a_local_change_within_a_subject_is_not_spread_over_the_rest():
    points = np.random.default_rng(7).normal(0, 30, (500, 3))
    changed = points + np.outer(points[:, 0] > 40, [8, 0, 0])
    aligned = procrustes(np.array([points, changed]), np.ones(500)).coordinates
    spread, kept = (
        np.abs(each[1] - each[0])[points[:, 0] <= 40].max()
        for each in (aligned, realigned_within(np.zeros(2), aligned))
    )
    assert spread > 1 > 0.05 > kept


def test_z_scores_count_each_subject_once_and_need_five():
    reference = np.array([[1, 1], [2, 2], [3, 3], [4, 4], [4, np.nan], [6, np.nan], [5, np.nan]])
    z, mean, deviation = z_scores(np.array([6.0, 6.0]), reference, np.array([0, 1, 2, 3, 4, 4, 4]))
    assert (mean[0], deviation[0], z[0]) == pytest.approx((3, 2.5**0.5, 3 / 2.5**0.5))
    assert np.isnan(z[1])

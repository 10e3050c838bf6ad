"""The linear algebra of compiled loops, against numpy's and SciPy's."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from facelab.core.geometry.algebra import aligned, quantile, ranked, solve_positive
from facelab.core.geometry.nearby import closest_within
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import fit_rigid, fit_similarity
from facelab.core.simulation.face import make_face


@pytest.mark.parametrize("size", [1, 6, 19, 60])
def test_solving(size):
    rng = np.random.default_rng(size)
    root, right = rng.normal(size=(size, size + 2)), rng.normal(size=(size, 5))
    np.testing.assert_allclose(solve_positive(root @ root.T, right), np.linalg.solve(root @ root.T, right), atol=1e-8)


@pytest.mark.parametrize("size", [1, 2, 7, 300])
def test_ranks_and_quantiles(size):
    values = np.random.default_rng(size).exponential(size=size).round(1).astype(np.float32)  # with ties and zeros
    assert [ranked(values, rank) for rank in range(size)] == sorted(values)
    assert quantile(values, 0.7) == pytest.approx(np.quantile(values, 0.7))


def test_aligned_arrays():
    arrays = [aligned(size) for size in range(1, 30)]
    assert [(len(each), each.ctypes.data % 64) for each in arrays] == [(size, 0) for size in range(1, 30)]


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 0), (1, 1e-2, 1e-2), (1, 1, -1)], ids=str)
def test_fitted_turns_are_scipys_for_round_flat_thin_and_mirrored_points(shape):
    rng = np.random.default_rng(0)
    for count in [3, 4, 20] * 10:
        points, weights = rng.normal(size=(count, 3)), rng.uniform(0.1, 1, count)
        source = points * np.abs(shape) + 500
        target = 2 * Rotation.random(rng=rng).apply(points * shape + 1e-3 * rng.normal(size=(count, 3)))
        centred = [each - np.average(each, 0, weights) for each in (target, source)]
        expected = Rotation.align_vectors(*centred, weights)[0].as_matrix()
        for fit in (fit_rigid(source, target, weights), fit_similarity(source, target, weights)):
            np.testing.assert_allclose(fit.rotation, expected, atol=1e-6)
            np.testing.assert_allclose(np.average(fit(source) - target, 0, weights), 0, atol=1e-8)
        assert fit.scale == pytest.approx(2, rel=0.2) or shape[2] < 0


def test_closest_within_a_reach_is_the_locators_closest():
    mesh, rng = make_face(spacing=3)[0], np.random.default_rng(0)
    points = rng.normal(rng.choice(mesh.vertices, 32), 5)
    hits, found = SurfaceLocator(mesh).closest(points), closest_within(mesh.vertices, mesh.faces, points, 4.0)
    assert 5 < np.sum(hits.distances < 4) < 30
    np.testing.assert_allclose(found, np.where(hits.distances[:, None] < 4, hits.points, np.nan), atol=1e-9)

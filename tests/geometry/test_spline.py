import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from facelab.core.errors import LandmarkError
from facelab.core.geometry.spline import ThinPlateSpline

RNG = np.random.default_rng(0)
SOURCE = RNG.normal(size=(94, 3)) * 40 + [0, 0, -1200]
TARGET = SOURCE + RNG.normal(size=(94, 3)) * 3
POINTS = RNG.normal(size=(5000, 3)) * 60 + [0, 0, -1200]


@pytest.mark.parametrize("smoothing", [0.0, 2.0, np.linspace(0, 5, 94)])
def test_agrees_with_scipy(smoothing):
    expected = RBFInterpolator(SOURCE, TARGET, kernel="linear", degree=1, smoothing=smoothing)(POINTS)
    np.testing.assert_allclose(ThinPlateSpline.fit(SOURCE, TARGET, smoothing)(POINTS), expected, atol=1e-7)


def test_a_rounded_kernel_is_scipys_multiquadric():
    expected = RBFInterpolator(SOURCE, TARGET, kernel="multiquadric", epsilon=1 / 5, degree=1)(POINTS)
    np.testing.assert_allclose(ThinPlateSpline.fit(SOURCE, TARGET, rounding=5)(POINTS), expected, atol=1e-6)


def test_an_affine_map_needs_no_bending():
    matrix = np.eye(3) + 0.2 * np.arange(9).reshape(3, 3)
    spline = ThinPlateSpline.fit(SOURCE, SOURCE @ matrix + 7)
    assert np.abs(spline.weights).max() < 1e-9
    np.testing.assert_allclose(spline(POINTS), POINTS @ matrix + 7, atol=1e-6)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (SOURCE * [1, 1, 0], "one plane"),
        (SOURCE[:3], "one plane"),
        (np.vstack([SOURCE, SOURCE[:1]]), "same spot"),
        (np.vstack([SOURCE, [np.nan] * 3]), "no position"),
    ],
)
def test_landmarks_that_fix_no_spline_are_refused(source, cause):
    with pytest.raises(LandmarkError, match=cause):
        ThinPlateSpline.fit(source, source + 1)

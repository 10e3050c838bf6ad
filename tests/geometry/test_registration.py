import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from facelab.core.geometry.depth import DepthMap, Grid, face_depth, smooth
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.registration import register, shape_of
from facelab.core.geometry.transform import Transform, rotation

POSE = Transform(rotation(5, -4, 3), np.array([3.0, -2, 4]))
PLACES = Grid(-40, -40, 5, 17, 17).points().reshape(-1, 2) + 0.3


def height(places):
    x, y = np.moveaxis(places, -1, 0)
    return 15 * np.exp(-(x**2) / 300 - y**2 / 700) + 3 * np.sin(x / 11) * np.cos(y / 9) - x**2 / 200


def on_surface(places):
    return np.column_stack([places, height(places)])


@pytest.fixture(scope="module")
def hills():
    grid = Grid(-60, -60, 0.8, 151, 151)
    return DepthMap(height(grid.points()), np.ones((151, 151), bool), grid).mesh()


@pytest.fixture(scope="module")
def target(hills):
    return face_depth(hills, Transform(), smoothing=0)


@pytest.mark.parametrize("winding", [1, -1])
def test_spikes_are_removed_and_holes_bridged(hills, winding):
    vertices = hills.vertices.copy()
    vertices[np.random.default_rng(0).choice(np.flatnonzero(np.abs(vertices).max(1) < 45), 20), 2] += 8
    holed = Mesh(vertices, hills.faces[:, ::winding]).select(
        (np.hypot(vertices[:, 0] - 30, vertices[:, 1]) > 3)[hills.faces].all(1)
    )[0]
    depth = face_depth(Mesh(POSE(holed.vertices), holed.faces), POSE.inverse(), smoothing=0)
    places = Grid(-45, -45, 1, 91, 91).points().reshape(-1, 2)
    assert np.abs(depth.sample(places, filled=True)[:, 2] - height(places)).max() < 0.4
    assert np.isnan(depth.sample(np.array([[30.0, 0], [70, 0], [500, 0]]))[:, 2]).all()


def test_smoothing_is_a_gaussian():
    image = np.random.default_rng(0).normal(size=(40, 50)).astype(np.float32)
    expected = gaussian_filter(image, 2, radius=5)
    np.testing.assert_allclose(smooth(image, 2)[5:-5, 5:-5], expected[5:-5, 5:-5], atol=1e-5)


def test_a_rigid_fit_recovers_the_pose_despite_outliers_and_missing_points(target):
    points = on_surface(PLACES)
    points[::12, 2] += 15
    points[5] = np.nan
    fit = register(shape_of(POSE.inverse()(points)), target)
    np.testing.assert_allclose(fit.pose.matrix, POSE.matrix, atol=0.05)
    assert np.isnan(fit.residuals[5])
    assert (fit.residuals[::12] > 5).all()


def test_a_deformable_fit_recovers_pose_size_and_weights(target):
    rng = np.random.default_rng(1)
    basis = np.cos(rng.normal(0, 0.1, (5, 2)) @ PLACES.T)[:, :, None] * rng.normal([0, 0, 1], 0.3, (5, 1, 3))
    weights, pose = np.array([1.5, -0.7, 0.3, 2, -1]), Transform(POSE.rotation, POSE.translation, 1.04)
    rest = pose.inverse()(on_surface(PLACES)) - np.tensordot(weights, basis, 1)
    fit = register(shape_of(rest, basis)._replace(size_stiffness=1.0), target)
    np.testing.assert_allclose(fit.weights, weights, atol=0.03)
    np.testing.assert_allclose(fit.pose.matrix, pose.matrix, atol=0.05)
    assert fit.rms < 0.03


def test_points_off_the_surface_have_no_distance(target):
    fit = register(shape_of(on_surface(PLACES + 900)), target)
    assert np.isnan(fit.rms)
    np.testing.assert_allclose(fit.pose.matrix, np.eye(4))

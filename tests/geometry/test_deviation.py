import numpy as np
import pytest

from facelab.core.geometry.depth import DepthMap, Grid
from facelab.core.geometry.deviation import Deviation, SurfaceDistance, section, vertex_areas
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform


@pytest.fixture(scope="module")
def cap():
    """Part of a sphere of radius 60 about the origin, with a hole of radius 5 at x = 20."""
    grid = Grid(-35, -35, 1, 71, 71)
    places = grid.points()
    depth = np.sqrt(60**2 - (places**2).sum(2))
    depth[np.linalg.norm(places - [20, 0], axis=2) < 5] = np.nan
    return DepthMap(depth, np.isfinite(depth), grid).mesh()


@pytest.mark.parametrize("winding", [1, -1])
def test_distances_are_signed_by_the_outside_and_absent_beyond_the_surface(cap, winding):
    distance_to = SurfaceDistance(SurfaceLocator(Mesh(cap.vertices, cap.faces[:, ::winding])), Transform())
    direction = np.array([-0.36, 0.48, 0.8])
    found = distance_to(np.array([58 * direction, 63 * direction, [20, 0, 56.6], [45, 0, 40], [0, 0, 100]]))
    np.testing.assert_allclose(found, [2, -3, np.nan, np.nan, np.nan], atol=0.02)


def test_a_section_of_a_sphere_is_an_arc(cap):
    cut = section(cap, 0, -10.5)
    assert np.allclose(cut[..., 0], -10.5)
    radius = np.sqrt(60**2 - 10.5**2)
    length = np.linalg.norm(cut[:, 0] - cut[:, 1], axis=1).sum()
    assert length == pytest.approx(2 * radius * np.arcsin(35 / radius), rel=1e-3)
    assert section(cap, 1, 99).shape == (0, 2, 3)


def test_figures_are_weighted_by_area():
    assert vertex_areas(Mesh(np.array([[0, 0, 0], [2, 0, 0], [0, 3, 0]]), np.array([[0, 1, 2]]))).tolist() == [1, 1, 1]
    found = Deviation.of(np.array([1, -3, np.nan]), np.array([3.0, 1, 4]))
    assert found == Deviation(
        mean=0, mean_absolute=1.5, rms=np.sqrt(3), percentile_95=3, covered=0.5, least=-3, greatest=1
    )
    assert Deviation.of(np.array([np.nan]), np.ones(1)) is None

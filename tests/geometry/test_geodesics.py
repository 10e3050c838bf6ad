import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygeodesic.geodesic import PyGeodesicAlgorithmExact
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull

from facelab.core.errors import LandmarkError
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Mesh, triangle_areas
from facelab.core.geometry.repair import connected_pieces, repair
from facelab.core.template.topology import adjacency


def sphere(count, radius=50.0):
    """Its faces are wound either way, as a hull gives them."""
    heights, turns = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    rings = np.sqrt(1 - heights**2)
    points = radius * np.column_stack([rings * np.cos(turns), rings * np.sin(turns), heights])
    return Mesh(points, ConvexHull(points).simplices)


def sheet(side, height=lambda x, y: 0 * x, size=80.0):
    y, x = np.indices((side, side)) * size / (side - 1)
    index = np.arange(side * side).reshape(side, side)
    a, b, c, d = (corner.ravel() for corner in (index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]))
    return Mesh(np.dstack([x, y, height(x, y)]).reshape(-1, 3), np.r_[np.c_[a, b, c], np.c_[a, c, d]])


def without(mesh, removed):
    return Mesh(mesh.vertices, mesh.faces[~removed(*mesh.vertices[mesh.faces].mean(1).T[:2])])


@pytest.mark.parametrize("count", [6000, 30_000, 130_000])  # the densest is searched along a guide
def test_paths_on_a_sphere_are_great_circles(count):
    surface = GeodesicSurface(sphere(count))
    for ends in np.random.default_rng(1).normal(size=(5, 2, 3)):
        ends /= np.linalg.norm(ends, axis=1, keepdims=True)
        path = surface.path(*(50 * ends))
        assert path.length == pytest.approx(50 * np.arccos(ends[0] @ ends[1]), rel=0.002)
        assert not path.crosses_hole
        assert surface.locator.closest(path.at(np.linspace(0, 1, 50))).distances.max() < 1e-6
        assert surface.path(*(50 * ends[::-1]), quick=True).length == pytest.approx(path.length, rel=0.02)


@pytest.mark.parametrize("side", [60, 165])
def test_lengths_agree_with_an_exact_solver_round_a_noisy_spiked_nose(side):
    rng = np.random.default_rng(side)

    def nose(x, y):
        noise = rng.normal(0, 15 / side, x.shape) + 8 * (rng.random(x.shape) < 0.003)
        return 25 * np.exp(-((x - 40) ** 2) / 120 - (y - 40) ** 2 / 300) + noise

    mesh = sheet(side, nose)
    surface, exact = GeodesicSurface(mesh), PyGeodesicAlgorithmExact(mesh.vertices, mesh.faces)
    start, goals = side * (side // 2) + side // 8, rng.integers(len(mesh.vertices), size=12)
    lengths = exact.geodesicDistances(np.array([start]), goals)[0]
    found = [surface.path(mesh.vertices[start], mesh.vertices[goal]).length for goal in goals]
    np.testing.assert_allclose(found, lengths, rtol=0.003)


def test_a_path_crosses_a_hole_and_says_so():
    mesh = without(sheet(50), lambda x, y: (np.hypot(x - 40, y - 40) < 14) & (np.hypot(x - 47, y - 40) > 9))
    surface = GeodesicSurface(mesh)
    across, beside = surface.path([5, 41, 0], [75, 38, 0]), surface.path([5, 10, 0], [75, 7, 0])
    assert across.length == pytest.approx(beside.length, rel=0.002)
    assert across.crosses_hole and not beside.crosses_hole
    assert surface.path([31, 40, 0], [31, 75, 0]).length == pytest.approx(35, rel=0.002)
    points, shown = surface.settle(np.array([[31, 40, 1], [10, 10, 1], [10, 10, 30.0]]))
    assert shown.tolist() == [False, True, False]
    np.testing.assert_allclose(points[:, 2], [0, 0, 30], atol=1e-9)


def test_fins_doubled_faces_and_fragments_change_nothing():
    mesh = sheet(40)
    count, finned = len(mesh.vertices), mesh.faces[::7]
    tips = mesh.vertices[finned[:, 0]] + [0, 0, 3]
    fins = np.column_stack([finned[:, :2], count + 3 + np.arange(len(finned))])
    fragment = [[5, 5, 0.1], [6, 5, 0.1], [5, 6, 0.1]]
    faces = [mesh.faces, mesh.faces[:, ::-1], fins, [[0, 0, 1]], [count + np.arange(3)]]
    surface = GeodesicSurface(Mesh(np.vstack([mesh.vertices, fragment, tips]), np.vstack(faces)))
    assert surface.path([5.2, 5.2, 0.1], [70.2, 47.2, 0]).length == pytest.approx(np.hypot(65, 42), rel=0.002)


def test_separate_pieces_are_joined_straight():
    path = GeodesicSurface(without(sheet(30), lambda x, y: np.abs(x - 40) < 5)).path([10, 10, 0], [70, 10, 0])
    assert path.crosses_hole and path.length == pytest.approx(60)


def test_a_fine_crack_in_a_dense_scan_is_bridged_along_the_surface():
    mesh = without(sheet(170, lambda x, y: np.sqrt(60**2 - (x - 40) ** 2)), lambda x, y: np.abs(x - 41.9) < 0.2)
    path = GeodesicSurface(mesh).path([10, 10, np.sqrt(2700)], [70, 10, np.sqrt(2700)])
    assert len(np.unique(connected_pieces(mesh.faces, len(mesh.vertices)))) == 2
    assert path.length == pytest.approx(60 * np.pi / 3, rel=0.01)


def test_a_scan_too_dense_to_walk_is_thinned_and_points_return_to_it():
    mesh = sheet(510, lambda x, y: np.sqrt(60**2 - (x - 40) ** 2))
    surface = GeodesicSurface(mesh)
    path = surface.path([10, 10, np.sqrt(2700)], [70, 60, np.sqrt(2700)])
    assert path.length == pytest.approx(np.hypot(60 * np.pi / 3, 50), rel=0.002)
    points, shown = surface.settle(path.at(np.linspace(0, 1, 9)))
    assert shown.all() and surface.locator.closest(points).distances.max() < 1e-9


def test_an_unplaced_end_is_refused():
    with pytest.raises(LandmarkError, match="no position"):
        GeodesicSurface(sheet(5)).path([0, 0, 0], [np.nan] * 3)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 300))
def test_any_soup_of_triangles_gives_a_finite_path(seed, count):
    rng = np.random.default_rng(seed)
    vertices = rng.integers(4, size=(30, 3)) * 10.0  # many coincide or line up
    ends = rng.random((2, 3)) * 30
    path = GeodesicSurface(Mesh(vertices, np.vstack([[0, 1, 2], rng.integers(30, size=(count, 3))]))).path(*ends)
    assert np.linalg.norm(ends[1] - ends[0]) - 6 <= path.length < np.inf


def test_holes_that_touch_are_each_closed():
    whole = sheet(20, size=19.0)
    mesh = without(whole, lambda x, y: (np.abs(x - 8) < 2) & (np.abs(y - 8) < 2) | (np.hypot(x - 11, y - 11) < 0.99))
    surface = repair(mesh)
    assert surface.first_patch == len(mesh.faces) < len(whole.faces)
    assert triangle_areas(surface.mesh.vertices, surface.mesh.faces).sum() == pytest.approx(19**2)
    assert surface.rim.sum() == 4 * 19


def test_a_search_that_outgrows_its_room_starts_again():
    """Every route between a sphere's poles is as short, so the search covers all of it."""
    path = GeodesicSurface(sphere(20_000)).path([0, 0, 50], [0, 0, -50])
    assert path.length == pytest.approx(50 * np.pi, rel=0.002)


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_pieces_are_scipys_connected_components(seed, count):
    faces = np.random.default_rng(seed).integers(60, size=(count, 3), dtype=np.int32)
    theirs = connected_components(adjacency(faces, 60))[1]
    assert (connected_pieces(faces, 60) == np.unique(theirs, return_index=True)[1][theirs]).all()

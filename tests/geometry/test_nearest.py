import numpy as np
import trimesh

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator


def test_closest_points_agree_with_trying_every_triangle():
    rng = np.random.default_rng(0)
    mesh = Mesh(rng.normal(size=(90, 3)) * 10, [rng.choice(90, 3, replace=False) for _ in range(70)])
    points = rng.normal(size=(60, 3)) * 15
    hits = SurfaceLocator(mesh).closest(points)
    triangles = mesh.vertices[mesh.faces]
    expected = [
        np.linalg.norm(trimesh.triangles.closest_point(triangles, np.tile(point, (70, 1))) - point, axis=1).min()
        for point in points
    ]
    np.testing.assert_allclose(hits.distances, expected, atol=1e-8)
    np.testing.assert_allclose(np.linalg.norm(hits.points - points, axis=1), expected, atol=1e-8)


def test_rays_meet_the_near_side_of_a_sphere_or_miss():
    sphere = trimesh.creation.icosphere(4, radius=10)
    hits = SurfaceLocator(Mesh(sphere.vertices, sphere.faces)).cast([[0, 0, 50], [6, 0, 50], [11, 0, 50]], [0, 0, -2])
    np.testing.assert_allclose(hits.points[:2], [[0, 0, 10], [6, 0, 8]], atol=0.02)
    np.testing.assert_allclose(hits.distances, [40, 42, np.inf], atol=0.02)
    assert hits.faces[2] == -1

import numpy as np
import pytest
from scipy.spatial import KDTree

from facelab.core.evaluation.yaw import estimate_yaw
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.labels import MANUAL
from facelab.core.simulation.degradations import HOLE_RADIUS, degrade
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import head_pose, range_scan

FILE_AXES = Transform(rotation(70, -130, 25), np.array([30.0, -900, 12]))


def scanned(yaw):
    """A range scan in a file whose axes say nothing of the scanner, and the way to its face frame."""
    pose = head_pose(yaw)
    mesh, _ = range_scan(make_face(3, spacing=3)[0], pose=pose)
    return mesh.with_vertices(FILE_AXES(mesh.vertices)), (FILE_AXES @ pose).inverse()


def degraded(name):
    mesh, frame = scanned(25)
    landmarks = frame.inverse()(make_face(3, spacing=3)[2].positions(MANUAL))
    return mesh, degrade(mesh, frame, landmarks, name, np.random.default_rng(0))


@pytest.mark.parametrize("yaw", [-45, 0, 20])
def test_yaw_is_found_whatever_the_axes_and_winding(yaw):
    mesh, frame = scanned(yaw)
    assert estimate_yaw(Mesh(mesh.vertices, mesh.faces[:, ::-1]), frame) == pytest.approx(yaw, abs=1)


def test_a_whole_head_counts_as_frontal():
    assert abs(estimate_yaw(make_face(3, spacing=3)[0], Transform())) < 10


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_decimation_keeps_that_share_of_the_vertices_in_place_and_all_of_the_surface(factor):
    mesh, fewer = degraded(f"decimation-{factor}")
    assert len(mesh.vertices) / len(fewer.vertices) == pytest.approx(factor, rel=0.05)
    assert KDTree(mesh.vertices).query(fewer.vertices)[0].max() < 1e-9
    assert len(fewer.faces) > 1.8 * len(fewer.vertices)


def test_noise_lies_along_the_line_of_sight():
    mesh, noisy = degraded("noise-0.4")
    moved = (noisy.vertices - mesh.vertices) @ FILE_AXES.rotation
    assert moved.std(0) == pytest.approx([0, 0, 0.4], abs=0.01)


def test_each_hole_takes_a_disc():
    mesh, holed = degraded("holes-3")
    lost = mesh.vertices[KDTree(holed.vertices).query(mesh.vertices)[0] > 1e-9]
    holes = 0
    while len(lost):
        lost, holes = lost[np.linalg.norm(lost - lost[0], axis=1) > 2.3 * HOLE_RADIUS], holes + 1
    assert holes == 3


def test_a_cover_hides_what_lies_behind_it_and_leaves_the_rest():
    (mesh, masked), frame = degraded("cover-mask"), scanned(25)[1]
    kept = KDTree(masked.vertices).query(mesh.vertices)[0] < 1e-9
    x, y, _ = frame(mesh.vertices).T
    assert kept[y > 35].all()
    assert not kept[(np.abs(x) < 15) & (np.abs(y + 65) < 5)].any()
    assert (KDTree(mesh.vertices).query(masked.vertices)[0] > 1).sum() > 500


def test_half_a_face_is_the_side_that_the_scanner_saw():
    (mesh, half), frame = degraded("half-face"), scanned(25)[1]
    whole, left = (frame(each.vertices)[:, 0] for each in (mesh, half))
    assert (left.min(), left.max()) == pytest.approx((whole.min(), 15), abs=1.5)


def test_a_depth_camera_sees_the_same_face_more_noisily():
    mesh, rescanned = degraded("depth-camera")
    assert 0.5 < np.median(KDTree(rescanned.vertices).query(mesh.vertices)[0]) < 3

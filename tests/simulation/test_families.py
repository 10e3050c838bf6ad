import numpy as np
import pytest

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL
from facelab.core.simulation.families import ICT, _catmull_clark
from facelab.core.simulation.heads import Person
from facelab.core.simulation.scenes import random_head, random_scan
from facelab.core.simulation.sensors import SENSORS


@pytest.fixture
def ict(shared):
    return ICT.load(shared / "data/ict_face_model.npz")


def test_subdividing_a_cube_gives_catmull_and_clarks_points():
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    matrix, faces = _catmull_clark(quads)
    smooth = Mesh(matrix @ corners, faces)
    assert smooth.vertices[:8] == pytest.approx(corners * 5 / 9)
    assert np.sort(np.abs(smooth.vertices[8:20]), 1) == pytest.approx(np.tile([0, 0.75, 0.75], (12, 1)))
    assert ((smooth.vertex_normals * smooth.vertices).sum(1) > 0).all()


def test_a_head_lies_in_the_face_frame_and_an_open_jaw_leaves_the_eyes(ict):
    person = Person(ict, np.random.default_rng(0))
    neutral, gaping = person.head(), person.head({"jawOpen": 1})
    assert np.abs(neutral.landmarks - average_landmarks().positions(MANUAL)).mean() < 4
    assert neutral.at("chin")[1] - gaping.at("chin")[1] > 10
    assert np.abs(neutral.eyes - gaping.eyes).max() < 2


@pytest.mark.parametrize("sensor", SENSORS)
def test_a_scans_skin_lies_on_the_posed_head(ict, sensor):
    rng = np.random.default_rng(1)
    head = random_head(ict, rng)
    scan = random_scan(head, rng, sensor)
    skin = scan.pose.inverse()(scan.mesh.vertices[~scan.not_skin][::50])
    assert scan.pose.scale == pytest.approx(1)
    assert scan.landmarks == pytest.approx(scan.pose(head.landmarks))
    assert np.median(SurfaceLocator(head.mesh).closest(skin).distances) < 2.5

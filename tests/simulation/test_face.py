from itertools import combinations

import numpy as np
import pytest

from facelab.core.errors import FaceLabError
from facelab.core.geometry.deviation import on_face
from facelab.core.geometry.mesh import triangle_areas
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import fit_rigid
from facelab.core.landmarks.frame import average_landmarks
from facelab.core.landmarks.labels import MANUAL, STABLE
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan
from facelab.core.simulation.variation import EXPRESSIONS


def apart(landmarks, first, second):
    return np.linalg.norm(np.subtract(*landmarks.positions([first, second])))


@pytest.mark.parametrize("spacing", [1.0, 3.0])
def test_the_average_face_is_symmetric_and_has_average_landmarks(spacing):
    mesh, _, landmarks = make_face(spacing=spacing)
    assert np.abs(landmarks.positions(MANUAL) - average_landmarks().positions(MANUAL)).max() < 2.5
    assert SurfaceLocator(mesh).closest(mesh.vertices[::7] * [-1, 1, 1]).distances.max() < 1e-6
    tip = mesh.vertices[:, 2].argmax()
    assert np.linalg.norm(mesh.vertices[tip]) < 2.5
    assert mesh.vertex_normals[tip, 2] > 0.9


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_every_expression_is_a_sound_mesh_that_carries_its_landmarks(expression):
    mesh, appearance, landmarks = make_face(4, expression, spacing=2.5)
    neutral, _, at_rest = make_face(4, spacing=2.5)
    assert np.array_equal(mesh.faces, neutral.faces)
    assert triangle_areas(mesh.vertices, mesh.faces).min() > 1e-4
    assert appearance.vertex_colours.shape == mesh.vertices.shape
    assert SurfaceLocator(mesh).closest(landmarks.positions(MANUAL)).distances.max() < 1e-6
    assert np.abs(landmarks.positions(STABLE) - at_rest.positions(STABLE)).max() < 4
    assert expression == "neutral" or np.abs(mesh.vertices - neutral.vertices).max() > 3


def test_a_smile_widens_the_mouth_and_surprise_opens_it():
    neutral, smile, surprise = (make_face(None, name, spacing=2.5)[2] for name in ("neutral", "smile", "surprise"))
    assert apart(smile, "mouth_left", "mouth_right") > apart(neutral, "mouth_left", "mouth_right") + 8
    assert apart(surprise, "lip_upper_3", "lip_lower_3") > apart(neutral, "lip_upper_3", "lip_lower_3") + 10


def test_people_differ_far_more_than_one_person_does_between_sittings():
    face = on_face(make_face(spacing=3)[0].vertices)

    def difference(first, second):
        first, second = first.vertices[face], second.vertices[face]
        return np.linalg.norm(fit_rigid(first, second)(first) - second, axis=1).mean()

    people = [make_face(seed, spacing=3)[0] for seed in range(8)]
    assert min(difference(*pair) for pair in combinations(people, 2)) > 1.5
    assert 0.1 < difference(people[0], make_face(0, spacing=3, sitting=1)[0]) < 0.8
    assert np.array_equal(people[0].vertices, make_face(0, spacing=3)[0].vertices)


def test_an_unknown_expression_is_refused_with_the_known_ones():
    with pytest.raises(FaceLabError, match="smile"):
        make_face(expression="bored")


def test_a_scan_lies_on_the_turned_head_and_lacks_its_far_side():
    mesh, appearance, _ = make_face(2, spacing=2.5)
    pose = head_pose(40, 5, -5)
    scan, colours = range_scan(mesh, appearance, pose=pose, scanner=Scanner(2.0, noise=0, spikes=0, holes=0))
    points = pose.inverse()(scan.vertices)
    hits = SurfaceLocator(mesh).closest(points)
    assert hits.distances.max() < 1e-3
    expected = np.einsum("nc,nck->nk", hits.barycentric, appearance.vertex_colours[mesh.faces[hits.faces]])
    assert np.percentile(np.abs(colours.vertex_colours - expected), 99) <= 1
    front = points[points[:, 2] > -90]
    assert (front[:, 0] < -55).sum() > 5 * (front[:, 0] > 55).sum()


def test_a_scan_has_the_defects_asked_for():
    mesh = make_face(spacing=2.5)[0]
    clean, noisy, holed = (
        range_scan(mesh, scanner=Scanner(2.0, noise, 0, holes))[0] for noise, holes in ((0, 0), (0.5, 0), (0, 8))
    )
    heights = dict(zip(map(tuple, clean.vertices[:, :2]), clean.vertices[:, 2], strict=True))
    errors = [z - heights[x, y] for x, y, z in noisy.vertices if (x, y) in heights]
    assert np.std(errors) == pytest.approx(0.5, rel=0.05)
    assert len(holed.vertices) < len(clean.vertices) - 30

import numpy as np
import pytest

from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Mesh, triangle_areas
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.geometry.walking import SurfaceWalker
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.landmarks.schemes import built_in_scheme
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.simulation.face import make_face
from facelab.core.template.detail import folds, unfold
from facelab.core.template.fit import TemplateFit, fit_template
from facelab.core.template.model import face_template
from facelab.core.template.topology import border_edges, edges_of

FACE = face_template().regions["face"]


def proposed(landmarks, move=Transform()):  # noqa: B008
    return LandmarkSet(
        {each: Landmark.at(move(landmarks.positions([each])[0]), Source.DETECTED, 1.5) for each in MANUAL}
    )


@pytest.fixture(scope="module")
def face():
    mesh, _, landmarks = make_face(3)
    return mesh, proposed(landmarks), fit_template(mesh, proposed(landmarks))


def gaps(mesh, points):
    return SurfaceLocator(mesh).closest(points).distances


def test_the_template_is_one_symmetric_surface_with_a_slit_for_the_mouth():
    template = face_template()
    edges = edges_of(template.faces)
    assert len(np.unique(edges, axis=0)) == len(edges)
    assert len(template.mean) - (len(edges) + len(border_edges(template.faces))) // 2 + len(template.faces) == 0
    np.testing.assert_allclose(template.mean[template.mirror] * (-1, 1, 1), template.mean, atol=1e-4)
    assert set(template.landmarks) == {*MANUAL, *built_in_scheme("clinical").labels}
    assert all(
        template.mirror[vertex] == template.landmarks[mirrored(label)] for label, vertex in template.landmarks.items()
    )
    corners = template.places(template.landmarks).on(template.mesh)
    np.testing.assert_allclose(corners, template.mean[list(template.landmarks.values())])


def test_a_walk_finds_the_closest_points_near_a_surface(face):
    points = face[2].vertices[FACE] + np.random.default_rng(0).normal(0, 1, (FACE.sum(), 3))
    walked = SurfaceWalker(face[0]).closest(points)
    assert np.isclose(walked.distances, gaps(face[0], points)).mean() > 0.95
    np.testing.assert_allclose(np.linalg.norm(walked.points - points, axis=1), walked.distances)


@pytest.mark.parametrize("expression", ["neutral", "surprise", "happy"])
def test_the_fit_lies_on_the_skin_without_folds(expression):
    mesh, _, landmarks = make_face(5, expression)
    fit = fit_template(mesh, proposed(landmarks))
    assert not fit.poor
    assert fit.seen[FACE].mean() > 0.9
    assert gaps(mesh, fit.vertices[fit.seen]).mean() < 0.05
    assert not len(folds(face_template(), fit.pose.inverse()(fit.vertices)))


def test_a_collapsed_triangle_is_opened_again():
    template = face_template()
    vertices, corners = template.mean.copy(), template.faces[template.places(["glabella"]).triangles[0]]
    vertices[corners] = vertices[corners].mean(0)
    assert triangle_areas(unfold(template, vertices, np.empty(0, int)), template.faces).min() > 1e-4


def test_pose_size_and_winding_do_not_matter(face):
    mesh, landmarks, fit = face
    move = Transform(rotation(130, -40, 75), np.array([40, -300, 900.0]), 0.7)
    moved = fit_template(Mesh(move(mesh.vertices), mesh.faces[:, ::-1]), proposed(landmarks, move))
    assert np.linalg.norm(moved.vertices - move(fit.vertices), axis=1)[FACE].mean() < 0.3


def test_the_fit_passes_through_a_corrected_point_and_takes_its_surroundings_along(face):
    mesh, landmarks, fit = face
    template = face_template()
    vertex = template.landmarks["chin"]
    wanted = SurfaceLocator(mesh).closest(fit.vertices[vertex] + (5, 0, 0)).points[0]
    after = fit_template(mesh, landmarks.updated({"chin": Landmark.at(wanted)})).vertices
    np.testing.assert_allclose(after[vertex], wanted, atol=1e-3)
    shifts, away = (after - fit.vertices)[:, 0], np.linalg.norm(template.mean - template.mean[vertex], axis=1)
    assert shifts[away < 6].min() > 2.5
    assert np.abs(shifts[FACE & (away > 70)]).mean() < 0.5


def test_a_stray_click_is_named(face):
    mesh, landmarks, _ = face
    assert "chin" in fit_template(mesh, landmarks.updated({"chin": Landmark.at((50, 10, -45))})).problem
    right, left = landmarks.positions(["lip_upper_2", "lip_upper_4"])
    crossed = fit_template(
        mesh, landmarks.updated({"lip_upper_2": Landmark.at(left), "lip_upper_4": Landmark.at(right)})
    )
    assert "lip_upper" in crossed.problem
    assert not len(folds(face_template(), crossed.pose.inverse()(crossed.vertices)))


def test_a_missing_side_is_filled_in(face):
    mesh, landmarks, fit = face
    half = fit_template(mesh.select((mesh.vertices[mesh.faces, 0] < 15).all(1))[0], landmarks)
    missing = FACE & (fit.vertices[:, 0] > 20)
    assert not half.seen[missing].any()
    assert half.seen[FACE & (fit.vertices[:, 0] < 10)].mean() > 0.85
    assert gaps(mesh, half.vertices[missing]).mean() < 2


def bump(mesh, centre, radius):
    return np.exp(-((mesh.vertices[:, :2] - centre) ** 2).sum(1) / (2 * radius**2)) * (mesh.vertices[:, 2] > -80)


@pytest.mark.parametrize(("centre", "radius", "height"), [((40, -12), 11, 9), ((25, 68), 11, 7), ((7, -23), 3, -3.5)])
def test_a_swelling_or_a_cleft_is_followed(face, centre, radius, height):
    mesh, landmarks, _ = face
    weights = bump(mesh, centre, radius)
    changed = mesh.with_vertices(mesh.vertices + np.outer(weights * height, (0, 0, 1)))
    assert gaps(fit_template(changed, landmarks).mesh, changed.vertices[weights > 0.5]).mean() < 0.35


def test_a_cover_is_not_followed(face):
    mesh, landmarks, before = face
    covered = mesh.with_vertices(mesh.vertices + np.outer(bump(mesh, (38, -15), 15) > 0.5, (3, 0, 9)))
    fit = fit_template(covered, landmarks, not_skin=lambda points: gaps(mesh, points) > 1)
    under = FACE & (np.linalg.norm(before.vertices[:, :2] - (38, -15), axis=1) < 11)
    assert fit.seen[under].mean() < 0.1
    assert gaps(mesh, fit.vertices[under]).mean() < 1.5


def test_noise_is_smoothed_away(face):
    mesh, landmarks, _ = face
    noisy = mesh.with_vertices(
        mesh.vertices + np.random.default_rng(0).normal(0, 1.5, (len(mesh.vertices), 1)) * (0, 0, 1)
    )
    fit = fit_template(noisy, landmarks, noise=1.5)
    assert not fit.poor
    assert gaps(mesh, fit.vertices[FACE]).mean() < 0.45


def test_landmarks_far_from_any_surface_are_refused(face):
    with pytest.raises(LandmarkError, match="no skin"):
        fit_template(face[0], proposed(face[1], Transform(translation=np.array([0, 0, 900.0]))))


def test_a_fit_survives_storage_and_carries_values(face):
    mesh, _, fit = face
    again = TemplateFit.from_arrays(fit.to_arrays())
    np.testing.assert_allclose(again.vertices, fit.vertices, atol=1e-3)
    assert (again.seen == fit.seen).all()
    heights = fit.from_scan(mesh.vertices[:, 1], mesh)
    assert np.isnan(heights[~fit.seen]).all()
    assert np.abs(heights - fit.vertices[:, 1])[fit.seen].mean() < 0.05
    back = fit.to_scan(fit.vertices[:, 1], mesh.vertices)
    assert np.nanmedian(np.abs(back - mesh.vertices[:, 1])) < 0.1

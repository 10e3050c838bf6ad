from dataclasses import replace

import numpy as np
import pytest

from facelab.core.errors import FaceLabError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.matching import likelihood, robust
from facelab.core.matching.methods import make_method
from facelab.core.matching.protocol import Face, stacked
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan
from facelab.core.workflows.exchange.scans import load_scan

POSE = Transform(rotation(70, -20, 130), np.array([40.0, -300, 900]))


def clicked(mesh, points, seed=0):
    points = points + np.random.default_rng(seed).normal(0, 1, points.shape)
    return Face(mesh, LandmarkSet.from_positions(MANUAL, points, Source.MANUAL))


def person(seed, expression="neutral", sitting=0):
    mesh, _, landmarks = make_face(seed, expression, spacing=2.5, sitting=sitting)
    return clicked(mesh, landmarks.positions(MANUAL), seed)


def moved(face, pose, vertices=None):
    vertices = face.mesh.vertices if vertices is None else vertices
    return clicked(face.mesh.with_vertices(pose(vertices)), pose(face.landmarks.positions(MANUAL)))


def rescanned(face, yaw, noise=0.3):
    pose = head_pose(yaw, 6) @ face.frame
    mesh, _ = range_scan(face.mesh, pose=pose, scanner=Scanner(1.5, noise, 10, 3))
    return replace(clicked(mesh, pose(face.landmarks.positions(MANUAL))), sized=face.sized)


def indexed(method, faces):
    return method.index(stacked([method.enrol(face) for face in faces]))


def compared(method, probe, faces):
    return method.compare(method.prepare(probe), indexed(method, faces))


def misplacement(fit_pose, pose, face):
    points = face.landmarks.positions(MANUAL)
    return np.linalg.norm(Transform.from_matrix(fit_pose)(points) - pose(points), axis=1).max()


def bulges(points, **options):
    def bulge(x, y):
        return np.exp(-((points[:, 0] - x) ** 2 + (points[:, 1] - y) ** 2) / 120)[:, None] * [0, 0.5, 3]

    return {"brows": np.array([bulge(25, 45), bulge(-25, 45)]), "cheeks": np.array([bulge(38, 8), bulge(-38, 8)])}


@pytest.fixture(scope="module")
def people():
    return [person(seed) for seed in range(6)]


@pytest.mark.parametrize("name", ["rigid", "nose", "robust"])
def test_the_pose_is_recovered(people, name):
    found = compared(make_method(name), moved(people[2], POSE), people)
    assert found.scores.argmin() == 2
    assert misplacement(found.fits["pose"][2], POSE, people[2]) < 0.4


@pytest.mark.parametrize("solver", ["linear", "bfgs"])
def test_lu_jain_recovers_the_expression_its_weights_and_the_pose(people, solver):
    model, vertices = replace(people[0], motions=bulges), people[0].mesh.vertices
    probe = moved(model, POSE, vertices + np.tensordot([1.2, 0.5], bulges(vertices)["cheeks"], 1))
    method = make_method("lu-jain", {"solver": solver, "stiffness": 0, "rounds": 100})
    found = compared(method, probe, [model])
    assert found.expressions[found.fits["expression"][0]] == "cheeks"
    np.testing.assert_allclose(found.fits["weights"][0], [0, 0, 1.2, 0.5], atol=0.03)
    assert misplacement(found.fits["pose"][0], POSE, model) < 0.4
    overlay = method.explain(probe, model, {name: values[0] for name, values in found.fits.items()})
    assert overlay.fitted.distance == pytest.approx(found.scores[0], abs=0.02)
    assert overlay.neutral.distance == pytest.approx(compared(make_method("rigid"), probe, [model]).scores[0], abs=1e-3)
    assert overlay.fitted.distance < overlay.neutral.distance / 3


@pytest.mark.parametrize("expression", ["happy", "surprise", "inflated"])
def test_robust_knows_a_turned_face_under_an_expression(people, expression):
    method, probe = robust.Robust(), rescanned(person(3, expression, sitting=1), 40)
    scores = compared(method, probe, people).scores
    assert scores[3] < method.threshold(0.001, np.delete(scores, 3)) < np.delete(scores, 3).min()
    overlay = method.explain(probe, people[3], {})
    assert overlay.fitted.distance < overlay.neutral.distance
    assert len(overlay.iterations) > 5
    assert sum(overlay.terms.values()) == pytest.approx(robust.log_ratios(scores[3]), abs=1e-3)


def test_a_score_depends_on_its_pair_alone(people):
    method, probe = robust.Robust(), rescanned(people[1], 20)
    alone = [compared(method, probe, [face]).scores[0] for face in people]
    np.testing.assert_allclose(compared(method, probe, people).scores, alone, rtol=1e-5)


def test_likelihood_ratios_are_those_of_the_gaussians():
    rng, count = np.random.default_rng(0), likelihood.COMPARED_MODES

    def scan():
        seen = rng.normal(0, 0.4, (count, 40))
        return likelihood.identity_likelihood(np.linalg.cholesky(seen @ seen.T + np.eye(count)), rng.normal(size=count))

    def evidence(packed):
        precision, linear = np.zeros((count, count)), packed[-count - 1 : -1]
        precision[np.tril_indices(count)] = packed[: -count - 1]
        precision += np.tril(precision, -1).T + np.eye(count)
        return (linear @ np.linalg.solve(precision, linear) - np.linalg.slogdet(precision)[1]) / 2

    probe, gallery = scan(), np.array([scan() for _ in range(70)])
    expected = [evidence(probe + each) - evidence(probe) - evidence(each) for each in gallery]
    np.testing.assert_allclose(likelihood.log_likelihood_ratios(probe, gallery), expected, atol=0.02)


def test_stopping_early_marks_its_pairs_and_keeps_the_match(people):
    probe, narrow = rescanned(people[2], 15), np.array([0.85, 1.05, 1.1])  # these faces are all much alike
    unlike = clicked(
        people[0].mesh.with_vertices(narrow * people[0].mesh.vertices), narrow * people[0].landmarks.positions(MANUAL)
    )
    quick, full = (compared(robust.Robust(early_stop=stop), probe, [*people, unlike]) for stop in (True, False))
    assert quick.stopped[-1]
    assert not quick.stopped[2]
    assert not full.stopped.any()
    np.testing.assert_allclose(quick.scores[~quick.stopped], full.scores[~quick.stopped])


def test_a_shortlist_keeps_the_best_match_and_its_score(people):
    method = robust.Robust()
    rows = np.r_[np.arange(600) % 5, 5, np.arange(100) % 5]
    gallery = {name: values[rows] for name, values in indexed(method, people).items()}
    probe = rescanned(people[5], -30)
    scores = method.search(method.prepare(probe), gallery, 3).scores
    assert scores.argmin() == 600
    assert scores.min() == pytest.approx(compared(method, probe, people[5:]).scores[0], rel=1e-4)


def test_an_estimated_size_hair_and_other_conventions_do_not_hide_a_person(people):
    vertices, marks = people[4].mesh.vertices.copy(), people[4].landmarks.positions(MANUAL)
    vertices[vertices[:, 1] > 50, 2] += 6
    marks[MANUAL.index("nasion")] += [0, -10, 4]
    probe = replace(clicked(Mesh(1.08 * vertices, people[4].mesh.faces[:, ::-1]), 1.08 * marks), sized=False)
    scores = compared(robust.Robust(), probe, people).scores
    assert scores.argmin() == 4
    assert scores[4] < robust.Robust().threshold(1e-4)


def test_children_are_told_apart(people):
    children = [moved(face, Transform(scale=0.72)) for face in people]
    scores = compared(robust.Robust(), rescanned(children[1], 30), children).scores
    assert scores[1] < robust.Robust().threshold(0.001, np.delete(scores, 1)) < np.delete(scores, 1).min()


@pytest.mark.parametrize("name", ["rigid", "robust"])
def test_a_scrap_of_a_face_is_refused(people, name):
    mesh = people[0].mesh
    scrap = mesh.select((np.linalg.norm(mesh.vertices, axis=1) < 14)[mesh.faces].all(1))[0]
    with pytest.raises(FaceLabError, match="too little"):
        make_method(name).prepare(replace(people[0], mesh=scrap))


def test_thresholds_tighten_with_the_rate_and_hold_only_for_the_calibrated_settings():
    thresholds = [robust.Robust().threshold(rate) for rate in (1e-8, 1e-6, 1e-4, 1e-2, 0.5)]
    assert (np.diff(thresholds) > 0).all()
    assert robust.Robust().threshold(1e-4, [0.4] * 9) < thresholds[2] < robust.Robust().threshold(1e-4, [2] * 9)
    assert robust.Robust(tolerance=1.0).threshold(0.001) is None


def test_real_people_are_known_from_copies_and_not_taken_for_each_other(shared):
    files = ["james/james.obj", "lee-perry-smith/Head.obj", "fran/fran_cut.vtk", "facefuns/example.obj"]
    faces, method = [load_scan(shared / "data" / "real" / file).face() for file in files], robust.Robust()
    gallery = indexed(method, faces)
    scores = np.array([method.compare(method.prepare(rescanned(face, 35, 0.5)), gallery).scores for face in faces])
    np.testing.assert_array_equal(scores < method.threshold(0.001), np.eye(4, dtype=bool))

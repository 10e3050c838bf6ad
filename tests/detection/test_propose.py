from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import correlate

from facelab.core.detection.face import read_face
from facelab.core.detection.inference import StoredLayers
from facelab.core.detection.propose import propose_landmarks
from facelab.core.errors import LandmarkError
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.checks import Fault, check_set
from facelab.core.landmarks.labels import ANCHORS, MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, range_scan
from facelab.core.simulation.scenes import scan_head

NOTHING = LandmarkSet()


def errors(proposed, truth):
    return np.linalg.norm(LandmarkSet(proposed).positions(proposed) - truth.positions(proposed), axis=1)


def only(marks, labels):
    return LandmarkSet({label: marks.points[label] for label in labels})


@pytest.fixture(scope="module")
def face():
    mesh, _, marks = make_face(11)
    return mesh, marks


@pytest.mark.parametrize("expression", ["neutral", "smile", "surprise"])
def test_all_twenty_lie_on_the_surface_near_the_truth(expression):
    mesh, _, marks = make_face(12, expression)
    scan = range_scan(mesh)[0]
    proposed = propose_landmarks(scan, None, NOTHING)
    shown = [label for label, point in proposed.items() if point.source == Source.DETECTED]
    assert tuple(proposed) == MANUAL
    assert len(shown) >= 18
    assert errors(proposed, marks).mean() < 2.8
    assert SurfaceLocator(scan).closest(LandmarkSet(proposed).positions(shown)).distances.max() < 1e-6


def test_a_dense_scan_gets_points_on_its_own_surface():
    mesh, _, marks = make_face(12, spacing=0.6)
    rough = mesh.with_vertices(mesh.vertices + np.random.default_rng(0).normal(0, 0.05, mesh.vertices.shape))
    proposed = propose_landmarks(rough, None, NOTHING)
    assert len(rough.faces) > 250_000
    assert errors(proposed, marks).mean() < 2.8
    assert SurfaceLocator(rough).closest(LandmarkSet(proposed).positions(MANUAL)).distances.max() < 1e-6


def test_on_a_noisy_scan_points_stay_within_a_millimetre_of_the_surface(face):
    scan = range_scan(face[0], scanner=Scanner(2, 1.8))[0]
    shown = [
        point.position for point in propose_landmarks(scan, None, NOTHING).values() if point.source == Source.DETECTED
    ]
    assert len(shown) >= 18
    assert 0.1 < SurfaceLocator(scan).closest(np.array(shown)).distances.max() < 1.001


def test_what_the_scan_lacks_is_estimated_and_less_certain(face):
    mesh, marks = face
    cut = mesh.select(mesh.vertices[mesh.faces[:, 0], 1] > marks.positions(["chin"])[0, 1] + 10)[0]
    whole, chinless = (propose_landmarks(scan, None, NOTHING) for scan in (mesh, cut))
    assert [label for label, point in chinless.items() if point.source == Source.ESTIMATED] == ["chin"]
    assert chinless["chin"].uncertainty > 1.3 * whole["chin"].uncertainty
    assert errors({"chin": chinless["chin"]}, marks) < 8


@pytest.mark.parametrize("depth", [-6, 4])
def test_a_point_under_or_over_intact_skin_is_put_on_it(face, depth):
    mesh = face[0]
    found = read_face(mesh, Transform())
    off = replace(found, landmarks=found.landmarks + np.array([0, 0, depth]))
    proposed = propose_landmarks(mesh, off, NOTHING)
    assert {point.source for point in proposed.values()} == {Source.DETECTED}
    assert SurfaceLocator(mesh).closest(LandmarkSet(proposed).positions(MANUAL)).distances.max() < 1e-6


def test_points_behind_a_mask_are_estimated_and_not_put_on_it(head):
    bare, masked = (scan_head(head, np.random.default_rng(2), cover=cover) for cover in (None, "mask"))
    plain, hidden = (propose_landmarks(scan.mesh, None, NOTHING) for scan in (bare, masked))
    assert {hidden[label].source for label in MANUAL[7:]} == {Source.ESTIMATED}
    assert hidden["nasion"].source == Source.DETECTED
    assert hidden["lip_lower_3"].uncertainty > 1.5 * plain["lip_lower_3"].uncertainty


def test_uncertainty_holds_on_a_third_kind_of_head_and_a_scanner_that_training_never_had(head):
    ratios = []
    for seed in range(4):
        scan = scan_head(head, np.random.default_rng(seed), "stripes", yaw=10 * seed)
        proposed = propose_landmarks(scan.mesh, None, NOTHING)
        truth = LandmarkSet.from_positions(MANUAL, scan.landmarks, Source.IMPORTED)
        ratios.extend(errors(proposed, truth) / [point.uncertainty for point in proposed.values()])
    assert np.mean(np.less(ratios, 2)) > 0.9
    assert np.mean(ratios) > 0.4


def test_check_finds_an_estimate_under_skin_but_not_beyond_an_edge_or_behind_a_cover(face):
    mesh, marks = face
    chin = marks.positions(["chin"])[0]
    cut = mesh.select(mesh.vertices[mesh.faces, 1].min(1) > chin[1] + 4)[0]

    def faults(scan, position, chance):
        landmarks = LandmarkSet({"chin": Landmark.at(position, Source.ESTIMATED)})
        return [
            each.fault for each in check_set(landmarks, {}, SurfaceLocator(scan), lambda p: np.full(len(p), chance))
        ]

    assert faults(mesh, chin - (0, 0, 4), 0) == [Fault.OFF_SURFACE]
    assert faults(mesh, chin - (0, 0, 4), 1) == faults(cut, chin, 0) == []


def test_settled_and_skipped_points_are_left_out_and_old_proposals_ignored(face):
    mesh, marks = face
    known = only(marks, ["nasion"]).updated({"chin": Landmark(None)})
    stale = known.updated({"nose_tip": Landmark.at((40, 40, 40), Source.DETECTED)})
    proposed = propose_landmarks(mesh, Transform(), known)
    assert set(proposed) == set(MANUAL) - {"nasion", "chin"}
    assert propose_landmarks(mesh, Transform(), stale) == proposed
    assert propose_landmarks(mesh, None, marks) == {}


def test_a_correction_draws_its_neighbours_and_leaves_the_far_points(face):
    mesh, _ = face
    before = LandmarkSet(propose_landmarks(mesh, Transform(), NOTHING))
    lowered = Landmark.at(before.positions(["lip_lower_3"])[0] - (0, 2, 0))
    after = LandmarkSet(propose_landmarks(mesh, Transform(), LandmarkSet({"lip_lower_3": lowered})))
    near, far = ["lip_lower_2", "lip_lower_4"], ["nasion", "eye_inner_left"]
    assert ((before.positions(near) - after.positions(near))[:, 1] > 0.4).all()
    assert np.abs(before.positions(far) - after.positions(far)).max() < 0.4


def test_confirming_a_point_makes_its_neighbour_surer_and_moving_it_far_less_sure(face):
    before = propose_landmarks(face[0], Transform(), NOTHING)

    def neighbour(drop):
        placed = Landmark.at(np.subtract(before["lip_lower_3"].position, (0, drop, 0)))
        return propose_landmarks(face[0], Transform(), LandmarkSet({"lip_lower_3": placed}))["lip_lower_2"]

    assert neighbour(0).uncertainty < before["lip_lower_2"].uncertainty < neighbour(4).uncertainty


def test_corrections_improve_points_that_the_scan_hides():
    gains = []
    for seed in range(20, 26):
        mesh, _, marks = make_face(seed, "happy", spacing=3)
        upper = mesh.select(mesh.vertices[mesh.faces[:, 0], 1] > -22)[0]
        helped = propose_landmarks(upper, Transform(), only(marks, ["mouth_left", "lip_lower_3"]))
        alone = propose_landmarks(upper, Transform(), NOTHING)
        gains.append(errors(helped, marks).mean() / errors({label: alone[label] for label in helped}, marks).mean())
    assert np.mean(gains) < 0.8


def test_one_stray_click_does_not_drag_the_rest(face):
    mesh, marks = face
    stray = LandmarkSet({"mouth_left": Landmark.at(marks.positions(["eye_outer_right"])[0])})
    assert errors(propose_landmarks(mesh, Transform(), stray), marks).mean() < 2.8


@pytest.mark.parametrize(
    "found", [None, Transform(rotation(170, 40, 0), np.array([0, 90.0, 0]))], ids=["none", "wrong"]
)
def test_three_rough_anchors_stand_in_for_the_search(face, found):
    mesh, marks = face
    clicks = marks.positions(ANCHORS) + np.random.default_rng(0).normal(0, 1.2, (3, 3))
    proposed = propose_landmarks(mesh, found, LandmarkSet.from_positions(ANCHORS, clicks, Source.MANUAL))
    assert errors(proposed, marks).mean() < 2.8


def test_anchors_on_a_blank_surface_give_a_face_shape_and_say_it_is_a_guess(face):
    _, marks = face
    wall = Mesh(np.array([[-99, -120, -70], [99, -120, -70], [0, 200, -70]]), np.array([[0, 1, 2]]))
    proposed = propose_landmarks(wall, None, only(marks, ANCHORS))
    assert errors(proposed, marks).mean() < 12
    assert np.median([point.uncertainty for point in proposed.values()]) > 3


def test_anchors_on_one_line_are_refused(face):
    line = LandmarkSet.from_positions(ANCHORS, np.outer([1, 2, 3], [10, 0, 0]), Source.MANUAL)
    with pytest.raises(LandmarkError, match="one line"):
        propose_landmarks(face[0], None, line)


@pytest.mark.parametrize(("size", "stride", "width"), [(3, 1, 1), (3, 2, 37), (4, 2, 16), (1, 1, 64)])
def test_convolution_against_scipy(size, stride, width):
    rng = np.random.default_rng(0)
    images, kernels, bias = rng.normal(size=(2, 8, 10, 2)), rng.normal(size=(width, size, size, 2)), rng.random(width)
    layers = StoredLayers({"only": kernels.reshape(width, -1).T, "only_bias": bias})
    (found,) = layers.run(lambda layers, images: (layers.conv("only", images, width, size, stride),), images)
    bordered = np.pad(images[1], ((int(size > 1),) * 2, (int(size > 1),) * 2, (0, 0)))
    expected = np.dstack([correlate(bordered, kernel, "valid")[::stride, ::stride] for kernel in kernels]) + bias
    assert found[1] == pytest.approx(np.maximum(expected, 0), abs=1e-5)

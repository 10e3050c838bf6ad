from dataclasses import replace

import numpy as np
import pytest

from facelab.core.errors import LandmarkError
from facelab.core.expression.blend import Blend, Mixer
from facelab.core.expression.folds import strain
from facelab.core.expression.group import MODELLED, Motion
from facelab.core.expression.learning import measure_motion
from facelab.core.expression.library import built_in_library
from facelab.core.expression.model import GENERIC, expression_bases, principal_modes
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.expression.transfer import Target
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Appearance, Mesh, triangle_areas
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.derived import ALL_LABELS, complete
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.landmarks.sets import LandmarkSet, Source
from tests.expression.people import face, posed

TURNED = Transform(rotation(100, -35, 60), np.array([40, 300, -1100.0]))


def prepared(mesh, _, landmarks):
    surface = GeodesicSurface(mesh)
    return surface, complete(surface, landmarks)


@pytest.fixture(scope="module")
def scan():
    mesh, appearance, _ = face(1)
    return mesh, appearance, prepared(*face(1))[1]


def mean_motion(synthesizer, expression):
    return synthesizer.target.transfer(built_in_library().of(expression)).mean(0)


def blocked(result):
    """For rays from the front through the middle of the mouth, whether each meets the skin of the lips."""
    upper, lower, right, left = result.landmarks.positions(["lip_upper_3", "lip_lower_3", "mouth_right", "mouth_left"])
    origins = (upper + lower) / 2 + np.linspace(-0.2, 0.2, 15)[:, None] * (left - right) + [0, 0, 30]
    return SurfaceLocator(result.mesh).cast(origins, np.array([0, 0, -1.0])).distances < 45


def test_a_turn_of_the_head_is_no_motion():
    before, after = measure_motion(*prepared(*face(1)), *prepared(*posed(1, "neutral", TURNED)))
    assert np.linalg.norm(after - before, axis=1).mean() < 0.1


def test_a_subjects_own_motion_gives_back_their_expression(scan):
    real, _, real_landmarks = face(1, "inflated")
    motion = Motion("p1", "inflated", *measure_motion(*prepared(*face(1)), *prepared(*posed(1, "inflated", TURNED))))
    synthesizer = Synthesizer(*scan)
    result = synthesizer.synthesize(synthesizer.target.transfer([motion])[0])
    np.testing.assert_allclose(result.landmarks.positions(MANUAL), real_landmarks.positions(MANUAL), atol=1.2)
    near = real.vertices[np.linalg.norm(real.vertices, axis=1) < 80]
    neutral, synthesized = (SurfaceLocator(mesh).closest(near).distances.mean() for mesh in (scan[0], result.mesh))
    assert synthesized < 0.5 * neutral


def test_motion_is_turned_and_scaled_with_the_target(scan):
    mesh, appearance, landmarks = scan
    child = replace(TURNED, scale=0.7)
    moved = LandmarkSet.from_positions(ALL_LABELS, child(landmarks.positions(ALL_LABELS)), Source.MANUAL)
    first, second = Synthesizer(*scan), Synthesizer(mesh.with_vertices(child(mesh.vertices)), appearance, moved)
    expected, found = (each.synthesize(mean_motion(each, "inflated")).mesh.vertices for each in (first, second))
    np.testing.assert_allclose(found, child(expected), atol=0.6)


def test_the_boundary_holds_the_rest_of_the_head_still(scan):
    vertices = scan[0].vertices
    far = (vertices[:, 2] < -130) | (np.abs(vertices[:, 1] + 12) > 125) | (np.abs(vertices[:, 0]) > 95)
    far |= np.linalg.norm(vertices - [0, -10, -30], axis=1) > 125
    assert far.sum() > 20
    shifts = []
    for boundary in (True, False):
        synthesizer = Synthesizer(*scan, boundary=boundary)
        moved = synthesizer.vertices(mean_motion(synthesizer, "surprise"))[: len(vertices)]
        shifts.append(np.linalg.norm(moved - vertices, axis=1)[far].max())
    assert shifts[0] == 0 and shifts[1] > 2


def test_the_mouth_opens_along_the_split_and_nowhere_else(scan):
    mesh, _, landmarks = scan
    synthesizer, uncut = Synthesizer(*scan), Synthesizer(*scan, split=False)
    result = synthesizer.synthesize(mean_motion(synthesizer, "surprise"))
    assert not blocked(result).any()
    assert blocked(uncut.synthesize(mean_motion(uncut, "surprise"))).all()
    cut = synthesizer.mesh
    assert triangle_areas(cut.vertices, cut.faces).sum() == pytest.approx(
        triangle_areas(mesh.vertices, mesh.faces).sum()
    )
    right, left = landmarks.positions(["mouth_right", "mouth_left"])[:, 0]
    seam = cut.vertices[len(mesh.vertices) :]
    assert right < seam[:, 0].min() < right + 5 and left - 5 < seam[:, 0].max() < left
    lengths = [
        np.linalg.norm(each[cut.faces] - each[np.roll(cut.faces, 1, 1)], axis=2)
        for each in (cut.vertices, result.mesh.vertices)
    ]
    assert (lengths[1] - lengths[0]).max() < 6
    assert len(strain(cut, result.mesh.vertices)[1]) <= 4
    assert SurfaceLocator(result.mesh).closest(result.landmarks.positions(MODELLED)).distances.max() < 0.6


def test_shut_lips_leave_the_triangles_alone(scan):
    synthesizer = Synthesizer(*scan)
    smile = mean_motion(synthesizer, "smile")
    result = synthesizer.synthesize(smile)
    assert np.array_equal(result.mesh.faces, scan[0].faces) and result.interior is None
    assert (result.landmarks.positions(["mouth_left"]) - scan[2].positions(["mouth_left"]))[0, 1] > 3


def test_the_cut_keeps_the_texture_in_place(scan):
    mesh, _, landmarks = scan
    textured = Appearance(None, mesh.vertices[mesh.faces, :2].astype("f4"), np.zeros(len(mesh.faces), "i2"), (b"",))
    synthesizer = Synthesizer(mesh, textured, landmarks)
    cut = synthesizer.mesh
    assert len(cut.faces) == len(synthesizer.appearance.face_texture) > len(mesh.faces)
    np.testing.assert_allclose(synthesizer.appearance.corner_uv, cut.vertices[cut.faces, :2], atol=1e-3)


def test_a_lip_that_hangs_across_the_line_stays_whole(scan):
    _, _, landmarks = scan
    cut = Synthesizer(*scan).mesh
    upper_edge = np.arange(len(scan[0].vertices), len(cut.vertices), 2)
    middle = upper_edge[np.abs(cut.vertices[upper_edge, 0]) < 10]
    vertices = cut.vertices.copy()
    vertices[middle] += [0, -1.5, 1]
    synthesizer = Synthesizer(Mesh(vertices, cut.faces), Appearance(), landmarks)
    assert not (np.abs(synthesizer.mesh.vertices[len(vertices) :, 0]) < 8).any()
    shifts = synthesizer.vertices(mean_motion(synthesizer, "surprise"))[: len(vertices), 1] - vertices[:, 1]
    assert (shifts[middle] - shifts[middle + 1]).min() > 10


def test_stretch_and_folds_of_a_known_map():
    square = Mesh(np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]]), np.array([[0, 1, 2], [0, 2, 3]]))
    stretch, folded = strain(square, square.vertices * [1.5, 1, 1])
    np.testing.assert_allclose(stretch, 50)
    assert not len(folded)
    assert strain(square, np.vstack([square.vertices[:3], [2, 0, 0]]))[1].tolist() == [1]


def test_bases_are_the_synthesized_displacements(scan):
    mesh, _, landmarks = scan
    group, synthesizer = built_in_library(), Synthesizer(*scan)
    assert len(group.expressions) >= 8
    chosen = np.flatnonzero(mesh.vertices[:, 1] > -20)[::40]
    bases = expression_bases(group, landmarks, mesh.vertices[chosen])
    third = synthesizer.vertices(synthesizer.target.transfer(group.of("happy"))[2])
    np.testing.assert_allclose(mesh.vertices[chosen] + bases["happy"][2], third[chosen], atol=1e-3)
    generic = expression_bases(group, landmarks, mesh.vertices[chosen], generic=True)[GENERIC]
    assert generic.shape == (len(group.motions), len(chosen), 3)
    modes = expression_bases(group, landmarks, mesh.vertices[chosen], generic=True, modes=6)[GENERIC].reshape(6, -1)
    _, strengths, directions = np.linalg.svd(generic.reshape(len(generic), -1), full_matrices=False)
    np.testing.assert_allclose(
        np.abs(modes @ directions[:6].T), np.diag(strengths[:6]) / len(generic) ** 0.5, atol=1e-6
    )
    assert len(principal_modes(generic[[0, 0, 1]], 5)) == 2


def test_blends_are_sums_of_the_subjects_motions(scan):
    group, target = built_in_library(), Target.of(scan[2])
    mixer, smiles = Mixer(group, target), target.transfer(group.of("smile"))
    np.testing.assert_allclose(mixer.motion(Blend("smile", 0.5)), smiles.mean(0) / 2)
    np.testing.assert_allclose(mixer.motion(Blend("smile", weights=np.eye(10)[3].tolist())), smiles[3])
    sad = mixer.motion(Blend("sad"))
    np.testing.assert_allclose(mixer.motion(Blend("smile", others={"sad": 0.3})), smiles.mean(0) + 0.3 * sad)
    mode = (mixer.motion(Blend("smile", modes=[1.0])) - smiles.mean(0)).ravel()
    assert (smiles.reshape(10, -1) @ mode / (mode @ mode)).std() == pytest.approx(1)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda points: {"mouth_left": None}, "missing: mouth_left"),
        (lambda points: {"chin": points["nose_tip"]}, "nose_tip and chin lie on the same spot"),
        (lambda points: {"mouth_left": points["mouth_right"], "mouth_right": points["mouth_left"]}, "eft and right"),
        (lambda points: {label: points[mirrored(label)] for label in MANUAL}, "eft and right"),
    ],
)
def test_landmarks_that_no_face_has_are_refused(scan, spoil, cause):
    with pytest.raises(LandmarkError, match=cause):
        Target.of(scan[2].updated(spoil(scan[2].points)))


def test_a_full_head_opens_without_being_cut_at_the_front(shared):
    model = np.load(shared / "data" / "ict_face_model.npz")
    mesh, labels = Mesh(model["mean"], model["faces"]), model["landmark_names"].tolist()
    manual = LandmarkSet.from_positions(labels, mesh.vertices[model["landmark_vertices"]], Source.IMPORTED)
    synthesizer = Synthesizer(mesh, Appearance(), prepared(mesh, None, manual)[1])
    seam = synthesizer.target.frame(synthesizer.mesh.vertices[len(mesh.vertices) :])
    assert (synthesizer.target.mouth.depths(seam[np.abs(seam[:, 0]) < 15]) > 5).all()
    assert not blocked(synthesizer.synthesize(mean_motion(synthesizer, "surprise"))).any()

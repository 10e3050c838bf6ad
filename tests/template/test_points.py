"""Proposing a scheme's points, learning them from examples, and `register`."""

import json

import numpy as np
import pytest

import facelab
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.simulation.face import make_face
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.template.definitions import Meaning, learn
from facelab.core.template.model import face_template
from facelab.core.workflows.annotation import examples
from facelab.core.workflows.annotation.detection import detect, proposals
from facelab.core.workflows.annotation.schemes import set_scheme
from facelab.core.workflows.exchange.registration import register

FACES = {
    f"f{seed}": make_face(seed, expression, spacing=2.0)[0]
    for seed, expression in enumerate(["neutral", "neutral", "neutral", "smile"], 1)
}
OWN = 'extends = "paper"\n[[landmark]]\nlabel = "dimple"\npaired = true\n'


def vertex_near(point):
    """The same spot of skin on all of `FACES`."""
    return np.linalg.norm(make_face(spacing=2.0)[0].vertices - point, axis=1).argmin()


CHEEK, BROW = vertex_near((35, -10, -28)), vertex_near((-30, 60, -25))


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    for name, mesh in FACES.items():
        write_scan(folder / f"{name}.ply", mesh)
    facelab.import_scans(folder / "study.h5", sorted(folder.glob("*.ply")))
    return folder / "study.h5"


@pytest.fixture
def path(imported, tmp_path):
    (tmp_path / "study.h5").write_bytes(imported.read_bytes())
    return tmp_path / "study.h5"


@pytest.fixture
def study(path):
    with Study.open(path, write=True) as opened:
        yield opened


def use_own_scheme(study, extra=""):
    (file := study.project.path.with_name("own.toml")).write_text(OWN + extra)
    set_scheme(study, file)


def place(study, name, label, point, **rater):
    points = study.project.landmarks(study.scan(name).id, **rater).updated({label: Landmark.at(point)})
    study.project.save_landmarks(study.scan(name).id, points, use=False)


def at(study, name, label):
    return study.scan(name).landmarks.positions([label])[0]


def test_all_clinical_points_are_proposed_on_the_skin_and_extremes_are_extreme(study):
    scheme, scan = set_scheme(study, "clinical"), study.scan("f1")
    assert not detect(study, [scan.id]).notes
    points = [scan.landmarks.points[label] for label in scheme.labels]
    assert len(points) == 29
    assert all(0.3 < point.uncertainty < 10 for point in points)
    shown = [point.position for point in points if point.source == Source.DETECTED]
    assert len(shown) >= 27
    assert scan.locator.closest(shown).distances.max() < 1e-3
    upright = scan.template.pose.rotation
    for label, direction in [("alare_left", (1, 0, 0)), ("chin", (0, 0, 1))]:
        offsets = (scan.mesh.vertices - at(study, "f1", label)) @ upright
        near = (np.linalg.norm(offsets, axis=1) < 5) & (scan.mesh.vertex_normals @ upright @ direction > 0.9)
        assert (offsets[near] @ direction).max() < 0.3


def test_a_scan_without_ears_gets_no_tragion(study, tmp_path):
    mesh = FACES["f1"]
    write_scan(tmp_path / "front.ply", mesh.select((mesh.vertices[mesh.faces, 2] > -80).all(1))[0])
    facelab.import_scans(study.project, tmp_path / "front.ply")
    set_scheme(study, "clinical")
    detect(study, [study.scan("front").id])
    points = study.scan("front").landmarks.points
    assert "tragion_left" not in points
    assert points["gonion_left"].source == Source.ESTIMATED


def test_the_default_scheme_fits_no_template(study, monkeypatch):
    monkeypatch.delattr(Scan, "template_through")
    agreed = LandmarkSet(study.scan("f1").detected()).positions(MANUAL) + 0.5
    study.project.save_landmarks(study.scan("f1").id, LandmarkSet.from_positions(MANUAL, agreed, Source.IMPORTED))
    assert len(detect(study).done) == 3


def test_one_example_teaches_a_point_and_its_mirror_partner(study):
    use_own_scheme(study)
    assert "dimple_right, dimple_left" in detect(study).notes[0]
    place(study, "f1", "dimple_left", FACES["f1"].vertices[CHEEK])
    assert not detect(study).notes
    for name in ("f2", "f3", "f4"):
        assert np.linalg.norm(at(study, name, "dimple_left") - FACES[name].vertices[CHEEK]) < 3.5
    assert np.linalg.norm(at(study, "f2", "dimple_right") * (-1, 1, 1) - FACES["f2"].vertices[CHEEK]) < 5
    assert study.scan("f1").landmarks.points["dimple_left"].source == Source.MANUAL


def test_a_point_with_a_place_in_the_scheme_needs_no_example(study):
    use_own_scheme(study, "at = [-35, -10, -28]\n")
    found = proposals(study, study.scan("f2").id, LandmarkSet())
    assert np.linalg.norm(found["dimple_left"].position - FACES["f2"].vertices[CHEEK]) < 6


def test_a_wrong_example_does_little_harm(study):
    use_own_scheme(study)
    for name, vertex in [("f1", BROW), ("f2", CHEEK), ("f4", CHEEK)]:
        place(study, name, "dimple_left", FACES[name].vertices[vertex])
    detect(study)
    assert np.linalg.norm(at(study, "f3", "dimple_left") - FACES["f3"].vertices[CHEEK]) < 3


def test_one_far_example_does_not_move_a_built_in_point_but_two_do():
    built_in, far = Meaning(np.zeros(3), 1.0, built_in=True), np.array([[20.0, 0, 0], [21, 1, 0]])
    assert learn(far[:1], np.ones(1), built_in, 0.3) is built_in
    np.testing.assert_allclose(learn(far, np.ones(2), built_in, 0.3).place, far.mean(0), atol=0.1)
    assert learn(np.array([[0.0, 0, 0], [30, 0, 0]]), np.ones(2)).error(1.0) > 5


def teach_higher_nasion(study, **rater):
    for name in ("f1", "f2"):
        scan = study.scan(name)
        higher = scan.locator.closest(np.add(scan.detected()["nasion"].position, (0, 6, 0))).points[0]
        place(study, name, "nasion", higher, **rater)


def test_corrections_teach_the_other_scans_but_not_their_scores(study):
    scan = study.scan("f3")
    before, key = scan.face().landmarks, scan.face_key()
    teach_higher_nasion(study)
    detect(study)
    assert 3.5 < (at(study, "f3", "nasion") - before.positions(["nasion"])[0])[1] < 8
    assert (scan.face().landmarks, scan.face_key()) == (before, key)


@pytest.mark.parametrize("rater", [{"observer": "B"}, {"sitting": "2"}])
def test_another_observer_or_sitting_teaches_only_itself(study, rater):
    use_own_scheme(study)
    scan = study.scan("f3")
    before = proposals(study, scan.id, LandmarkSet())
    teach_higher_nasion(study, **rater)
    place(study, "f1", "dimple_left", FACES["f1"].vertices[CHEEK], **rater)
    assert proposals(study, scan.id, LandmarkSet()) == before
    assert "dimple_left" in proposals(study, scan.id, LandmarkSet(**rater))


def test_register_writes_corresponded_meshes_in_each_files_frame_and_units(path, tmp_path, cli):
    to_metres = Transform(rotation(40, 10, 90), np.array([0.1, 0.2, -1]), 0.001)
    write_scan(tmp_path / "metres.ply", FACES["f1"].with_vertices(to_metres(FACES["f1"].vertices)))
    facelab.import_scans(path, tmp_path / "metres.ply")
    outcome = cli("register", path, tmp_path / "out", "--json")
    assert outcome.code == 0
    assert [(row["seen"] > 0.9, row["problem"]) for row in json.loads(outcome.out)["scans"]] == [(True, "")] * 5
    one, other = (read_scan(tmp_path / "out" / f"{name}.ply").mesh for name in ("f1", "metres"))
    assert np.array_equal(one.faces, face_template().faces)
    assert np.array_equal(one.faces, other.faces)
    assert np.median(np.linalg.norm(to_metres.inverse()(other.vertices) - one.vertices, axis=1)) < 0.5
    np.testing.assert_allclose(facelab.fitted_template(path, "f1").vertices, one.vertices, atol=1e-3)


def test_register_does_not_write_over_the_scans(path, imported, cli):
    assert "one of the inputs" in cli("register", path, imported.parent).err


def test_register_passes_through_a_point_of_ones_own(study, tmp_path):
    use_own_scheme(study)
    for name in ("f1", "f2"):
        place(study, name, "dimple_left", FACES[name].vertices[CHEEK])
    place(
        study, "f3", "dimple_left", study.scan("f3").locator.closest(FACES["f3"].vertices[CHEEK] + (0, 5, 0)).points[0]
    )
    fits = {name: facelab.fitted_template(study.project, name) for name in ("f1", "f3")}
    carried = fits["f3"].points(fits["f1"].locate(at(study, "f1", "dimple_left")))
    assert np.linalg.norm(carried - at(study, "f3", "dimple_left")) < 0.5


def test_register_keeps_the_vertices_of_ones_own_template(study, tmp_path):
    average = make_face(spacing=2.0)[0]
    own, kept = average.select((np.linalg.norm(average.vertices[average.faces], axis=2) < 85).all(1))
    # With a vertex that no triangle uses, which reading a scan would drop.
    write_scan(tmp_path / "own.obj", Mesh(np.vstack([own.vertices[:1], own.vertices]) / 10 + 5, own.faces + 1))
    (done,) = register(study, tmp_path / "out", [study.scan("f2").id], template=tmp_path / "own.obj").scans
    assert np.array_equal(read_scan(done.file, weld=False).mesh.faces, own.faces + 1)
    written = read_scan(done.file).mesh
    assert np.linalg.norm(written.vertices - FACES["f2"].vertices[kept], axis=1).mean() < 2
    assert SurfaceLocator(FACES["f2"]).closest(written.vertices).distances.mean() < 0.1


def test_a_scan_or_a_template_without_a_face_is_named(study, tmp_path):
    write_scan(tmp_path / "flat.ply", Mesh(200.0 * np.eye(3), np.array([[0, 1, 2]])))
    facelab.import_scans(study.project, tmp_path / "flat.ply")
    result = register(study, None, study.select(["flat", "f1"]))
    assert [each.name for each in result.scans] == ["f1"]
    assert result.failures[0].startswith("flat: No face")
    with pytest.raises(facelab.BadFileError, match="cannot be the template"):
        register(study, tmp_path / "out", template=tmp_path / "flat.ply")


def test_examples_come_from_as_many_subjects_as_possible(study, monkeypatch):
    monkeypatch.setattr(examples, "MOST_EXAMPLES", 2)
    for name, subject in zip(FACES, "aaab", strict=True):
        study.project.update_scan(study.scan(name).id, subject=subject)
        place(study, name, "dimple_left", FACES[name].vertices[CHEEK])
    assert list(examples.find_examples(study, ["dimple_left"], "default", "1")) == study.select(["f1", "f4"])

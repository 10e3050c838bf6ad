import json

import numpy as np
import pytest

import facelab
from facelab.core.errors import BadFileError, LandmarkError, ProjectError
from facelab.core.expression.group import ControlGroup, Origin
from facelab.core.expression.library import built_in_library, encode_group, read_group
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.formats.tables import read_table
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark
from facelab.core.project.records import Role, ScanInfo
from facelab.core.project.store import Project
from facelab.core.study.study import Study
from facelab.core.workflows.expression import synthesis
from facelab.core.workflows.expression.controls import control_group, survey
from facelab.core.workflows.expression.standing import Standing, judge_motions, judge_scans
from tests.expression.people import add_controls, add_face, face, posed


def synthesize(study, scan_id, expression, **options):
    return synthesis.synthesize(study, scan_id, control_group(study), expression, **options)


def test_a_learned_expression_comes_closer_to_the_real_one(project, study):
    controls = add_controls(project, [10, 11, 12], ["happy"])
    result = synthesize(study, add_face(project, 1), "Happy")
    assert (control_group(study).origin, control_group(study).scans) == (Origin.OWN, tuple(controls))
    real = face(1, "happy")[0].vertices
    real = real[np.linalg.norm(real, axis=1) < 80]
    neutral, synthesized = (SurfaceLocator(mesh).closest(real).distances.mean() for mesh in (face(1)[0], result.mesh))
    assert synthesized < 0.65 * neutral


def test_motions_are_kept_until_a_landmark_moves(project, study, monkeypatch):
    smile = add_controls(project, [10])[1]
    key = control_group(study).key
    study.cache.forget()
    with monkeypatch.context() as patch:
        patch.setattr(project, "mesh", None)
        assert control_group(study).key == key
    landmarks = project.landmarks(smile)
    project.save_landmarks(
        smile, landmarks.updated({"chin": Landmark.at(landmarks.positions(["chin"])[0] + [0, 2, 0])})
    )
    assert control_group(study).key != key


def test_a_control_scan_without_landmarks_gets_them(project, study):
    add_face(project, 10, "neutral", Role.CONTROL)
    smile = add_face(project, 10, "smile", Role.CONTROL, marked=False)
    (motion,) = control_group(study).motions
    assert set(project.info(smile).proposed) == set(MANUAL)
    assert (motion.moved - motion.neutral)[MANUAL.index("mouth_left"), 0] > 0


def test_a_subject_with_no_neutral_scan_is_named(project, study):
    add_controls(project, [10])
    add_face(project, 11, "smile", Role.CONTROL)
    with pytest.raises(ProjectError, match="p11 has no neutral scan"):
        control_group(study)


def test_each_faulty_control_scan_is_pointed_out(project, study):
    add_controls(project, [10, 11, 12])
    add_face(project, 13, "neutral", Role.CONTROL)
    mislabelled = add_face(project, 13, "surprise", Role.CONTROL, labelled="smile")
    orphan, slipped = add_face(project, 14, "smile", Role.CONTROL), project.find("p10_smile").id
    landmarks = project.landmarks(slipped)
    nasion = Landmark.at(landmarks.positions(["nasion"])[0] + [0, 12, 0])
    project.save_landmarks(slipped, landmarks.updated({"nasion": nasion}))
    found = survey(study)
    group = ControlGroup(found.motions, Origin.OWN)
    faults = {each.scan_id: each.standing for each in judge_scans(study, group, found.problems) if each.standing}
    assert faults == {mislabelled: Standing.OUTLIER, orphan: Standing.UNUSABLE, slipped: Standing.DOUBTFUL}


def test_a_group_goes_from_one_project_to_another(tmp_path, cli):
    with Project.open(tmp_path / "a.h5", create=True) as first, Project.open(tmp_path / "b.h5", create=True) as second:
        add_controls(first, [10, 11])
        add_face(second, 1)
        expected = synthesize(Study(first), add_face(first, 1), "smile", detail=False).mesh.vertices
    assert "built-in" in cli("controls", tmp_path / "b.h5").out
    assert cli("controls", tmp_path / "a.h5", "--export", tmp_path / "group.json").code == 0
    assert (
        "imported control group (2 subjects)"
        in cli("controls", tmp_path / "b.h5", "--import", tmp_path / "group.json").out
    )
    with Project.open(tmp_path / "b.h5", read_only=True) as second:
        np.testing.assert_allclose(
            synthesize(Study(second), second.scans[0].id, "smile", detail=False).mesh.vertices, expected, atol=0.02
        )
    assert "built-in" in cli("controls", tmp_path / "b.h5", "--forget").out


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:5000],
        lambda text: "[1, 2]",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"version": 1', '"version": 2'),
        lambda text: text.replace('"neutral": [[', '"neutral": [[NaN, 0, 0], [', 1),
        lambda text: text.replace('"shifts"', '"other"'),
        lambda text: json.dumps(json.loads(text) | {"faces": []}),
    ],
)
def test_a_bad_group_file_is_refused_by_name(tmp_path, spoil):
    (tmp_path / "group.json").write_text(spoil(json.dumps(encode_group(built_in_library()))))
    with pytest.raises(BadFileError, match=r"group\.json"):
        read_group(tmp_path / "group.json")


def test_the_command_writes_in_the_files_frame_and_units(tmp_path, cli):
    mesh, appearance, landmarks = posed(1, "neutral", Transform(rotation(90, 20, 0), np.array([0, 0, -900.0])))
    path, out, table = tmp_path / "project.h5", tmp_path / "out.ply", tmp_path / "out.csv"
    with Project.open(path, create=True) as project:
        info = ScanInfo("face", units="m", mm_per_unit=1000)
        project.save_landmarks(
            project.add_scan(info, mesh.with_vertices(mesh.vertices / 1000), appearance).id, landmarks
        )
    outcome = cli("synthesize", path, "face", out, "--expression", "smile", "--landmarks", table)
    assert outcome.code == 0 and "built-in" in outcome.out
    assert b"binary_little_endian" in out.read_bytes()[:60]
    written = read_scan(out).mesh
    shifts = np.linalg.norm(1000 * written.vertices - mesh.vertices, axis=1)
    assert shifts.min() < 1e-3 and 4 < shifts.max() < 20
    rows = {row.cells[0]: row.cells[1:4] for row in read_table(table, "label").rows}
    assert len(rows) == 105
    assert SurfaceLocator(written).closest(np.array(rows["mouth_left"], float)).distances[0] < 5e-4

    unknown = cli("synthesize", path, "face", tmp_path / "none.ply", "--expression", "wink")
    assert unknown.code and "smile, happy" in unknown.err and not (tmp_path / "none.ply").exists()
    assert cli("synthesize", path, "face", path, "--expression", "smile").code
    assert cli("synthesize", path, "face", out, "--expression", "smile", "--intensity", "nan").code


def test_landmarks_that_lie_off_the_scan_are_refused(project, study):
    scan = add_face(project, 1)
    project.save_landmarks(scan, posed(1, "neutral", Transform(translation=np.array([0, 0, 60.0])))[2])
    with pytest.raises(LandmarkError, match=r"p1_neutral: .* mm off the surface"):
        synthesize(study, scan, "smile")


def test_skipped_points_are_not_said_to_be_detectable(project, study):
    scan = add_face(project, 1)
    project.save_landmarks(scan, project.landmarks(scan).updated({"mouth_left": Landmark(None)}))
    with pytest.raises(LandmarkError, match=r"mouth_left\. Place them; detection leaves skipped"):
        synthesize(study, scan, "smile")


def test_a_scans_own_file_is_never_overwritten(cli, tmp_path):
    path, original = tmp_path / "study.h5", tmp_path / "anna.ply"
    write_scan(original, face(1)[0])
    before = original.read_bytes()
    assert cli("import", path, original).code == 0
    for arguments in (
        ("synthesize", path, "anna", original, "--expression", "smile"),
        ("compare", path, "anna", "anna", "--aligned", original),
    ):
        assert "one of the inputs" in cli(*arguments).err
    with pytest.raises(facelab.FaceLabError, match="one of the inputs"):
        facelab.synthesize(path, "anna", original, expression="smile")
    assert original.read_bytes() == before


def test_a_scan_that_ends_above_the_mouth_cannot_smile(project, study):
    mesh, _, landmarks = face(1)
    upper, _ = mesh.select((mesh.vertices[:, 1] > landmarks.positions(["subnasale"])[0, 1])[mesh.faces].all(1))
    with pytest.raises(LandmarkError, match="no surface where its mouth should be"):
        synthesize(study, project.add_scan(ScanInfo("upper"), upper).id, "smile")


def test_nobody_is_asked_to_check_the_built_in_library():
    assert {verdict.standing for verdict in judge_motions(built_in_library())} == {Standing.GOOD}

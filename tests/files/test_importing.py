import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from facelab.core.errors import BadFileError, FaceLabError
from facelab.core.formats.naming import infer_labels
from facelab.core.formats.scans import write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.labels import mirrored
from facelab.core.landmarks.sets import Landmark, Source
from facelab.core.project.store import Project
from facelab.core.workflows.annotation.detection import detect
from facelab.core.workflows.exchange.landmarks import import_landmarks
from facelab.core.workflows.exchange.plan import plan_import
from facelab.core.workflows.exchange.scans import import_scans, load_scan
from tests.files.samples import FACES, OBJ, VERTICES, picture


def labels(project):
    return {scan.name: (scan.subject, scan.expression, scan.role) for scan in project.scans}


def stored(project, face, scan=0):
    return project.landmarks(project.scans[scan].id).positions(face.labels)


def test_a_manifest_as_a_spreadsheet_on_windows_saves_it(study, project, face, tmp_path):
    face.scan(tmp_path / "scans" / "a.ply"), face.scan(tmp_path / "scans" / "b_smile.ply", 0.1)
    face.landmarks(tmp_path / "marks.csv")
    (tmp_path / "list.csv").write_bytes(
        "My study;;\r\n\r\nFile;Subject ID;Expression;Role;Landmarks;Units;Time point\r\n"
        "Scans\\A.PLY; Müller ;Neutral;Gallery;marks.csv;;T1\r\n;;;;\r\n"
        "C:\\study\\scans\\b_smile.ply;;;probe;;centimeters;\r\n".encode("cp1252")
    )
    assert not import_scans(study, [tmp_path / "list.csv"]).failures
    found = {name.lower(): each for name, each in labels(project).items()}  # Windows takes the manifest's spelling
    assert found == {"a": ("Müller", "neutral", "gallery"), "b_smile": ("", "", "probe")}
    assert [(scan.attributes, scan.units) for scan in project.scans] == [({"Time point": "T1"}, "mm"), ({}, "cm")]
    np.testing.assert_allclose(stored(project, face), face.points)
    assert {point.source for point in project.landmarks(project.scans[0].id).points.values()} == {Source.IMPORTED}


def test_a_batch_goes_on_past_bad_files_and_imports_nothing_of_them(face, tmp_path, cli):
    for name in ("good", "marked", "typo"):
        face.scan(tmp_path / f"{name}.ply")
    (tmp_path / "cut.ply").write_bytes((tmp_path / "good.ply").read_bytes()[:5000])
    (tmp_path / "bad.csv").write_text("label,x,y,z\nnasion,1,two,3\n")
    rows = "cut.ply,,\ngone.ply,,\nmarked.ply,,bad.csv\ntypo.ply,galery,\ngood.ply,probe,\n"
    (tmp_path / "list.csv").write_text("file,role,landmarks\n" + rows)
    outcome = cli("import", tmp_path / "p.h5", tmp_path / "list.csv")
    assert outcome.code == 1
    assert all(word in outcome.err for word in ("cut.ply", "gone.ply", "bad.csv: line 2", "line 5", "galery"))
    assert [scan["name"] for scan in json.loads(cli("info", tmp_path / "p.h5", "--json").out)["scans"]] == ["good"]


def test_a_clash_is_settled_by_the_folder(study, project, face, tmp_path):
    paths = ["ann/scan.ply", "bob/scan.ply", "ann/only.ply", "bob/two.ply", "bob/two.obj"]
    import_scans(study, [face.scan(tmp_path / path) for path in paths])
    import_scans(study, [face.scan(tmp_path / "eve" / "only.ply", 1.01)])
    assert list(labels(project)) == ["ann_scan", "bob_scan", "only", "two_ply", "two_obj", "eve_only"]


def test_importing_again_updates_labels_and_keeps_a_persons_work(study, project, face, tmp_path):
    path = face.scan(tmp_path / "ann_smile.ply")
    (scan_id,) = import_scans(study, [path], role="probe").done
    project.update_scan(scan_id, subject="Anne")
    clicked = Landmark.at(face.points[0] + 1)
    project.save_landmarks(scan_id, project.landmarks(scan_id).updated({face.labels[0]: clicked}))
    face.scan(path, 1.01)
    batch = import_scans(study, [path], expression="grin", landmarks=face.landmarks(tmp_path / "marks.csv"))
    assert labels(project) == {"ann_smile": ("Anne", "grin", "probe")}
    assert project.landmarks(scan_id).points[face.labels[0]] == clicked
    np.testing.assert_allclose(stored(project, face)[1:], face.points[1:])
    assert any("has changed since" in note for note in batch.notes)
    for role, kept in (("", "probe"), ("none", "")):
        import_scans(study, [path], role=role)
        assert project.info(scan_id).role == kept


@pytest.mark.parametrize(
    ("scale", "units", "mm_per_unit"),
    [
        (1, "mm", 1),
        (0.72, "mm", 1),
        (0.1, "cm", 10),
        (0.001, "m", 1000),
        (1 / 25.4, "in", 25.4),
        (0.005, "arbitrary", 200),
    ],
)
def test_units_are_told_from_the_face(face, tmp_path, scale, units, mm_per_unit):
    scan = load_scan(face.scan(tmp_path / "a.ply", scale))
    info, mesh = scan.info, scan.mesh
    assert (info.units, info.mm_per_unit) == (units, pytest.approx(mm_per_unit, rel=0.12))
    np.testing.assert_allclose(mesh.vertices, face.mesh.vertices * scale * info.mm_per_unit, rtol=1e-6)
    assert np.linalg.norm(info.frame(face.points[face.labels.index("nose_tip")] * scale * info.mm_per_unit)) < 10


def test_stated_units_that_make_no_face_are_kept_and_questioned(study, project, face, tmp_path):
    (note,) = import_scans(study, [face.scan(tmp_path / "a.ply", 0.001)], units="mm").notes
    assert "Its units seem to be m:" in note
    assert (project.scans[0].units, project.scans[0].frame) == ("mm", None)
    import_scans(study, [tmp_path / "a.ply"], units="m")
    nose = face.points[face.labels.index("nose_tip")]
    assert np.linalg.norm(project.scans[0].frame(nose)) < 10
    assert "no face is found" in import_scans(study, [tmp_path / "a.ply"], units="cm").notes[0]
    assert project.scans[0].frame is None


def test_a_scan_with_no_face_is_imported_with_a_remark(study, project, tmp_path):
    write_scan(tmp_path / "a.ply", Mesh(VERTICES * 0.02, FACES))
    batch = import_scans(study, [tmp_path / "a.ply"])
    assert batch.notes[0].startswith("a: No face was found in it. The scan has only")
    assert batch.notes[0].endswith("From its size, its units are m.")
    assert project.scans[0].frame is None


@pytest.mark.parametrize(
    ("scan_scale", "factors", "swapped", "remark"),
    [
        (1, (-1, -1, 1), False, "RAS"),
        (1, 0.001, False, "units taken as m"),
        (0.001, (-1, -1, 1), False, "units taken as mm"),
        (1, 1, True, "Left and right"),
    ],
)
def test_the_geometry_catches_flips_units_and_sides(
    study, project, face, tmp_path, scan_scale, factors, swapped, remark
):
    marks = face.landmarks(tmp_path / "marks.csv", factors, list(map(mirrored, face.labels)) if swapped else None)
    batch = import_scans(study, [face.scan(tmp_path / "a.ply", scan_scale)], landmarks=marks)
    np.testing.assert_allclose(stored(project, face), face.points)
    assert any(remark in note for note in batch.notes)


def test_points_off_the_surface_are_not_moved_and_another_scans_are_refused(study, project, face, tmp_path):
    import_scans(study, [face.scan(tmp_path / "a.ply")])
    assert not import_landmarks(study, [face.landmarks(tmp_path / "a.csv", (1, 1, 0.985))]).failures
    (failure,) = import_landmarks(study, [face.landmarks(tmp_path / "a.csv", (1, 1, 0.5))]).failures
    assert "belong to another scan" in failure
    np.testing.assert_allclose(stored(project, face), face.points * (1, 1, 0.985))


def test_a_sidecar_is_found_and_a_bad_one_does_not_stop_the_scan(study, project, face, tmp_path):
    face.landmarks(tmp_path / "a_landmarks.csv")
    (tmp_path / "b.pp").write_text("<broken")
    batch = import_scans(study, [face.scan(tmp_path / "a.ply"), face.scan(tmp_path / "b.ply")])
    assert [len(scan.settled) for scan in project.scans] == [20, 0]
    assert not batch.failures
    assert any("b.pp" in note for note in batch.notes)


def test_a_manifests_blank_is_not_filled_from_a_sidecar(face, tmp_path):
    face.scan(tmp_path / "a.ply"), face.landmarks(tmp_path / "a.csv")
    (tmp_path / "manifest.csv").write_text("file,role,landmarks\na.ply,probe,\n")
    (entry,) = plan_import([tmp_path]).entries
    assert (entry.label("role"), entry.landmarks) == ("probe", None)


def test_one_scans_landmarks_are_not_put_on_several(face, tmp_path):
    scans = [face.scan(tmp_path / "a.ply"), face.scan(tmp_path / "b.ply")]
    entries = plan_import(scans, landmarks=face.landmarks(tmp_path / "b.csv")).entries
    assert [entry.landmarks for entry in entries] == [None, tmp_path / "b.csv"]
    with pytest.raises(BadFileError, match="holds one scan's landmarks"):
        plan_import(scans, landmarks=face.landmarks(tmp_path / "marks.csv"))


def test_folders_given_side_by_side_are_subjects(face, tmp_path):
    plan = plan_import([face.scan(tmp_path / name / "smile.ply").parent for name in ("ann", "bob")])
    assert [entry.guesses for entry in plan.entries] == [{"subject": n, "expression": "smile"} for n in ("ann", "bob")]


def test_unnamed_points_are_taken_in_order_only_if_they_then_make_a_face(study, project, face, tmp_path):
    import_scans(study, [face.scan(tmp_path / "a.ply"), face.scan(tmp_path / "b.ply")])
    np.savetxt(tmp_path / "a.csv", face.points, delimiter=",")
    np.savetxt(tmp_path / "b.csv", np.roll(face.points, 3, axis=0), delimiter=",")
    import_landmarks(study, [tmp_path], mapping={})
    np.testing.assert_allclose(stored(project, face), face.points)
    assert set(project.scans[1].settled) == {str(number) for number in range(1, 21)}


def test_a_user_maps_names(face, tmp_path, cli):
    cli("import", tmp_path / "p.h5", face.scan(tmp_path / "a.ply"))
    marks = face.landmarks(tmp_path / "marks.csv", labels=["P1", "P2"])
    assert "no one scan is named marks" in cli("import-landmarks", tmp_path / "p.h5", marks).err
    assert not cli(
        "import-landmarks", tmp_path / "p.h5", marks, "--scan=a", "--map=P1=eye_outer_right", "--map=P2="
    ).code
    cli("export", tmp_path / "p.h5", tmp_path / "out.json", "--groups=fiducial,extra")
    points = json.loads((tmp_path / "out.json").read_text())["scans"][0]["landmarks"]
    assert [point["label"] for point in points if point["position"]] == ["eye_outer_right"]


def test_ibug_68_on_a_real_scan(shared, study, project, tmp_path):
    folder = shared / "data" / "real" / "james"
    import_scans(study, [folder / "james.obj"])
    import_scans(study, [shutil.copy(folder / "james.obj", tmp_path / "b.obj")], landmarks=folder / "james.ljson")
    published, numbered = (project.landmarks(scan.id) for scan in project.scans)
    assert (len(published.points), len(numbered.points)) == (19, 68)
    np.testing.assert_allclose(numbered.positions(published.points), published.positions(published.points), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "subject", "expression"),
    [
        ("bs012_N_N_1.bnt", "bs012", "neutral"),
        ("bs012_E_HAPPY_0.bnt", "bs012", "happy"),
        ("bs012_LFAU_12L_0.bnt", "bs012", "lfau_12l"),
        ("bs012_YR_R45_0.bnt", "bs012", None),
        ("F0001_AN03WH_F3D.wrl", "F0001", "anger"),
        ("02463d562.abs.gz", "02463", None),
        ("van der Berg_Smile_2.obj", "van der Berg", "smile"),
        ("subject_01-mouth open.ply", "subject_01", "mouth_open"),
        ("s012_3_neutral.ply", "s012", "neutral"),
        ("ann_not_neutral.ply", None, None),
        ("ann_smith.ply", None, None),
        ("peregrin.ply", None, None),
        ("T1_neutral.ply", "T1", "neutral"),
        ("s1_smile_f12.ply", "s1", "smile"),
        ("s1_smile_depth.png", "s1", "smile"),
        ("mouth_open.ply", None, "mouth_open"),
        ("ann_preston.ply", None, None),
    ],
)
def test_what_a_name_says(name, subject, expression):
    (found,) = infer_labels([Path(name)])
    assert (found.get("subject"), found.get("expression")) == (subject, expression)


@pytest.mark.parametrize(
    ("paths", "subjects"),
    [
        ("ann/smile.ply ann/scan2.ply bob/t1/bob.ply", ["ann", "ann", "bob"]),
        ("visit1/ann.ply visit2/ann.ply", [None, None]),
        ("leeds/ann.ply leeds/bob.ply york/eve.ply york/joe.ply", [None] * 4),
        ("ann/scan.ply", [None]),
    ],
)
def test_a_folder_is_a_subject_only_if_it_can_be(tmp_path, paths, subjects):
    assert [each.get("subject") for each in infer_labels([tmp_path / p for p in paths.split()], tmp_path)] == subjects


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("pat01_pre.ply pat01_post.ply", ["pat01 pre", "pat01 post"]),
        ("P 7-PreOp.obj|P 7-Post-op (2).obj|P 7_6 months.obj", ["P 7 preop", "P 7 post_op", "P 7 6_months"]),
        ("p1_T0_smile.ply p1_smile_visit2.ply", ["p1 t0 smile", "p1 visit2 smile"]),
        (
            "s1_neutral.ply s1_glasses.ply s1_wig.ply s1_2.ply s2_wig.ply",
            ["s1 neutral", "s1 glasses", "s1 wig", "s1", ""],
        ),
        ("ann/pre.ply ann/t1.ply bob/post/scan.ply", ["ann pre", "ann t1", "bob post"]),
        ("scan_neutral.ply scan_ann.ply", ["scan neutral", ""]),
    ],
)
def test_a_name_gives_a_subject_and_a_condition(tmp_path, paths, expected):
    found = infer_labels([tmp_path / path for path in paths.split("|" if "|" in paths else " ")], tmp_path)
    words = [[each[name] for name in ("subject", "condition", "expression") if name in each] for each in found]
    assert list(map(" ".join, words)) == expected


def test_files_given_one_by_one_explain_each_others_names(face, tmp_path):
    plan = plan_import([face.scan(tmp_path / f"s1_{label}.ply") for label in ("wig", "neutral")])
    assert plan.entries[0].guesses == {"subject": "s1", "condition": "wig"}


def test_accents_as_macos_stores_them_make_no_second_subject(face, tmp_path):
    (tmp_path / "list.csv").write_text("file,subject\na.ply,Mu\u0308ller\n", "utf-8")
    plan = plan_import([tmp_path / "list.csv", face.scan(tmp_path / "Mu\u0308ller_smile.ply")])
    assert [entry.label("subject") for entry in plan.entries] == ["Müller"] * 2


def test_a_manifest_says_its_encoding_and_its_doubtful_dates(tmp_path):
    rows = "file;subject;Scan date\na.ply;Dvořák;25.1.2023\nb.ply;b;03/06/2024\nc.ply;c;soon\nd.ply;d;\n"
    (tmp_path / "list.csv").write_text(rows, "cp1250")
    plan = plan_import([tmp_path / "list.csv"])
    assert [entry.attributes.get("Scan date") for entry in plan.entries] == ["2023-01-25", "03/06/2024", "soon", None]
    encoding, ambiguous, unreadable = plan.notes
    assert "read as Windows-1252" in encoding
    assert "day or the month first: 03/06/2024" in ambiguous
    assert "cannot be read: soon" in unreadable


def test_a_texture_is_guarded_like_its_scan(study, tmp_path):
    picture(tmp_path / "a.png")
    (tmp_path / "a.obj").write_text(OBJ)
    import_scans(study, [tmp_path])
    assert [scan.name for scan in study.project.scans] == ["a"]
    with pytest.raises(FaceLabError, match="one of the inputs"):
        study.outputs.check(tmp_path / "a.png")


def test_a_whole_depth_frame_is_imported_with_its_face_found(face, tmp_path, cli):
    nose = face.depth_frame(tmp_path / "frames" / "ann_smile_depth.png")
    refused = cli("import", tmp_path / "p.h5", tmp_path / "frames")
    assert (refused.code, "fx, fy, cx and cy" in refused.err) == (1, True)
    assert cli("import", tmp_path / "p.h5", tmp_path / "frames", "--intrinsics", "420,420,160,120").code == 0
    with Project.open(tmp_path / "p.h5", read_only=True) as project:
        (scan,) = project.scans
    assert (scan.subject, scan.units, scan.vertices > 70_000) == ("ann", "mm", True)
    assert np.linalg.norm(scan.frame(nose)) < 10
    again = cli("import", tmp_path / "p.h5", tmp_path / "frames", "--intrinsics", "400,400,160,120")
    assert "intrinsics or depth scale have changed" in again.err


def test_a_16_bit_map_among_meshes_is_passed_over_with_a_remark(face, tmp_path):
    face.scan(tmp_path / "a.ply"), face.depth_frame(tmp_path / "height.png")
    plan = plan_import([tmp_path])
    assert ([entry.path.name for entry in plan.entries], plan.failures) == (["a.ply"], [])
    assert plan.notes[0].startswith("height.png: Passed over")


def test_two_faces_are_remarked_and_either_can_be_chosen(study, face, tmp_path):
    path = face.beside_another(tmp_path / "a.ply")
    batch = import_scans(study, [path])
    assert (batch.several_faces, "It shows 2 faces" in batch.notes[0]) == (batch.done, True)
    for number, x in ((1, 40), (2, 260), (1, 40)):
        assert not import_scans(study, [path], face=number).several_faces
        detect(study, missing_only=True)
        assert study.scan("a").landmarks.points["nose_tip"].position[0] == pytest.approx(x, abs=8)
    assert "number of faces found in it is 2" in import_scans(study, [path], face=3).failures[0]
    with pytest.raises(BadFileError, match=r"a\.ply: it shows 2 faces"):
        load_scan(path)


def test_the_command_takes_the_face_at_once(face, tmp_path, cli):
    outcome = cli("import", tmp_path / "p.h5", face.beside_another(tmp_path / "a.ply"), "--face", 2)
    with Project.open(tmp_path / "p.h5", read_only=True) as project:
        assert project.scans[0].frame.inverse().translation[0] == pytest.approx(260, abs=8)
    assert "faces" not in outcome.err

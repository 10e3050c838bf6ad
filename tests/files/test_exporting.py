import csv
import json

import numpy as np
import pytest

from facelab.core.errors import FaceLabError
from facelab.core.formats.landmark_files import WRITERS, read_landmarks
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.workflows.annotation.schemes import set_scheme
from facelab.core.workflows.exchange.exporting import export
from facelab.core.workflows.exchange.landmarks import import_landmarks
from facelab.core.workflows.exchange.scans import import_scans


@pytest.fixture
def study(study, face, tmp_path):
    """The same face in mm, and in metres and RAS."""
    face.scan(tmp_path / "a.ply"), face.scan(tmp_path / "b.ply", 0.001, "RAS")
    face.landmarks(tmp_path / "a.csv"), face.landmarks(tmp_path / "b.csv", 0.001)
    (tmp_path / "list.csv").write_text("file,subject,expression,sex,source\na.ply,=1+1,smile,f,clinic\nb.ply,bob,,m,\n")
    import_scans(study, [tmp_path / "list.csv"])
    return study


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def coordinates(rows):
    return np.array([[float(row[axis]) for axis in "xyz"] for row in rows])


def test_the_table_has_every_point_in_its_files_units(study, face, tmp_path):
    first = study.project.scans[0].id
    changes = {"chin": None, "nasion": Landmark.at(face.points[4], Source.DETECTED)}
    study.project.save_landmarks(first, study.project.landmarks(first).updated(changes))
    written = export(study, tmp_path / "out.csv")
    rows = table(tmp_path / "out.csv")
    assert len(rows) == 2 * 105
    named = ("scan", "subject", "expression", "observer", "label", "x", "units", "source", "sex", "attribute_source")
    assert [rows[9][name] for name in named] == ["a", "'=1+1", "smile", "default", "chin", "", "mm", "", "f", "clinic"]
    np.testing.assert_allclose(coordinates(rows[105:125]), face.points / 1000, atol=1e-9)
    assert (rows[105]["units"], rows[4]["source"], rows[130]["source"]) == ("m", "detected", "computed")
    assert "nobody has reviewed: 1." in written.summary
    assert "different units (m, mm)" in written.notes[0]

    assert not export(study, tmp_path / "out.csv", units="mm", groups=["fiducials"]).notes
    np.testing.assert_allclose(coordinates(table(tmp_path / "out.csv")), np.tile(face.points[:9], (2, 1)), atol=1e-6)


@pytest.mark.parametrize("kind", WRITERS)
def test_an_export_imports_back_onto_its_scans(study, face, tmp_path, kind):
    for scan in study.project.scans:
        study.project.save_landmarks(scan.id, study.project.landmarks(scan.id).updated({"chin": None}))
    (tmp_path / "out").mkdir()
    files = export(study, tmp_path / "out", format=kind, groups=["fiducial", "chin", "mouth"]).files
    assert not any(str(tmp_path) in file.read_text("utf-8") for file in files)
    for scan in study.project.scans:
        study.project.save_landmarks(scan.id, LandmarkSet())
    assert not import_landmarks(study, [tmp_path / "out"]).failures
    expected = np.where(np.array(face.labels)[:, None] == "chin", np.nan, face.points)
    for scan in study.project.scans:
        np.testing.assert_allclose(study.project.landmarks(scan.id).positions(face.labels), expected, atol=1e-5)


def test_the_scheme_alone_goes_out_in_its_order(study, tmp_path):
    clinical = set_scheme(study, "clinical")
    export(study, tmp_path / "out.tps", groups=["scheme"])
    assert [each.labels for each in read_landmarks(tmp_path / "out.tps")] == [clinical.labels] * 2


def test_slicer_is_told_the_meshs_own_space(study, tmp_path):
    files = export(study, tmp_path / "out", format="slicer").files
    assert [json.loads(file.read_text())["markups"][0]["coordinateSystem"] for file in files] == ["LPS", "RAS"]


def test_tps_scales_mixed_units_and_comes_with_its_tables(study, face, tmp_path):
    export(study, tmp_path / "out.tps")
    for specimen in read_landmarks(tmp_path / "out.tps"):
        np.testing.assert_allclose(specimen.landmarks.positions(face.labels), face.points, atol=1e-5)
    assert [(row["id"], row["sex"]) for row in table(tmp_path / "out_covariates.csv")] == [("a", "f"), ("b", "m")]
    assert [row["type"] for row in table(tmp_path / "out_labels.csv")] == ["fixed"] * 20 + ["semi"] * 85


def test_every_observers_set_goes_out_and_comes_back(study, face, tmp_path):
    first = study.project.scans[0].id
    theirs = LandmarkSet({"nasion": Landmark.at(face.points[4]), "chin": Landmark(None)}, "Bo", "2")
    study.project.save_landmarks(first, theirs, use=False)
    export(study, tmp_path / "out.csv", scan_ids=[first], all_sets=True)
    study.project.save_landmarks(first, LandmarkSet({}, "Bo", "2"), use=False)
    import_landmarks(study, [tmp_path / "out.csv"])
    back, own = study.project.landmark_sets(first)
    assert (back.observer, back.sitting, list(back.points), back.placed("chin")) == ("Bo", "2", [*theirs.points], False)
    assert len(own.points) == 20  # computed points are computed again, not stored


def test_a_scans_name_cannot_lead_out_of_the_folder(study, tmp_path):
    for scan, name in zip(study.project.scans, ("../up", "CON"), strict=True):
        study.project.update_scan(scan.id, name=name)
    export(study, tmp_path / "out", format="pts", groups=["chin"])
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["_._up.pts", "_CON.pts"]


def test_a_scan_without_landmarks_is_named(study, tmp_path):
    assert not any("no landmarks" in note for note in export(study, tmp_path / "out.csv").notes)
    study.project.save_landmarks(study.project.find("b").id, LandmarkSet())
    notes = export(study, tmp_path / "out.csv").notes
    assert "These scans have no landmarks yet; detect or place them first: b." in notes


def test_a_project_is_never_overwritten(study):
    with pytest.raises(FaceLabError, match="is a project"):
        export(study, study.project.path, format="csv")


def test_the_command_filters_by_attribute_and_overwrites_its_output(study, tmp_path, cli):
    study.project.close()
    (tmp_path / "out.csv").write_text("old")
    outcome = cli("export", study.project.path, tmp_path / "out.csv", "--where", "Sex=M", "--groups", "chin")
    assert (outcome.code, [row["scan"] for row in table(tmp_path / "out.csv")]) == (0, ["b"])
    assert "one of: csv, tps" in cli("export", study.project.path, tmp_path / "out.xlsx").err

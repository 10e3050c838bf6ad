import csv
import json
import re

import numpy as np
import pytest
from sklearn.decomposition import PCA

import facelab
from facelab.core.formats.scans import read_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study
from facelab.core.template.model import face_template
from tests.shape.clinic import clinic_in

BEFORE, AFTER = "patient03_before", "patient03_after"


@pytest.fixture
def clinic(tmp_path, tmp_path_factory):
    return clinic_in(tmp_path, tmp_path_factory)


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_paired_study_finds_the_implant_and_exports(cli, clinic, tmp_path):
    files = ["--scores", tmp_path / "s.csv", "--mean", tmp_path / "m.ply", "--report", tmp_path / "r.pdf"]
    found = json.loads(cli("shape", clinic, "--by", "Visit", "--paired", "--json", *files).out)
    assert (found["scans"], found["groups"], found["unreviewed_scans"]) == (18, {"before": 9, "after": 9}, 18)
    assert found["p"] == pytest.approx(2 / 2**9, abs=0.005)
    assert sum(found["variance"]) == pytest.approx(1)
    scores = rows(tmp_path / "s.csv")
    assert (scores[5]["scan"], scores[5]["visit"]) == (AFTER, "after")
    spread = np.var([[float(row[name]) for name in ("PC1", "PC2")] for row in scores], 0)
    assert spread[0] / spread[1] == pytest.approx(found["variance"][0] / found["variance"][1])
    assert np.abs(read_scan(tmp_path / "m.ply").mesh.vertices - face_template().mean).mean() < 4
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "r.pdf").read_bytes())) == 1

    result = facelab.shape(clinic, by="visit", paired=True)
    sample, (change,) = result.sample, result.changes
    outward = sample.outward(change.moves)
    assert np.nanmax(outward) == pytest.approx(4.2, abs=0.9)
    assert face_template().regions["chin"][np.nanargmax(outward)]
    assert face_template().regions["chin"][sample.points[result.significant]].mean() > 0.6
    assert result.effect.p == found["p"]
    (moves,) = facelab.shape(clinic, by="visit", paired=True, on="landmarks").effect.changes
    assert np.linalg.norm(moves[:7], axis=1).max() < 0.3 < 3 < np.linalg.norm(moves[9])  # eyes and nose; chin


def test_exported_coordinates_give_the_same_components_elsewhere(clinic, tmp_path):
    result = facelab.shape(clinic, on="landmarks", where={"visit": "BEFORE"}, coordinates=tmp_path / "c.csv")
    table = [
        [float(cell) for name, cell in row.items() if name[-2:] in ("_x", "_y", "_z")]
        for row in rows(tmp_path / "c.csv")
    ]
    assert np.shape(table) == (9, 60)
    np.testing.assert_allclose(
        np.abs(PCA(3).fit_transform(table)), np.abs(result.sample.components.scores[:, :3]), atol=1e-6
    )


def test_a_slip_is_an_outlier_and_a_point_that_a_scan_does_not_show_is_no_data(clinic):
    def place(source):
        with facelab.Project.open(clinic) as project:
            scan = Study(project).scan(AFTER)
            points = scan.completed_landmarks
            slip = Landmark.at(np.add(chin, 25), source)
            project.save_landmarks(scan.id, points.updated({"chin": slip}))
        return facelab.shape(clinic, on="landmarks").sample

    with Study.open(clinic, write=False) as study:
        chin = study.scan(AFTER).completed_landmarks.points["chin"].position
    worst = place(Source.MANUAL).outliers[0]
    assert (worst.scan.name, "near chin" in worst.reason) == (AFTER, True)
    sample = place(Source.ESTIMATED)
    assert np.isnan(sample.coordinates[5, sample.points == "chin"]).all()
    assert AFTER not in [each.scan.name for each in sample.outliers]


def test_a_scan_without_a_face_is_left_out_with_its_partner(clinic):
    with facelab.Project.open(clinic) as project:
        project.update_scan(project.find(AFTER).id, attributes={})
        project.add_scan(
            ScanInfo("flat", "patient03", attributes={"visit": "after"}), Mesh(np.eye(3), np.array([[0, 1, 2]]))
        )
    result = facelab.shape(clinic, by="visit", paired=True, on="landmarks")
    assert len(result.sample.scans) == 16
    assert [note.split(":")[0] for note in result.notes[:3]] == [
        "Left out, as visit is blank",
        "flat was left out",
        "Left out, as the subject has no scan with another visit",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--subject", "patient01"], "at least 3 scans"),
        (["--by", "visit", "--where", "visit=after"], "only one visit, 'after'"),
        (["--by", "role"], "blank for all"),
        (["--by", "weight"], "Choose from: visit, age, sex"),
        (["--by", "age", "--paired"], "at least two subjects who each have"),
        (["--by", "subject"], "each with at least two subjects"),
        (["--by", "sex", "--group", "male", "--group", "mael"], "They have: female, male"),
        (["--paired"], "which column"),
        (["--on", "volume"], "'surface' or on 'landmarks'"),
        (["--where", "visit"], "COLUMN=VALUE"),
        (["--report", "r.docx"], ".pdf or .html"),
    ],
)
def test_what_cannot_be_tested_says_what_is_needed(cli, clinic, options, message):
    outcome = cli("shape", clinic, *options)
    assert (outcome.code, message in outcome.err) == (1, True), outcome.err


def test_regressions_on_a_number_and_on_size(cli, clinic):
    assert "age 22 to age 66" in cli("shape", clinic, "--by", "age", "--on", "landmarks").out
    with_size = facelab.shape(clinic, by="size", keep_size=True, on="landmarks")
    assert with_size.effect.r_squared > facelab.shape(clinic, by="size", on="landmarks").effect.r_squared


def test_users_text_stays_text_in_every_output(cli, clinic, tmp_path):
    name = r"=1+1 <script> $\frac$ {{7*7}}"
    with facelab.Project.open(clinic) as project:
        project.update_scan(project.find(AFTER).id, name=name, attributes={"visit": "after", "<b>": "$x^$"})
    for command in (["compare", BEFORE, name], ["asymmetry", name], ["measure", "--scan", name]):
        assert cli(command[0], clinic, *command[1:], "--report", tmp_path / "r.pdf").code == 0
        assert len(re.findall(rb"/Type /Page\b", (tmp_path / "r.pdf").read_bytes())) == 1
    facelab.shape(clinic, on="landmarks", by="visit", report=tmp_path / "r.html", scores=tmp_path / "s.csv")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert ("<script>" in page, "&lt;script&gt;" in page, "nobody has reviewed" in page) == (False, True, True)
    assert rows(tmp_path / "s.csv")[5]["scan"] == f"'{name}"


def test_a_face_stands_out_from_other_subjects_where_it_was_changed(cli, clinic):
    before, after = (facelab.z_scores(clinic, name, where={"visit": "before"}) for name in (BEFORE, AFTER))
    assert (after.subjects, len(after.reference)) == (8, 8)
    assert after.surface[face_template().landmarks["chin"]] > before.surface[face_template().landmarks["chin"]] + 1
    table = facelab.detect(clinic) and facelab.measure(clinic, [each.name for each in after.reference] + [AFTER])
    *theirs, own = [row["Mouth width (mm)"] for row in table]
    (width,) = [each for each in after.measurements if each.measurement.name == "Mouth width"]
    assert width.z == pytest.approx((own - np.mean(theirs)) / np.std(theirs, ddof=1), abs=0.05)
    assert "at least 5 other subjects" in cli("z-scores", clinic, AFTER, "--where", "sex=male").err


def test_a_region_drawn_on_one_face_carries_to_every_pair(cli, clinic, tmp_path):
    assert "implant" in cli("regions", clinic, "--add", "implant", "--around", "chin", "--radius", 28).out
    assert cli("comparisons", clinic, tmp_path / "t.csv", "--by", "visit", "--over", "implant").code == 0
    table = rows(tmp_path / "t.csv")
    assert [(row["from"], row["to"]) for row in table] == [("before", "after")] * 9
    assert all(2000 < float(row["volume_gained_mm3"]) < 5500 and float(row["volume_lost_mm3"]) < 50 for row in table)
    one = json.loads(cli("compare", clinic, BEFORE, AFTER, "--over", "implant", "--json").out)
    assert float(table[2]["volume_gained_mm3"]) == pytest.approx(one["volume_gained_mm3"], abs=0.01)
    assert not any(each["reviewed"] for each in one["landmarks"])
    assert "FaceLab's own" in cli("regions", clinic, "--add", "Chin", "--around", "chin").err


def test_a_kept_comparison_follows_edits_and_goes_with_its_scan(cli, clinic):
    assert "keeps no comparison" in cli("comparisons", clinic).err
    facelab.add_region(clinic, "spot", BEFORE, "chin", 10)
    facelab.add_region(clinic, "brow", BEFORE, ["nasion"], 45)
    assert cli("compare", clinic, BEFORE, AFTER, "--over", "spot", "--region", "brow", "--keep").code == 0
    (small,) = facelab.comparisons(clinic)
    facelab.add_region(clinic, "Spot", AFTER, "chin", 25)
    (large,) = json.loads(cli("comparisons", clinic, "--json").out)
    assert large["volume_gained_mm3"] > 2 * small["volume_gained_mm3"] > 0
    facelab.remove_region(clinic, "spot")
    outcome = cli("comparisons", clinic)
    assert (outcome.code, "no region 'spot'" in outcome.err) == (1, True)
    facelab.compare(clinic, BEFORE, AFTER, keep=True)
    assert cli("compare", clinic, BEFORE, AFTER, "--over", "Spot", "--forget").code == 0
    assert [row["over"] for row in facelab.comparisons(clinic)] == ["face"]
    facelab.remove(clinic, AFTER)
    with facelab.Project.open(clinic) as project:
        assert project.setting("comparisons") == []


def test_a_point_is_measured_to_the_midplane_with_its_side(cli, clinic):
    with facelab.Project.open(clinic) as project:
        scan = Study(project).scan(BEFORE)
        project.save_landmarks(scan.id, LandmarkSet(scan.completed_landmarks.points))
    facelab.add_measurement(clinic, "left", "to midplane", "mouth_left")
    added = ["--add", "right=to-midplane:mouth_right"]
    (row,) = csv.DictReader(cli("measure", clinic, "--scan", BEFORE, *added).out.splitlines())
    left, right = float(row["left (mm)"]), float(row["right (mm)"])
    assert left > 18 > -18 > right
    assert left - right == pytest.approx(float(row["Mouth width (mm)"]), abs=0.3)


def test_the_reference_group_has_the_faces_own_expression_unless_it_is_named(clinic):
    with facelab.Project.open(clinic) as project:
        others = [scan for scan in project.scans if scan.subject != project.find(AFTER).subject]
        for scan in others:
            if scan.attributes["visit"] == "after":
                project.update_scan(scan.id, expression="smile")
    by_default, named = facelab.z_scores(clinic, AFTER), facelab.z_scores(clinic, AFTER, [each.name for each in others])
    assert [each.expression for each in by_default.reference] == ["neutral"] * 8
    assert "Left out, as their expression is not neutral: 8 scans." in by_default.notes
    assert len(named.reference) == 16 and "mix 2 expressions" in named.notes[-1]

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import facelab
from facelab.core.errors import Cancelled, FaceLabError
from facelab.core.formats.scans import write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.matching.methods import make_method
from facelab.core.matching.robust import Robust
from facelab.core.project.records import Role, ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan
from facelab.core.study.study import Study
from facelab.core.workflows.recognition import matching
from facelab.core.workflows.recognition.identification import identify, verify

PLUGIN = """
from dataclasses import dataclass
import numpy as np
from facelab.core.matching.protocol import Comparison, Method, setting

@dataclass(frozen=True)
class Profile(Method):
    power: float = setting(1.0, "Of the differences")

    def enrol(self, face):
        return {"z": face.depth.sample(np.column_stack([np.zeros(50), np.arange(50)]), filled=True)[:, 2]}

    def compare(self, probe, gallery):
        return Comparison(np.nanmean(np.abs(gallery["z"] - probe["z"]) ** self.power, axis=1))
"""


def scanned(seed, expression="smile"):
    mesh = make_face(seed, expression, spacing=2.5, sitting=1)[0]
    return range_scan(mesh, pose=head_pose(20, 5), scanner=Scanner(2.0))[0]


def enrol(project, name, subject, seed, sitting=0):
    mesh, _, landmarks = make_face(seed, spacing=2.5, sitting=sitting)
    scan = project.add_scan(ScanInfo(name, subject, "neutral", Role.GALLERY), mesh)
    project.save_landmarks(scan.id, landmarks)
    return scan.id


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Ann has two gallery scans. The probes have no labels and no landmarks."""
    folder = tmp_path_factory.mktemp("matching")
    with Project.open(folder / "study.h5", create=True) as project:
        for name, seed, sitting in (("ann", 0, 0), ("ann2", 0, 2), ("bob", 1, 0), ("cy", 2, 0)):
            enrol(project, name, name.rstrip("2"), seed, sitting)
        for name, seed in (("p", 0), ("q", 2)):
            project.add_scan(ScanInfo(name, role=Role.PROBE), scanned(seed))
        facelab.match(project)
    write_scan(folder / "bob.ply", scanned(1))
    write_scan(folder / "stranger.ply", scanned(7, "neutral"))
    return folder


@pytest.fixture
def path(folder, tmp_path):
    return shutil.copy(folder / "study.h5", tmp_path / "study.h5")


@pytest.fixture
def study(path):
    with Study.open(path, write=True) as opened:
        yield opened


def test_a_stored_run_reopens_with_candidates_and_overlays(study):
    run, probe, ann = matching.current_run(study), study.project.find("p"), study.project.find("ann")
    ranked = matching.candidates(study, run, probe.id)
    assert [each.subject for each in ranked][:1] == ["ann"]
    assert sorted(each.subject for each in ranked) == ["ann", "bob", "cy"]
    assert ranked[0].expression in ("smile", "happy")
    assert len(probe.proposed) == 20
    assert run.fits["stopped"].shape == run.scores.shape
    assert run.fits["stopped"][0].tolist()[:2] == [False, False]
    overlay = matching.overlay(study, run, probe.id, ann.id)
    assert overlay.fitted.distance < overlay.neutral.distance
    placed = overlay.fitted.pose(study.project.mesh(probe.id).vertices)
    gaps = np.linalg.norm(overlay.fitted.points[:100, None] - placed, axis=2).min(1)
    assert np.median(gaps) < 1.5


def test_edits_that_change_scores_outdate_a_run_and_others_do_not(study):
    run, bob = study.project.runs[0], study.project.find("bob")
    study.project.update_scan(study.project.find("p").id, subject="anyone", expression="sad")
    assert matching.is_current(study, run)
    assert matching.current_run(study, settings={"tolerance": 0.5}) is None
    study.project.update_scan(bob.id, role=Role.NONE)
    assert not matching.is_current(study, run)
    study.project.update_scan(bob.id, role=Role.GALLERY)
    assert matching.is_current(study, run)
    study.project.save_landmarks(bob.id, study.project.landmarks(bob.id).updated({"nasion": Landmark.at([0, 30, -22])}))
    assert not matching.is_current(study, run)
    assert matching.current_run(study) is None


def test_only_new_gallery_scans_are_enrolled_again(study, monkeypatch):
    before, enrolled, original = matching.current_run(study), [], Robust.enrol
    monkeypatch.setattr(Robust, "enrol", lambda method, face: enrolled.append(face) or original(method, face))
    enrol(study.project, "dee", "dee", 3)
    np.testing.assert_allclose(facelab.match(study.project).scores[:, :4], before.scores, rtol=1e-6)
    facelab.match(study.project)
    assert len(enrolled) == 1


@pytest.mark.parametrize("method", ["lu-jain", "lu-jain-generic"])
def test_the_papers_methods_work_from_the_built_in_library(study, method):
    run, probe = matching.match(study, method, settings={"modes": 4}), study.project.find("q").id
    best = matching.candidates(study, run, probe)[0]
    assert best.subject == "cy"
    assert matching.is_current(study, run.info)
    overlay = matching.overlay(study, run, probe, best.scan_id)
    assert overlay.fitted.distance == pytest.approx(best.distance, abs=0.05)
    assert overlay.fitted.distance < overlay.neutral.distance


def test_a_cancelled_run_is_not_stored(study):
    def cancel(stage, done, total):
        raise Cancelled

    with pytest.raises(Cancelled):
        matching.match(study, progress=cancel)
    assert len(study.project.runs) == 1


def test_match_goes_on_past_bad_scans_and_names_them(path, cli, tmp_path):
    flat = Mesh(np.array([[0, 0, 0], [90, 0, 0], [0, 90, 0]]), np.array([[0, 1, 2]]))
    with Project.open(path) as project:
        project.add_scan(ScanInfo("wall", role=Role.PROBE), flat)
        project.add_scan(ScanInfo("floor", "x", role=Role.GALLERY), flat)
        expected = matching.current_run(
            Study(project), probes=project.runs[0].probes, gallery=project.runs[0].gallery
        ).scores
    outcome = cli("match", path, "--scores", tmp_path / "scores.csv")
    assert outcome.code == 1
    assert "wall: " in outcome.err
    assert "floor: " in outcome.err
    header, *rows = csv.reader((tmp_path / "scores.csv").read_text("utf-8-sig").splitlines())
    assert header == ["probe", "ann", "ann2", "bob", "cy", "floor"]
    assert [[float(cell) for cell in row[1:5]] for row in rows[:2]] == expected.tolist()
    assert rows[2] == ["wall", "", "", "", "", ""]
    assert [line.split()[6] for line in cli("runs", path).out.splitlines()[1:]] == ["outdated", "current"]


def test_a_stored_run_marks_the_pairs_that_stopped_early(study, monkeypatch):
    monkeypatch.setattr("facelab.core.matching.robust.STOP_BELOW", 4.0)  # these faces are all much alike
    stopped = study.project.run(matching.match(study).info.id).fits["stopped"]
    assert stopped[0].tolist() == [False, False, True, True]


def test_identify_and_verify_decide(path, folder, cli):
    found = json.loads(cli("identify", path, folder / "bob.ply", "--top", 2, "--json").out)
    assert (found["accepted"], found["verdict"], found["reason"]) == (True, "match", "")
    assert [found["candidates"][0]["subject"], len(found["candidates"])] == ["bob", 2]
    assert cli("identify", path, folder / "stranger.ply").out.startswith("Nobody in the gallery")
    assert cli("verify", path, folder / "bob.ply", "bob").out.startswith("Accepted")
    assert cli("verify", path, folder / "bob.ply", "ann").out.startswith("Rejected")
    assert cli("identify", path, folder / "bob.ply", "-m", "rigid").out.startswith("No decision")


def test_a_gallery_of_one(project, folder):
    enrol(project, "bob", "bob", 1)
    assert identify(Study(project), folder / "bob.ply").accepted
    assert not identify(Study(project), folder / "stranger.ply").accepted
    assert not verify(Study(project), folder / "stranger.ply", "bob").accepted


def test_three_clicked_points_and_a_skipped_one_are_enough(study):
    bob = study.project.find("bob").id
    points = {
        label: study.project.landmarks(bob).points[label] for label in ("eye_outer_right", "eye_outer_left", "nose_tip")
    }
    copy = study.project.add_scan(
        replace(study.project.info(bob), name="copy", role=Role.NONE), study.project.mesh(bob)
    )
    study.project.save_landmarks(copy.id, LandmarkSet(points | {"chin": Landmark(None)}))
    assert verify(study, copy.id, "bob").accepted


def test_a_researchers_class_runs_from_the_command_line(path, cli, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    assert cli("match", path, "--method", f"{tmp_path / 'mine.py'}:Profile", "--set", "power=2").code == 0
    with Project.open(path) as project:
        run = project.run(project.runs[-1].id)
        assert (run.info.method, run.info.settings) == ("plugin:Profile", {"power": 2.0})
        assert matching.is_current(Study(project), run.info)
        assert matching.overlay(Study(project), run, run.info.probes[0], run.info.gallery[0]).fitted.distance > 0


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("icp", {}, "no method 'icp'"),
        ("missing.py:Mine", {}, "does not exist"),
        ("rigid", {"pionts": 3}, "no setting 'pionts'"),
        ("rigid", {"points": "many"}, "whole number"),
        ("robust", {"tolerance": "nan"}, "must be from"),
        ("robust", {"early-stop": "perhaps"}, "true or false"),
        ("lu-jain", {"solver": "newton"}, "linear, bfgs"),
    ],
)
def test_a_wrong_method_or_setting_is_explained(method, settings, message):
    with pytest.raises(FaceLabError, match=message):
        make_method(method, settings)


def test_wrong_requests_are_explained(study, project):
    probe = study.project.find("p").id
    with pytest.raises(FaceLabError, match="no gallery scans"):
        facelab.match(project)
    with pytest.raises(FaceLabError, match="no subject 'zed'"):
        verify(study, probe, "zed")
    with pytest.raises(FaceLabError, match="between 0 and 1"):
        identify(study, probe, false_accept_rate=5)
    with pytest.raises(FaceLabError, match="cannot verify"):
        verify(study, probe, "ann", "warp", settings={"normalise": True})


def test_probes_prepared_by_detect_score_the_same_and_follow_edits(study, monkeypatch):
    facelab.detect(study.project, missing_only=True)
    probe = next(scan for scan in study.project.scans if scan.role == Role.PROBE)
    with monkeypatch.context() as patched:
        patched.setattr(Robust, "prepare", None)
        kept = matching.match(study).scores
    study.project.compact()
    np.testing.assert_array_equal(matching.match(study).scores, kept)
    facelab.detect(study.project, missing_only=True)
    study.project.save_landmarks(probe.id, study.project.landmarks(probe.id).updated({"nose_tip": Landmark(None)}))
    assert matching.match(study).scores[0, 0] != kept[0, 0]

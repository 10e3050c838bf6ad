import numpy as np
import pytest

from facelab.core.errors import Cancelled
from facelab.core.formats.scans import write_scan
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.core.simulation.shapes import lump
from facelab.core.workflows.annotation.detection import detect, proposals

BALL = lump(np.random.default_rng(0), (0, 0, 0), (60, 60, 60), 0)


def add_face(project, seed):
    mesh, _, marks = make_face(seed, spacing=3)
    return project.add_scan(ScanInfo(f"face{seed}"), mesh).id, marks


def test_detect_keeps_settled_points_and_goes_on_past_a_scan_with_no_face(project, study):
    ball = project.add_scan(ScanInfo("ball"), BALL).id
    scan, marks = add_face(project, 1)
    mine = {"nasion": Landmark.at(marks.positions(["nasion"])[0] + 1), "chin": Landmark(None)}
    project.save_landmarks(scan, LandmarkSet(mine))
    batch = detect(study)
    stored = project.landmarks(scan)
    assert batch.done == [scan]
    assert [failure[:19] for failure in batch.failures] == ["ball: No face found"]
    assert not project.landmarks(ball).points
    assert set(stored.points) == set(MANUAL)
    assert stored.settled().points == mine
    assert 0.3 < project.info(scan).doubt < 5


def test_missing_only_keeps_earlier_proposals(project, study):
    scan, _ = add_face(project, 2)
    earlier = Landmark.at((1, 2, 3), Source.DETECTED, 1.0)
    project.save_landmarks(scan, LandmarkSet({"nose_tip": earlier}))
    assert detect(study, missing_only=True).done == [scan]
    assert project.landmarks(scan).points["nose_tip"] == earlier
    assert detect(study, missing_only=True).done == []
    detect(study, [scan])
    assert project.landmarks(scan).points["nose_tip"] != earlier


def test_a_point_placed_during_the_batch_wins(project, study):
    scan, _ = add_face(project, 3)
    mine = Landmark.at((0, 1, 0))

    def click(stage, done, total):
        if (stage, done) == ("Detecting landmarks", total):
            project.save_landmarks(scan, LandmarkSet({"nose_tip": mine}))

    detect(study, progress=click)
    assert project.landmarks(scan).points["nose_tip"] == mine
    assert len(project.landmarks(scan).points) == 20


def test_cancelling_keeps_what_was_finished(project, study):
    scans = [add_face(project, seed)[0] for seed in (1, 2, 3)]

    def cancel(stage, done, total):
        if done == 1:
            raise Cancelled

    with pytest.raises(Cancelled):
        detect(study, progress=cancel)
    assert [len(project.landmarks(scan).points) for scan in scans] == [20, 0, 0]


def test_proposals_store_nothing(project, study):
    scan, _ = add_face(project, 4)
    assert tuple(proposals(study, scan, LandmarkSet())) == MANUAL
    assert not project.landmarks(scan).points


def test_the_command_on_a_file_in_metres(cli, tmp_path):
    mesh, _, marks = make_face(5, spacing=3)
    write_scan(tmp_path / "anna.ply", mesh.with_vertices(mesh.vertices / 1000))
    write_scan(tmp_path / "ball.ply", BALL)
    path = tmp_path / "study.h5"
    cli("import", path, tmp_path / "anna.ply", tmp_path / "ball.ply")
    one, both = cli("detect", path, "--scan", "anna"), cli("detect", path)
    assert (one.code, both.code) == (0, 1)
    assert "anna" in one.out
    assert "ball: No face found" in both.err
    with Project.open(path, read_only=True) as project:
        found = project.landmarks(project.find("anna").id).positions(MANUAL)
    assert np.linalg.norm(found - marks.positions(MANUAL), axis=1).mean() < 2.8

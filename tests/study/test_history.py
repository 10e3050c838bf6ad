"""Undo and redo, and what blind mode and erasing leave in the file."""

import threading

import numpy as np
import pytest

import facelab
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark
from facelab.core.project.records import Role, Run, RunInfo
from facelab.core.project.store import Project
from facelab.core.workflows.annotation.detection import detect
from facelab.core.workflows.annotation.observers import Rater, set_blind, use_rater
from facelab.core.workflows.recognition.frames import fuse
from tests.expression.people import add_controls, add_face

CLICKED = Landmark.at([1, 2, 3])


def test_points_labels_and_settings_are_undone_and_redone_as_one_step(project, study):
    scan = study.scan(add_face(project, 0))
    project.update_scan(scan.id, units="in", mm_per_unit=25.4)

    def state():
        return scan.info, project.landmark_sets(scan.id), project.setting("annotator")

    before = state()
    with study.history.step("All at once"):
        scan.change_points({"chin": None, "nasion": CLICKED})
        project.update_scan(scan.id, subject="Ann", role=Role.PROBE)
        use_rater(study, Rater("B"))
        scan.change_points({"mine": CLICKED})
    after = state()
    study.history.undo()
    assert state()[1:] == before[1:] and (scan.info.subject, scan.info.key) == ("p0", before[0].key)
    study.history.redo()
    assert state() == after


def test_undoing_a_fusion_takes_out_its_scan_unless_a_run_has_scored_it(project, study, tmp_path):
    frames = [add_face(project, 0, labelled=name) for name in ("f0", "f1")]
    for frame in frames:
        project.update_scan(frame, role=Role.PROBE, expression="neutral")
    before = project.scans
    with study.history.step("Fuse"):
        fused = study.scan(fuse(study, frames).done[0])
    after, vertices = project.scans, fused.mesh.vertices
    assert fused.thumbnail
    study.cache.save()

    study.history.undo()
    assert project.scans == before and not project.cached(("thumbnail", fused.id))
    with Project.open(project.path, read_only=True) as reopened:
        assert reopened.scans == before
    study.history.redo()
    assert project.scans == after and np.array_equal(project.mesh(fused.id).vertices, vertices)

    project.add_run(Run(RunInfo("robust", {}, (fused.id,), (frames[0],), ""), np.zeros((1, 1)), {}))
    study.history.undo()
    assert [scan.role for scan in project.scans] == [Role.PROBE, Role.PROBE, Role.NONE] and project.runs
    study.history.redo()
    assert project.scans == after


def test_undoing_detection_keeps_what_was_clicked_while_it_ran(project, study):
    first, second = (study.scan(add_face(project, seed, marked=False)) for seed in (0, 1))

    def click(scan, label):
        with study.history.step("Place"):
            scan.change_points({label: CLICKED})

    def click_meanwhile(scan, label):
        thread = threading.Thread(target=click, args=(scan, label))
        thread.start()
        thread.join()

    with study.history.step("Detect all"):
        detect(study, progress=lambda stage, done, total: done == 1 and click_meanwhile(second, "chin"))
        click_meanwhile(first, "nasion")
    assert set(second.landmarks.points) == set(MANUAL)
    study.history.undo()
    assert (first.landmarks.points, second.landmarks.points) == ({"nasion": CLICKED}, {"chin": CLICKED})


def test_a_refused_change_is_no_step(project, study):
    for seed in (0, 1):
        add_face(project, seed)
    with pytest.raises(facelab.ProjectError), study.history.step("Rename"), project.transaction():
        project.update_scan(0, subject="Ann")
        project.update_scan(0, name="p1_neutral")
    assert not study.history.done and project.info(0).subject == "p0"


def test_no_job_stores_proposals_in_a_blind_project(project, study, tmp_path):
    for expression, role in (("neutral", Role.GALLERY), ("smile", Role.PROBE)):
        add_face(project, 0, expression, role, marked=False)
        add_face(project, 1, expression, Role.CONTROL, marked=False)
    set_blind(study, True)
    with pytest.raises(facelab.ProjectError, match="blind mode"):
        facelab.detect(project)
    assert facelab.match(project, "lu-jain").scores[0, 0] < 2
    facelab.synthesize(project, "p0_neutral", expression="smile")
    assert not any(project.landmark_sets(scan.id) for scan in project.scans)


@pytest.mark.parametrize("what", [{"subjects": "p7"}, {"names": "p7_neutral"}], ids=["subject", "last scan"])
def test_erasing_a_person_reaches_the_imported_control_group(what, project, tmp_path, cli):
    with facelab.Project.open(tmp_path / "controls.h5", create=True) as controls:
        add_controls(controls, [7, 8])
    cli("controls", controls.path, "--export", tmp_path / "group.json")
    add_face(project, 7)
    project.close()
    cli("controls", project.path, "--import", tmp_path / "group.json")
    facelab.remove(project.path, **what)
    assert b'"p7"' not in project.path.read_bytes() and b'"p8"' in project.path.read_bytes()
    assert "imported control group: 1" in cli("remove", project.path, "--subject", "p8").out
    assert "built-in" in cli("controls", project.path).out

import json
import os
import shutil

import h5py
import numpy as np
import pytest

from facelab.core.errors import ProjectBusyError, ProjectError, SaveError
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import Role, Run, RunInfo, ScanInfo
from facelab.core.project.store import Project

POINTS = LandmarkSet(
    {
        "nose_tip": Landmark((1.0, 2.0, 3.0), Source.MANUAL, locked=True),
        "chin": Landmark(None),
        "tragión": Landmark((4.0, 5.0, -6.0), Source.DETECTED, uncertainty=1.5),
    }
)


def random_mesh(seed, count=300):
    rng = np.random.default_rng(seed)
    return Mesh(rng.normal(size=(count, 3)), rng.integers(count, size=(count, 3)))


def test_everything_is_there_after_moving_and_reopening(project, tmp_path):
    mesh = random_mesh(0)
    appearance = Appearance(None, np.ones((300, 3, 2), "f4"), np.zeros(300, "i2"), (b"first", b"second"))
    info = ScanInfo("a/b é", "s1", " Neutral", Role.GALLERY, {"sex": "f"}, "m", 1000.0)
    scan = project.add_scan(info, mesh, appearance)
    project.save_landmarks(scan.id, POINTS)
    project.save_landmarks(scan.id, LandmarkSet(POINTS.points, "second observer", "2"), use=False)
    project.save_setting("scheme", {"name": "clinical"})
    run = project.add_run(Run(RunInfo("rigid", {"points": 96}, (0,), (0,), "k"), np.eye(1), {"poses": np.ones((1, 6))}))
    scan = project.info(scan.id)
    project.close()
    with Project.open(shutil.move(project.path, tmp_path / "moved.h5")) as again:
        assert again.scans == [scan]
        assert (scan.expression, scan.settled, scan.doubt) == ("neutral", ("nose_tip", "chin"), 1.5)
        np.testing.assert_array_equal(again.mesh(0).vertices, mesh.vertices * 1000)
        np.testing.assert_array_equal(again.mesh(0).faces, mesh.faces)
        assert again.appearance(0).textures == appearance.textures
        assert again.landmarks(0) == POINTS
        assert [each.observer for each in again.landmark_sets(0)] == ["default", "second observer"]
        assert (again.setting("scheme"), again.runs) == ({"name": "clinical"}, [run.info])
        np.testing.assert_array_equal(again.run(0).fits["poses"], np.ones((1, 6)))


def test_plain_h5py_reads_it_while_it_is_open(project):
    project.save_landmarks(project.add_scan(ScanInfo("a", "s1"), random_mesh(0)).id, POINTS)
    with h5py.File(project.path) as file:
        assert json.loads(file["catalog/0"][()].tobytes())[0]["subject"] == "s1"
        (table,) = file["scans/0/landmarks"].values()
        assert table["position"][0].tolist() == [1, 2, 3]


def test_correcting_the_units_keeps_landmarks_on_the_surface_and_changes_the_key(project):
    mesh = random_mesh(0)
    scan = project.add_scan(ScanInfo("a"), mesh)
    project.save_landmarks(scan.id, LandmarkSet({"chin": Landmark.at(mesh.vertices[5])}))
    key = project.info(scan.id).key
    assert project.update_scan(scan.id, units="cm", mm_per_unit=10.0).key != key
    np.testing.assert_allclose(project.landmarks(scan.id).points["chin"].position, project.mesh(scan.id).vertices[5])


def test_a_found_face_is_forgotten_while_the_units_make_it_impossible(project):
    scan = project.add_scan(ScanInfo("a", found_frame=tuple(np.eye(3, 4).ravel())), random_mesh(0))
    assert project.update_scan(scan.id, units="cm", mm_per_unit=10.0).frame is None
    assert project.update_scan(scan.id, units="mm", mm_per_unit=1.0).frame is not None


def test_a_transaction_that_raises_leaves_no_trace(project):
    project.add_scan(ScanInfo("a"), random_mesh(0))
    before = project.path.read_bytes()
    with pytest.raises(ProjectError, match="already a scan named 'a'"), project.transaction():
        project.save_landmarks(0, POINTS)
        project.add_scan(ScanInfo("b"), random_mesh(1))
        project.add_scan(ScanInfo("a"), random_mesh(2))
    assert project.path.read_bytes() == before
    assert (len(project.scans), project.landmarks(0).points) == (1, {})
    assert project.add_scan(ScanInfo("b"), random_mesh(1)).id == 1


def test_a_second_writer_is_refused_and_a_reader_follows_the_first(project):
    project.add_scan(ScanInfo("a"), random_mesh(0))
    with pytest.raises(ProjectBusyError, match="another FaceLab window"):
        Project.open(project.path)
    with Project.open(project.path, read_only=True) as reader:
        project.save_landmarks(0, POINTS)
        assert reader.landmarks(0) == POINTS
        with pytest.raises(ProjectError, match="read-only"):
            reader.save_landmarks(0, LandmarkSet())


def test_removing_a_scan_erases_its_bytes_and_all_derived_from_it(project):
    secret = random_mesh(1)
    project.add_scan(ScanInfo("kept"), random_mesh(0))
    project.add_scan(ScanInfo("private-name", "private-subject"), secret, Appearance(textures=(b"private-photo",)))
    project.save_landmarks(1, LandmarkSet({"private-label": Landmark.at([1, 2, 3])}))
    project.save_cached({("model", None): (secret.vertices * 2).tobytes()})
    project.add_run(Run(RunInfo("rigid", {}, (0,), (0,), "k", controls=(1,)), secret.vertices * 3))
    kept = project.add_run(Run(RunInfo("rigid", {}, (0,), (0,), "k"), np.eye(1)))
    traces = [b"private", *((secret.vertices[:2] * factor).tobytes() for factor in (1, 2, 3))]
    assert all(trace in project.path.read_bytes() for trace in traces)
    project.remove_scans([1])
    left = b"".join(file.read_bytes() for file in project.path.parent.iterdir())
    assert not any(trace in left for trace in traces)
    assert ([scan.name for scan in project.scans], project.runs) == (["kept"], [kept.info])
    assert project.add_scan(ScanInfo("next"), secret).id == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows does not delete an open file")
def test_an_edit_to_a_deleted_file_is_reported_kept_and_rescued(project, tmp_path):
    project.add_scan(ScanInfo("a"), random_mesh(0))
    project.path.unlink()
    with pytest.raises(SaveError, match="moved or deleted"):
        project.save_landmarks(0, POINTS)
    assert project.unsaved
    project.save_as(tmp_path / "rescued.h5")
    with Project.open(tmp_path / "rescued.h5", read_only=True) as rescued:
        assert rescued.landmarks(0) == POINTS


def test_a_save_under_way_does_not_count_as_failed(project, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append(project.unsaved))
    project.save_setting("blind", True)
    assert seen and not any(seen)


def test_edits_do_not_make_the_file_grow(project):
    project.add_scan(ScanInfo("a"), random_mesh(0))
    project.save_landmarks(0, POINTS)
    size = project.path.stat().st_size
    for step in range(100):
        project.save_landmarks(0, POINTS.updated({"chin": Landmark.at([step, 0, 0])}))
    assert project.path.stat().st_size < size + 20_000


def make_newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 99


def make_foreign(path):
    with h5py.File(path, "w") as file:
        file.attrs["format"] = "weights"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (make_newer, "newer FaceLab"),
        (make_foreign, "not a FaceLab project"),
        (lambda path: path.write_text("label,x,y,z"), "not an HDF5 file"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"s1-subject", b"s2-subject")), "damaged"),
    ],
)
def test_files_that_cannot_be_used_are_refused_and_left_untouched(project, spoil, reason):
    project.add_scan(ScanInfo("a", "s1-subject"), random_mesh(0))
    project.close()
    spoil(project.path)
    before = project.path.read_bytes()
    with pytest.raises(ProjectError, match=reason):
        Project.open(project.path, create=True)
    assert project.path.read_bytes() == before


def test_a_damaged_mesh_is_reported_rather_than_read(project):
    mesh = random_mesh(0)
    project.add_scan(ScanInfo("a"), mesh)
    project.close()
    project.path.write_bytes(project.path.read_bytes().replace(mesh.vertices[7].tobytes(), bytes(24)))
    with Project.open(project.path) as damaged, pytest.raises(ProjectError, match="damaged"):
        damaged.mesh(0)

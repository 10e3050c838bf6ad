import numpy as np
import pytest

import facelab
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.labels import MANUAL
from facelab.core.workflows.trimming import trim, trim_vertices
from tests.expression.people import add_face, face


def side_by_side(*meshes):
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    vertices = np.vstack([mesh.vertices + np.array([300 * number, 0, 0]) for number, mesh in enumerate(meshes)])
    return Mesh(vertices, np.vstack([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]))


def test_a_crop_keeps_the_face_and_its_colours_for_every_job_and_is_undone(project, study, tmp_path):
    scan, (whole, look, truth) = study.scan(add_face(project, 0)), face(0)
    picture = scan.thumbnail
    with study.history.step("Crop"):
        assert trim(study, to_face=True).done == [scan.id]
    assert 0.2 < len(scan.mesh.faces) / len(whole.faces) < 0.8 and scan.thumbnail != picture
    assert scan.locator.closest(truth.positions(MANUAL)).distances.max() < 1
    nose = [np.linalg.norm(mesh.vertices, axis=1).argmin() for mesh in (scan.mesh, whole)]
    assert (scan.appearance.vertex_colours[nose[0]] == look.vertex_colours[nose[1]]).all()
    facelab.synthesize(project, scan.name, tmp_path / "smile.ply", expression="smile")
    assert np.ptp(read_scan(tmp_path / "smile.ply").mesh.vertices[:, 2]) < 125 < np.ptp(whole.vertices[:, 2])
    project.compact()
    np.testing.assert_array_equal(project.mesh(scan.id).faces, whole.faces)
    study.history.undo()
    assert len(scan.mesh.faces) == len(whole.faces) and not scan.info.trim_key
    study.history.redo()
    assert project.trimmed(scan.id).any()


def test_the_largest_piece_is_kept_and_all_can_be_put_back(tmp_path, cli):
    whole = face(0)[0]
    write_scan(tmp_path / "a.ply", side_by_side(whole, whole.select(np.arange(500))[0]))
    facelab.import_scans(path := tmp_path / "a.h5", tmp_path / "a.ply")
    assert "Say how" in cli("trim", path).err
    for option, count in (("--largest-piece", 500), ("--reset", 0)):
        assert cli("trim", path, option).code == 0
        with facelab.Project.open(path) as project:
            assert project.trimmed(0).sum() == count


def test_trimming_one_of_two_people_away_finds_the_other(project, study, tmp_path):
    write_scan(tmp_path / "two.ply", side_by_side(face(0)[0], face(1)[0]))
    facelab.import_scans(project, tmp_path / "two.ply", units="mm")
    facelab.detect(project)
    scan = study.scan("two")
    first = scan.landmarks.positions(["nose_tip"])[0, 0]
    trim_vertices(study, scan.id, np.abs(scan.mesh.vertices[:, 0] - first) < 150)
    assert not scan.info.proposed
    assert abs(scan.completed_landmarks.positions(["nose_tip"])[0, 0] - first) == pytest.approx(300, abs=10)


@pytest.mark.parametrize("kept", [0, 300])
def test_corrected_units_do_not_bring_back_a_face_that_was_trimmed_away(project, study, tmp_path, kept):
    write_scan(tmp_path / "two.ply", side_by_side(face(0)[0], face(1)[0]))
    facelab.import_scans(project, tmp_path / "two.ply", units="cm")
    scan = study.scan("two")
    project.save_trimmed(scan.id, np.abs(scan.mesh.vertices[scan.mesh.faces[:, 0], 0] / 10 - kept) > 150)
    facelab.import_scans(project, tmp_path / "two.ply", units="mm")
    assert scan.frame.inverse()(np.zeros(3))[0] == pytest.approx(kept, abs=10)


def test_trimming_everything_or_unknown_vertices_is_refused(project, study):
    scan = study.scan(add_face(project, 0))
    with pytest.raises(facelab.FaceLabError, match="almost nothing"):
        facelab.trim_vertices(project, scan.name, np.ones(scan.info.vertices, bool))
    with pytest.raises(facelab.FaceLabError, match="indices or a mask"):
        facelab.trim_vertices(project, scan.name, np.ones(3, bool))
    assert not scan.info.trim_key

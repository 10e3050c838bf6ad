"""A file of each format version, as that version wrote it, must open whole. Never write these files anew."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import facelab
from facelab.core.expression.group import Origin
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark, Source
from facelab.core.project.file import VERSION
from facelab.core.study.study import Study
from facelab.core.workflows.annotation import measurements
from facelab.core.workflows.expression import controls as expressions
from facelab.core.workflows.recognition import matching


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_project_opens_whole_and_can_be_worked_on(version, tmp_path):
    with facelab.Project.open(shutil.copy(Path(__file__).parent / "versions" / f"{version}.h5", tmp_path)) as project:
        study = Study(project)
        labels = [
            (scan.name, scan.subject, scan.expression, scan.role, scan.attributes, scan.units) for scan in project.scans
        ]
        assert labels == [
            ("coloured", "s1", "neutral", "gallery", {"site": "north"}, "mm"),
            ("textured", "s1", "smile", "probe", {"site": "south"}, "m"),
        ]
        for scan, source in zip(project.scans, (Source.IMPORTED, Source.DETECTED), strict=True):
            mesh, points = project.mesh(scan.id), project.landmarks(scan.id)
            assert (mesh.vertices.shape, mesh.faces.shape) == ((3078, 3), (5936, 3))
            assert study.scan(scan.id).thumbnail.startswith(b"\x89PNG")
            assert points.points["nose_tip"].source == source
            assert np.linalg.norm(scan.frame(points.require(MANUAL))[MANUAL.index("nose_tip")]) < 10
        assert project.appearance(0).vertex_colours.shape == (3078, 3)
        assert (len(project.appearance(1).textures), project.appearance(1).corner_uv.shape) == (1, (5936, 3, 2))
        second = {"nose_tip": Landmark((0.5, 1.0, -0.25), locked=True), "chin": Landmark(None)}
        assert project.landmarks(0, "second", "2").points == second

        assert "glabella" in study.scheme.labels
        assert [each.name for each in measurements.own_measurements(study)] == ["Nose to chin"]
        group = expressions.control_group(study)
        assert (group.origin, group.expressions) == (Origin.IMPORTED, ("smile",))
        assert project.setting("blind") is True

        run = project.run(0)
        assert run.scores[0, 0] == pytest.approx(0.1059145) and run.fits["pose"].shape == (1, 1, 3, 4)
        assert matching.candidates(study, run, 1)[0].subject == "s1"
        assert matching.overlay(study, run, 1, 0).fitted.distance < 2
        assert facelab.match(project).info.id == 1


def test_version_1_is_read_untouched_and_becomes_the_newest_with_its_first_change(tmp_path):
    path = shutil.copy(Path(__file__).parent / "versions" / "1.h5", tmp_path)

    def version():
        with h5py.File(path) as file:
            return file.attrs["version"]

    assert facelab.export(path, tmp_path / "points.csv").points == 210
    assert version() == 1
    facelab.trim(path, "coloured", to_face=True)
    assert version() == VERSION
    assert facelab.export(path, tmp_path / "points.csv", groups="fiducial").points == 18


def test_what_version_2_added_opens_whole(tmp_path):
    with Study.open(shutil.copy(Path(__file__).parent / "versions" / "2.h5", tmp_path), write=True) as study:
        assert np.flatnonzero(study.project.trimmed(0)).tolist() == list(range(7))
        assert len(study.scan(0).mesh.faces) == 5936 - 7
        assert "brow" in study.scheme.labels and "nose_ridge" in study.scheme.groups
        (kept,) = facelab.comparisons(study.project)
        assert (kept["reference"], kept["other"]) == ("coloured", "textured")
        assert facelab.compare(study.project, "coloured", "textured", over="tip").summary()["volume_lost_mm3"] >= 0

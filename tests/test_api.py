import pytest

import facelab
from facelab.core.formats.scans import write_scan
from facelab.core.simulation.face import make_face


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A project in the home folder, with one scan."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    write_scan(tmp_path / "anna.ply", make_face(3, spacing=4)[0])
    facelab.import_scans("~/study.h5", "~/anna.ply", subject=7)
    facelab.detect("~/study.h5")
    return tmp_path / "study.h5"


def test_a_tilde_is_the_home_folder_and_a_subject_may_be_a_number(study):
    assert facelab.export(study, "~/out/points.csv").files == [study.parent / "out" / "points.csv"]
    assert facelab.export(study, "~/out", format="pp").files[0].is_file()
    assert facelab.info(study)["scans"][0]["subject"] == "7"


def test_a_tilde_is_the_home_folder_in_a_protocols_files_too(study):
    (study.parent / "gallery.txt").write_text("anna\n")
    assert list(facelab.Protocol.from_files(gallery="~/gallery.txt").gallery) == ["anna"]


def test_one_name_stands_for_a_list_of_one(study):
    assert facelab.export(study, "~/points.csv", groups="fiducial,chin").points == 10
    assert facelab.compare(study, "anna", "anna", around="nasion", radius=30).face.rms < 0.01


def test_the_version_is_the_commands(cli):
    assert cli("--version").out.split() == ["FaceLab", facelab.__version__]

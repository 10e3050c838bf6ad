"""No output of any front replaces a file that was imported."""

import shutil

import pytest

import facelab
from facelab.core.formats.scans import write_scan
from facelab.core.workflows.annotation.schemes import save_scheme, set_scheme
from facelab.core.workflows.demo import write_demo_scans
from tests.expression.people import face


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs") / "study"
    manifest = write_demo_scans(folder / "scans", people=2, controls=0, probes=1, spacing=3)
    facelab.import_scans(folder / "study.h5", manifest)
    return folder


@pytest.fixture
def folder(sample, tmp_path, monkeypatch):
    """A copy, so its files are known by their content alone."""
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "moved"))
    return tmp_path / "moved"


WRITERS = [
    "match study.h5 --scores OUT",
    "export study.h5 OUT --format csv",
    "measure study.h5 OUT",
    "scheme study.h5 --save OUT",
    "controls study.h5 --export OUT",
    "evaluate study.h5 --report OUT",
    "compare study.h5 person01_gallery person02_gallery --distances OUT",
    "synthesize study.h5 person01_gallery OUT --expression smile",
]


@pytest.mark.parametrize("command", WRITERS, ids=lambda command: command.split()[0])
def test_a_scan_its_landmarks_and_the_manifest_are_spared(command, folder, cli):
    for name in ("person02_gallery.ply", "person02_gallery.csv", "manifest.csv"):
        source = folder / "scans" / name
        before = source.read_bytes()
        outcome = cli(*command.replace("OUT", f"scans/{name}").split())
        assert (outcome.code, source.read_bytes()) == (1, before)
        assert "one of the inputs" in outcome.err


def test_what_is_imported_later_is_spared_even_once_edited(folder, cli):
    for write, read in (
        ("export study.h5 points.csv", "import-landmarks study.h5 points.csv"),
        ("scheme study.h5 --save mine.toml", "scheme study.h5 mine.toml"),
        ("controls study.h5 --export group.json", "controls study.h5 --import group.json"),
    ):
        assert [cli(*each.split()).code for each in (write, write, read)] == [0, 0, 0]
        with (folder / write.split()[-1]).open("a") as file:
            file.write("\n")
        assert "one of the inputs" in cli(*write.split()).err


def test_undoing_an_import_leaves_its_file_guarded(study, tmp_path):
    save_scheme(study, tmp_path / "mine.toml")
    with study.history.step("Use a scheme"):
        set_scheme(study, tmp_path / "mine.toml")
    study.history.undo()
    with pytest.raises(facelab.FaceLabError, match="one of the inputs"):
        save_scheme(study, tmp_path / "mine.toml")


def test_a_moved_or_renamed_scan_is_not_imported_twice(folder):
    names = [scan["name"] for scan in facelab.info("study.h5")["scans"]]
    (folder / "scans" / "person01_smile.ply").rename(folder / "scans" / "other_frown.ply")
    (folder / "scans" / "manifest.csv").unlink()
    batch = facelab.import_scans("study.h5", "scans")
    scans = facelab.info("study.h5")["scans"]
    assert [scan["name"] for scan in scans] == names
    assert (scans[1]["subject"], scans[1]["expression"]) == ("person01", "smile")
    assert any("other_frown.ply is this scan under another name" in note for note in batch.notes)


def test_a_copy_beside_its_original_is_a_scan_of_its_own(project, tmp_path):
    write_scan(tmp_path / "before.ply", face(0)[0])
    facelab.import_scans(project, tmp_path / "before.ply")
    facelab.import_scans(project, shutil.copy(tmp_path / "before.ply", tmp_path / "after.ply"))
    assert [scan.name for scan in project.scans] == ["before", "after"]


def test_a_moved_scan_of_a_project_without_fingerprints_is_known_by_its_surface(folder):
    with facelab.Project.open("study.h5") as project:
        for scan in project.scans:
            project.update_scan(scan.id, inputs=())
        facelab.import_scans(project, "scans")
        assert len(project.scans) == 4


def test_the_lists_of_a_scripts_protocol_are_spared(folder):
    (folder / "probes.txt").write_text("person01_smile\n")
    with pytest.raises(facelab.FaceLabError, match="one of the inputs"):
        facelab.evaluate(
            "study.h5", "rigid", protocol=facelab.Protocol.from_files(probes="probes.txt"), report="probes.txt"
        )
    assert (folder / "probes.txt").read_text() == "person01_smile\n"

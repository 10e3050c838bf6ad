from functools import partial

import pytest

from facelab.core.errors import Cancelled
from facelab.core.project.store import Project
from facelab.core.workflows import demo


@pytest.fixture
def small_demo(monkeypatch, tmp_path):
    monkeypatch.setattr(demo, "write_demo_scans", partial(demo.write_demo_scans, people=3, controls=1, spacing=2.0))
    monkeypatch.setattr(demo, "PATIENTS", 1)
    monkeypatch.setattr(demo, "user_data_path", lambda *_, **__: tmp_path / "data")
    return tmp_path / "data" / "demo.h5"


def test_the_demo_prints_its_result_and_keeps_edits_when_run_again(cli, small_demo):
    first = cli("demo", "--no-window")
    assert first.code == 0
    assert str(small_demo) in first.out
    assert any(line.startswith("robust") and "100.0%" in line for line in first.out.splitlines())
    with Project.open(small_demo) as project:
        assert {scan.role for scan in project.scans} == {"gallery", "probe", "control", ""}
        project.update_scan(project.scans[0].id, name="renamed")
    assert cli("demo", small_demo, "--no-window").out == first.out
    with Project.open(small_demo) as project:
        assert project.scans[0].name == "renamed"
        assert [run.method for run in project.runs] == list(demo.DEMO_METHODS)


def test_the_demo_leaves_other_files_alone(cli, tmp_path):
    Project.open(tmp_path / "mine.h5", create=True).close()
    (tmp_path / "notes.txt").write_text("notes")
    for path in (tmp_path / "mine.h5", tmp_path / "notes.txt"):
        before = path.read_bytes()
        outcome = cli("demo", path, "--no-window")
        assert (outcome.code, path.name in outcome.err) == (1, True)
        assert path.read_bytes() == before


def test_a_cancelled_demo_leaves_nothing(small_demo):
    def cancel(stage, done, total):
        if done:
            raise Cancelled

    with pytest.raises(Cancelled):
        demo.ready_demo(cancel)
    assert not list(small_demo.parent.iterdir())

from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from facelab.cli import main
from facelab.core.project.store import Project
from facelab.core.study.study import Study

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds other people's scans and landmark files."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture
def project(tmp_path):
    with Project.open(tmp_path / "project.h5", create=True) as opened:
        yield opened


@pytest.fixture
def study(project):
    return Study(project)


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `facelab ARGUMENTS` in this process."""
    monkeypatch.setenv("FACELAB_DEBUG", "1")

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run

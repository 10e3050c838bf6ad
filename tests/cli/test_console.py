import io

import numpy as np
import pytest

from facelab.cli import main
from facelab.core.geometry.mesh import Mesh
from facelab.core.project.records import ScanInfo


def test_any_name_can_be_printed_to_a_file(project, monkeypatch):
    project.add_scan(ScanInfo("Zoë 李"), Mesh(np.eye(3), np.array([[0, 1, 2]])))
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", redirected)
    with pytest.raises(SystemExit) as stopped:
        main(["info", str(project.path)])
    assert stopped.value.code == 0
    assert "Zoë 李" in redirected.buffer.getvalue().decode()


def test_a_table_is_not_written_under_a_workbooks_name(cli, project, tmp_path):
    assert "End it in .csv" in cli("measure", project.path, tmp_path / "out.xlsx").err
    assert not (tmp_path / "out.xlsx").exists()

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import facelab
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.landmarks.sets import Landmark
from facelab.core.simulation.face import make_face
from facelab.core.template.model import face_template
from facelab.core.workflows.annotation.observers import set_blind
from facelab.gui.files.registering import RegisterDialog
from tests.gui.driving import answer_file_dialog, click, on_dialog, settle

Key, Modifier = Qt.Key, Qt.KeyboardModifier


@pytest.fixture
def space(window, tmp_path):
    """Annotate, on the first of two faces."""
    for seed, name in enumerate(("first", "second"), 1):
        write_scan(tmp_path / f"{name}.ply", make_face(seed, spacing=2.5)[0])
    facelab.import_scans(tmp_path / "study.h5", sorted(tmp_path.glob("*.ply")))
    window.open_project(tmp_path / "study.h5")
    settle(window)
    return window.project_view.workspace("Annotate")


def test_the_template_layer_follows_a_placed_point_and_hides_in_blind_mode(window, space):
    view, document = space.view, window.document
    QTest.keyClick(view, Key.Key_T, Modifier.ShiftModifier)
    settle(window)
    assert np.nanmedian(np.abs(view.colour_scale.values)) < 0.5
    vertex = face_template().landmarks[label := space.session.current]
    before = view.overlay("Template").mesh.vertices[vertex]
    beside = QPoint(*view.project(before[None] + (-4, 0, 0))[0].round().astype(int).tolist())
    QTest.mouseClick(view, Qt.MouseButton.LeftButton, pos=beside)
    settle(window)
    placed = space.session.landmarks.positions([label])[0]
    assert np.linalg.norm(before - placed) > 2
    assert np.linalg.norm(view.overlay("Template").mesh.vertices[vertex] - placed) < 0.4
    document.edit("blind", lambda: set_blind(document.study, True))
    settle(window)
    assert view.overlay("Template") is None


def test_register_writes_the_meshes_and_opens_a_poor_fit(window, space, tmp_path):
    def register(dialog):
        answer_file_dialog(tmp_path / "out")
        click(dialog, "Register")

    (tmp_path / "out").mkdir()
    window.document.study.scan("second").change_points({"chin": Landmark.at((50, 10, -45))})  # on a cheek
    on_dialog(RegisterDialog, register)
    QTest.keyClick(space.view, Key.Key_R, Modifier.ControlModifier | Modifier.ShiftModifier)
    settle(window)
    assert len(read_scan(tmp_path / "out" / "first.ply").mesh.vertices) == len(face_template().mean)
    assert window.document.current.name == "second"

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from facelab.core.project.store import Project
from facelab.gui.trim.dialog import TrimDialog
from tests.expression.people import add_face
from tests.gui.driving import click, on_dialog, reactivate, settle

LEFT, CTRL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier


def stroke(window, view, points):
    places = [QPoint(*place) for place in view.project(np.array(points, float)).round().astype(int).tolist()]
    QTest.mousePress(view, LEFT, pos=places[0])
    for place in places[1:]:
        QTest.mouseMove(view, place)
    QTest.mouseRelease(view, LEFT, pos=places[-1])
    settle(window)


def test_the_lasso_cuts_through_the_brush_only_what_is_seen_and_each_is_undone(window, tmp_path):
    with Project.open(tmp_path / "study.h5", create=True) as project:
        add_face(project, 0)
    window.open_project(project.path)
    settle(window)
    scan = window.document.study.scan(0)
    whole, forehead, seen = scan.mesh, scan.locator.cast([0, 70, 100], [0, 0, -1]).points, []

    def use(dialog):
        settle(window)
        stroke(window, dialog.view, [(-120, -95, -20), (120, -95, -20), (120, -140, -20), (-120, -140, -20)])
        seen.append(scan.mesh.vertices[:, 1].min())
        click(dialog, "Brush")
        stroke(window, dialog.view, [forehead[0] - [20, 0, 0], forehead[0] + [20, 0, 0]])
        seen.append(scan.locator.closest(forehead).distances[0])
        click(dialog, "Undo")
        settle(window)
        seen.append(scan.locator.closest(forehead).distances[0])
        click(dialog, "Done")

    on_dialog(TrimDialog, use)
    QTest.keyClick(window, Qt.Key.Key_T, CTRL)
    reactivate(window)
    settle(window)
    lowest, brushed, restored = seen
    assert lowest > whole.vertices[:, 1].min() + 10 and brushed > 5 and restored < 0.01
    view = window.desk.workspace("Annotate").view
    assert len(view.scan.mesh.faces) == len(scan.mesh.faces) < len(whole.faces)
    QTest.keyClick(window, Qt.Key.Key_Z, CTRL)
    settle(window)
    assert len(view.scan.mesh.faces) == len(whole.faces)

import json

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import facelab
from facelab.core.formats.scans import write_scan
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.gui.browser.labels_dialog import LabelsDialog
from facelab.gui.trim.dialog import TrimDialog
from tests.expression.people import add_face
from tests.gui.driving import choose, click, on_dialog, reactivate, settle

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
    view = window.project_view.workspace("Annotate").view
    assert len(view.scan.mesh.faces) == len(scan.mesh.faces) < len(whole.faces)
    QTest.keyClick(window, Qt.Key.Key_Z, CTRL)
    settle(window)
    assert len(view.scan.mesh.faces) == len(whole.faces)


def test_poor_scans_are_named_filtered_and_sorted_and_a_cover_is_shown(window, tmp_path, cli):
    mesh, rng = make_face(0, spacing=2)[0], np.random.default_rng(0)
    x, y, _ = mesh.vertices.T
    hand = (np.abs(x) < 45) & (y < -12) & (y > -80) & (mesh.vertices[:, 2] > -50)
    scans = {
        "clean": mesh,
        "noisy": mesh.with_vertices(mesh.vertices + rng.normal(0, [0, 0, 1.3], mesh.vertices.shape)),
        "masked": mesh.with_vertices(np.where(hand[:, None], np.column_stack([x, y, 4 - x**2 / 90]), mesh.vertices)),
    }
    for name, scan in scans.items():
        write_scan(tmp_path / f"{name}.ply", scan)
    facelab.import_scans(tmp_path / "study.h5", [tmp_path / f"{name}.ply" for name in scans])
    clean, noisy, masked = (
        scan["quality"] for scan in json.loads(cli("info", tmp_path / "study.h5", "--json").out)["scans"]
    )
    assert clean["noise_mm"] < 0.3 and 0.9 < noisy["noise_mm"] < 1.5
    assert clean["covered"] < 0.03 and 0.15 < masked["covered"] < 0.6 and masked["coverage"] < 0.85 < clean["coverage"]

    window.open_project(tmp_path / "study.h5")
    browser = window.project_view.browser
    choose(window, browser.sorting, "By noise")
    assert browser.scans.ids[0] == 1
    choose(window, browser.shown, "Covered")
    assert browser.scans.ids == [2]
    window.document.set_current(2)
    settle(window)
    view = window.project_view.workspace("Annotate").view
    QTest.keyClick(view, Qt.Key.Key_H, Qt.KeyboardModifier.ShiftModifier)
    settle(window)
    assert -70 < np.median(view.overlay("Not skin").mesh.vertices[:, 1]) < -20

    def enrol(dialog):
        choose(window, dialog.role, "gallery")
        click(dialog, "OK")

    QTest.mouseClick(browser.list.viewport(), LEFT, pos=QPoint(80, 20))
    on_dialog(LabelsDialog, enrol)
    QTest.keyClick(window, Qt.Key.Key_F2)
    reactivate(window)
    settle(window)
    assert "Partly covered in the gallery: masked" in window.banner.text.text()

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from facelab.core.expression.group import Origin
from facelab.core.formats.scans import read_scan
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Landmark
from facelab.core.project.records import Role
from facelab.core.project.store import Project
from facelab.gui.expressions.preview import ExpressionPreview
from tests.expression.people import add_controls, add_face, face
from tests.gui.driving import answer_file_dialog, choose, click, reactivate, settle, show_workspace


@pytest.fixture
def open_workspace(window, tmp_path):
    def opened(fill):
        with Project.open(tmp_path / "project.h5", create=True) as project:
            fill(project)
        window.open_project(tmp_path / "project.h5")
        settle(window)
        return show_workspace(window, "Expressions")

    return opened


def shift_of(space, label):
    return space.faces.motion[MANUAL.index(label)]


def test_one_unmarked_scan_wears_the_built_in_expressions(window, open_workspace, qtbot, tmp_path):
    space = open_workspace(lambda project: add_face(project, 1, marked=False))
    view, panel = space.faces.target, space.panel
    assert "Built-in" in space.origin.currentText() and "20 detected" in space.caution.text()
    assert shift_of(space, "mouth_left")[1] > 3 and view.overlay("mouth") is None
    assert space.faces.expressive.scan is not None

    smiling = view.grab().toImage()
    choose(window, panel.expression, "surprise")
    assert view.overlay("mouth") is not None and view.grab().toImage() != smiling
    dropped = shift_of(space, "chin")
    QTest.keyClick(panel.intensity.bar, Qt.Key.Key_End)
    settle(window)
    np.testing.assert_allclose(shift_of(space, "chin"), 2 * dropped)
    click(panel, "Reset")
    choose(window, panel.subject, "model 2")
    assert panel.weights.values() == np.eye(10)[1].tolist()
    assert not np.allclose(shift_of(space, "chin"), dropped)

    click(space, "3 Transfer")
    assert view.overlay("mouth") is None
    before, after = space.faces.neutral.overlay("arrows"), view.overlay("arrows")
    assert np.corrcoef((before.ends - before.starts).ravel(), (after.ends - after.starts).ravel())[0, 1] > 0.95
    QTest.keyClick(view, Qt.Key.Key_4)
    assert len(view.overlay("boundary").points) == 6 and view.overlay("split") is not None
    QTest.keyClick(view, Qt.Key.Key_6)
    assert "detail" in view.colour_scale.title and view.colour_scale.values.max() > 1
    QTest.keyClick(view, Qt.Key.Key_0)

    QTest.mousePress(view, Qt.MouseButton.LeftButton, pos=QPoint(100, 100))
    QTest.mouseMove(view, QPoint(160, 100))
    QTest.mouseRelease(view, Qt.MouseButton.LeftButton, pos=QPoint(160, 100))
    assert not np.allclose(space.faces.neutral.camera.axes, np.eye(3))

    click(space, "Play")
    qtbot.waitUntil(lambda: 0 < panel.intensity.value < 0.9, timeout=60_000)
    click(space, "Stop")
    assert panel.intensity.value == 1

    answer_file_dialog(tmp_path / "surprised.ply")
    click(space, "Export mesh…")
    settle(window)
    assert len(read_scan(tmp_path / "surprised.ply").mesh.vertices) > len(face(1)[0].vertices)
    assert len((tmp_path / "surprised_landmarks.csv").read_text().splitlines()) == 106

    assert not (tmp_path / "surprised_invented_teeth.ply").exists() and "invented teeth" in view.caption
    answer_file_dialog(tmp_path / "surprised.glb")
    click(space, "Export animation…")
    settle(window)
    assert (tmp_path / "surprised.glb").read_bytes()[:4] == b"glTF"

    QTest.mouseClick(space.split, Qt.MouseButton.LeftButton, pos=QPoint(8, space.split.height() // 2))
    settle(window)
    assert view.overlay("mouth") is None and len(view.scan.mesh.vertices) == len(face(1)[0].vertices)


def test_a_projects_own_group_is_judged_compared_and_exchanged(window, open_workspace, qtbot, tmp_path):
    def fill(project):
        add_face(project, 1)
        add_face(project, 1, "happy", Role.PROBE)
        add_controls(project, [10, 11], ["happy"])
        add_face(project, 12, "happy", Role.CONTROL)

    space = open_workspace(fill)
    assert "project's" in space.origin.currentText() and "p12 has no neutral scan" in space.caution.text()
    choose(window, space.colouring, "Distance to the real scan")
    qtbot.waitUntil(lambda: "p1_happy" in space.comparison.text(), timeout=60_000)
    synthesized, neutral = (float(word) for word in space.comparison.text().split() if word[0].isdigit())
    assert synthesized < 0.75 * neutral

    view = space.faces.target
    assert space.faces.real.isVisible() and space.faces.real.camera is view.camera
    click(space, "Fit")
    qtbot.waitUntil(lambda: float(space.comparison.text().split()[0]) < synthesized, timeout=60_000)
    assert space.panel.blend.weights != [1, 1]
    choose(window, space.real_view, "Wipe")
    halves = view.grab().toImage()
    QTest.mousePress(view, Qt.MouseButton.LeftButton, pos=view.rect().center())
    QTest.mouseMove(view, QPoint(view.width() // 4, 100))
    QTest.mouseRelease(view, Qt.MouseButton.LeftButton, pos=QPoint(view.width() // 4, 100))
    assert view.share == pytest.approx(0.25, abs=0.01) and np.allclose(view.camera.axes, np.eye(3))
    cheek = QPoint(round(0.4 * view.width()), view.height() // 2)
    assert not space.faces.real.isVisible() and view.grab().toImage().pixel(cheek) != halves.pixel(cheek)

    tabs = space.pages.tabBar()
    QTest.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tabs.tabRect(2).center())
    click(space, "Measure")
    settle(window)
    assert [space.errors.table.item(row, 0).text() for row in range(1, 5)] == ["3 pairs", "p1", "p10", "p11"]
    QTest.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tabs.tabRect(1).center())
    table = space.controls.table
    cells = [[table.item(row, column).text() for column in range(2)] for row in range(3)]
    assert cells == [["Good", "Good"], ["Good", "Good"], ["Missing", "Unusable"]]

    for action in ("Export…", "Import…"):
        answer_file_dialog(tmp_path / "group.json")
        click(space, action)
        settle(window)
    reactivate(window)
    assert space.session.controls.group.origin == Origin.IMPORTED and "Imported" in space.origin.currentText()
    QTest.keyClick(window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    settle(window)
    assert space.session.controls.group.origin == Origin.OWN

    corner = table.visualItemRect(table.item(2, 1)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=corner)
    QTest.mouseDClick(table.viewport(), Qt.MouseButton.LeftButton, pos=corner)
    assert (window.project_view.current_name, window.document.current.name) == ("Annotate", "p12_happy")


def test_the_workspace_and_the_preview_follow_a_landmark_edit(window, open_workspace, qtbot):
    space = open_workspace(lambda project: add_face(project, 1))
    document, preview = window.document, ExpressionPreview(window.document)
    qtbot.addWidget(preview)
    choose(window, space.panel.expression, "surprise")
    preview.show()
    settle(window)
    assert preview.expression.currentText() == "surprise"

    corner = document.project.landmarks(document.current_id).positions(["mouth_left"])[0]
    widths = [np.ptp(view.overlay("mouth").mesh.vertices[:48, 0]) for view in (space.faces.target, preview.view)]
    document.edit(
        "Move",
        lambda: document.study.scan(document.current_id).change_points(
            {"mouth_left": Landmark.at(corner + np.array([6, 0, -3]))}
        ),
    )
    settle(window)
    for view, width in zip((space.faces.target, preview.view), widths, strict=True):
        assert np.ptp(view.overlay("mouth").mesh.vertices[:48, 0]) > width + 3

    document.edit(
        "Skip", lambda: document.study.scan(document.current_id).change_points({"mouth_left": Landmark(None)})
    )
    settle(window)
    assert space.faces.target.scan is None and preview.view.scan is None
    assert "mouth_left" in space.session.notice


def test_neutralise_an_outlier_and_the_large_preview(window, open_workspace):
    def fill(project):
        add_face(project, 1, "smile")
        add_controls(project, [10, 11, 12])
        add_face(project, 13, "neutral", Role.CONTROL)
        add_face(project, 13, "surprise", Role.CONTROL, labelled="smile")

    space = open_workspace(fill)
    assert ["Outlier" in slider.toolTip() for slider in space.panel.weights.sliders] == [False, False, False, True]
    click(space, "Neutralise")
    settle(window)
    assert shift_of(space, "mouth_left")[1] < -1 and "neutralised" in space.faces.target.caption

    annotate = show_workspace(window, "Annotate")
    QTest.mouseClick(annotate.preview.large, Qt.MouseButton.LeftButton, pos=QPoint(8, 8))
    settle(window)
    assert annotate.preview.view.width() > 0.9 * annotate.view.width() > 300
    annotate.view.look_from("left")
    assert annotate.preview.view.camera is annotate.view.camera

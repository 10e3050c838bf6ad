import csv

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from facelab.core.landmarks.sets import Landmark, Source
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.schemes import set_scheme
from facelab.core.workflows.exchange.scans import import_scans
from facelab.gui.files.exporting import ExportDialog
from facelab.gui.files.faces import FaceDialog
from facelab.gui.files.importing import ImportDialog
from facelab.gui.files.landmarks import LandmarkDialog
from tests.files.conftest import face  # noqa: F401
from tests.gui.driving import answer_file_dialog, click, on_dialog, reactivate, settle

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


@pytest.fixture
def document(window, tmp_path):
    window.open_project(tmp_path / "study.h5", create=True)
    settle(window)
    reactivate(window)
    return window.document


def cells(table):
    model = table.model()
    return [
        [model.index(row, column).data() for column in range(model.columnCount())] for row in range(model.rowCount())
    ]


def click_cell(table, row, column):
    place = table.visualRect(table.model().index(row, column)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=place)
    return place


def type_in_cell(table, row, column, text):
    reactivate(table.window())
    QTest.mouseDClick(table.viewport(), Qt.MouseButton.LeftButton, pos=click_cell(table, row, column))
    editor = QApplication.focusWidget()
    QTest.keyClick(editor, Qt.Key.Key_A, CONTROL)
    QTest.keyClicks(editor, text)
    QTest.keyClick(editor, Qt.Key.Key_Return)
    QTest.qWait(1)  # the cell takes the text once the key has been handled


def test_a_folder_is_previewed_corrected_and_imported(window, document, face, tmp_path):  # noqa: F811
    for name in ("ann_smile", "bob", "spare"):
        face.scan(tmp_path / "scans" / f"{name}.ply")
    face.landmarks(tmp_path / "scans" / "bob.csv")

    def act(dialog):
        answer_file_dialog(tmp_path / "scans")
        click(dialog, "Add a folder…")
        settle(window)
        assert cells(dialog.table)[:2] == [
            ["ann_smile.ply", "ann", "smile", "", "automatic", ""],
            ["bob.ply", "", "", "", "automatic", "bob.csv"],
        ]
        click(dialog, "Apply to all")
        type_in_cell(dialog.table, 1, 1, "Robert")
        click_cell(dialog.table, 2, 0)
        click(dialog, "Leave out")
        click(dialog, "Import")

    on_dialog(ImportDialog, act)
    QTest.keyClick(window, Qt.Key.Key_I, CONTROL)
    settle(window)
    found = [
        (scan.name, scan.subject, scan.expression, scan.role, len(scan.settled)) for scan in document.project.scans
    ]
    assert found == [("ann_smile", "ann", "smile", "gallery", 0), ("bob", "Robert", "", "gallery", 20)]


def test_a_depth_image_asks_for_its_intrinsics(window, document, face, tmp_path):  # noqa: F811
    nose = face.depth_frame(tmp_path / "frames" / "ann.png")

    def act(dialog):
        assert not dialog.camera.isVisible()
        dialog.add([tmp_path / "frames"])
        settle(window)
        for typed, remark in (("", "ann.png"), ("420 420", "four numbers")):
            QTest.keyClicks(dialog.camera.intrinsics, typed)
            click(dialog, "Import")
            assert (dialog.isVisible(), remark in dialog.problems.text()) == (True, True)
        QTest.keyClicks(dialog.camera.intrinsics, " 160 120")
        click(dialog, "Import")

    on_dialog(ImportDialog, act)
    QTest.keyClick(window, Qt.Key.Key_I, CONTROL)
    settle(window)
    assert np.linalg.norm(document.study.scan("ann").frame(nose)) < 10


def test_importing_two_faces_asks_which(window, document, face, tmp_path):  # noqa: F811
    def start(dialog):
        dialog.add([face.beside_another(tmp_path / "a.ply")])
        settle(window)
        on_dialog(FaceDialog, choose)
        click(dialog, "Import")

    def choose(dialog):
        before.append(document.current.frame.inverse().translation[0])
        click(dialog, "Face 2" if before[0] < 150 else "Face 1")

    before = []
    on_dialog(ImportDialog, start)
    QTest.keyClick(window, Qt.Key.Key_I, CONTROL)
    settle(window)
    assert abs(document.current.frame.inverse().translation[0] - before[0]) == pytest.approx(220, abs=15)
    reactivate(window)
    QTest.keyClick(window, Qt.Key.Key_Z, CONTROL)
    assert document.current.frame.inverse().translation[0] == pytest.approx(before[0])


def test_landmarks_are_mapped_imported_and_undone(window, document, face, tmp_path):  # noqa: F811
    (scan_id,) = import_scans(document.study, [face.scan(tmp_path / "a.ply")]).done
    face.landmarks(tmp_path / "marks.csv", (-1, -1, 1), ["ex_r", "en_r", "P3", "ex_l", "n"])
    settle(window)

    def act(dialog):
        settle(window)
        assert [row[1] for row in cells(dialog.table)][1:3] == ["eye_inner_right", "P3"]
        assert "RAS" in dialog.remarks.text()
        type_in_cell(dialog.table, 2, 1, "eye_inner_left")
        settle(window)
        assert cells(dialog.table)[2][2].endswith(" mm")
        click(dialog, "Import")

    answer_file_dialog(tmp_path / "marks.csv")
    on_dialog(LandmarkDialog, act)
    QTest.keyClick(window, Qt.Key.Key_I, CONTROL | SHIFT)
    settle(window)
    np.testing.assert_allclose(document.project.landmarks(scan_id).positions(face.labels[:5]), face.points[:5])
    reactivate(window)
    QTest.keyClick(window, Qt.Key.Key_Z, CONTROL)
    assert not document.project.landmarks(scan_id).points


def test_the_export_counts_unreviewed_points_and_writes_the_chosen_groups(window, document, face, tmp_path):  # noqa: F811
    project = document.project
    (scan_id,) = import_scans(Study(project), [face.scan(tmp_path / "a.ply", 0.001)]).done
    proposed = {
        label: Landmark.at(point, Source.DETECTED) for label, point in zip(face.labels, face.points, strict=True)
    }
    project.save_landmarks(scan_id, project.landmarks(scan_id).updated(proposed))
    settle(window)

    def act(dialog):
        assert "nobody has reviewed: 20" in dialog.review.text()
        for name in ("mouth", "geodesic", "boundary", "split"):
            QTest.keyClick(dialog.groups[name], Qt.Key.Key_Space)
        assert "nobody has reviewed: 10" in dialog.review.text()
        QTest.keyClick(dialog.points, Qt.Key.Key_Down)
        assert "nobody has reviewed: 20" in dialog.review.text()
        QTest.keyClick(dialog.points, Qt.Key.Key_Up)
        QTest.keyClick(dialog.units, Qt.Key.Key_Down)
        answer_file_dialog(tmp_path / "out.csv")
        click(dialog, "Export…")

    on_dialog(ExportDialog, act)
    QTest.keyClick(window, Qt.Key.Key_E, CONTROL)
    settle(window)
    with (tmp_path / "out.csv").open() as file:
        written = [[float(row[axis]) for axis in "xyz"] for row in csv.DictReader(file)]
    np.testing.assert_allclose(written, face.points[:10], atol=1e-6)


def test_another_scheme_exports_its_own_points_and_counts_the_unplaced(window, document, face, tmp_path):  # noqa: F811
    import_scans(document.study, [face.scan(tmp_path / "a.ply", 0.001)])
    set_scheme(document.study, "clinical")
    settle(window)
    dialog = ExportDialog(document, window)
    assert dialog.chosen_groups == ["scheme"]
    assert "not placed yet, and so missing: 29" in dialog.review.text()

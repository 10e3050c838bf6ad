import csv
import shutil

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog, QMessageBox, QPushButton

from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.landmarks.sets import Landmark
from facelab.core.project.records import Role
from facelab.core.project.store import Project
from facelab.core.study.study import Study
from facelab.core.workflows.demo import write_demo_scans
from facelab.core.workflows.exchange.scans import import_scans
from facelab.core.workflows.recognition import matching
from tests.gui.driving import answer_file_dialog, click, drop, on_dialog, reactivate, settle, show_workspace

LEFT, PLAIN, CTRL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three people with a probe each, a stranger, and a stored run of the default method."""
    folder = tmp_path_factory.mktemp("match")
    manifest = write_demo_scans(folder, people=3, controls=0, probes=1, strangers=1, spacing=2.0)
    with Project.open(folder / "study.h5", create=True) as project:
        import_scans(Study(project), [manifest])
        matching.match(Study(project))
    return folder


@pytest.fixture
def match(window, study, tmp_path):
    window.open_project(shutil.copy(study / "study.h5", tmp_path / "study.h5"))
    return show_workspace(window, "Match")


def choose(window, box, text):
    """From a drop-down list, with the mouse."""
    click(box)
    view, index = box.view(), box.model().index(box.findText(text), 0)
    view.scrollTo(index)
    QTest.mouseMove(view.viewport(), view.visualRect(index).center())
    QTest.mouseClick(view.viewport(), LEFT, pos=view.visualRect(index).center())
    if view.isVisible():  # Qt ignores a click that comes too soon after the list opened
        QTest.keyClick(view, Qt.Key.Key_Return)
    settle(window)
    assert box.currentText() == text


def click_row(window, view, row, column=0, modifier=PLAIN, double=False):
    index = view.model().index(row, column)
    view.scrollTo(index)
    QTest.mouseClick(view.viewport(), LEFT, modifier, view.visualRect(index).center())
    if double:
        QTest.mouseDClick(view.viewport(), LEFT, modifier, view.visualRect(index).center())
    settle(window)


def open_page(window, match, page):
    bar = match.tabs.tabBar()
    QTest.mouseClick(bar, LEFT, pos=bar.tabRect(match.tabs.indexOf(page)).center())
    settle(window)
    return page


def test_a_stored_run_opens_with_its_decisions_and_overlays(window, match, tmp_path):
    page, project = match.identify, window.document.project
    results, panel = page.results, page.results.panel
    assert window.width() == 1366
    assert results.decision.text() == "Identified as person01"
    assert results.candidates.count() == 3
    assert not results.candidates.item(0).icon().isNull()
    neutral, fitted = (side.measured.stage for side in panel.sides)
    assert fitted.distance < neutral.distance
    assert panel.right.overlay("probe").wireframe
    assert panel.histogram.shares.sum() == pytest.approx(1)
    assert [len(curve.segments) > 50 for curve in panel.section.curves] == [True] * 3

    click(panel, "Points")
    assert len(panel.right.overlay("points").points) == len(fitted.points)
    plain = panel.right.grab().toImage()
    click(panel, "Distances")
    assert panel.right.grab().toImage() != plain
    midline = panel.section.curves[-1].segments
    QTest.keyClick(panel.level, Qt.Key.Key_PageUp)
    settle(window)
    assert panel.section.curves[-1].segments[..., 0].max() < midline[..., 0].max()
    QTest.keyClick(results.steps, Qt.Key.Key_Home)
    settle(window)
    assert panel.sides[1].measured.stage is neutral
    on_dialog(QDialog, lambda dialog: (answer_file_dialog(tmp_path / "overlay.png"), click(dialog, "Save…")))
    click(panel, "Save picture")
    settle(window)
    assert QImage(str(tmp_path / "overlay.png")).width() == 2400

    click_row(window, results.candidates, 1)
    assert panel.sides[1].measured.stage.distance > fitted.distance
    click(page, "Verify this candidate")
    settle(window)
    assert "is rejected as" in window.banner.text.text()
    choose(window, page.probes, "stranger01_smile")
    assert results.decision.text() == "Nobody in the gallery"
    strict = results.ranking.threshold
    choose(window, page.rate, "10%")
    assert results.ranking.threshold > strict
    assert len(project.runs) == 1


def test_a_dropped_file_is_identified_and_not_imported(window, match, study, tmp_path):
    page, scans = match.identify, window.document.project.scans
    drop(window, page, study / "person02_happy.ply")
    assert page.results.decision.text() == "Identified as person02"
    assert page.results.overlays.has_result
    (tmp_path / "broken.ply").write_bytes(b"ply\nnothing")
    drop(window, page, tmp_path / "broken.ply")
    assert not page.content.has_result
    assert page.content.message.title.text() == "broken.ply could not be matched"
    assert window.document.project.scans == scans


def noisy(file, noise, seed=0):
    mesh = read_scan(file).mesh
    return mesh.with_vertices(np.random.default_rng(seed).normal(mesh.vertices, [0, 0, noise]))


def test_frames_are_identified_from_their_folder_and_fused_in_the_project(window, match, study, tmp_path):
    page, document = match.identify, window.document
    (folder := tmp_path / "capture").mkdir()
    for number in range(3):
        write_scan(folder / f"new_f{number}.ply", noisy(study / "person02_happy.ply", 1.2, number))
    menu = {action.text(): action for action in match.menu.actions()}
    answer_file_dialog(folder)
    menu["Identify a folder of frames…"].trigger()
    settle(window)
    assert page.results.decision.text() == "Identified as person02"

    document.selection = import_scans(document.study, [folder], subject="person02", role="probe").done
    menu["Fuse the selected frames"].trigger()
    settle(window)
    assert (document.current.name, document.current.role) == ("new_fused", "probe")
    assert document.project.find("new_f0").role == ""
    click(page.match_one)
    settle(window)
    assert page.results.decision.text() == "Identified as person02"

    fused, listed = document.current, window.project_view.browser.list.model()
    reactivate(window)
    QTest.keyClick(window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    settle(window)
    assert fused.id not in document.project and fused.id not in listed.ids and document.current
    assert document.project.find("new_f0").role == "probe"
    assert window.banner.isHidden()
    QTest.keyClick(window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier)
    settle(window)
    assert document.project.find("new_fused") == fused and fused.id in listed.ids


def test_a_noisy_stranger_is_undecided(window, match, study, tmp_path):
    write_scan(tmp_path / "poor.ply", noisy(study / "stranger01_smile.ply", 1.5))
    drop(window, match.identify, tmp_path / "poor.ply")
    assert match.identify.results.decision.text() == "Undecided: too noisy"
    assert match.identify.results.reason.text().startswith("The probe ")


def test_a_method_is_set_and_run_and_runs_are_compared_exported_and_deleted(window, match, tmp_path):
    page, project = match.identify, window.document.project
    choose(window, page.method.names, "warp")
    assert not page.content.has_result

    def use_m1(dialog):
        dialog.editors["landmarks"].selectAll()
        QTest.keyClicks(dialog.editors["landmarks"], "15")
        QTest.keyClick(dialog.editors["icp"], Qt.Key.Key_Space)
        click(dialog, "OK")

    on_dialog(QDialog, use_m1)
    click(page, "Settings…")
    reactivate(window)
    QTest.keyClick(window, Qt.Key.Key_M, CTRL)
    settle(window)
    assert (project.runs[-1].settings["landmarks"], project.runs[-1].settings["icp"]) == (15, False)
    assert page.results.decision.text().startswith("Closest")
    assert [side.name for side in page.results.panel.sides] == ["Probe's signature", "Gallery's signature"]
    assert len(page.results.panel.right.overlay("arrows").starts) == 140

    runs = open_page(window, match, match.runs)
    click_row(window, runs.runs, 0)
    answer_file_dialog(tmp_path / "scores.csv")
    click(runs, "Export scores…")
    settle(window)
    rows = list(csv.reader((tmp_path / "scores.csv").read_text("utf-8-sig").splitlines()))
    np.testing.assert_array_equal(np.array(rows)[1:, 1:].astype(float), project.run(project.runs[-1].id).scores)
    click_row(window, runs.runs, 1, modifier=CTRL)
    assert (runs.answers.rowCount(), runs.answers.columnCount()) == (4, 5)
    assert f"3 of 3 in run {project.runs[0].id}" in runs.tally.text()
    assert runs.basis.text().startswith("Not normalised by the gallery; ")
    click_row(window, runs.table, 2, 3, double=True)
    assert page.isVisible()
    assert (page.method.names.currentText(), page.results.decision.text()) == ("robust", "Identified as person03")

    open_page(window, match, runs)
    on_dialog(QMessageBox, lambda box: click(box, "Delete"))
    click(runs, "Delete…")
    assert not project.runs


def test_a_miss_is_shown_beside_the_right_person_and_an_edit_outdates_it(window, match, qtbot):
    document, results = window.document, match.identify.results
    probe, wrong = (document.project.find(name).id for name in ("person03_angry", "person01_gallery"))
    show_workspace(window, "Annotate")
    document.show_pair(document.project.runs[0].id, probe, wrong)
    settle(window)
    assert [side.name for side in results.panel.sides] == ["Own, person03", "person01"]
    assert "Outdated" not in results.origin.text()

    landmarks = document.project.landmarks(wrong)
    chin = landmarks.positions(["chin"])[0]
    document.project.save_landmarks(wrong, landmarks.updated({"chin": Landmark.at(chin + 1)}))
    qtbot.waitUntil(lambda: "Outdated" in results.origin.text(), timeout=60_000)
    assert results.chosen.scan_id == wrong
    assert open_page(window, match, match.runs).runs.topLevelItem(0).text(6) == "Outdated"


def test_two_scans_are_compared_on_clicked_patches_and_exported(window, match, tmp_path):
    page = open_page(window, match, match.compare)
    assert not page.content.has_result
    choose(window, page.reference, "person01_gallery")
    choose(window, page.other, "person01_smile")
    moved = {each.label: each.length for each in page.comparison.displacements}
    assert moved["mouth_left"] > 4 > moved["nasion"]
    assert page.moves.topLevelItemCount() == len(moved)
    assert page.comparison.aligned.rms < 0.5 < page.comparison.face.rms

    choose(window, page.region, "Patches of your choice")
    nasion = window.document.project.landmarks(page.reference.scan_id).positions(["nasion"])
    place = QPoint(*page.panel.left.project(nasion)[0].round().astype(int).tolist())
    QTest.mouseClick(page.panel.left, LEFT, pos=place)
    settle(window)
    assert np.linalg.norm(page.comparison.region.centres - nasion) < 2

    answer_file_dialog(tmp_path / "distances.csv")
    menu = page.export.menu()
    menu.popup(page.export.mapToGlobal(QPoint()))
    QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(menu.actions()[0]).center())
    settle(window)
    assert len((tmp_path / "distances.csv").read_text().splitlines()) == 1 + page.comparison.reference.vertices
    QTest.mouseClick(page.panel.left, LEFT, pos=place)
    settle(window)
    assert page.comparison.region.name == "landmarks"


def test_an_empty_project_says_what_to_do(window, tmp_path):
    window.open_project(tmp_path / "empty.h5", create=True)
    match = show_workspace(window, "Match")
    click(match.identify, "Match")
    titles = [open_page(window, match, page).content.message.title.text() for page in (match.identify, match.runs)]
    assert titles == ["Nothing to match yet", "No run is stored yet"]


def test_a_gallery_scan_that_is_not_neutral_is_named(window, match):
    document, results = window.document, match.identify.results
    gallery = document.project.find("person01_gallery").id
    assert not results.caution.isVisible()
    document.edit_scans({gallery: {"expression": "frown"}}, "Label")
    click(match.identify, "Match")
    settle(window)
    assert "person01_gallery is not neutral (frown)" in results.caution.text()


def test_one_click_makes_a_gallery_of_scans_that_have_no_roles(window, match, qtbot):
    page, document = match.identify, window.document
    before = {scan.name: scan.role for scan in document.project.scans if scan.subject.startswith("person")}
    document.edit_scans({scan.id: {"role": Role.NONE} for scan in document.project.scans}, "Set role")
    choose(window, page.method.names, "rigid")
    assert page.content.message.title.text() == "There is no gallery yet"
    click(page, "Use each subject's first neutral scan")
    assert {name: document.project.find(name).role for name in before} == before
    qtbot.waitUntil(lambda: "has not been matched" in page.content.message.title.text())
    assert not [each for each in page.content.message.findChildren(QPushButton) if each.isVisible()]

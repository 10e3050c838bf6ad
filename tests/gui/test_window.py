import shutil
import threading

import pytest
from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QMessageBox, QTreeWidget

from facelab.core.landmarks.sets import Landmark
from facelab.core.project.records import Role, ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.gui.notices import JobBar
from tests.gui.driving import answer_file_dialog, click, on_dialog, reactivate, settle, show_workspace

LEFT, CTRL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier
NAMES = ("scan10", "scan2", "<b>bold</b>")


@pytest.fixture
def study(tmp_path):
    with Project.open(tmp_path / "study.h5", create=True) as project:
        for number, name in enumerate(NAMES):
            info = ScanInfo(name, f"s{number}", attributes={"site": "north" if number else "south"})
            project.add_scan(info, make_face(number, spacing=4)[0])
    return tmp_path / "study.h5"


@pytest.fixture
def browser(window, study):
    answer_file_dialog(study)
    click(window.start.cards[2])
    reactivate(window)
    settle(window)
    return window.project_view.browser


def listed(browser):
    return [browser.scans.index(row).data() for row in range(browser.scans.rowCount())]


def click_row(browser, row, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.mouseClick(
        browser.list.viewport(), LEFT, modifier, browser.list.visualRect(browser.scans.index(row)).center()
    )


def menu_action(window, text):
    return next(action for action in window.actions() if action.text() == text)


def test_a_closed_project_is_offered_on_the_start_screen(window, browser, study):
    QTest.keyClick(window, Qt.Key.Key_W, CTRL)
    recent = window.start.recent
    assert window.document is None and recent.isVisible()
    QTest.mouseClick(recent.viewport(), LEFT, pos=recent.visualItemRect(recent.item(0)).center())
    assert window.document.project.path == study


def test_a_project_opens_again_as_it_was_left(window, browser, study):
    click_row(browser, 1)
    handle = window.project_view.workspace("Annotate").tabs.parent().parent().handle(1)
    QTest.mousePress(handle, LEFT)
    QTest.mouseMove(handle, handle.rect().center() - QPoint(50, 0))
    QTest.mouseRelease(handle, LEFT)
    dragged = handle.splitter().sizes()
    show_workspace(window, "Evaluate")
    QTest.keyClick(window, Qt.Key.Key_W, CTRL)
    window.open_project(study)
    assert (window.project_view.current_name, window.document.current.name) == ("Evaluate", "scan2")
    assert show_workspace(window, "Annotate").tabs.parent().parent().sizes() == dragged
    assert dragged[1] > 360


def test_a_task_that_starts_during_a_paint_does_not_repaint_the_progress_bar(window, browser):
    """Thumbnails are asked for while their rows are painted, and Qt crashes on a paint within a paint."""
    tasks, finish = window.document.tasks, threading.Event()
    job = tasks.run(lambda progress: finish.wait(60), title="Importing")
    job.status = "", 1, 10
    QTest.qWait(1)
    (bar,) = [each.bar for each in window.findChildren(JobBar) if each.isVisible()]
    job.status = "", 9, 10
    tasks.run(lambda progress: None)
    shown = bar.value()
    finish.set()
    assert shown != 9


def test_searching_sorting_and_choosing(window, browser):
    QTest.keyClick(browser.sorting, Qt.Key.Key_Down)
    assert listed(browser) == ["<b>bold</b>", "scan2", "scan10"]
    QTest.keyClicks(browser.search, "NORTH scan")
    assert listed(browser) == ["scan2"]
    click_row(browser, 0)
    assert window.document.current.name == "scan2"
    QTest.keyClicks(browser.search, " nothing")
    assert browser.empty.isVisible()


def test_labels_of_several_scans_are_edited_together_and_undone_together(window, browser):
    project = window.document.project
    before = project.scans
    click_row(browser, 0)
    click_row(browser, 1, CTRL)
    QTest.keyClick(window, Qt.Key.Key_F2)
    dialog = QApplication.activeModalWidget()
    QTest.keyClicks(dialog.expression, "Neutral")
    QTest.keyClicks(dialog.role, "g")
    click(dialog, "OK")
    labels = [(scan.subject, scan.expression, scan.role, scan.attributes["site"]) for scan in project.scans]
    assert labels == [
        ("s0", "neutral", Role.GALLERY, "south"),
        ("s1", "neutral", Role.GALLERY, "north"),
        ("s2", "", Role.NONE, "north"),
    ]
    reactivate(window)
    QTest.keyClick(window, Qt.Key.Key_Z, CTRL)
    assert project.scans == before


def test_erasing_asks_first_and_leaves_no_trace(window, browser, study):
    click_row(browser, 1)
    for answer, left in (("Cancel", 3), ("Erase", 2)):
        on_dialog(QMessageBox, lambda box, answer=answer: click(box, answer))
        menu_action(window, "Erase selected scans…").trigger()
        settle(window)
        assert len(listed(browser)) == left
    assert b"scan2" not in study.read_bytes()
    assert window.document.current.name == "scan10"


def test_a_failed_save_is_said_kept_and_rescued(window, browser, study, tmp_path):
    resource = pytest.importorskip("resource")
    point, limits = Landmark.at([1, 2, 3]), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = study.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        window.document.edit("Place chin", lambda: window.document.study.scan(0).change_points({"chin": point}))
        assert window.save_banner.isVisible() and "File too large" in window.save_banner.text.text()
        click(window.save_banner, "Try again")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert study.read_bytes() == before
    on_dialog(QMessageBox, lambda box: click(box, "Cancel"))
    assert not window.close()
    answer_file_dialog(tmp_path / "rescued.h5")
    click(window.save_banner, "Save elsewhere…")
    assert window.save_banner.isHidden()
    with Project.open(tmp_path / "rescued.h5", read_only=True) as rescued:
        assert rescued.landmarks(0).points == {"chin": point}


def test_a_colleagues_copy_is_never_written_over_and_can_be_reloaded(window, browser, study, tmp_path):
    with Project.open(shutil.copy(study, tmp_path / "theirs.h5")) as theirs:
        theirs.update_scan(1, name="renamed")
    shutil.copyfile(theirs.path, study)
    document = window.document
    document.edit("Place chin", lambda: document.study.scan(0).change_points({"chin": Landmark.at([1, 2, 3])}))
    settle(window)
    assert "another program" in window.save_banner.text.text() and document.project.info(0).settled == ("chin",)
    on_dialog(QMessageBox, lambda box: click(box, "Close"))
    click(window.save_banner, "Reload…")
    settle(window)
    assert study.read_bytes() == theirs.path.read_bytes()
    assert window.save_banner.isHidden() and "renamed" in listed(window.project_view.browser)


def test_a_second_writer_gets_a_read_only_view_until_the_first_has_gone(window, study):
    with Project.open(study):
        window.open_project(study)
        assert "another FaceLab window" in window.read_only_banner.text.text()
        assert listed(window.project_view.browser) == list(NAMES)
        window.document.edit(
            "Place chin", lambda: window.document.study.scan(0).change_points({"chin": Landmark.at([1, 2, 3])})
        )
        assert "read-only" in window.banner.text.text() and not window.document.study.history.done
    click(window.read_only_banner, "Try editing again")
    assert not window.document.project.read_only and window.read_only_banner.isHidden()


def test_a_file_that_is_no_project_is_refused_and_the_open_one_stays(window, browser, study, tmp_path):
    (tmp_path / "notes.h5").write_text("notes")
    window.open_paths([tmp_path / "notes.h5"])
    assert "notes.h5 is not a FaceLab project" in window.banner.text.text()
    assert window.document.project.path == study


def test_an_unexpected_error_is_shown_and_logged_and_work_goes_on(window, browser, caplog):
    window.document.tasks.run(lambda progress: 1 / 0)
    settle(window)
    assert "ZeroDivisionError" in window.banner.text.text() and "Traceback" in caplog.text
    caplog.clear()
    click_row(browser, 1)
    assert window.document.current.name == "scan2"


def endless(progress):
    while True:
        progress("Working", 1, 2)
        threading.Event().wait(0.005)


def test_a_job_can_be_cancelled_or_closed_on(window, browser, study, qtbot):
    results = []
    window.document.tasks.run(endless, results.append, title="Working")
    qtbot.waitUntil(lambda: any(bar.isVisible() for bar in window.findChildren(JobBar)), timeout=60_000)
    click(window.statusBar(), "Cancel")
    settle(window)
    window.document.tasks.run(endless, results.append, title="Working")
    assert window.close() and results == []
    Project.open(study).close()


def test_only_the_newest_of_a_burst_of_requests_is_delivered(window):
    results = []
    for number in range(5):
        window.tasks.run(lambda progress, number=number: number, results.append, key="same")
    settle(window)
    assert results == [4]


def test_the_shortcut_sheet_lists_the_workspace_and_no_key_twice(window, browser):
    QTest.keyClick(window, Qt.Key.Key_F1)
    (sheet,) = [each for dialog in window.findChildren(QDialog) for each in dialog.findChildren(QTreeWidget)]
    sections = [sheet.topLevelItem(at) for at in range(sheet.topLevelItemCount())]
    keys = [key for each in sections for at in range(each.childCount()) for key in each.child(at).text(0).split(" or ")]
    assert [section.text(0) for section in sections] == ["Annotate", "Everywhere"]
    assert "Ctrl+Z" in keys and len(keys) == len(set(keys))


def test_every_workspace_has_its_key_and_fits_a_small_screen(window, browser):
    tabs = window.project_view.tabs
    for index in reversed(range(tabs.count())):
        QTest.keyClick(window, str(index + 1), CTRL)
        settle(window)
        assert tabs.currentIndex() == index
    assert window.minimumSizeHint().boundedTo(QSize(1358, 700)) == window.minimumSizeHint()


def test_an_edit_to_many_scans_is_one_undo_step(window, study):
    with Project.open(study) as project, project.transaction():
        for number in range(60):
            project.add_scan(ScanInfo(f"copy{number}"), project.mesh(0))
    window.open_project(study)
    document = window.document
    document.edit_scans({scan.id: {"role": Role.PROBE} for scan in document.project.scans}, "Set role")
    assert {scan.role for scan in document.project.scans} == {Role.PROBE}
    QTest.keyClick(window, Qt.Key.Key_Z, CTRL)
    assert {scan.role for scan in document.project.scans} == {Role.NONE}

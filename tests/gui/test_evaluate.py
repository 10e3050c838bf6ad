import shutil

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog, QMessageBox

from facelab.core.project.records import Role
from facelab.core.project.store import Project
from facelab.core.study.study import Study
from facelab.core.workflows.recognition.matching import match
from facelab.gui import theme
from facelab.gui.evaluate.choices import MethodDialog
from tests.evaluation import studies
from tests.gui.driving import answer_file_dialog, choose, click, on_dialog, reactivate, settle, show_workspace

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture(scope="module")
def matched(tmp_path_factory):
    with Project.open(tmp_path_factory.mktemp("study") / "study.h5", create=True) as project:
        studies.fill(project)
        match(Study(project), "rigid", probe_landmarks=False)
    return project.path


@pytest.fixture
def workspace(window, matched, tmp_path):
    shutil.copy(matched, tmp_path / "study.h5")
    window.open_project(tmp_path / "study.h5")
    settle(window)
    return show_workspace(window, "Evaluate")


def rank1(workspace):
    return {row[0]: row[1].split()[0] for row in workspace.summary.table.table.rows}


def tick(window, workspace, name):
    methods = workspace.choices.methods
    (item,) = methods.findItems(name, Qt.MatchFlag.MatchExactly)
    box = methods.visualItemRect(item)
    QTest.mouseClick(methods.viewport(), LEFT, pos=QPoint(box.left() + 9, box.center().y()))
    settle(window)


def open_tab(window, workspace, name):
    bar = workspace.tabs.tabBar()
    place = [bar.tabText(place) for place in range(bar.count())].index(name)
    QTest.mouseClick(bar, LEFT, pos=bar.tabRect(place).center())
    settle(window)


def answer(window, widget, text, path):
    answer_file_dialog(path)
    click(widget, text)
    reactivate(window)
    settle(window)


def test_a_stored_run_is_shown_and_a_ticked_method_is_matched_beside_it(window, workspace):
    assert rank1(workspace) == {"rigid": "88.9%"}
    assert not workspace.choices.match.isEnabled()
    tick(window, workspace, "nose")
    assert "nose has no current run" in workspace.summary.warnings.text()
    click(workspace.choices.match)
    settle(window)
    assert list(rank1(workspace)) == ["rigid", "nose"]

    cmc = workspace.curves.view.image.copy()
    click(workspace.curves, "ROC")
    settle(window)
    assert not workspace.curves.view.image.isNull()
    assert workspace.curves.view.image != cmc
    assert window.width() == 1366
    try:
        theme.apply("dark")
        settle(window)
        assert workspace.curves.view.image.pixelColor(0, 0).name() == theme.DARK.base
    finally:
        theme.apply("light")


def test_edits_never_leave_old_figures_on_show(window, workspace, qtbot):
    document = window.document
    scan_id = document.project.find("mislabelled").id
    document.edit_scans({scan_id: {"subject": "bob"}}, "Rename")
    qtbot.waitUntil(lambda: rank1(workspace) == {"rigid": "100.0%"}, timeout=60_000)

    document.edit_scans({scan_id: {"role": Role.NONE}}, "Set aside")
    assert not workspace.summary.isEnabled()
    qtbot.waitUntil(workspace.empty.isVisible, timeout=60_000)
    assert "Press Match" in workspace.empty.advice.text()
    document.undo()
    qtbot.waitUntil(workspace.summary.isVisible, timeout=60_000)


def test_a_miss_is_shown_beside_the_right_person_and_opens_in_match(window, workspace, qtbot, tmp_path):
    project, misses = window.document.project, workspace.misses
    on_dialog(QMessageBox, lambda box: click(box, "Similarities"))
    answer(window, workspace, "Add score file…", studies.write_perfect_similarities(project, tmp_path / "theirs.csv"))
    assert rank1(workspace)["theirs.csv"] == "100.0%"
    open_tab(window, workspace, "Misses")
    choose(window, misses.right_with, "theirs.csv")
    ((probe, _, _, rival, _, mate, _),) = misses.table.table.rows
    assert (probe, mate, rival) == ("mislabelled", "ann_0", "bob_0")
    assert misses.rival.view.scan is not None
    assert misses.mate.view.scan is not None
    assert not misses.mended.open.isEnabled()

    with qtbot.waitSignal(window.document.pair_requested) as asked:
        click(misses.mate.open)
    assert asked.args == [project.runs[0].id, project.find("mislabelled").id, project.find("ann_0").id]
    settle(window)
    assert window.project_view.current_name == "Match"


def test_a_score_opens_its_pair(window, workspace, qtbot):
    open_tab(window, workspace, "Scores")
    table, project = workspace.scores.table, window.document.project
    QTest.keyClicks(workspace.scores.search, "cy_2")
    place = table.visualRect(table.currentIndex()).center()
    with qtbot.waitSignal(window.document.pair_requested) as asked:
        QTest.mouseClick(table.viewport(), LEFT, pos=place)
        QTest.mouseDClick(table.viewport(), LEFT, pos=place)
    assert asked.args[1:] == [project.find("cy_2").id, project.find("cy_0").id]
    settle(window)


def test_scans_without_roles_need_no_choice_of_protocol(window, workspace):
    document = window.document
    document.edit_scans({scan.id: {"role": Role.NONE} for scan in document.project.scans}, "Set role")
    show_workspace(window, "Annotate")
    show_workspace(window, "Evaluate")
    assert workspace.choices.protocol.currentText() == "First neutral"
    choose(window, workspace.choices.protocol, "Roles")
    assert "no gallery" in workspace.empty.advice.text()


def test_a_list_changes_the_protocol_and_a_bad_one_is_explained(window, workspace, tmp_path):
    (tmp_path / "probes.txt").write_text("ann_1\nnobody\n")
    answer(window, workspace, "Probe list…", tmp_path / "probes.txt")
    assert "lacks scans named in the probe list: nobody" in workspace.empty.advice.text()
    click(workspace, "Probe list…")
    choose(window, workspace.choices.protocol, "Open set")
    click(workspace.choices.match)
    settle(window)
    assert "Open set at 1%" in workspace.summary.table.table.header


def test_breakdown_degradation_and_what_is_saved(window, workspace, tmp_path):
    open_tab(window, workspace, "Break-down")
    choose(window, workspace.breakdown.by, "site")
    assert [(row[0], row[2][:5]) for row in workspace.breakdown.table.table.rows] == [
        ("north", "100.0"),
        ("south", "80.0%"),
    ]
    choose(window, workspace.breakdown.kind, "ROC of rigid")
    assert not workspace.breakdown.view.image.isNull()
    answer(window, workspace.breakdown, "Save plot…", tmp_path / "site.pdf")
    assert (tmp_path / "site.pdf").read_bytes().startswith(b"%PDF")

    open_tab(window, workspace, "Degradation")
    QTest.keyClicks(workspace.degradation.own, "Half face + noise 1\r")
    click(workspace, "Run study")
    settle(window)
    assert [row[0] for row in workspace.degradation.table.table.rows][9:] == ["holes-3", "half-face+noise-1"]
    answer(window, workspace, "Save report…", tmp_path / "report.html")
    assert "decimation-8" in (tmp_path / "report.html").read_text("utf-8")


PLUGIN = """
import numpy as np
import facelab

class Midline(facelab.Method):
    def enrol(self, face):
        return {"z": face.depth.sample(np.c_[np.zeros(50), np.linspace(0, 50, 50)], filled=True)[:, 2]}

    def compare(self, probe, gallery):
        return facelab.Comparison(np.nanstd(gallery["z"] - probe["z"], axis=1))
"""


def test_a_plugin_is_evaluated_and_tested_like_any_method(window, workspace, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)

    def name_class(dialog):
        dialog.setTextValue("Midline")
        dialog.accept()

    def load(dialog):
        answer_file_dialog(tmp_path / "mine.py")
        on_dialog(QInputDialog, name_class)
        QTest.keyClick(dialog.picker.names, Qt.Key.Key_End)
        click(dialog, "OK")

    on_dialog(MethodDialog, load)
    click(workspace, "Add method…")
    reactivate(window)
    settle(window)
    click(workspace.choices.match)
    settle(window)
    assert list(rank1(workspace)) == ["rigid", "plugin:Midline"]
    open_tab(window, workspace, "Paired test")
    assert [row[:2] for row in workspace.paired.table.table.rows][::2] == [
        ["plugin:Midline", x] for x in ("Rank-1", "EER")
    ]
    open_tab(window, workspace, "Misses")
    choose(window, workspace.misses.wrong_with, "plugin:Midline")
    assert "fit of rigid" in workspace.misses.mate.note.text()


def test_given_landmarks_are_a_choice_and_a_kept_threshold_decides_in_match(window, workspace):
    assert "given landmarks on no probe" in workspace.summary.footnote.text()
    open_tab(window, workspace, "Threshold")
    click(workspace, "Measure and keep")
    settle(window)
    assert "27 pairs of different people" in workspace.threshold.state.advice.text()
    click(workspace, "Probes' landmarks")
    settle(window)
    click(workspace.choices.match)
    settle(window)
    assert "given landmarks on 9 probes" in workspace.summary.footnote.text()

    project = window.document.project
    window.document.show_pair(project.runs[0].id, project.find("cy_1").id, project.find("cy_0").id)
    settle(window)
    results = window.project_view.workspace("Match").identify.results
    assert results.ranking.threshold is not None
    assert "measured on this project's scans" in results.reason.text()

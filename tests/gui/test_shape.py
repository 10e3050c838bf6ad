import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from facelab.core.landmarks.sets import Landmark
from facelab.core.workflows.morphometry.series import kept_comparisons
from facelab.gui.shape.regions import RegionDialog
from tests.gui.driving import answer_file_dialog, choose, click, on_dialog, reactivate, settle, show_workspace
from tests.shape.clinic import clinic_in

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def shape(window, tmp_path, tmp_path_factory):
    window.open_project(clinic_in(tmp_path, tmp_path_factory))
    settle(window)
    return show_workspace(window, "Shape")


def open_page(window, workspace, page):
    bar = workspace.tabs.tabBar()
    QTest.mouseClick(bar, LEFT, pos=bar.tabRect(workspace.tabs.indexOf(page)).center())
    settle(window)
    return page


def pixel(place):
    return QPoint(*np.round(place).astype(int).tolist())


def export(window, page, text, path):
    answer_file_dialog(path)
    menu = page.export.menu()
    menu.popup(page.export.mapToGlobal(QPoint()))
    (action,) = [each for each in menu.actions() if each.text().startswith(text)]
    QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(action).center())
    settle(window)
    reactivate(window)
    return path.read_bytes()


def cells(table):
    return {item.text(0): item.text(1) for item in table.items}


def test_the_plot_morphs_the_mean_shows_scans_and_leads_to_a_slip(window, shape, qtbot, tmp_path):
    page, document = shape.components, window.document
    assert len(page.scatter.points) == 18
    mean = export(window, page, "Mean face", tmp_path / "mean.ply")
    QTest.mousePress(page.scatter, LEFT, pos=QPoint(5, 5))
    QTest.mouseMove(page.scatter, pixel(page.scatter.pixels(np.array([2.0, 0.0]))))
    QTest.mouseRelease(page.scatter, LEFT)
    assert [slider.amount for slider in page.sliders] == pytest.approx([2, 0], abs=0.03)
    morphed = export(window, page, "The face as", tmp_path / "morph.ply")
    assert len(morphed) == len(mean) and morphed != mean
    QTest.mouseClick(page.scatter, LEFT, pos=pixel(page.scatter.pixels(page.scatter.points[4])))
    settle(window)
    assert document.current.subject == "patient03" and page.scan_view.scan is not None

    scan = document.study.scan("patient05_after")
    slip = Landmark.at(np.add(scan.completed_landmarks.points["mouth_left"].position, 20))
    scan.change_points({"mouth_left": slip})
    choose(window, page.sample.on, "Landmarks")
    qtbot.waitUntil(lambda: scan.name in cells(page.outliers), timeout=60_000)
    settle(window)
    place = page.outliers.visualItemRect(page.outliers.items[0]).center()
    QTest.mouseClick(page.outliers.viewport(), LEFT, pos=place)
    QTest.mouseDClick(page.outliers.viewport(), LEFT, pos=place)
    settle(window)
    assert (window.project_view.current_name, document.current_id) == ("Annotate", scan.id)


def test_groups_z_scores_and_asymmetry_answer_or_say_what_they_need(window, shape, qtbot, tmp_path):
    page = open_page(window, shape, shape.effects)
    choose(window, page.design, "Paired")
    assert float(cells(page.figures)["p"]) < 0.05
    assert page.map.overlay("significant") is not None
    peak = page.analysis.sample.mean_face.vertices[[np.nanargmax(page.pointer.values)]]
    QTest.mouseMove(page.map, pixel(page.map.project(peak)[0]))
    qtbot.waitUntil(lambda: page.map.overlay("pointer") is not None, timeout=60_000)
    assert float(page.map.overlay("pointer").labels[0].split()[0]) == pytest.approx(4.2, abs=1)
    choose(window, page.by, "age")
    assert "at least two subjects who each" in page.content.message.advice.text()

    window.document.set_current(window.document.project.find("patient03_after").id)
    page = open_page(window, shape, shape.asymmetry)
    assert page.result.regions["cheeks"].max_mm > 3 and len(page.tables[1].items) == 7
    assert export(window, page, "Report", tmp_path / "a.pdf").startswith(b"%PDF")
    page = open_page(window, shape, shape.z_scores)
    assert page.result.subjects == 8 and page.table.items
    choose(window, page.reference.scans, "sex: male")
    assert "at least 5 other subjects" in page.content.message.advice.text()


def test_a_painted_region_a_typed_range_and_a_comparison_are_kept(window, shape):
    page, study = open_page(window, shape, shape.compare), window.document.study
    choose(window, page.other, "patient01_after")
    chin = page.comparison.frame(study.scan("patient01_before").completed_landmarks.positions(["chin"]))

    def paint(dialog):
        QTest.qWaitForWindowExposed(dialog, 60_000)
        place = pixel(dialog.view.project(chin)[0])
        QTest.mousePress(dialog.view, LEFT, pos=place - QPoint(40, 0))
        QTest.mouseMove(dialog.view, place + QPoint(40, 0))
        QTest.mouseRelease(dialog.view, LEFT, pos=place + QPoint(40, 0))
        stroke = dialog.painted
        QTest.mouseClick(dialog.view, LEFT, Qt.KeyboardModifier.ControlModifier, place)
        assert 0 < dialog.painted.sum() < stroke.sum()
        click(dialog, "Undo")
        assert dialog.painted is stroke
        click(dialog, "Save")
        assert "needs a name" in dialog.problem.text()
        QTest.keyClicks(dialog.name.lineEdit(), "implant")
        click(dialog, "Save")

    whole = page.comparison.measured.gained
    on_dialog(RegionDialog, paint)
    click(page, "Paint…")
    reactivate(window)
    settle(window)
    assert page.comparison.settings.over == "implant"
    assert 0.4 * whole < page.comparison.measured.gained < 0.95 * whole
    assert cells(page.volumes)["Volume gained"] == f"{page.comparison.measured.gained:,.0f} mm³"
    assert "chin *" in cells(page.moves)

    page.panel.limit.selectAll()
    QTest.keyClicks(page.panel.limit, "7.5\r")
    click(page, "Keep")
    click(page.swap)
    settle(window)
    assert (page.panel.limit.value(), page.comparison.measured.gained) == (7.5, 0)
    assert [(each.limit, each.settings.over) for each in kept_comparisons(study)] == [(7.5, "implant")]

    table = open_page(window, shape, shape.series).table
    place = table.visualRect(table.model().index(0, 0)).center()
    QTest.mouseClick(table.viewport(), LEFT, pos=place)
    QTest.mouseDClick(table.viewport(), LEFT, pos=place)
    settle(window)
    assert page.isVisible() and page.keep.text() == "Kept" and page.comparison.measured.gained > 0
    window.document.undo()
    assert not kept_comparisons(study)


def test_the_reference_stays_when_the_browser_gives_a_pair_and_swapping_turns_a_gain_into_a_loss(window, shape):
    page, browser = open_page(window, shape, shape.compare), window.project_view.browser.list

    def select(first, second):
        for name, held in ((first, Qt.KeyboardModifier.NoModifier), (second, Qt.KeyboardModifier.ControlModifier)):
            index = browser.model().index(browser.model().rows[window.document.project.find(name).id])
            browser.scrollTo(index)
            QTest.mouseClick(browser.viewport(), LEFT, held, browser.visualRect(index).center())
        settle(window)

    def compared():
        names = page.comparison.reference.name, page.comparison.other.name
        assert names == (page.reference.currentText(), page.other.currentText())
        return names

    select("patient02_before", "patient02_after")
    assert compared() == ("patient02_before", "patient02_after")
    select("patient03_after", "patient02_before")
    assert compared() == ("patient02_before", "patient03_after")
    select("patient02_after", "patient02_before")
    assert compared() == ("patient02_before", "patient02_after")

    gained = page.comparison.measured.gained
    click(page.swap)
    settle(window)
    assert compared() == ("patient02_after", "patient02_before")
    assert gained > 1000 and page.comparison.measured.lost == pytest.approx(gained, rel=0.15)
    show_workspace(window, "Annotate")
    show_workspace(window, "Shape")
    assert compared() == ("patient02_after", "patient02_before")


def test_an_empty_project_says_what_each_page_needs(window, tmp_path):
    window.open_project(tmp_path / "empty.h5", create=True)
    shape = show_workspace(window, "Shape")
    for index in range(shape.tabs.count()):
        page = open_page(window, shape, shape.tabs.widget(index))
        assert not page.content.has_result and page.content.message.advice.text()
    assert "at least 3 scans" in shape.effects.content.message.advice.text()


def test_scans_with_no_labels_are_plotted_without_a_complaint(window, shape, qtbot):
    document = window.document
    document.edit_scans({scan.id: {"subject": "", "attributes": {}} for scan in document.project.scans}, "Clear")
    qtbot.waitUntil(lambda: shape.components.colour_by.value == "size", timeout=60_000)
    assert not window.banner.isVisible()

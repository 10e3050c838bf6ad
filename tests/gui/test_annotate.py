import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu

from facelab.core.geometry.transform import Transform, rotation
from facelab.core.landmarks.labels import ANCHORS, BOUNDARY, MANUAL
from facelab.core.landmarks.resampling import GEODESIC
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.gui.annotate.entry_dialog import EntryDialog
from facelab.gui.annotate.measure_panel import MeasurementDialog
from facelab.gui.annotate.observer_dialogs import MergeDialog, ObserverDialog
from tests.gui.driving import answer_file_dialog, click, on_dialog, reactivate, settle

Key, Button, Modifier = Qt.Key, Qt.MouseButton, Qt.KeyboardModifier
POSE = Transform(rotation(70, -30, 120), np.array([200.0, -50, 400]))
NAMES = ("blank", "done", "lost")


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A turned scan with no points, one with all 20, and one in which no face was found; and their true points."""
    path, truth = tmp_path_factory.mktemp("annotate") / "sample.h5", {}
    with Project.open(path, create=True) as project:
        for seed, name in enumerate(NAMES):
            mesh, appearance, landmarks = make_face(seed, spacing=3)
            pose = Transform() if name == "lost" else POSE
            frame = None if name == "lost" else tuple(pose.inverse().matrix[:3].ravel().tolist())
            info = project.add_scan(
                ScanInfo(name, found_frame=frame), mesh.with_vertices(pose(mesh.vertices)), appearance
            )
            truth[name] = LandmarkSet.from_positions(MANUAL, pose(landmarks.positions(MANUAL)), Source.MANUAL)
            if name == "done":
                project.save_landmarks(info.id, truth[name])
    return path, truth


class User:
    def __init__(self, window, truth):
        self.window, self.truth, self.document = window, truth, window.document
        self.project, self.space = window.document.project, window.project_view.workspace("Annotate")
        self.view, self.session = self.space.view, self.space.session

    @property
    def stored(self):
        return self.project.landmarks(self.document.current_id)

    def pixel(self, label):
        shown = self.session.shown
        point = (shown if shown.placed(label) else self.truth[self.document.current.name]).positions([label])
        return QPoint(*self.view.project(point)[0].round().astype(int).tolist())

    def press(self, key, modifier=Modifier.NoModifier):
        QTest.keyClick(QApplication.focusWidget(), key, modifier)
        reactivate(self.window)
        settle(self.window)

    def undo(self):
        self.press(Key.Key_Z, Modifier.ControlModifier)

    def place(self, *labels):
        for label in labels:
            assert self.session.current == label
            QTest.mouseClick(self.view, Button.LeftButton, pos=self.pixel(label))
        settle(self.window)

    def tap(self, pixel):
        QTest.mouseClick(self.view, Button.LeftButton, pos=pixel)
        reactivate(self.window)
        settle(self.window)

    def name_it(self, name):
        def answer(dialog):
            QTest.keyClicks(dialog.name, name)
            click(dialog, "OK")
            assert not dialog.problem.text()

        on_dialog(EntryDialog, answer)

    def pick_scheme(self, text):
        menu = next(menu for menu in self.space.findChildren(QMenu) if menu.title() == "Scheme")
        menu.popup(QPoint(0, 0))
        action = next(action for action in menu.actions() if action.text() == text)
        QTest.mouseClick(menu, Button.LeftButton, pos=menu.actionGeometry(action).center())
        reactivate(self.window)
        settle(self.window)

    def hold(self, start, step, button=Button.LeftButton):
        QTest.mousePress(self.view, button, pos=start)
        for part in (0.5, 1):
            QTest.mouseMove(self.view, start + step * part)
        settle(self.window)
        return start + step

    def drag(self, start, step, button=Button.LeftButton):
        QTest.mouseRelease(self.view, button, pos=self.hold(start, step, button))
        settle(self.window)

    def tab(self, name):
        bar = self.space.tabs.tabBar()
        index = [bar.tabText(index) for index in range(bar.count())].index(name)
        QTest.mouseClick(bar, Button.LeftButton, pos=bar.tabRect(index).center())
        settle(self.window)

    def choose(self, rows, text):
        item = next(item for item in rows.items if item.text(0) == text)
        rows.scrollToItem(item)
        QTest.mouseClick(rows.viewport(), Button.LeftButton, pos=rows.visualItemRect(item).center())
        settle(self.window)

    def through_dialog(self, panel, text):
        click(panel, text)
        reactivate(self.window)
        settle(self.window)

    def errors(self, labels):
        truth = self.truth[self.document.current.name]
        return np.linalg.norm(self.stored.positions(labels) - truth.positions(labels), axis=1)


@pytest.fixture
def user(window, sample, tmp_path):
    window.open_project(shutil.copyfile(sample[0], tmp_path / "project.h5"))
    settle(window)
    user = User(window, sample[1])
    user.press(Key.Key_P)  # the preview has tests of its own, and is the slowest part
    return user


def test_twenty_clicks_annotate_a_scan_and_are_on_disk_at_once(user):
    assert "exocanthion" in user.space.place.guide.name.text()
    user.place(*MANUAL)
    assert user.errors(MANUAL).max() < 1
    assert all(map(user.session.shown.placed, GEODESIC))
    assert user.session.current is None
    with Project.open(user.project.path, read_only=True) as reopened:
        assert reopened.landmarks(user.document.current_id) == user.stored

    finished = user.stored
    QTest.mouseClick(user.view, Button.LeftButton, pos=user.pixel("chin") + QPoint(60, -20))
    assert user.stored == finished
    user.press(Key.Key_N)
    assert user.document.current.name == "lost"
    user.undo()
    assert (user.document.current.name, user.session.current) == ("blank", MANUAL[-1])
    user.press(Key.Key_Y, Modifier.ControlModifier)
    assert (user.stored, user.session.current) == (finished, None)


def test_skipping_and_slips_of_the_hand(user):
    user.press(Key.Key_S)
    assert user.stored.points == {MANUAL[0]: Landmark(None)}
    QTest.mouseClick(user.view, Button.LeftButton, pos=QPoint(3, 300))
    user.place(MANUAL[1])
    QTest.mouseDClick(user.view, Button.LeftButton, pos=user.pixel(MANUAL[1]))
    QTest.mouseRelease(user.view, Button.LeftButton, pos=user.pixel(MANUAL[1]))
    user.drag(user.pixel("nose_tip"), QPoint(40, 0))
    assert (list(user.stored.points), user.session.current) == (list(MANUAL[:2]), MANUAL[2])

    before = user.stored.positions([MANUAL[1]])
    user.press(Key.Key_Up, Modifier.ShiftModifier)
    assert 0.2 < np.linalg.norm(user.stored.positions([MANUAL[1]]) - before) <= 1.01
    assert user.session.current == MANUAL[2]


def test_a_click_over_a_hole_lands_on_its_patch(user):
    blank, truth = user.project.find("blank"), user.truth["blank"]
    mesh = user.project.mesh(blank.id)
    holed = mesh.select(np.linalg.norm(mesh.vertices[mesh.faces].mean(1) - truth.positions(MANUAL[:1]), axis=1) > 6)[0]
    user.project.add_scan(replace(blank, name="holed"), holed)
    user.truth = {"holed": truth}
    settle(user.window)
    user.press(Key.Key_K)
    user.place(MANUAL[0])
    assert user.errors(MANUAL[:1])[0] < 4
    assert "off the surface" in user.space.hints.status.text()


def test_only_a_left_drag_moves_a_point_and_it_is_one_step_that_escape_cancels(user):
    user.press(Key.Key_J)
    before, start, step = user.stored, user.pixel("mouth_left"), QPoint(20, -14)
    for button in (Button.RightButton, Button.MiddleButton):
        user.drag(start, step, button)
        assert user.stored == before
        assert user.pixel("mouth_left") != start
        user.press(Key.Key_1)

    resting = user.session.shown.positions(GEODESIC)
    end = user.hold(start, step)
    assert np.abs(user.session.shown.positions(GEODESIC) - resting).max() > 2
    user.press(Key.Key_Escape)
    QTest.mouseRelease(user.view, Button.LeftButton, pos=end)
    settle(user.window)
    assert (user.stored, user.pixel("mouth_left")) == (before, start)
    np.testing.assert_allclose(user.session.shown.positions(GEODESIC), resting)

    user.drag(start, step)
    assert (user.pixel("mouth_left") - end).manhattanLength() <= 1
    assert user.view.scan.locator.closest(user.stored.positions(["mouth_left"])).distances[0] < 1e-6
    dragged = user.stored
    for _ in range(5):
        QTest.keyClick(user.view, Key.Key_Left)
    assert user.pixel("mouth_left").x() < end.x()
    user.undo()
    assert user.stored == dragged
    user.press(Key.Key_L)
    user.drag(end, step)
    user.press(Key.Key_Delete)
    assert user.stored.points["mouth_left"] == replace(dragged.points["mouth_left"], locked=True)
    user.undo()
    user.undo()
    assert user.stored == before


def test_a_split_point_follows_the_lips_until_it_is_moved_and_can_be_reset(user):
    user.press(Key.Key_J)
    proposed = user.pixel("split_3")
    user.drag(user.pixel("lip_lower_3"), QPoint(16, 0))
    following = user.pixel("split_3")
    assert following.x() > proposed.x() + 2
    user.drag(following, QPoint(-14, 0))
    moved = user.stored.points["split_3"]
    user.drag(user.pixel("lip_upper_3"), QPoint(0, -10))
    assert user.session.shown.points["split_3"] == moved
    user.choose(user.space.place.points, "Mouth split 3")
    user.press(Key.Key_Delete)
    assert user.session.shown.points["split_3"].source == Source.COMPUTED


def test_detecting_reviewing_and_correcting(user):
    user.press(Key.Key_D, Modifier.ShiftModifier)
    assert user.project.landmarks(user.project.find("done").id) == user.truth["done"]
    sets = {scan.id: user.project.landmarks(scan.id) for scan in user.project.scans}
    doubts = sorted((point.uncertainty or 0 for each in sets.values() for point in each.points.values()), reverse=True)
    for doubt in doubts[:3]:
        user.press(Key.Key_Q)
        label = user.session.current
        assert user.stored.points[label].uncertainty == doubt
        user.press(Key.Key_Return)
        assert user.stored.points[label].settled
        assert user.stored.points[label].position == sets[user.document.current_id].points[label].position

    user.tab("Check")
    user.choose(user.space.checks.queue, "blank")
    before = user.stored
    label = next(
        label for label in ("lip_upper_2", "lip_upper_4", "chin", "nasion") if not before.points[label].settled
    )
    user.drag(user.pixel(label), QPoint(0, -9))
    changed = [each for each in MANUAL if user.stored.points[each] != before.points[each]]
    assert len(changed) > 3
    assert not any(before.points[each].settled for each in changed)
    user.undo()
    assert user.stored == before
    user.press(Key.Key_Return, Modifier.ShiftModifier)
    assert not user.document.current.proposed


def test_three_anchors_rescue_a_scan_in_which_no_face_was_found(user):
    user.press(Key.Key_K)
    assert "No face was found" in user.space.hints.hint.text()
    user.place(*ANCHORS)
    assert user.errors(MANUAL).mean() < 5
    assert set(user.document.current.settled) == set(ANCHORS)


def test_a_swap_is_found_across_the_project_and_put_right(user):
    done, truth = user.project.find("done").id, user.truth["done"]
    wrong = {"mouth_right": truth.points["mouth_left"], "mouth_left": truth.points["mouth_right"]}
    user.project.save_landmarks(done, truth.updated(wrong))
    user.tab("Check")
    click(user.space.checks, "Check all scans")
    settle(user.window)
    user.choose(user.space.checks.findings, "done")
    assert (user.document.current_id, user.session.current) == (done, "mouth_right")
    click(user.space.hints, "Swap")
    settle(user.window)
    assert user.stored == truth
    assert not user.space.hints.swap_button.isVisible()


def test_a_measurement_is_defined_shown_and_exported(user, tmp_path):
    def define(dialog):
        QTest.keyClicks(dialog.name, "Mine")
        QTest.keyClick(dialog.points[1], Key.Key_Down)
        click(dialog, "OK")

    user.press(Key.Key_J)
    user.tab("Measure")
    panel = user.space.measures
    on_dialog(MeasurementDialog, define)
    user.through_dialog(panel, "Add…")
    ends = user.truth["done"].positions([MANUAL[0], MANUAL[2]])
    length = np.linalg.norm(ends[0] - ends[1])
    user.choose(panel.table, "Mine")
    assert panel.table.items[0].text(1) == f"{length:.1f} mm"
    np.testing.assert_allclose(user.view.overlay("measurement").paths[0], ends)
    answer_file_dialog(tmp_path / "all.csv")
    user.through_dialog(panel, "Export all…")
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text("utf-8-sig").splitlines()))
    assert float(rows[1]["Mine (mm)"]) == pytest.approx(length, abs=0.001)


def test_a_distance_to_the_midplane_has_its_sign_and_goes_on_one_page(user, tmp_path):
    def define(dialog):
        QTest.keyClick(dialog.kind, Key.Key_End)
        assert [choice.isVisible() for choice in dialog.points] == [True, False, False, False]
        click(dialog, "OK")

    user.press(Key.Key_J)
    user.tab("Measure")
    panel = user.space.measures
    on_dialog(MeasurementDialog, define)
    user.through_dialog(panel, "Add…")
    name, value = (panel.table.items[0].text(column) for column in range(2))
    assert name == "to midplane eye_outer_right"
    half = np.linalg.norm(np.subtract(*user.truth["done"].positions([MANUAL[0], MANUAL[3]]))) / 2
    assert float(value.split()[0]) == pytest.approx(-half, abs=1.5)
    answer_file_dialog(tmp_path / "page.pdf")
    user.through_dialog(panel, "PDF…")
    assert (tmp_path / "page.pdf").read_bytes().startswith(b"%PDF")


def test_a_blind_second_observer_sees_nothing_of_the_first_and_is_then_compared(user):
    def name_anna(dialog):
        dialog.observer.lineEdit().selectAll()
        QTest.keyClicks(dialog.observer, "Anna")
        click(dialog, "OK")

    user.press(Key.Key_J)
    user.tab("Observers")
    panel = user.space.observers
    on_dialog(ObserverDialog, name_anna)
    user.through_dialog(panel, "Switch…")
    user.press(Key.Key_D)
    QTest.mouseClick(panel.others, Button.LeftButton, pos=QPoint(8, 8))
    assert len(user.view.overlay("others").points) == 20
    QTest.mouseClick(panel.blind, Button.LeftButton, pos=QPoint(8, 8))
    settle(user.window)
    assert not any(len(getattr(overlay, "points", getattr(overlay, "paths", ()))) for overlay in user.view.drawn)

    user.place(*MANUAL[:4])
    assert list(user.session.shown.points) == list(MANUAL[:4])
    assert user.project.landmarks(user.document.current_id, "default") == user.truth["done"]
    QTest.mouseClick(panel.blind, Button.LeftButton, pos=QPoint(8, 8))
    click(panel, "Compare")
    settle(user.window)
    assert f"Mean {user.errors(MANUAL[:4]).mean():.2f} mm" in panel.summary.text()


def test_merging_a_colleagues_copy_is_one_undo_step(user, sample, tmp_path):
    blank = user.project.find("blank").id
    with Project.open(shutil.copyfile(sample[0], tmp_path / "Ben.h5")) as copy:
        copy.save_landmarks(blank, user.truth["blank"])
    user.tab("Observers")
    answer_file_dialog(tmp_path / "Ben.h5")
    on_dialog(MergeDialog, lambda dialog: click(dialog, "OK"))
    user.through_dialog(user.space.observers, "Merge a copy…")
    assert user.project.landmarks(blank, "Ben").points == user.truth["blank"].points
    user.undo()
    assert user.project.landmark_sets(blank) == []


def test_the_clinical_scheme_replaces_the_click_order(user):
    user.pick_scheme("Clinical (29 points)")
    assert "glabella" in user.space.place.guide.name.text()
    QTest.mouseClick(user.view, Button.LeftButton, pos=user.pixel("nasion") - QPoint(0, 40))
    assert (list(user.stored.points), user.session.current) == (["glabella"], "nasion")


def test_typing_in_the_search_field_touches_no_point(user):
    user.press(Key.Key_D)
    before = user.stored
    user.press(Key.Key_F, Modifier.ControlModifier)
    QTest.keyClicks(QApplication.focusWidget(), "l s")
    user.press(Key.Key_Return)
    assert user.project.landmarks(user.project.find("blank").id) == before


def test_one_key_confirms_a_scan_and_opens_the_next_but_never_a_blank_one(user):
    user.press(Key.Key_C)
    assert (user.document.current.name, user.stored.points) == ("blank", {})
    user.press(Key.Key_D)
    proposed = user.stored
    user.press(Key.Key_C)
    assert user.document.current.name == "lost"
    assert set(user.project.find("blank").settled) == set(MANUAL)
    user.undo()
    assert (user.document.current.name, user.stored) == ("blank", proposed)


def test_selecting_a_point_brings_it_into_view_with_its_own_definition(user):
    user.press(Key.Key_J)
    user.press(Key.Key_3)
    user.view.set_camera(replace(user.view.camera, radius=40))
    texts = set()
    for label in BOUNDARY:
        user.choose(user.space.place.points, user.session.scheme.definition(label).name)
        assert user.view.rect().contains(user.pixel(label))
        assert user.view.shows(user.session.shown.positions([label]))[0]
        texts.add(user.space.place.guide.text.text())
    assert (len(texts), user.view.camera.radius) == (6, 40)


def test_an_own_point_is_added_moved_renamed_and_removed_by_clicking(user):
    user.press(Key.Key_J)
    rows, blank = user.space.place.points, user.project.find("blank").id
    user.project.save_landmarks(blank, user.truth["blank"])
    user.press(Key.Key_I)
    user.name_it("Cheek")
    user.tap(user.pixel("cheek_outer_right_3"))
    assert user.session.scheme.labels[20:] == ("cheek_right", "cheek_left")
    assert user.stored.points["cheek_right"].source == Source.MANUAL
    assert user.project.landmarks(blank).points["cheek_left"].source == Source.DETECTED
    assert user.space.place.guide.picture.overlay("point").points[0, 0] < -25

    rows.scrollToItem(rows.items[20])
    start, end = (rows.visualItemRect(rows.items[row]).center() for row in (20, 18))
    QTest.mousePress(rows.viewport(), Button.LeftButton, pos=start)
    QTest.mouseMove(rows.viewport(), end)
    QTest.mouseRelease(rows.viewport(), Button.LeftButton, pos=end)
    user.press(Key.Key_Up, Modifier.AltModifier)
    assert user.session.scheme.labels.index("cheek_right") == 17
    user.name_it("Dimple")
    user.press(Key.Key_E)
    assert rows.items[17].text(0) == "Right dimple"

    user.pick_scheme("Clinical (29 points)")
    user.pick_scheme("Lu and Jain, edited (22 points)")
    user.choose(rows, "Left dimple")
    user.press(Key.Key_Delete, Modifier.ShiftModifier)
    assert user.session.scheme.labels == tuple(user.stored.points) == MANUAL
    for _ in range(7):
        user.undo()
    assert (user.session.scheme.name, user.project.landmarks(blank)) == ("Lu and Jain", user.truth["blank"])


def test_a_curve_and_a_patch_are_drawn_and_follow_their_points(user):
    user.press(Key.Key_J)
    user.press(Key.Key_U)
    user.tap(user.pixel("nasion"))
    user.press(Key.Key_Escape)
    assert (user.session.sketch, user.stored) == (None, user.truth["done"])

    user.press(Key.Key_U)
    for label in ("eye_outer_right", "nose_tip", "cheek_outer_right_3", "mouth_right"):
        user.tap(user.pixel(label))
        if label == "nose_tip":
            user.press(Key.Key_Backspace)
    user.name_it("Fold")
    user.press(Key.Key_Return)
    curve = user.session.scheme.groups["fold_right"]
    assert curve.points == ("eye_outer_right", "fold_guide_1_right", "mouth_right")
    before = user.session.shown.require(curve.labels)
    user.drag(user.pixel("fold_guide_1_right"), QPoint(-20, 0))
    assert 4 < np.linalg.norm(user.session.shown.require(curve.labels) - before, axis=1).max() < 20

    user.press(Key.Key_U, Modifier.ShiftModifier)
    user.name_it("Nose")
    for label in ("eye_inner_right", "eye_inner_left", "mouth_right", "mouth_left"):
        user.tap(user.pixel(label))
    assert "4 rows of 4" in user.space.place.guide.text.text()
    assert all(map(user.session.shown.placed, user.session.scheme.groups["nose"].labels))

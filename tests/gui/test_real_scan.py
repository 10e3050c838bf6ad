"""One real, textured scan through the whole product. A screenshot of each step is left in the test's folder."""

import csv

import numpy as np
import trimesh
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import Source
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan
from facelab.core.workflows.demo import write_demo_scans
from facelab.gui.files.exporting import ExportDialog
from facelab.gui.files.importing import ImportDialog
from tests.gui.driving import answer_file_dialog, choose, click, drop, on_dialog, reactivate, settle, show_workspace

LEFT, CTRL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier
CHIN = (-11.5, -94.0, 4.0)  # model-labelled; the published points have no pogonion


def read_points(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [(row, np.array([row[axis] for axis in "xyz"], float)) for row in csv.DictReader(file)]


def test_james_is_annotated_animated_matched_saved_and_exported(window, shared, tmp_path, qtbot):
    real = shared / "data" / "real"
    james, path = real / "james" / "james.obj", tmp_path / "study.h5"

    def step(name):
        settle(window)
        assert window.grab().save(str(tmp_path / f"{name}.png"))

    def import_dropped(file):
        def accept(dialog):
            settle(window)
            QTest.keyClick(dialog.sidecars, Qt.Key.Key_Space)  # or the points beside the scan would come with it
            settle(window)
            click(dialog, "Import")
            accepted.append(file)

        accepted = []
        on_dialog(ImportDialog, accept)
        drop(window, window.menuBar(), file)
        qtbot.waitUntil(lambda: bool(accepted), timeout=120_000)
        reactivate(window)
        settle(window)

    answer_file_dialog(path)
    import_dropped(james)
    project, annotate = window.document.project, window.project_view.workspace("Annotate")
    assert len(project.appearance(0).textures) == 1 and project.info(0).units == "mm"
    step("1-opened")

    wanted = {row["label"]: point for row, point in read_points(real / "james" / "james.csv")} | {
        "chin": np.array(CHIN)
    }
    for label in MANUAL:
        assert annotate.session.current == label
        QTest.mouseClick(
            annotate.view, LEFT, pos=QPoint(*annotate.view.project(wanted[label][None])[0].round().astype(int))
        )
        settle(window)
    placed = project.landmarks(0)
    assert {point.source for point in placed.points.values()} == {Source.MANUAL}
    assert np.median(np.linalg.norm(placed.positions(MANUAL) - [wanted[label] for label in MANUAL], axis=1)) < 0.5
    assert [len(layer) for layer in annotate.session.derived.paths] == [10, 16]
    step("2-landmarks")

    expressions = show_workspace(window, "Expressions")
    assert expressions.faces.motion[MANUAL.index("mouth_left")][1] > 2
    step("3-smile")
    choose(window, expressions.panel.expression, "surprise")
    assert expressions.faces.target.overlay("mouth") is not None
    step("4-open-mouth")

    turned = head_pose(35, 8, -5) @ project.info(0).frame
    copy, _ = range_scan(project.mesh(0), pose=turned, scanner=Scanner(noise=0.4, spikes=12, holes=3))
    write_scan(tmp_path / "unknown.ply", copy.select((copy.vertices[copy.faces, 1] > -75).all(1))[0])
    write_demo_scans(tmp_path, people=3, controls=0, probes=0, spacing=2.5)
    others = [*sorted(real.glob("facefuns/*.ply"))[:3], real / "facefuns/example.obj", *tmp_path.glob("person*.ply")]
    with (tmp_path / "gallery.csv").open("w", newline="") as file:
        rows = [(each, each.stem, "gallery") for each in (james, *others)]
        csv.writer(file).writerows([("file", "subject", "role"), *rows, ("unknown.ply", "", "probe")])
    import_dropped(tmp_path / "gallery.csv")
    page = show_workspace(window, "Match").identify
    click(page, "Match all probes")
    settle(window)
    assert page.results.decision.text() == "Identified as james" and page.results.candidates.count() == 8
    step("5-matched")

    scans = project.scans
    QTest.keyClick(window, Qt.Key.Key_W, CTRL)
    recent = window.start.recent
    QTest.mouseClick(recent.viewport(), LEFT, pos=recent.visualItemRect(recent.item(0)).center())
    step("6-reopened")
    assert window.document.project.scans == scans and window.document.project.landmarks(0) == placed
    assert show_workspace(window, "Match").identify.results.decision.text() == "Identified as james"

    def export(dialog):
        answer_file_dialog(tmp_path / "points.csv")
        click(dialog, "Export…")

    on_dialog(ExportDialog, export)
    QTest.keyClick(window, Qt.Key.Key_E, CTRL)
    step("7-exported")
    exported = [(row, point) for row, point in read_points(tmp_path / "points.csv") if row["scan"] == "james"]
    assert len(exported) == 105
    triangles = trimesh.load_mesh(james, process=False).triangles
    assert len(triangles) == len(read_scan(james).mesh.faces)
    for row, point in exported:
        nearest = trimesh.triangles.closest_point(triangles, np.tile(point, (len(triangles), 1)))
        assert row["source"] == "estimated" or np.linalg.norm(nearest - point, axis=1).min() < 1e-3
    assert sum(row["source"] == "estimated" for row, _ in exported) <= 6

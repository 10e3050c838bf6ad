"""How quickly Annotate answers, in the real window, driven by mouse and key events.

    python -m benchmarks.annotation        (without a display: xvfb-run -a -s "-screen 0 1600x1000x24" python ...)
    python -m benchmarks.annotation --study FOLDER        (the actions that annotating its first 52 scans takes)

Edits are timed with drawing switched off and with the expression preview running, as it is by default.
"""

import argparse
import io
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from PySide6.QtCore import QPoint, QSettings, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import facelab
from benchmarks.reporting import show
from facelab.core.formats.scans import is_scan
from facelab.core.geometry.mesh import Appearance
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.labels import MANUAL
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.gui.annotate.workspace import AnnotateWorkspace
from facelab.gui.app import prepare
from facelab.gui.window import MainWindow

LEFT = Qt.MouseButton.LeftButton
SCANS, STUDY_SCANS = 4, 52


def build(path: Path, triangles: int) -> np.ndarray:
    """A project of textured scans with no landmarks. Gives the true landmarks of the first."""
    spacing = 1.5 * np.sqrt(len(make_face()[0].faces) / triangles)
    mesh, _, landmarks = make_face(101, spacing=float(spacing))
    texture = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(150, 220, (2048, 2048, 3), np.uint8)).save(texture, "JPEG")
    corner_uv = (mesh.vertices[:, :2] / 300 + 0.5).astype(np.float32)[mesh.faces]
    appearance = Appearance(None, corner_uv, np.zeros(len(mesh.faces), np.int16), (texture.getvalue(),))
    frame = tuple(Transform().matrix[:3].ravel().tolist())
    with Project.open(path, create=True) as project:
        for number in range(SCANS):
            project.add_scan(ScanInfo(f"scan {number}", found_frame=frame), mesh, appearance)
    print(f"\n{len(mesh.faces):,} triangles")
    return landmarks.positions(MANUAL)


def timed(act: Callable[[], object], until: Callable[[], bool] = lambda: True) -> float:
    started = time.perf_counter()
    act()
    while not until():
        QApplication.processEvents()
        time.sleep(0.0002)
    return time.perf_counter() - started


def report(what: str, seconds: list[float], target_ms: int | None = None) -> None:
    show(f"{what}, median ms (worst {1e3 * max(seconds):.0f})", 1e3 * float(np.median(seconds)), str(target_ms or ""))


def measure(window: MainWindow, landmarks: np.ndarray) -> None:
    assert window.project_view is not None
    space, idle = window.project_view.workspace("Annotate"), window.project_view.document.tasks.wait
    assert isinstance(space, AnnotateWorkspace)
    view, session = space.view, space.session
    idle()
    QTest.qWait(300)
    pixels = [QPoint(*pixel) for pixel in view.project(landmarks).round().astype(int).tolist()]
    window.setUpdatesEnabled(False)

    placing = []
    for pixel in pixels:
        placing.append(timed(partial(QTest.mouseClick, view, LEFT, pos=pixel)))
        idle()
    assert len(session.landmarks.points) == len(MANUAL)
    report("placing a point, with its save", placing, 20)

    steps, releases, exact = [], [], []
    for label in ("eye_outer_right", "eye_inner_left", "nose_tip", "subnasale", "mouth_right", "mouth_left"):
        pixel = pixels[MANUAL.index(label)]
        QTest.mousePress(view, LEFT, pos=pixel)
        for step in range(6, 16):
            move = partial(QTest.mouseMove, view, pixel + QPoint(step, 0))
            steps.append(timed(move, lambda old=session.derived: session.derived is not old))
        old = session.derived
        releases.append(timed(partial(QTest.mouseRelease, view, LEFT, pos=pixel + QPoint(15, 0))))
        exact.append(releases[-1] + timed(lambda: None, lambda old=old: session.derived is not old))
        idle()
    report("moving a point, with its save", releases, 20)
    report("geodesics following a drag", steps, 50)
    report("exact geodesics after the release", exact)

    window.setUpdatesEnabled(True)
    QTest.qWait(300)
    report("drawing markers and paths over the scan", [timed(view.repaint) for _ in range(10)])
    turning = []
    QTest.mousePress(view, Qt.MouseButton.RightButton, pos=QPoint(50, 50))
    for step in range(1, 11):
        turning.append(timed(partial(QTest.mouseMove, view, QPoint(50 + 6 * step, 50))) + timed(view.repaint))
    QTest.mouseRelease(view, Qt.MouseButton.RightButton, pos=QPoint(110, 50))
    report("drawing a frame while turning", turning)
    QTest.qWait(400)
    report("drawing a frame at rest", [timed(partial(view.set_opacity, 1)) + timed(view.repaint) for _ in range(3)])

    window.setUpdatesEnabled(False)
    switching = []
    for _ in range(SCANS - 1):
        before = session.info
        switching.append(timed(partial(QTest.keyClick, view, Qt.Key.Key_J), lambda: session.info is not None))
        assert session.info != before
        idle()
    report("switching to the next scan", switching, 300)
    window.setUpdatesEnabled(True)


def count_actions(window: MainWindow) -> None:
    """Takes the clinical points, a pair of one's own and a jaw line through every scan, and corrects nothing."""
    assert window.project_view is not None
    space, document = window.project_view.workspace("Annotate"), window.project_view.document
    assert isinstance(space, AnnotateWorkspace)
    view, session, actions = space.view, space.session, []

    def act(do: Callable[[], object], name: str = "") -> float:
        """One key or click; with a `name`, also typing it into the dialog, and Enter. Returns CPU seconds."""

        def answer() -> None:
            if (dialog := QApplication.activeModalWidget()) is None:
                QTimer.singleShot(10, answer)
            else:
                QTest.keyClicks(dialog.focusWidget(), name)
                QTest.keyClick(dialog.focusWidget(), Qt.Key.Key_Return)

        started = time.process_time()
        actions.extend([do] * (3 if name else 1))
        if name:
            QTimer.singleShot(0, answer)
        do()
        window.activateWindow()
        QTest.qWaitForWindowActive(window)
        for _ in range(3):
            document.tasks.wait()
            QTest.qWait(5)
        return time.process_time() - started

    def key(code: Qt.Key, modifier: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier) -> Callable[[], None]:
        return partial(QTest.keyClick, view, code, modifier)

    def click(label: str, right: int = 0, down: int = 0) -> Callable[[], None]:
        x, y = view.project(session.shown.positions([label]))[0].round().astype(int).tolist()
        return partial(QTest.mouseClick, view, LEFT, pos=QPoint(x + right, y + down))

    document.tasks.wait()
    show("detecting on all scans, CPU s", act(key(Qt.Key.Key_D, Qt.KeyboardModifier.ShiftModifier)))
    act(key(Qt.Key.Key_I))
    show("adding a point, and proposing it on all scans, CPU s", act(click("eye_outer_right", 20, -50), "Brow peak"))
    for each in (key(Qt.Key.Key_5), key(Qt.Key.Key_U)):
        act(each)
    for each in (click("gonion_right"), click("chin", -110, -10), click("chin")):
        act(each)
    act(key(Qt.Key.Key_Return), "Jaw line")
    assert len(session.scheme.groups) == 2
    preparing, labels, seconds = len(actions), set(session.scheme.labels), []
    while not all(labels.issubset(scan.settled) for scan in document.project.scans):
        assert len(seconds) < 3 * len(document.project.scans), f"stuck at {session.current}"
        seconds.append(act(key(Qt.Key.Key_C)))
    show("actions to detect, and to add a pair of points and a pair of curves", str(preparing))
    show(f"actions to confirm {len(labels)} points on {len(document.project.scans)} scans", str(len(seconds)))
    report("confirming a scan, until the next is shown and idle: CPU", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--triangles", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--study", type=Path, help="a folder of scans")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        QSettings.setDefaultFormat(QSettings.Format.IniFormat)
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
        prepare(QApplication([]))
        window = MainWindow()
        window.resize(1366, 768)
        window.show()
        window.activateWindow()
        QTest.qWaitForWindowActive(window)
        if arguments.study:
            path = Path(folder, "study.h5")
            facelab.import_scans(path, sorted(filter(is_scan, arguments.study.rglob("*")))[:STUDY_SCANS])
            facelab.scheme(path, "clinical")
            window.open_project(path)
            count_actions(window)
        for triangles in () if arguments.study else arguments.triangles:
            path = Path(folder, f"{triangles}.h5")
            landmarks = build(path, triangles)
            window.open_project(path)
            measure(window, landmarks)
        window.close()


if __name__ == "__main__":
    main()

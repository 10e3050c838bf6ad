"""How quickly Annotate answers, in the real window, driven by mouse and key events.

    python -m benchmarks.annotation        (without a display: xvfb-run -a -s "-screen 0 1600x1000x24" python ...)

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
from PySide6.QtCore import QPoint, QSettings, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from benchmarks.reporting import show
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
SCANS = 4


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
    assert window.desk is not None
    space, idle = window.desk.workspace("Annotate"), window.desk.document.tasks.wait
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--triangles", type=int, nargs="+", default=[200_000, 2_000_000])
    sizes = parser.parse_args().triangles
    with TemporaryDirectory() as folder:
        QSettings.setDefaultFormat(QSettings.Format.IniFormat)
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
        prepare(QApplication([]))
        window = MainWindow()
        window.resize(1366, 768)
        window.show()
        window.activateWindow()
        QTest.qWaitForWindowActive(window)
        for triangles in sizes:
            path = Path(folder, f"{triangles}.h5")
            landmarks = build(path, triangles)
            window.open_project(path)
            measure(window, landmarks)
        window.close()


if __name__ == "__main__":
    main()

"""Times the real window on a copy of a project: python -m benchmarks.window PROJECT [--switches 500]

It needs a display (or xvfb-run) and Linux's /proc. "Stall" is the longest time in which the window took no event, less
the time spent rendering meshes, which depends on the graphics driver.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, QPoint, QSettings, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from benchmarks.reporting import show
from facelab.core.progress import silent
from facelab.gui import heap, warming
from facelab.gui.app import prepare
from facelab.gui.tasks import IDLE_MS
from facelab.gui.view import canvas
from facelab.gui.window import MainWindow

Key, Modifier = Qt.Key, Qt.KeyboardModifier

# The window reports its first paint, and leaves at once.
START = """
import os
from facelab.cli import main
from facelab.gui.start import StartScreen
StartScreen.paintEvent = lambda self, event: os._exit(0)
main([])
"""


def memory_gb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 2**20


class Stopwatch:
    """Times an action until all the work that it started has ended."""

    def __init__(self, window: MainWindow) -> None:
        self.window, self.rendering, self.stall, self.last_beat = window, 0.0, 0.0, 0.0
        self.heart = QTimer(interval=2, timeout=self.beat)
        self.heart.start()
        self.loop = QEventLoop()
        self.pause = QTimer(singleShot=True, timeout=self.loop.quit)  # reused: `QTimer.singleShot` leaks a little
        render = canvas.render

        def timed_render(*arguments: object) -> object:
            start = time.perf_counter()
            frame = render(*arguments)
            self.rendering += time.perf_counter() - start
            return frame

        canvas.render = timed_render

    def clock(self) -> float:
        return time.perf_counter() - self.rendering

    def beat(self) -> None:
        self.stall, self.last_beat = max(self.stall, self.clock() - self.last_beat), self.clock()

    def wait(self, milliseconds: int) -> None:
        self.pause.start(milliseconds)
        self.loop.exec()

    def resting_mb(self) -> float:
        """The memory of the idle window, less the libraries' pages, which come and go."""
        self.wait(IDLE_MS * 3 // 2)
        return 1024 * memory_gb("RssAnon")

    def settle(self) -> None:
        idle = 0
        while idle < 3:
            self.wait(2)
            idle = 0 if self.window.document and self.window.document.tasks.busy else idle + 1

    def time(self, name: str, action: Callable[[], object], target: str = "") -> None:
        start, self.last_beat, self.stall = time.perf_counter(), self.clock(), 0.0
        action()
        self.settle()
        self.beat()
        show(f"window: {name}, s", time.perf_counter() - start, target)
        show("  its longest stall, ms", 1000 * self.stall, "200")

    def press(self, key: Qt.Key, modifier: Qt.KeyboardModifier = Modifier.NoModifier) -> None:
        QTest.keyClick(QApplication.focusWidget() or self.window, key, modifier)


def time_start() -> None:
    for name, arguments, target in (("on screen", ["-c", START], "2"), ("--help", ["-m", "facelab", "--help"], "0.3")):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        show(f"from a cold start, {name}, s", time.perf_counter() - start, target)


def time_window(path: Path, switches: int) -> None:
    window = MainWindow()
    window.resize(1366, 768)
    window.show()
    window.activateWindow()
    warming.import_libraries(silent)
    warming.warm_up(silent)
    watch = Stopwatch(window)
    watch.time("open the project and show a scan", lambda: window.open_project(path), "2")
    document, browser, annotate = (
        window.document,
        window.project_view.browser,
        window.project_view.workspace("Annotate"),
    )

    def scroll() -> None:
        bar = browser.list.verticalScrollBar()
        for step in range(200):
            bar.setValue(bar.maximum() * step // 199)
            QApplication.processEvents()

    watch.time(f"scroll through {len(document.order)} scans in 200 steps", scroll)
    watch.time("search the browser", lambda: QTest.keyClicks(browser.search, "1"))
    browser.search.clear()
    annotate.view.setFocus()
    watch.time("detect one scan", lambda: watch.press(Key.Key_D))

    def click_point(step: int) -> float:
        annotate.session.select("nose_tip")
        forehead = document.current.frame.inverse()(np.array([[40.0 * (step % 2) - 20, 55, -22]]))
        pixel = QPoint(*annotate.view.project(forehead)[0].astype(int).tolist())
        start = watch.clock()
        QTest.mouseClick(annotate.view, Qt.MouseButton.LeftButton, pos=pixel)
        taken = watch.clock() - start
        watch.settle()
        return taken

    edits = len(document.study.history.done)
    clicks = [click_point(step) for step in range(20)]
    assert len(document.study.history.done) == edits + 20
    show("window: place a point and save it, median ms", 1000 * statistics.median(clicks), "20")
    for _ in range(20):
        document.undo()

    def switch(count: int) -> None:
        for _ in range(count):
            annotate.step_scan(1)
            watch.settle()

    switch(min(20, switches))
    # In halves, which tells a leak from a cache that fills up.
    for half, count in (("first", switches // 2), ("second", switches - switches // 2)):
        before = watch.resting_mb()
        watch.time(f"{count} scan switches, the {half} half", partial(switch, count))
        show("  memory gained over them, MB", watch.resting_mb() - before, "0")
    document.set_current(document.order[0])
    watch.time("open Expressions", lambda: watch.press(Key.Key_2, Modifier.ControlModifier))
    watch.time("open Match", lambda: watch.press(Key.Key_3, Modifier.ControlModifier))
    watch.time("match all probes", lambda: watch.press(Key.Key_M, Modifier.ControlModifier))
    watch.time("open Evaluate", lambda: watch.press(Key.Key_4, Modifier.ControlModifier))
    show("window: peak memory, GB", memory_gb("VmHWM"), "1.2")
    assert window.banner.isHidden(), window.banner.text.text()
    window.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("--switches", type=int, default=500)
    options = parser.parse_args()
    time_start()
    with tempfile.TemporaryDirectory() as scratch:
        QSettings.setDefaultFormat(QSettings.Format.IniFormat)
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, scratch)
        heap.set_up()
        prepare(QApplication([]))
        copy = Path(shutil.copy(options.project, scratch))
        os.sync()  # or the first save would wait for the copy to reach the disk
        time_window(copy, options.switches)


if __name__ == "__main__":
    main()

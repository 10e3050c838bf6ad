"""Starting the window."""

import logging
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from PySide6.QtCore import QSettings, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from facelab.core.resources import resource
from facelab.gui import heap, theme
from facelab.gui.help import log_path
from facelab.gui.tasks import collect_garbage_on_this_thread
from facelab.gui.warming import import_libraries, warm_up, warming_title
from facelab.gui.window import MainWindow, log


def prepare(application: QApplication) -> None:
    """All that must be set before the first window is made."""
    application.setOrganizationName("FaceLab")
    application.setApplicationName("FaceLab")
    application.setDesktopFileName("facelab")
    application.setWindowIcon(QIcon(str(resource("icon.svg"))))

    def follow_theme() -> None:
        theme.apply(str(QSettings().value("theme", "system")))

    follow_theme()
    application.styleHints().colorSchemeChanged.connect(follow_theme)
    collect_garbage_on_this_thread(application)
    sys.setswitchinterval(0.001)  # each event handler waits this long for its turn while a job runs Python


def run(paths: Sequence[Path] = ()) -> int:
    """Shows the window until it is closed. `paths` are a project, scans to import, or both."""
    heap.set_up()
    application = QApplication(sys.argv[:1])
    prepare(application)
    with suppress(OSError):  # with nowhere to keep a log, errors still reach the window and stderr
        log_path().parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(log_path(), maxBytes=500_000, backupCount=1, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)
    window = MainWindow()
    sys.excepthook = lambda kind, error, trace: window.error_raised.emit(error)
    threading.excepthook = lambda raised: window.error_raised.emit(raised.exc_value)
    window.show()

    def begin(_: object) -> None:
        window.tasks.run(warm_up, title=warming_title())
        if paths:
            window.open_paths(paths)

    title = f"Opening {paths[0].name}" if paths else ""
    QTimer.singleShot(0, lambda: window.tasks.run(import_libraries, begin, title=title))
    return application.exec()

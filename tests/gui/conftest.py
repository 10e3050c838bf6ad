import gc

import pytest
from PySide6.QtCore import QEvent, QSettings, QStandardPaths

from facelab.gui.app import prepare
from facelab.gui.window import MainWindow


@pytest.fixture(scope="session")
def application(qapp, tmp_path_factory):
    QStandardPaths.setTestModeEnabled(True)
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path_factory.mktemp("settings")))
    prepare(qapp)
    gc.enable()
    return qapp


@pytest.fixture
def window(application, qtbot, caplog):
    """The real window at 1366 x 768, on its start screen. An unexpected error that it logs fails the test."""
    gc.disable()
    QSettings().clear()
    window = MainWindow()
    window.resize(1366, 768)
    with qtbot.waitExposed(window, timeout=60_000):
        window.show()
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow, timeout=60_000)
    yield window
    window.close()
    window.deleteLater()
    application.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.enable()
    assert not [record.exc_info for record in caplog.get_records("call") if record.name == "facelab"]

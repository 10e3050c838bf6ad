"""Using the window as a person does: with the mouse and keys."""

from pathlib import Path

from PySide6.QtCore import QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLineEdit


def settle(window):
    """Until no task is running and nothing is left to draw."""
    for _ in range(3):
        window.tasks.wait()
        if window.document:
            window.document.tasks.wait()
        QTest.qWait(20)


def click(widget, text=None):
    """The widget, or the visible button inside it that has that text."""
    if text is not None:
        buttons = [each for each in widget.findChildren(QAbstractButton) if each.isVisible()]
        # Only newer versions of Qt take the ellipsis off a tool button.
        exact = [each for each in buttons if each.text().replace("&", "") == text]
        (widget,) = exact or [each for each in buttons if each.text() == f"{text}…"]
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def show_workspace(window, name):
    tabs = window.project_view.tabs
    index = [tabs.tabText(index) for index in range(tabs.count())].index(name)
    QTest.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tabs.tabRect(index).center())
    settle(window)
    return window.project_view.workspace(name)


def on_dialog(kind, act):
    """Calls `act(dialog)` once a modal dialog of that class is open. Set it before the click that blocks on it."""

    def look():
        dialog = QApplication.activeModalWidget()
        if not isinstance(dialog, kind):
            QTimer.singleShot(20, look)
            return
        try:
            act(dialog)
        except BaseException:
            dialog.reject()
            raise

    QTimer.singleShot(0, look)


def answer_file_dialog(path):
    """Types the path into the next file dialog."""

    def type_path(dialog):
        field = dialog.findChild(QLineEdit, "fileNameEdit")
        dialog.setDirectory(str(Path(path).parent))
        field.setText(Path(path).name)
        QTest.keyClick(field, Qt.Key.Key_Return)

    on_dialog(QFileDialog, type_path)


def reactivate(window):
    """Without a window manager, nothing hands the keyboard back when a dialog closes."""
    window.activateWindow()
    assert QTest.qWaitForWindowActive(window, 60_000)


def choose(window, box, text):
    """From a drop-down list, with the arrow keys."""
    QTest.keyClick(box, Qt.Key.Key_Home)
    for _ in range(box.findText(text)):
        QTest.keyClick(box, Qt.Key.Key_Down)
    assert box.currentText() == text
    settle(window)


def drop(window, target, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    centre = target.mapTo(window, target.rect().center())
    for event, place in ((QDragEnterEvent, centre), (QDropEvent, QPointF(centre))):
        held = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(window, event(place, Qt.DropAction.CopyAction, data, *held))
    settle(window)

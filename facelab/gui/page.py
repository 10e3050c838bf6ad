"""What the pages of workspaces share."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QPushButton, QStackedWidget, QWidget

from facelab.core.errors import FaceLabError
from facelab.gui.document import Document
from facelab.gui.widgets import EmptyState

_BURST_MS = 150


class Page(QWidget):
    """Calls `refresh` once after a burst of changes to the project, and only while it is on show."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document, self.study, self.project = document, document.study, document.project
        self._stale = True
        self._timer = QTimer(self, singleShot=True, interval=_BURST_MS)
        self._timer.timeout.connect(self._catch_up)
        for signal in (document.scans_changed, document.runs_changed, document.setting_changed):
            signal.connect(self._note_change)

    def refresh(self) -> None:
        raise NotImplementedError

    def release(self) -> None:
        self._timer.stop()

    def showEvent(self, event: QShowEvent) -> None:
        self._catch_up()

    def _note_change(self) -> None:
        self._stale = True
        self._timer.start()

    def _catch_up(self) -> None:
        if self._stale and self.isVisible():
            self._stale = False
            self.refresh()


class Content(QStackedWidget):
    """A result, or in its place a message that says why there is none."""

    def __init__(self, document: Document, result: QWidget, remedy: QPushButton | None = None) -> None:
        """The `remedy` is shown under the messages that ask for it."""
        super().__init__()
        self._document, self.result, self.message = document, result, EmptyState(action=remedy)
        self._remedy = remedy
        self.addWidget(self.message)
        self.addWidget(result)

    @property
    def has_result(self) -> bool:
        return self.currentWidget() is self.result

    def show_result(self) -> None:
        self.setCurrentWidget(self.result)

    def say(self, title: str, advice: str = "", *, remedy: bool = False) -> None:
        self.message.say(title, advice)
        if self._remedy:
            self._remedy.setVisible(remedy)
        self.setCurrentWidget(self.message)

    def fail(self, title: str, error: Exception) -> None:
        self.say(title, str(error))
        if not isinstance(error, FaceLabError):
            self._document.failed.emit(error)

"""How the window tells of errors and running jobs without stopping the user's work."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPlainTextEdit, QProgressBar, QPushButton, QVBoxLayout, QWidget

from facelab.gui.tasks import Tasks
from facelab.gui.widgets import button, label

_MOST_LINES = 9  # of details; more scroll


class Banner(QFrame):
    """A message across the top of the window. Lines after the first are behind a Details button."""

    def __init__(self, *buttons: QPushButton) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.details = QPlainTextEdit(readOnly=True)
        self._more = button("Details", lambda: self.details.setVisible(self.details.isHidden()))
        row = QHBoxLayout()
        row.addWidget(self.text, 1)
        for each in (self._more, *(buttons or [button("Dismiss", self.hide)])):
            row.addWidget(each)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(12, 6, 8, 6)
        layout.addLayout(row)
        layout.addWidget(self.details)
        self.hide()

    def say(self, message: str) -> None:
        first, _, rest = message.partition("\n")
        self.text.setText(first)
        self.details.setPlainText(rest)
        self.details.setFixedHeight(self.fontMetrics().lineSpacing() * min(rest.count("\n") + 3, _MOST_LINES))
        self.details.hide()
        self._more.setVisible(bool(rest))
        self.show()


class JobBar(QWidget):
    """The newest running job's progress, with a button to cancel it."""

    def __init__(self, tasks: Tasks) -> None:
        super().__init__()
        self._tasks = tasks
        self.text, self.bar = label(), QProgressBar(textVisible=False)
        self.bar.setFixedSize(160, 10)
        self.cancel = button("Cancel", self._cancel, "Stop this job. What it has finished is kept.")
        self.cancel.setStyleSheet("padding: 0 10px")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 4, 0)
        layout.addStretch()
        for widget in (self.text, self.bar, self.cancel):
            layout.addWidget(widget)
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._refresh)
        # Later: a task may start while a list is being painted, and a progress bar repaints the window at once.
        tasks.changed.connect(self._refresh, Qt.ConnectionType.QueuedConnection)
        self._refresh()

    def _cancel(self) -> None:
        for task in self._tasks.titled[-1:]:
            task.cancel()

    def _refresh(self) -> None:
        jobs = self._tasks.titled
        self.setVisible(bool(jobs))
        if not jobs:
            self._timer.stop()
            return
        if not self._timer.isActive():
            self._timer.start()
        stage, done, total = jobs[-1].status
        count = f": {done} of {total}" if total > 1 else ""
        others = f" (and {len(jobs) - 1} more)" if len(jobs) > 1 else ""
        self.text.setText("Cancelling…" if jobs[-1].cancelled else f"{stage or jobs[-1].title}{count}{others}")
        self.bar.setRange(0, total if total > 1 else 0)
        self.bar.setValue(done)

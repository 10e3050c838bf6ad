"""The headline figures, and what must be known before quoting them."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from facelab.core.evaluation import tables
from facelab.core.workflows.recognition.selection import Selection
from facelab.gui.evaluate.table import ROW_HEIGHT, TextTable, narrowed
from facelab.gui.widgets import button, label

# More than these scroll, to leave room for the plot.
_MOST_ROWS = 7
_MOST_WARNING_LINES = 9


class Summary(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.table = TextTable()
        self.table.horizontalScrollBar().rangeChanged.connect(self._fit)
        self.footnote = label("", "muted", wrap=True)
        self.warnings = label(wrap=True)
        self.warnings.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.warnings.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll.setWidget(self.warnings)
        self._scroll.setStyleSheet("QScrollArea, QLabel, #qt_scrollarea_viewport { background: transparent }")
        self._warned: list[str] = []
        self.more = button("", self._show_warnings)
        self.more.setCheckable(True)
        self._notice = QFrame()
        self._notice.setObjectName("banner")
        beside = QHBoxLayout(self._notice)
        beside.setContentsMargins(8, 4, 4, 4)
        beside.addWidget(self._scroll, 1)
        beside.addWidget(self.more, alignment=Qt.AlignmentFlag.AlignTop)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        for widget in self.table, self.footnote, self._notice:
            column.addWidget(widget)

    def show_results(self, selection: Selection) -> None:
        table = narrowed(tables.summary(selection.evaluations))
        unmatched = [f"{entry.label} has no current run. Press Match." for entry in selection.waiting]
        self._warned = [*unmatched, *selection.problems]
        self.table.show_table(table)
        self.footnote.setText(table.footnote)
        self._show_warnings()

    def _show_warnings(self) -> None:
        """The first, and the others on request."""
        shown = self._warned if self.more.isChecked() else self._warned[:1]
        self.warnings.setText("\n".join(f"• {text}" for text in shown) if len(shown) > 1 else "".join(shown))
        self.more.setText("Fewer" if self.more.isChecked() else f"{len(self._warned) - 1} more")
        self.more.setVisible(len(self._warned) > 1)
        self._notice.setVisible(bool(shown))
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        bar = self.table.horizontalScrollBar()
        height = self.table.horizontalHeader().sizeHint().height() + (bar.sizeHint().height() if bar.maximum() else 0)
        self.table.setFixedHeight(height + ROW_HEIGHT * min(len(self.table.table.rows), _MOST_ROWS) + 2)
        tallest = _MOST_WARNING_LINES * self.fontMetrics().lineSpacing()
        width = self.width() - self.more.sizeHint().width() - 24
        self._scroll.setFixedHeight(max(0, min(self.warnings.heightForWidth(width), tallest)))

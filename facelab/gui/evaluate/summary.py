"""The headline figures, and what must be known before quoting them."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QVBoxLayout, QWidget

from facelab.core.evaluation import tables
from facelab.gui.evaluate.gathering import Gathered
from facelab.gui.evaluate.table import ROW_HEIGHT, TextTable
from facelab.gui.widgets import label

# More than these scroll, to leave room for the plot.
_MOST_ROWS = 7
_MOST_WARNING_LINES = 6


class Summary(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.table = TextTable()
        self.table.horizontalScrollBar().rangeChanged.connect(self._fit)
        self.footnote = label("", "muted", wrap=True)
        self.warnings = label(wrap=True)
        self.warnings.setObjectName("banner")
        self.warnings.setMargin(5)
        self.warnings.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll.setWidget(self.warnings)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        for widget in self.table, self.footnote, self._scroll:
            column.addWidget(widget)

    def show_results(self, gathered: Gathered) -> None:
        table = tables.summary(gathered.evaluations)
        unmatched = [f"{entry.label} has no current run. Press Match." for entry in gathered.waiting]
        warnings = [*unmatched, *gathered.problems]
        self.table.show_table(table)
        self.footnote.setText(table.footnote)
        self.warnings.setText("\n".join(f"• {text}" for text in warnings))
        self._scroll.setVisible(bool(warnings))
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        bar = self.table.horizontalScrollBar()
        height = self.table.horizontalHeader().sizeHint().height() + (bar.sizeHint().height() if bar.maximum() else 0)
        self.table.setFixedHeight(height + ROW_HEIGHT * min(len(self.table.table.rows), _MOST_ROWS) + 2)
        tallest = _MOST_WARNING_LINES * self.fontMetrics().lineSpacing()
        self._scroll.setFixedHeight(max(0, min(self.warnings.heightForWidth(self.width()), tallest)))

"""The table of how far synthesized expressions lie from real ones."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from facelab.core.workflows.expression.comparison import (
    HEADINGS,
    TransferErrors,
    transfer_errors,
    write_transfer_errors,
)
from facelab.gui.expressions.session import ExpressionSession
from facelab.gui.files.shared import style_table
from facelab.gui.widgets import ask_save_path, button, label, row

_ABOUT = (
    "For every subject who has a neutral scan and a real expression: the mean distance from the real scan of the "
    "neutral one, of the synthesized expression, and of the fitted one. A control subject is left out of the group "
    "for their own rows. Double-click a row to see it."
)


class ErrorTable(QWidget):
    chosen = Signal(str)  # an expression, once its neutral scan is the current one

    def __init__(self, session: ExpressionSession) -> None:
        super().__init__()
        self._session, self._document = session, session.document
        self.errors: TransferErrors | None = None
        self.heading, self.failures = label(kind="heading"), label(kind="warning", wrap=True)
        self.table = QTableWidget(0, len(HEADINGS))
        self.table.setHorizontalHeaderLabels(HEADINGS)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        style_table(self.table)
        self._export = button("Export…", self._write, "Save the rows as CSV")
        layout = QVBoxLayout(self)
        layout.addLayout(row(self.heading, None, button("Measure", self.measure, primary=True), self._export))
        for widget in (label(_ABOUT, "muted", wrap=True), self.table, self.failures):
            layout.addWidget(widget)
        self.table.cellActivated.connect(self._open)
        session.group_changed.connect(self._forget)
        self._document.scans_changed.connect(self._forget)
        self._show(None)

    def measure(self) -> None:
        if controls := self._session.controls:
            work = partial(transfer_errors, self._document.study, controls.group)
            self._document.tasks.run(work, self._show, title="Measuring the transfer", key=self)

    def _forget(self) -> None:
        self._document.tasks.cancel(self)
        self._show(None)

    def _show(self, errors: TransferErrors | None) -> None:
        self.errors = errors
        summary, rows, failures = (errors.summary, errors.rows, errors.failures) if errors else ([], [], [])
        self.heading.setText(f"Using {errors.group}" if errors else "Not measured yet")
        self.failures.setText("\n".join(failures[:3]) + f"\n{len(failures) - 3} more failed." * (len(failures) > 3))
        self.failures.setVisible(bool(failures))
        self._export.setEnabled(bool(rows))
        self.table.setRowCount(len(summary) + len(rows))
        bold = self.font()
        bold.setBold(True)
        for index, each in enumerate([*summary, *rows]):
            for column, text in enumerate(each.cells()):
                self.table.setItem(index, column, item := QTableWidgetItem(text))
                item.setData(Qt.ItemDataRole.FontRole, bold if index < len(summary) else None)

    def _open(self, index: int) -> None:
        if self.errors and (index := index - len(self.errors.summary)) >= 0:
            self._document.set_current(self._document.project.find(self.errors.rows[index].scan).id)
            self.chosen.emit(self.errors.rows[index].expression)

    def _write(self) -> None:
        if (errors := self.errors) and (path := ask_save_path(self, "Export", "transfer-errors.csv", "CSV (*.csv)")):
            with self._document.reporting():
                write_transfer_errors(self._document.study, errors, path)
                self._document.tell(f"Saved {path.name}")

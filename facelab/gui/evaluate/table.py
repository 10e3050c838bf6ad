"""A table of results in the window."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtWidgets import QTableView

from facelab.core.evaluation.tables import Table
from facelab.gui.widgets import TOP, Index, tooltip

ROW_HEIGHT = 24
_GAP = 8
_COUNTS = ("Probes", "Failed", "Normalised")


class _Cells(QAbstractTableModel):
    table = Table([], [])

    def rowCount(self, parent: Index = TOP) -> int:
        return len(self.table.rows)

    def columnCount(self, parent: Index = TOP) -> int:
        return len(self.table.header)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole:
            return self.table.rows[index.row()][index.column()]
        return tooltip(self.table.footnote) if role == Qt.ItemDataRole.ToolTipRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        shown = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.table.header[section] if shown else None


class TextTable(QTableView):
    def __init__(self) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setAlternatingRowColors(True)
        self._cells = _Cells(self)
        self.setModel(self._cells)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setHighlightSections(False)
        header.setStretchLastSection(True)
        header.setResizeContentsPrecision(30)

    @property
    def table(self) -> Table:
        return self._cells.table

    def show_table(self, table: Table) -> None:
        self._cells.beginResetModel()
        self._cells.table = table
        self._cells.endResetModel()
        header = self.horizontalHeader()
        for column in range(len(table.header)):
            header.resizeSection(column, max(header.sectionSizeHint(column), self.sizeHintForColumn(column) + _GAP))


def narrowed(table: Table) -> Table:
    """What is the same in all rows is said once, under the table, so that the rates fit a small window."""
    columns = dict(zip(table.header, zip(*table.rows, strict=True), strict=True))
    shared = {name: columns.pop(name)[0] for name in _COUNTS if len(set(columns.get(name, ()))) == 1}
    said = [f"{name}: {value}." for name, value in shared.items() if name != "Normalised"]  # as the footnote has it
    return Table(list(columns), list(zip(*columns.values(), strict=True)), " ".join([*said, table.footnote]))

"""The score matrix, cell by cell."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtGui import QColor, QFont
from PySide6.QtWidgets import QHeaderView, QLineEdit, QTableView

from facelab.core.evaluation.results import Evaluation
from facelab.core.evaluation.tables import score_text
from facelab.gui import theme
from facelab.gui.document import Document
from facelab.gui.evaluate.pages import EvaluationPage, offer
from facelab.gui.evaluate.table import ROW_HEIGHT
from facelab.gui.widgets import TOP, Index, label, tooltip

Role = Qt.ItemDataRole


class _Matrix(QAbstractTableModel):
    evaluation: Evaluation | None = None

    def rowCount(self, parent: Index = TOP) -> int:
        return self.evaluation.scores.shape[0] if self.evaluation else 0

    def columnCount(self, parent: Index = TOP) -> int:
        return self.evaluation.scores.shape[1] if self.evaluation else 0

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if self.evaluation is None or role not in (Role.DisplayRole, Role.ToolTipRole):
            return None
        pairs = self.evaluation.pairs
        name = (pairs.gallery if orientation == Qt.Orientation.Horizontal else pairs.probes)[section].name
        return name if role == Role.DisplayRole else tooltip(name)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        result, row, column = self.evaluation, index.row(), index.column()
        if result is None or not result.pairs.counted[row, column]:
            return None
        score, probe, scan = result.scores[row, column], result.pairs.probes[row], result.pairs.gallery[column]
        genuine = probe.subject == scan.subject
        if role == Role.DisplayRole:
            return score_text(score)
        if role == Role.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter
        if role == Role.ToolTipRole:
            return tooltip(f"{probe.name} against {scan.name}: {'same person' if genuine else 'different people'}")
        if role == Role.FontRole and genuine:
            font = QFont()
            font.setBold(True)
            return font
        if role == Role.BackgroundRole and np.isfinite(score):
            ahead_of_mate = result.trials.mated[row] and score <= result.trials.genuine[row, 0]
            if genuine or ahead_of_mate:
                colour = QColor(theme.SKY if genuine else theme.VERMILION)
                colour.setAlpha(90)
                return colour
        return None


class ScoresPage(EvaluationPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.method = self.add_box("Method", "The method whose scores are shown")
        self.search = QLineEdit(placeholderText="Go to a probe", clearButtonEnabled=True)
        self.search.setMaximumWidth(170)
        self.search.textEdited.connect(self._go_to)
        self.controls.addWidget(self.search)
        self.controls.addStretch()
        self._matrix = _Matrix(self)
        self.table = QTableView(wordWrap=False)
        self.table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.table.setModel(self._matrix)
        self.table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.table.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.table.verticalHeader().setMaximumWidth(220)
        self.table.horizontalHeader().setDefaultSectionSize(125)
        self.table.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.activated.connect(self._open)
        self.column.addWidget(self.table, 1)
        key = (
            "Bold on blue: the same person. Orange: an impostor at least as near. Double-click a score for its overlay."
        )
        self.column.addWidget(label(key, "muted", wrap=True))

    def fill(self) -> None:
        self._matrix.beginResetModel()
        self._matrix.evaluation = self.evaluations[offer(self.method, (each.name for each in self.evaluations))]
        self._matrix.endResetModel()

    def _go_to(self, text: str) -> None:
        """Shows the first probe with that in its name, at its mate."""
        if result := self._matrix.evaluation:
            for row, probe in enumerate(result.pairs.probes):
                if text.casefold() in probe.name.casefold():
                    cell = self._matrix.index(row, max(0, int(result.trials.mate[row])))
                    self.table.setCurrentIndex(cell)
                    self.table.scrollTo(cell, QTableView.ScrollHint.PositionAtCenter)
                    return

    def _open(self, cell: QModelIndex) -> None:
        result = self._matrix.evaluation
        if result is None or result.origin.run_id is None:
            self.document.tell("A score file holds no fits to show.")
        else:
            pairs = result.pairs
            self.document.show_pair(result.origin.run_id, pairs.probes[cell.row()].id, pairs.gallery[cell.column()].id)

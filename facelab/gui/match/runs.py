"""The page of stored runs: whether each still holds, and their results side by side."""

from datetime import datetime
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QCheckBox, QHeaderView, QTableView, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from facelab.core.evaluation.results import basis_note
from facelab.core.progress import Progress
from facelab.core.project.records import RunInfo, ScanInfo
from facelab.core.workflows.recognition import matching
from facelab.core.workflows.recognition.evaluation import method_label, run_basis
from facelab.core.workflows.recognition.matching import Answers
from facelab.gui import theme
from facelab.gui.document import Document
from facelab.gui.page import Content, Page
from facelab.gui.widgets import Index, ask_save_path, button, confirm, label, row, tooltip

_RUN = Qt.ItemDataRole.UserRole
_LEADING = ("Probe", "Subject", "Expression")


class AnswerTable(QAbstractTableModel):
    """A row for each probe, and a column for each run."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.probes: list[ScanInfo] = []
        self.runs: list[Answers] = []

    def fill(self, probes: list[ScanInfo], runs: list[Answers]) -> None:
        self.beginResetModel()
        self.probes, self.runs = probes, runs
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.probes)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(_LEADING) + len(self.runs)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return [*_LEADING, *(f"Run {each.run.id}: {each.run.method}" for each in self.runs)][section]
        return None

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        probe, number = self.probes[index.row()], index.column() - len(_LEADING)
        if number < 0:
            texts = probe.name, probe.subject, probe.expression
            return texts[index.column()] if role == Qt.ItemDataRole.DisplayRole else None
        answers = self.runs[number]
        right, first = answers.is_right(probe), answers.first.get(probe.id)
        if role == Qt.ItemDataRole.DisplayRole:
            mark = {True: "✓ ", False: "✗ ", None: ""}[right]
            return mark + answers.name(probe) + (f"  ({first.distance:z.3f})" if first else "")
        if role == Qt.ItemDataRole.ForegroundRole and right is False:
            return QColor(theme.colours().bad)
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(answers.run.failures.get(str(probe.id), "Double-click to see the overlay"))
        return None


class RunsPage(Page):
    opened = Signal(int, int, object)  # run id, probe id, and a gallery id or None

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._answers: list[Answers] = []
        self.runs = QTreeWidget()
        self.runs.setRootIsDecorated(False)
        self.runs.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.runs.setHeaderLabels(["Run", "Method and settings", "Made", "Probes", "Gallery", "Failed", "State"])
        self.runs.header().setStretchLastSection(False)
        self.runs.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.runs.header().setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.runs.itemSelectionChanged.connect(self._select)
        self.runs.itemActivated.connect(self._open)
        self._for_one = (
            button("Open", self._open, "Show this run's candidates and overlays, without matching again"),
            button(
                "Export scores…", self._export, "A CSV with a row for each probe and a column for each gallery scan"
            ),
        )
        self._delete_button = button("Delete…", self._delete, "Remove the selected runs from the project")

        self.tally = label("", "heading", wrap=True)
        self.basis = label("", "muted", wrap=True)
        self.only_doubtful = QCheckBox("Only misses and disagreements")
        self.only_doubtful.toggled.connect(self._fill)
        self.answers = AnswerTable(self)
        self.table = QTableView()
        self.table.setAlternatingRowColors(True)
        self.table.setShowGrid(False)
        self.table.setWordWrap(False)
        self.table.setModel(self.answers)
        self.table.verticalHeader().hide()
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.table.activated.connect(self._open_answer)

        result = QWidget()
        column = QVBoxLayout(result)
        column.setContentsMargins(0, 0, 0, 0)
        hint = label("Select several runs, with Ctrl held down, to compare them.", "muted")
        column.addLayout(row(hint, None, *self._for_one, self._delete_button))
        column.addWidget(self.runs, 1)
        column.addLayout(heading := row(self.only_doubtful))
        heading.insertWidget(0, self.tally, 1)
        column.addWidget(self.basis)
        column.addWidget(self.table, 3)
        self.content = Content(document, result)
        QVBoxLayout(self).addWidget(self.content)

    @property
    def selected(self) -> list[RunInfo]:
        ids = {item.data(0, _RUN) for item in self.runs.selectedItems()}
        return [run for run in self.project.runs if run.id in ids]

    def refresh(self) -> None:
        def work(progress: Progress) -> list[tuple[RunInfo, bool]]:
            return [(run, matching.is_current(self.study, run)) for run in reversed(self.project.runs)]

        self.document.tasks.run(work, self._list, key=self)

    def _list(self, runs: list[tuple[RunInfo, bool]]) -> None:
        selected = {run.id for run in self.selected} or {run.id for run, _ in runs[:1]}
        self.runs.blockSignals(True)
        self.runs.clear()
        for run, current in runs:
            made = f"{datetime.fromisoformat(run.created).astimezone():%Y-%m-%d %H:%M}"
            counts = (f"{len(part):,}" for part in (run.probes, run.gallery, run.failures))
            state = "Current" if current else "Outdated"
            item = QTreeWidgetItem(
                self.runs, [str(run.id), method_label(run.method, run.settings), made, *counts, state]
            )
            item.setData(0, _RUN, run.id)
            item.setToolTip(1, tooltip("\n".join(f"{name} = {value}" for name, value in run.settings.items())))
            if not current:
                item.setIcon(6, theme.icon("mdi6.alert", theme.ORANGE))
                item.setToolTip(
                    6, tooltip("A scan, its landmarks, the roles, the control group or FaceLab changed since.")
                )
            item.setSelected(run.id in selected)
        self.runs.blockSignals(False)
        self._select()
        if runs:
            self.content.show_result()
        else:
            self.content.say("No run is stored yet", "On the Identify page, press Match all probes.")

    def _select(self) -> None:
        runs = self.selected
        for each in self._for_one:
            each.setEnabled(len(runs) == 1)
        self._delete_button.setEnabled(bool(runs) and not self.project.read_only)

        def done(answers: list[Answers]) -> None:
            self._answers = answers
            self._fill()

        self.document.tasks.run(
            lambda progress: [Answers.of(self.study, self.project.run(run.id)) for run in runs], done, key=self.runs
        )

    def _fill(self) -> None:
        runs = self._answers
        probes = [scan for scan in self.project.scans if any(scan.id in each.first for each in runs)]
        tallies = [
            f"{right:,} of {judged:,} in run {each.run.id}"
            for each, (right, judged) in ((each, each.tally(probes)) for each in runs)
            if judged
        ]
        self.tally.setText(f"Own subject first: {', '.join(tallies)}" if tallies else "First candidates")
        self.basis.setText(basis_note((f"Run {each.run.id}", run_basis(each.run)) for each in runs))

        def doubtful(probe: ScanInfo) -> bool:
            names = {each.name(probe) for each in runs if probe.id in each.first}
            return len(names) > 1 or any(each.is_right(probe) is False for each in runs)

        self.answers.fill(list(filter(doubtful, probes)) if self.only_doubtful.isChecked() else probes, runs)

    def _open(self) -> None:
        for run in self.selected[:1]:
            current = self.document.current_id
            self.opened.emit(run.id, current if current in run.probes else run.probes[0], None)

    def _open_answer(self, index: QModelIndex) -> None:
        probe, answers = self.answers.probes[index.row()], self.answers.runs[max(index.column() - len(_LEADING), 0)]
        if probe.id in answers.first:
            first = answers.first[probe.id]
            self.opened.emit(answers.run.id, probe.id, first and first.scan_id)

    def _export(self) -> None:
        (run,) = self.selected
        if path := ask_save_path(self, "Export the scores", f"scores_run{run.id}.csv", "CSV (*.csv)"):
            self.document.tasks.run(
                lambda progress: matching.write_scores(self.study, self.project.run(run.id, fits=False), path),
                lambda _: self.document.tell(f"Saved {path.name}"),
                title="Saving the scores",
            )

    def _delete(self) -> None:
        runs = self.selected
        numbers = ", ".join(str(run.id) for run in runs)
        if confirm(self, f"Delete run {numbers}?", "Its scores cannot be brought back, except by matching.", "Delete"):
            with self.document.reporting(), self.project.transaction():
                for run in runs:
                    self.project.remove_run(run.id)

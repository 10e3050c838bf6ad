"""The page of the degradation study."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QListWidget, QListWidgetItem, QStackedWidget, QVBoxLayout

from facelab.core.evaluation import tables
from facelab.core.evaluation.results import Degraded
from facelab.core.progress import Progress
from facelab.core.workflows.recognition.degradation import DEGRADATIONS, TABLE_3, checked_degradation, degradation_study
from facelab.gui.document import Document
from facelab.gui.evaluate.pages import PlotPage, offer
from facelab.gui.evaluate.table import TextTable, narrowed
from facelab.gui.widgets import EmptyState, button, tooltip

_LIST_WIDTH = 150


class DegradationPage(PlotPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._studies: dict[str, Degraded] = {}
        self.degradations = QListWidget()
        self.degradations.setSpacing(2)
        self.degradations.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        for name in DEGRADATIONS:
            self._list(name, ticked=name in TABLE_3)
        self.own = QLineEdit(placeholderText="Add, as noise-1.5")
        tip = "decimation-N, noise-MM or holes-N, or several in turn, as cover-mask+depth-camera. Press Enter."
        self.own.setToolTip(tooltip(tip))
        self.own.returnPressed.connect(self._add_own)
        self.probes = self.add_box("Probes", "They are matched once intact, and once for each ticked degradation")
        for text, most in ("One of each subject", 1), ("Three of each subject", 3), ("All", None):
            self.probes.addItem(text, most)
        self.run = button("Run study", self._run, "Match the degraded probes by every ticked method", primary=True)
        self.controls.addWidget(self.run)
        self.controls.addStretch()
        self.figure = self.add_box("Plot", "The figure to draw")
        self.controls.addWidget(self.save)
        self.table = TextTable()
        self._content = QStackedWidget()
        advice = "Tick what may happen to the probes, and press Run study. The scans in the project are not changed."
        self._content.addWidget(EmptyState("How much damage can the methods take?", advice))
        self._content.addWidget(self.over_table(self.table))
        choosing, beside = QVBoxLayout(), QHBoxLayout()
        for widget in self.degradations, self.own:
            widget.setFixedWidth(_LIST_WIDTH)
            choosing.addWidget(widget)
        beside.addLayout(choosing)
        beside.addWidget(self._content, 1)
        self.column.addLayout(beside, 1)

    @property
    def degraded(self) -> list[Degraded]:
        """The last study's results, of the methods that are still ticked."""
        return [self._studies[each.name] for each in self.evaluations if each.name in self._studies]

    def forget(self) -> None:
        """The project or the protocol has changed."""
        self._studies = {}
        self.document.tasks.cancel(self.run)

    def fill(self) -> None:
        from facelab.core.evaluation.plots import degradation

        degraded = self.degraded
        plots = degradation(degraded) if degraded else []
        self.run.setEnabled(bool(self.selection.matchable))
        self.figure.setEnabled(bool(plots))
        self._content.setCurrentIndex(bool(plots))
        place = offer(self.figure, (plot.title for plot in plots))
        self.show_plot(plots[place] if plots else None)
        if degraded:
            self.table.show_table(narrowed(tables.degradation(degraded)))

    def _list(self, name: str, *, ticked: bool) -> None:
        known = self.degradations.findItems(name, Qt.MatchFlag.MatchExactly)
        item = known[0] if known else QListWidgetItem(name, self.degradations)
        item.setCheckState(Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked)

    def _add_own(self) -> None:
        with self.document.reporting():
            self._list(checked_degradation(self.own.text()), ticked=True)
            self.degradations.scrollToBottom()
            self.own.clear()

    def _run(self) -> None:
        request, entries, most = self.request, self.selection.matchable, self.probes.currentData()
        items = map(self.degradations.item, range(self.degradations.count()))
        if not (names := [item.text() for item in items if item.checkState() == Qt.CheckState.Checked]):
            self.document.tell("Tick one or more degradations first.")
            return

        def work(progress: Progress) -> list[Degraded]:
            return degradation_study(
                self.document.study,
                [entry.make() for entry in entries],
                names,
                protocol=request.protocol,
                far=request.far,
                probes_per_subject=most,
                probe_landmarks=request.probe_landmarks,
                progress=progress,
            )

        def done(degraded: Sequence[Degraded]) -> None:
            self._studies = {entry.label: steps for entry, steps in zip(entries, degraded, strict=True)}
            self.show_selection(self.request, self.selection)

        self.document.tasks.run(work, done, key=self.run, title="Degradation study")

"""The pages that show a plot: curves, break-downs and the paired test."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QComboBox,
    QHBoxLayout,
    QSplitter,
    QStackedWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from facelab.core.evaluation import breakdowns, tables
from facelab.core.evaluation.results import Evaluation
from facelab.core.progress import Progress
from facelab.core.workflows.recognition import reports
from facelab.core.workflows.recognition.experiments import experiment
from facelab.core.workflows.recognition.selection import Request, Selection
from facelab.gui.document import Document
from facelab.gui.evaluate.table import TextTable
from facelab.gui.plot import PlotView
from facelab.gui.widgets import EmptyState, ask_save_path, button, label, splitter

if TYPE_CHECKING:
    from facelab.core.evaluation.plots import Plot


class EvaluationPage(QWidget):
    """A row of controls over some content. It is filled only while it is on show."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.request, self.selection = Request(), Selection()
        self._filled = True
        self.controls = QHBoxLayout()
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 6, 0, 0)
        self.column.addLayout(self.controls)

    @property
    def evaluations(self) -> Sequence[Evaluation]:
        return self.selection.evaluations

    def show_selection(self, request: Request, selection: Selection) -> None:
        self.request, self.selection, self._filled = request, selection, False
        self.document.tasks.cancel(self)
        self._fill_if_due()

    def fill(self) -> None:
        raise NotImplementedError

    def add_box(self, text: str, tip: str) -> QComboBox:
        """A choice that fills the page again."""
        box = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        box.setToolTip(tip)
        box.setMaximumWidth(240)
        box.activated.connect(lambda: self.fill())
        self.controls.addWidget(label(text, "muted"))
        self.controls.addWidget(box)
        return box

    def showEvent(self, event: QShowEvent) -> None:
        self._fill_if_due()

    def _fill_if_due(self) -> None:
        if self.evaluations and self.isVisible() and not self._filled:
            self._filled = True
            self.fill()


def offer(box: QComboBox, names: Iterable[str], first: str = "") -> int:
    """Replaces the choices, keeping the chosen one (at the start, `first`) if it is there, and returns its place."""
    chosen = box.currentText() or first
    box.clear()
    box.addItems(list(names))
    box.setCurrentIndex(max(0, box.findText(chosen)))
    return box.currentIndex()


class PlotPage(EvaluationPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.view = PlotView(document.tasks)
        self.plot: Plot | None = None
        self.save = button("Save plot…", self._save, "As PDF, SVG or PNG, on white, at a size for print")

    def show_plot(self, plot: "Plot | None") -> None:
        self.plot = plot
        self.view.set_drawing(plot)
        self.save.setEnabled(plot is not None)

    def over_table(self, table: TextTable) -> QSplitter:
        return splitter(type(self).__name__, Qt.Orientation.Vertical, {self.view: 1500, table: 1000})

    def _save(self) -> None:
        plot = self.plot
        if plot and (
            path := ask_save_path(self, "Save the plot", f"{plot.name}.pdf", "PDF (*.pdf);;SVG (*.svg);;PNG (*.png)")
        ):
            self.document.tasks.run(
                lambda _: reports.save_plot(self.document.study, plot, path),
                lambda _: self.document.tell(f"Saved {path.name}"),
            )


class CurvesPage(PlotPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._plots: list[Plot] = []
        self._buttons = QButtonGroup(self)
        self._buttons.idClicked.connect(lambda place: self.show_plot(self._plots[place]))
        self.controls.addStretch()
        self.controls.addWidget(self.save)
        self.column.addWidget(self.view, 1)

    def fill(self) -> None:
        evaluations = self.evaluations

        def list_plots(progress: Progress) -> "list[Plot]":
            from facelab.core.evaluation.plots import curves  # matplotlib is slow to import

            return curves(evaluations)

        self.document.tasks.run(list_plots, self._offer, key=self)

    def _offer(self, plots: "list[Plot]") -> None:
        self._plots = plots
        for old in self._buttons.buttons():
            self._buttons.removeButton(old)
            old.hide()
            old.deleteLater()
        for place, plot in enumerate(plots):
            choice = QToolButton()
            choice.setText(plot.title)
            choice.setCheckable(True)
            self._buttons.addButton(choice, place)
            self.controls.insertWidget(place, choice)
        chosen = next((place for place, plot in enumerate(plots) if self.plot and plot.name == self.plot.name), 0)
        self._buttons.button(chosen).click()


class BreakdownPage(PlotPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.by = self.add_box("By", "What to group the probes by. A manifest's further columns are listed too.")
        self.kind = self.add_box("Plot", "Rank-1 of all methods, or one method's curves with a line for each group")
        self.kind.setMaximumWidth(340)
        self.table = TextTable()
        self.controls.addStretch()
        self.controls.addWidget(self.save)
        self.column.addWidget(self.over_table(self.table), 1)

    def fill(self) -> None:
        offer(self.by, breakdowns.choices(self.evaluations[0].pairs.probes))
        study, evaluations, by = self.document.study, self.evaluations, self.by.currentText()

        def work(progress: Progress) -> "tuple[list[Plot], tables.Table]":
            from facelab.core.evaluation.plots import breakdown

            results = experiment(study, evaluations, by=[by], progress=progress).evaluations
            return breakdown(results, by), tables.breakdown(results, by)

        self.show_plot(None)
        self.table.show_table(tables.Table([], []))
        self.document.tasks.run(work, self._show, key=self, title=f"Breaking down by {by}")

    def _show(self, result: "tuple[list[Plot], tables.Table]") -> None:
        plots, table = result
        self.show_plot(plots[offer(self.kind, (plot.title.rpartition(" by ")[0] for plot in plots))])
        self.table.show_table(table)


class PairedPage(PlotPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.baseline = self.add_box("Against", "The method that each of the others is tested against")
        self.controls.addStretch()
        self.controls.addWidget(self.save)
        self.table = TextTable()
        self._footnote = label("", "muted", wrap=True)
        self._content = QStackedWidget()
        advice = "Tick two or more methods, and match them, to test whether they differ by more than chance."
        self._content.addWidget(EmptyState("Is one method better than another?", advice))
        self._content.addWidget(self.over_table(self.table))
        self.column.addWidget(self._content, 1)
        self.column.addWidget(self._footnote)

    def fill(self) -> None:
        evaluations = self.evaluations
        baseline = evaluations[offer(self.baseline, (each.name for each in evaluations))]

        def work(progress: Progress) -> "tuple[Plot, tables.Table]":
            from facelab.core.evaluation.plots import paired

            return paired(evaluations, baseline), tables.paired(evaluations, baseline)

        self._content.setCurrentIndex(len(evaluations) > 1)
        self._show((None, tables.Table([], [])))
        if len(evaluations) > 1:
            self.document.tasks.run(work, self._show, key=self)

    def _show(self, result: "tuple[Plot | None, tables.Table]") -> None:
        plot, table = result
        self.show_plot(plot)
        self.table.show_table(table)
        self._footnote.setText(table.footnote)

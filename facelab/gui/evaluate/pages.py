"""The pages that show a plot: curves, break-downs and the degradation study."""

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
from facelab.core.evaluation.results import Degraded, Evaluation
from facelab.core.progress import Progress
from facelab.core.workflows.recognition import reports
from facelab.core.workflows.recognition.degradation import degradation_study
from facelab.gui.document import Document
from facelab.gui.evaluate.gathering import Gathered, Request
from facelab.gui.evaluate.table import TextTable
from facelab.gui.plot import PlotView
from facelab.gui.widgets import EmptyState, ask_save_path, button, label, splitter

if TYPE_CHECKING:
    from facelab.core.evaluation.plots import Plot


class Page(QWidget):
    """A row of controls over some content. It is filled only while it is on show."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.evaluations: Sequence[Evaluation] = ()
        self._filled = True
        self.controls = QHBoxLayout()
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 6, 0, 0)
        self.column.addLayout(self.controls)

    def set_evaluations(self, evaluations: Sequence[Evaluation]) -> None:
        self.evaluations, self._filled = evaluations, False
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


def offer(box: QComboBox, names: Iterable[str]) -> int:
    """Replaces the choices, keeping the chosen one if it is still there, and returns its place."""
    chosen = box.currentText()
    box.clear()
    box.addItems(list(names))
    box.setCurrentIndex(max(0, box.findText(chosen)))
    return box.currentIndex()


class PlotPage(Page):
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

            results = reports.experiment(study, evaluations, by=[by], progress=progress).evaluations
            return breakdown(results, by), tables.breakdown(results, by)

        self.show_plot(None)
        self.table.show_table(tables.Table([], []))
        self.document.tasks.run(work, self._show, key=self, title=f"Breaking down by {by}")

    def _show(self, result: "tuple[list[Plot], tables.Table]") -> None:
        plots, table = result
        self.show_plot(plots[offer(self.kind, (plot.title.rpartition(" by ")[0] for plot in plots))])
        self.table.show_table(table)


class DegradationPage(PlotPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.studies: dict[str, Degraded] = {}
        self._asked: tuple[Request, Gathered] | None = None
        self.method = self.add_box("Method", "The method to study")
        self.probes = self.add_box("Probes", "The study takes ten times as long as matching these probes once")
        for text, most in ("One of each subject", 1), ("Three of each subject", 3), ("All", None):
            self.probes.addItem(text, most)
        self.run = button("Run study", self._run, "Match the probes intact, and under each of nine degradations")
        self.controls.addWidget(self.run)
        self.controls.addStretch()
        self.controls.addWidget(self.save)
        self.table = TextTable()
        self._content = QStackedWidget()
        self._content.addWidget(
            EmptyState(
                "How much damage can the method take?",
                "Press Run study to match the probes decimated by 2, 4 and 8, with 0.2, 0.4 and 0.8 mm of noise, and "
                "with 1 to 3 holes. The scans in the project are not changed.",
            )
        )
        self._content.addWidget(self.over_table(self.table))
        self.column.addWidget(self._content, 1)

    def follow(self, request: Request, gathered: Gathered) -> None:
        self._asked = request, gathered

    def forget(self) -> None:
        """The project or the protocol has changed."""
        self.studies.clear()
        self.document.tasks.cancel(self.run)

    def fill(self) -> None:
        from facelab.core.evaluation.plots import degradation

        offer(self.method, (each.name for each in self.evaluations if each.origin.run_id is not None))
        steps = self.studies.get(self.method.currentText())
        self.run.setEnabled(self.method.count() > 0)
        self._content.setCurrentIndex(bool(steps))
        self.show_plot(degradation(steps) if steps else None)
        if steps:
            self.table.show_table(tables.degradation(steps))

    def _run(self) -> None:
        assert self._asked is not None
        (request, gathered), name, most = self._asked, self.method.currentText(), self.probes.currentData()
        entry = next(entry for entry in gathered.entries if entry.label == name)

        def work(progress: Progress) -> Degraded:
            return degradation_study(
                self.document.study,
                entry.method,
                settings=entry.settings,
                protocol=request.protocol,
                far=request.far,
                probes_per_subject=most,
                progress=progress,
            )

        def done(steps: Degraded) -> None:
            self.studies[name] = steps
            self.set_evaluations(self.evaluations)

        self.document.tasks.run(work, done, key=self.run, title=f"Degradation study of {name}")

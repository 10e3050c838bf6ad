"""The probes that were not ranked first, each shown on the wrong person and on the right one."""

from math import isnan

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QStackedWidget, QVBoxLayout, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.evaluation import tables
from facelab.core.evaluation.results import Evaluation, Outcome
from facelab.core.evaluation.scores import Sample
from facelab.core.progress import Progress
from facelab.core.workflows.recognition.matching import overlay
from facelab.core.workflows.recognition.overlays import MeasuredOverlay
from facelab.gui.document import Document
from facelab.gui.evaluate.pages import EvaluationPage, offer
from facelab.gui.evaluate.table import TextTable
from facelab.gui.overlay.panel import Side
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import EmptyState, button, label, splitter

_COLOUR_LIMIT = 3.0  # mm


class PairView(QWidget):
    """A gallery scan fitted to the probe, coloured by the distance that is left."""

    def __init__(self, document: Document, heading: str) -> None:
        super().__init__()
        self._document = document
        self._pair: tuple[int, int, int] | None = None
        self.view = ScanView()
        self.view.setToolTip("The fitted gallery scan: red where the probe lies further out, blue where further in")
        self.open = button("Open in Match", self._open, "This pair with its wireframe, profile and iterations")
        self.note = label("", "muted", wrap=True)
        top = QHBoxLayout()
        top.addWidget(label(heading, "heading"), 1)
        top.addWidget(self.open)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 4, 0, 0)
        column.addLayout(top)
        column.addWidget(self.view, 1)
        column.addWidget(self.note)

    def show_pair(self, evaluation: Evaluation, probe: Sample, scan: Sample | None, score: float) -> None:
        run_id, study = evaluation.origin.run_id, self._document.study
        self._document.tasks.cancel(self)
        self.view.set_scan(None)
        self.view.set_caption("")
        self.view.clear_overlays()
        self.note.hide()
        self._pair = None
        if run_id is None:
            self.view.set_placeholder("A score file holds no fits to show.")
        elif scan is None or isnan(score):
            failures = evaluation.origin.failures
            reason = failures.get(probe.name) or failures.get(scan.name if scan else "")
            self.view.set_placeholder(reason or "The method gave this pair no score.")
        else:
            self._pair = run_id, probe.id, scan.id

            def fit(progress: Progress) -> tuple[Side, str]:
                found = overlay(study, study.project.run(run_id), probe.id, scan.id)
                caption = f"{evaluation.name} {tables.score_text(score)} · {scan.name}"
                # Only a note that does not speak of bars, which this view lacks.
                note = "" if found.terms or found.weights else found.note
                return Side.of(caption, MeasuredOverlay(found).stage(-1)), note

            self.view.set_placeholder("Fitting…")
            self._document.tasks.run(fit, lambda shown: self._show(*shown), key=self, failed=self._failed)
        self.open.setEnabled(self._pair is not None)

    def _show(self, side: Side, note: str) -> None:
        self.view.set_scan(side.model)
        self.view.set_scalars(side.colours(_COLOUR_LIMIT, distances=False))
        self.view.set_overlay("covered", side.cover)
        self.view.set_caption(side.name)
        self.note.setText(note)
        self.note.setVisible(bool(note))

    def _failed(self, error: Exception) -> None:
        self.view.set_placeholder(str(error))
        if not isinstance(error, FaceLabError):
            self._document.failed.emit(error)

    def _open(self) -> None:
        if self._pair:
            self._document.show_pair(*self._pair)


class MissesPage(EvaluationPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._outcomes: list[Outcome] = []
        self._listed: Evaluation | None = None
        self._other: Evaluation | None = None
        self.wrong_with = self.add_box("Wrong with", "The method whose misses are listed")
        self.right_with = self.add_box("and right with", "List only the probes that this method ranks first")
        self._count = label("", "muted")
        self.controls.addStretch()
        self.controls.addWidget(self._count)

        self.table = TextTable()
        self.table.selectionModel().currentRowChanged.connect(lambda current, _: self._show_miss(current.row()))
        self.rival, self.mate = PairView(document, "Taken for"), PairView(document, "Right person")
        self.mended = PairView(document, "Right person")  # as the filter's method fits it
        self.table.activated.connect(lambda: self.rival.open.click())
        self.rival.view.link(self.mate.view, self.mended.view)
        views = QWidget()
        beside = QHBoxLayout(views)
        beside.setContentsMargins(0, 0, 0, 0)
        for view in self.rival, self.mate, self.mended:
            beside.addWidget(view, 1)
        both = splitter("misses", Qt.Orientation.Vertical, {self.table: 1000, views: 2200})
        self._content = QStackedWidget()
        self._content.addWidget(EmptyState("No misses", "No probe is wrong in the way chosen above."))
        self._content.addWidget(both)
        self.column.addWidget(self._content, 1)

    def fill(self) -> None:
        erring = next((each.name for each in self.evaluations if each.misses()), "")
        listed = self.evaluations[offer(self.wrong_with, (each.name for each in self.evaluations), erring)]
        others = [None, *(each for each in self.evaluations if each is not listed)]
        other = others[offer(self.right_with, (each.name if each else "(no filter)" for each in others))]
        self._outcomes = listed.misses(but_right_with=other)
        self._listed, self._other = listed, other
        self.mended.setVisible(other is not None)
        self._count.setText(f"{len(self._outcomes):,} of {listed.trials.mated.sum():,} probes")
        self._content.setCurrentIndex(bool(self._outcomes))
        self.table.show_table(tables.misses(self._outcomes))
        self.table.selectRow(0)

    def _show_miss(self, row: int) -> None:
        if row >= 0 and self._listed:
            miss = self._outcomes[row]
            self.rival.show_pair(self._listed, miss.probe, miss.rival, miss.rival_score)
            self.mate.show_pair(self._listed, miss.probe, miss.mate, miss.mate_score)
            if self._other:
                hit = self._other.outcome(miss.row)
                self.mended.show_pair(self._other, hit.probe, hit.mate, hit.mate_score)

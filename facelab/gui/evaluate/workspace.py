"""Evaluate: the figures of every ticked method, kept in step with the project."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QStackedWidget, QTabWidget, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.results import Experiment
from facelab.core.progress import Progress
from facelab.core.workflows.recognition import reports
from facelab.core.workflows.recognition.experiments import experiment
from facelab.core.workflows.recognition.selection import Selection, match_waiting, select
from facelab.core.workflows.recognition.thresholds import THRESHOLDS
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.evaluate.choices import Choices
from facelab.gui.evaluate.degradation import DegradationPage
from facelab.gui.evaluate.misses import MissesPage
from facelab.gui.evaluate.pages import BreakdownPage, CurvesPage, PairedPage
from facelab.gui.evaluate.scores import ScoresPage
from facelab.gui.evaluate.summary import Summary
from facelab.gui.evaluate.thresholds import ThresholdPage
from facelab.gui.widgets import EmptyState, ask_folder, ask_save_path, button
from facelab.gui.workspace import Workspace

_NO_SUBJECTS = (
    "Select a person's scans in the browser and press F2 to give them a subject, and an expression such as neutral. "
    "Or import a manifest that names them."
)


class EvaluateWorkspace(Workspace):
    gestures = (("Double-click a miss or a score", "Open that pair in Match"),)

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.selection = Selection()
        self._stale, self._matching = True, False
        self.choices = Choices(document, self._match)
        self.summary = Summary()
        self.curves, self.breakdown = CurvesPage(document), BreakdownPage(document)
        self.curves.column.insertWidget(0, self.summary)
        self.misses, self.scores = MissesPage(document), ScoresPage(document)
        self.paired, self.degradation = PairedPage(document), DegradationPage(document)
        self.threshold = ThresholdPage(document)
        self._pages = {
            "Results": self.curves,
            "Paired test": self.paired,
            "Break-down": self.breakdown,
            "Misses": self.misses,
            "Scores": self.scores,
            "Degradation": self.degradation,
            "Threshold": self.threshold,
        }
        self.tabs = QTabWidget()
        for name, page in self._pages.items():
            self.tabs.addTab(page, name)
        self.empty = EmptyState()
        self._add_commands()
        self._lay_out()

        self._after_edits = QTimer(self, singleShot=True, interval=150)
        self._after_edits.timeout.connect(self._refresh)
        self.choices.changed.connect(self._choices_changed)
        document.runs_changed.connect(self._outdate)
        for edited in document.scans_changed, document.landmarks_changed:
            edited.connect(self._edited)
        document.setting_changed.connect(self._setting_changed)
        self._asked = self.choices.request

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def release(self) -> None:
        self._after_edits.stop()

    def _add_commands(self) -> None:
        self._match_action = self.add_command(Command("Match the ticked methods", self._match, "F5", "mdi6.play"))
        self.add_command(Command("Add method…", self.choices.ask_method))
        self.add_command(Command("Add score file…", self.choices.ask_score_files))
        self.menu.addSeparator()
        self._exports: list[QAction | QWidget] = []
        for command in (
            Command("Save report…", self._save_report, "Ctrl+R", tip="One HTML page with every plot and table"),
            Command("Export all…", self._export, tip="Plots as PDF, SVG and PNG; figures, curves and scores as CSV"),
        ):
            pressed = button(command.text, command.run, command.tip)
            self.choices.column.addWidget(pressed)
            self._exports += [self.add_command(command), pressed]

    def _lay_out(self) -> None:
        self._content = QStackedWidget()
        self._content.addWidget(self.empty)
        self._content.addWidget(self.tabs)
        whole = QHBoxLayout(self)
        whole.setSpacing(12)
        whole.addWidget(self.choices)
        whole.addWidget(self._content, 1)

    def _setting_changed(self, name: str) -> None:
        if name == THRESHOLDS:
            self.threshold.show_selection(self._asked, self.selection)
        else:
            self._edited()

    def _edited(self) -> None:
        self.degradation.forget()
        self._outdate()

    def _choices_changed(self) -> None:
        before, now = self._asked, self.choices.request
        if (vars(before.protocol), before.far, before.probe_landmarks) != (
            vars(now.protocol),
            now.far,
            now.probe_landmarks,
        ):
            self.degradation.forget()
        self._stale = True
        self._refresh()

    def _outdate(self) -> None:
        self._stale = True
        self.document.tasks.cancel(self)
        self._enable()
        self._after_edits.start()

    def _refresh(self) -> None:
        if self._stale and self.isVisible() and not self._matching:
            self.choices.suit_protocol()
            study, request = self.document.study, self.choices.request
            self._asked = request
            self.document.tasks.run(
                lambda progress: select(study, request, progress), self._show, key=self, failed=self._refused
            )
        self._enable()

    def _show(self, selection: Selection) -> None:
        self.selection, self._stale = selection, False
        results, waiting = selection.evaluations, ", ".join(entry.label for entry in selection.waiting)
        if selection.entries:
            self.choices.show_entries(selection.entries)
        if results:
            self.summary.show_results(selection)
        elif not (scans := self.document.project.scans):
            self.empty.say("Nothing to evaluate yet", "Import scans (Ctrl+I), at least two of each person.")
        elif not any(scan.subject for scan in scans):
            self.empty.say("Whose scans are these?", _NO_SUBJECTS)
        elif max(Counter(scan.subject for scan in scans if scan.subject).values()) < 2:
            self.empty.say("Nobody has two scans yet", f"An evaluation needs several people with two. {_NO_SUBJECTS}")
        elif selection.problems:
            self.empty.say("Nothing to evaluate yet", "\n".join(selection.problems))
        elif not waiting:
            self.empty.say("No method is ticked", "Tick one or more on the left, or add another program's scores.")
        elif self.document.project.read_only:
            self.empty.say("No current results", "The project is open read-only, so nothing can be matched.")
        else:
            self.empty.say("Ready to match", f"{self._asked.protocol}.\nPress Match to compare them by {waiting}.")
        self._content.setCurrentIndex(bool(results))
        for page in self._pages.values():
            page.show_selection(self._asked, selection)
        self._enable()

    def _refused(self, error: Exception) -> None:
        self._show(Selection(problems=[str(error)]))
        if not isinstance(error, FaceLabError):
            self.document.failed.emit(error)

    def _enable(self) -> None:
        current = not (self._stale or self._matching)
        self.tabs.setEnabled(current)
        self._match_action.setEnabled(current and bool(self.selection.waiting) and not self.document.project.read_only)
        self.choices.match.setEnabled(self._match_action.isEnabled())
        for export in self._exports:
            export.setEnabled(current and bool(self.selection.evaluations))

    def _match(self) -> None:
        work = partial(match_waiting, self.document.study, self._asked, self.selection)

        def ended() -> None:
            self._matching, self._stale = False, True
            self._refresh()

        self._matching = True
        self.empty.say("Matching…", "The figures appear here when it is done.")
        self._enable()
        self.document.tasks.run(work, title="Matching", ended=ended)

    def _save_report(self) -> None:
        study = self.document.study
        if path := ask_save_path(self, "Save the report", f"{study.project.path.stem}.html", "Web page (*.html)"):
            self._write(path, lambda results, told: reports.write_report(study, results, path, progress=told))

    def _export(self) -> None:
        if parent := ask_folder(self, "Choose where to make the folder of results"):
            # A folder of its own, since nobody is asked about each file that would be replaced.
            names = (f"{self.document.project.path.stem}-results{f'-{n}' if n > 1 else ''}" for n in count(1))
            folder, study = next(parent / name for name in names if not (parent / name).exists()), self.document.study
            self._write(folder, lambda results, told: reports.export_results(study, results, folder, progress=told))

    def _write(self, path: Path, write: Callable[[Experiment, Progress], None]) -> None:
        study, results = self.document.study, self.selection.evaluations
        degraded = self.degradation.degraded
        self.document.tasks.run(
            lambda progress: write(experiment(study, results, degraded=degraded, progress=progress), progress),
            lambda _: self.document.tell(f"Saved {path.name}"),
            title=f"Writing {path.name}",
        )

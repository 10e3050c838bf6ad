"""The page where a method's threshold is measured on the project's scans, and kept."""

from facelab.core.progress import Progress
from facelab.core.workflows.recognition import thresholds
from facelab.core.workflows.recognition.selection import Entry
from facelab.gui.document import Document
from facelab.gui.evaluate.pages import EvaluationPage, offer
from facelab.gui.widgets import EmptyState, button

_ABOUT = (
    "A threshold that is measured on your own scans lets any method decide who a scan shows, at the false-accept rate "
    "that you ask for. It is kept in the project, and Match and the commands identify and verify then use it."
)


class ThresholdPage(EvaluationPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.method = self.add_box("Method", "The threshold holds for this method with these very settings")
        self.keep = button("Measure and keep", self._keep, "From the pairs that are evaluated now", primary=True)
        self.forget = button("Forget", self._forget, "Go back to the method's own calibration, if it has one")
        self.controls.addWidget(self.keep)
        self.controls.addWidget(self.forget)
        self.controls.addStretch()
        self.state = EmptyState()
        self.column.addWidget(self.state, 1)

    @property
    def _entry(self) -> Entry:
        return next(entry for entry in self.selection.matchable if entry.label == self.method.currentText())

    def fill(self) -> None:
        offer(self.method, (entry.label for entry in self.selection.matchable if entry.ready))
        self.keep.setEnabled(self.method.count() > 0 and not self.document.project.read_only)
        self.forget.setEnabled(False)
        if not self.method.count():
            self.state.say("Tick a method, and press Match", _ABOUT)
            return
        entry, study = self._entry, self.document.study
        self.document.tasks.run(lambda _: thresholds.measured_threshold(study, entry.make()), self._show, key=self)

    def _show(self, measured: thresholds.MeasuredThreshold | None) -> None:
        self.forget.setEnabled(measured is not None and self.keep.isEnabled())
        if measured is None:
            self.state.say("No threshold is kept for this method", _ABOUT)
        elif measured.current:
            self.state.say("Your own threshold is in use", measured.summary(self.request.far))
        else:
            self.state.say("The threshold is outdated", str(measured))

    def _keep(self) -> None:
        entry = self._entry
        evaluation = next(each for each in self.evaluations if each.name == entry.label)

        def work(progress: Progress) -> object:
            return thresholds.keep_threshold(self.document.study, entry.make(), evaluation)

        self.document.edit_in_background("Keep a threshold", work)

    def _forget(self) -> None:
        self.document.edit(
            "Forget a threshold", lambda: thresholds.forget_threshold(self.document.study, self._entry.make())
        )

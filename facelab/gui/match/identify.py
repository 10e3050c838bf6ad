"""The page that matches a probe, a file, the frames of a capture or all probes against the gallery."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QVBoxLayout

from facelab.core.matching.methods import method_name
from facelab.core.project.records import Role, Run, RunInfo, ScanInfo
from facelab.core.workflows.batch import Batch
from facelab.core.workflows.recognition import matching
from facelab.core.workflows.recognition.evaluation import first_neutral_roles
from facelab.core.workflows.recognition.frames import fuse
from facelab.core.workflows.recognition.gallery import scans_in_role
from facelab.core.workflows.recognition.identification import Identification, verify
from facelab.core.workflows.recognition.ranking import Ranking, searched_ranking, stored_ranking
from facelab.core.workflows.recognition.verdicts import Verdict
from facelab.gui.document import Document
from facelab.gui.match.results import Results
from facelab.gui.page import Content, Page
from facelab.gui.pickers import MethodPicker, ScanPicker
from facelab.gui.tasks import Task
from facelab.gui.widgets import ask_folder, ask_open_paths, button, label, row, tooltip

_RATES = (0.1, 0.01, 0.001, 0.0001)
_VERIFIED = {
    Verdict.MATCH: "accepted",
    Verdict.STRANGER: "rejected",
    Verdict.UNDECIDED: "neither accepted nor rejected",
}


class IdentifyPage(Page):
    """Shows the probe's row of a stored run if there is one, and otherwise searches when asked to."""

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.files: list[Path] = []  # a probe that is not in the project
        self._run_id: int | None = None  # one that the user opened; otherwise the newest that suits is shown
        self._wanted_id: int | None = None  # the gallery scan to stay on when the ranking is read again
        self._searching: Task | None = None
        self._searched: list[ScanInfo] | None = None  # the project's scans at the time of the search on show

        self.probes = ScanPicker("The scan to identify. Choosing one in the browser works too.")
        self.probes.picked.connect(lambda: self._take_probe(self.probes.scan_id, in_browser=True))
        self.method = MethodPicker(document)
        self.method.changed.connect(self._take_method)
        self.match_one = button("Match", self.search, "Search the gallery for this probe (M)", primary=True)
        self.match_all = button("Match all probes", self.match_probes, "Match every probe, and store the run (Ctrl+M)")
        tip = "Identify a scan without importing it; or drop it here. Several files are fused as frames of one capture"
        choose_file = button("File…", self.choose_file, tip)

        self.results = Results(document)
        self.results.candidates.currentRowChanged.connect(self._remember_choice)
        self.rate = QComboBox()
        for rate in _RATES:
            self.rate.addItem(f"{100 * rate:g}%", rate)
        self.rate.setCurrentIndex(_RATES.index(0.01))
        self.rate.setToolTip(tooltip("The share of strangers that may be taken for somebody. It sets the threshold."))
        self.rate.activated.connect(lambda: self.search() if self._searched else self._show_stored(keep=True))
        self.results.column.insertLayout(2, row(label("False-accept rate"), None, self.rate))
        tip = "Decide one to one whether the probe shows the chosen candidate, at the same false-accept rate"
        self._verify_button = button("Verify this candidate", self._verify, tip)
        self.results.column.insertWidget(4, self._verify_button)
        tip = "Give them the role gallery, and the subjects' other scans the role probe. Ctrl+Z undoes it"
        enrol = button("Use each subject's first neutral scan", self._give_roles, tip, primary=True)
        self.content = Content(document, self.results, enrol)

        layout = QVBoxLayout(self)
        bar = row(label("Probe"), self.probes, choose_file, label("  Method"), self.method, self.match_one, None)
        bar.addWidget(self.match_all)
        layout.addLayout(bar)
        layout.addWidget(self.content, 1)
        document.current_changed.connect(self._follow_browser)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        # Coming from a gallery or control scan in another workspace is no wish to identify it.
        if (current := self.document.current) and current.role in (Role.PROBE, Role.NONE) and not self.files:
            self._follow_browser()

    def refresh(self) -> None:
        self.probes.list_scans(self.project)
        if self.probes.scan_id is None and not self.files:
            self.probes.choose(next(iter(scans_in_role(self.study, Role.PROBE)), None))
        if not self._searching and (self._searched is None or self._searched != self.project.scans):
            self._show_stored(keep=True)

    def show_pair(self, run_id: int, probe_id: int, gallery_id: int | None) -> None:
        """A candidate who is not the probe's own subject is shown beside the one who is."""
        run = next((run for run in self.project.runs if run.id == run_id), None)
        if run is None:
            self.document.warn("That run is no longer in the project.")
            return
        self.method.choose(run.method, run.settings)
        self.probes.list_scans(self.project)
        self._run_id = run_id
        self.results.beside_own.setChecked(gallery_id is not None)
        self._take_probe(probe_id, in_browser=True, gallery_id=gallery_id)

    def choose_file(self) -> None:
        if paths := ask_open_paths(self, "A scan to identify, or the frames of one capture", "All files (*)"):
            self.identify_file(*paths)

    def choose_folder(self) -> None:
        if folder := ask_folder(self, "A folder with the frames of one capture"):
            self.identify_file(folder)

    def fuse_selection(self) -> None:
        """Fuses the scans that are selected in the browser into a new one, which becomes the current scan."""
        if len(frames := list(self.document.selection)) < 2:
            self.document.warn("Select the frames of one capture in the browser first: two or more.")
            return

        def done(batch: Batch) -> None:
            scan = self.project.info(batch.done[0])
            self.document.set_current(scan.id)
            self.document.tell(f"Fused {scan.attributes['frames']} frames into {scan.name}, which takes their role.")
            self._report(batch.notes)

        self.document.edit_in_background(
            "Fuse frames", lambda progress: fuse(self.study, frames, progress=progress), done
        )

    def identify_file(self, *paths: Path) -> None:
        self.files = list(paths)
        self.probes.setPlaceholderText(self._probe_name())
        self.probes.choose(None)
        self.search()

    def search(self) -> None:
        probe = self.files or self.probes.scan_id
        if probe is None or not scans_in_role(self.study, Role.GALLERY):
            self._show_stored()
            return
        method, rate = self.method.method, self.rate.currentData()

        def done(ranking: Ranking) -> None:
            self._searched = self.project.scans
            self._show(ranking, None)
            self._report(ranking.notes, ranking.failures, "Some gallery scans could not be searched.")

        def failed(error: Exception) -> None:
            self._searched = self.project.scans  # so that the message stays
            self._fail(error)

        def ended() -> None:
            if self._searching is task:
                self._searching = None
                if task.cancelled:
                    self._show_stored()

        self.content.say("", "Searching the gallery…")
        self._searching = task = self.document.tasks.run(
            lambda progress: searched_ranking(self.study, probe, method, rate, progress),
            done,
            title=f"Identifying {self._probe_name()}",
            key=self,
            failed=failed,
            ended=ended,
        )

    def match_probes(self) -> None:
        method = self.method.method
        if self.project.read_only:
            self.document.warn("The project is read-only, so a run cannot be stored. Match one probe at a time.")
            return

        def done(run: Run) -> None:
            probes = run.info.probes
            self._run_id = None
            self._take_probe(self.probes.scan_id if self.probes.scan_id in probes else probes[0])
            self.document.tell(f"Run {run.info.id} is stored. Stored runs lists every probe's result.")
            notes = matching.notes(self.study, run.info)
            self._report(notes, matching.failures(self.study, run.info), "Some scans could not be matched.")

        self.match_all.setEnabled(False)
        self.document.tasks.run(
            lambda progress: matching.match(self.study, method, progress=progress),
            done,
            title=f"Matching by {method_name(method)}",
            key=self.match_all,
            ended=lambda: self.match_all.setEnabled(True),
        )

    def _give_roles(self) -> None:
        roles = first_neutral_roles(self.study)
        self.document.edit_scans({scan_id: {"role": role} for scan_id, role in roles.items()}, "Set roles")
        counts = (len(scans_in_role(self.study, role)) for role in (Role.GALLERY, Role.PROBE))
        self.document.tell("Gallery scans: {:,}. Probes: {:,}.".format(*counts))
        self.match_one.setFocus()

    def _follow_browser(self) -> None:
        if self.isVisible() and self.document.current_id != self.probes.scan_id:
            self.probes.list_scans(self.project)
            self._take_probe(self.document.current_id)

    def _take_probe(self, scan_id: int | None, *, in_browser: bool = False, gallery_id: int | None = None) -> None:
        self.files = []
        self.probes.setPlaceholderText("Choose a scan")
        self.probes.choose(scan_id)
        if in_browser:
            self.document.set_current(scan_id)
        self._show_stored(gallery_id=gallery_id)

    def _take_method(self) -> None:
        self._run_id = None
        self.search() if self.files else self._show_stored()

    def _stored_run(self) -> RunInfo | None:
        method = self.method.method
        runs = [run for run in reversed(self.project.runs) if self.probes.scan_id in run.probes]
        suited = [run for run in runs if (run.method, run.settings) == (method_name(method), method.settings)]
        return next((run for run in runs if run.id == self._run_id), suited[0] if suited else None)

    def _show_stored(self, *, keep: bool = False, gallery_id: int | None = None) -> None:
        """With `keep`, the chosen candidate stays chosen."""
        self._searched = self._searching = None
        self.document.tasks.cancel(self)
        probe_id, run, rate = self.probes.scan_id, self._stored_run(), self.rate.currentData()
        self._wanted_id = self._wanted_id if keep else gallery_id
        if probe_id is not None and run is not None:
            wanted = self._wanted_id
            self.document.tasks.run(
                lambda progress: stored_ranking(self.study, run.id, probe_id, wanted, rate),
                lambda ranking: self._show(ranking, wanted),
                key=self,
                failed=self._fail,
            )
        elif not self.project.scans:
            self.content.say("Nothing to match yet", "Import scans (Ctrl+I): a gallery of known people, and probes.")
        elif not (gallery := scans_in_role(self.study, Role.GALLERY)):
            advice = "Select the scans of known people in the browser, and give them the role gallery (F2)."
            self.content.say("There is no gallery yet", advice, remedy=bool(first_neutral_roles(self.study)))
        elif probe_id is None and not self.files:
            self.content.say("Choose a probe", "Pick a scan above or in the browser, or drop a scan file here.")
        else:
            advice = f"Press Match to search the gallery ({len(gallery):,}) by {self.method.names.currentText()}."
            self.content.say(f"{self._probe_name()} has not been matched", f"{advice} Missing landmarks are detected.")

    def _show(self, ranking: Ranking, gallery_id: int | None) -> None:
        for control in (self.rate, self._verify_button):
            control.setEnabled(ranking.threshold is not None)
        self.results.show_ranking(ranking, gallery_id)
        self.content.show_result()

    def _remember_choice(self) -> None:
        self._wanted_id = chosen.scan_id if (chosen := self.results.chosen) else None

    def _fail(self, error: Exception) -> None:
        self.content.fail(f"{self._probe_name()} could not be matched", error)

    def _verify(self) -> None:
        probe, chosen = self.files or self.probes.scan_id, self.results.chosen
        if probe is None or chosen is None:
            return
        method, rate, claim = self.method.method, self.rate.currentData(), chosen.subject or chosen.scan
        name, rate_text = self._probe_name(), self.rate.currentText()

        def done(found: Identification) -> None:
            figures = f"distance {found.candidates[0].distance:.3f}, threshold {found.threshold:.3f}"
            verdict = f"{name} is {_VERIFIED[found.verdict]} as {claim}: {figures} at {rate_text} false accepts."
            self.document.warn(f"{verdict} {found.decision.advice}".rstrip())

        self.document.tasks.run(
            lambda progress: verify(self.study, probe, claim, method, false_accept_rate=rate, progress=progress),
            done,
            title="Verifying",
        )

    def _probe_name(self) -> str:
        if len(self.files) > 1:
            return f"The capture of {len(self.files)} frames"
        return self.files[0].name if self.files else self.probes.currentText()

    def _report(self, notes: Sequence[str], failures: Sequence[str] = (), headline: str = "") -> None:
        if lines := [headline, *failures, *notes] if failures else notes:
            self.document.warn("\n".join(lines))

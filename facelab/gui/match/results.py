"""A probe's ranked candidates and the decision, beside the overlays of the chosen one."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QCheckBox, QHBoxLayout, QListWidget, QListWidgetItem, QSlider, QVBoxLayout, QWidget

from facelab.core.matching.overlay import Overlay
from facelab.core.progress import Progress
from facelab.core.workflows.recognition.gallery import Candidate
from facelab.core.workflows.recognition.neutrality import expression_warning
from facelab.core.workflows.recognition.overlays import MeasuredOverlay
from facelab.core.workflows.recognition.ranking import Ranking
from facelab.core.workflows.recognition.verdicts import Verdict
from facelab.gui.document import Document
from facelab.gui.overlay.charts import Bars
from facelab.gui.overlay.panel import OverlayPanel, Side
from facelab.gui.page import Content
from facelab.gui.widgets import label, row, set_kind, tooltip

_RANK = Qt.ItemDataRole.UserRole


class Results(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.ranking: Ranking | None = None
        self._step: int | None = None  # None is the last, however many a fit has
        self.decision, self.reason = label("", "heading", wrap=True), label("", "muted", wrap=True)
        self.origin = label("", "muted", wrap=True)
        self.candidates = QListWidget()
        self.candidates.setIconSize(QSize(56, 56))
        self.candidates.setUniformItemSizes(True)
        self.candidates.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.candidates.currentRowChanged.connect(self._choose)

        self.panel = OverlayPanel(document, probe_name="Probe", layers_on=("Wireframe", "Arrows", "Covered"))
        self.overlays = Content(document, self.panel)
        self.steps = QSlider(Qt.Orientation.Horizontal)
        self.steps.setPageStep(1)
        self.steps.setToolTip("The fit, one iteration at a time, in the right view")
        self.steps.valueChanged.connect(self._go_to_step)
        self._step_text = label("", "muted")
        self.beside_own = QCheckBox("Beside own subject")
        self.beside_own.setToolTip(tooltip("On the left, the fit to the person that the probe is labelled as"))
        self.beside_own.clicked.connect(self._load)
        footer = row(self.beside_own, self.steps, self._step_text)
        footer.setSpacing(12)
        self.panel.views.addLayout(footer)
        self.bars, self.own_bars = Bars(), Bars()
        self.note, self.caution = label("", "muted", wrap=True), label("", "warning", wrap=True)
        self.panel.views.addLayout(explanation := QHBoxLayout())
        for part in self.note, self.own_bars, self.bars:
            explanation.addWidget(part, 1)
        self.panel.views.addWidget(self.caution)

        left = QWidget(minimumWidth=200, maximumWidth=240)
        self.column = QVBoxLayout(left)
        self.column.setContentsMargins(0, 0, 4, 0)
        for widget in (self.decision, self.reason, self.candidates, self.origin):
            self.column.addWidget(widget)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(left, 1)
        layout.addWidget(self.overlays, 4)

    @property
    def chosen(self) -> Candidate | None:
        item = self.candidates.currentItem()
        return self.ranking.candidates[item.data(_RANK)] if self.ranking and item else None

    def show_ranking(self, ranking: Ranking, gallery_id: int | None) -> None:
        """Chooses the candidate with that scan, or else the first."""
        self.candidates.blockSignals(True)
        self.candidates.clear()
        self.ranking = ranking
        for rank, candidate in ranking.candidates.items():
            self.candidates.addItem(_item(ranking, rank, candidate))
        ids = [candidate.scan_id for candidate in ranking.candidates.values()]
        self.candidates.setCurrentRow(ids.index(gallery_id) if gallery_id in ids else 0)
        self.candidates.blockSignals(False)
        kind, verdict, reason = _decision(ranking)
        set_kind(self.decision, kind)
        self.decision.setText(verdict)
        self.reason.setText(f"{reason} {ranking.measured or ''}".strip())
        outdated = ". Outdated: the project has changed since. Match again for current scores."
        self.origin.setText(ranking.origin + outdated * ranking.outdated)
        set_kind(self.origin, "warning" if ranking.outdated else "muted")
        self.overlays.say("", "Drawing the overlay…")
        self._choose()

    def _choose(self) -> None:
        self._step = None
        self._load()

    def _go_to_step(self, step: int) -> None:
        self._step = step
        self._load()

    def _load(self) -> None:
        ranking, chosen, wanted = self.ranking, self.chosen, self._step
        if ranking is None or chosen is None:
            return
        own = ranking.candidates.get(ranking.own_rank or 0)
        self.beside_own.setEnabled(own not in (None, chosen))
        beside = own if self.beside_own.isEnabled() and self.beside_own.isChecked() else None

        def work(progress: Progress) -> tuple[Side, Side, MeasuredOverlay, Overlay | None, int]:
            shown = ranking.overlay(chosen.scan_id)
            step = len(shown.stages) - 1 if wanted is None else wanted
            if beside is None:
                left, right = (Side.of(_stage_name(shown, each), shown.stage(each)) for each in (0, step))
                return left, right, shown, None, step
            theirs = ranking.overlay(beside.scan_id)
            left = Side.of(f"Own, {_name(beside)}", theirs.stage(-1))
            return left, Side.of(_name(chosen), shown.stage(step)), shown, theirs.overlay, step

        def warn(progress: Progress) -> str:
            scans = (self._document.study.scan(each.scan_id) for each in (beside, chosen) if each)
            return " ".join(filter(None, map(expression_warning, scans)))

        def failed(error: Exception) -> None:
            self.overlays.fail("The overlay cannot be drawn", error)

        self._document.tasks.run(work, lambda shown: self._show(*shown), key=self, failed=failed)
        self._document.tasks.run(warn, self._caution, key=self.caution)

    def _caution(self, text: str) -> None:
        self.caution.setText(text and f"{text} Enrol a neutral one if you can.")
        self.caution.setVisible(bool(text))

    def _show(self, left: Side, right: Side, shown: MeasuredOverlay, own: Overlay | None, step: int) -> None:
        last = len(shown.stages) - 1
        self.steps.blockSignals(True)
        self.steps.setRange(0, last)
        self.steps.setValue(step)
        self.steps.blockSignals(False)
        self._step_text.setText(f"Step {step} of {last}")
        self.panel.show_sides(left, right)
        self._explain(shown.overlay, own)
        self.overlays.show_result()

    def _explain(self, overlay: Overlay, own: Overlay | None) -> None:
        """The score's terms or else the fitted weights; on the left, the own subject's or else what they mean."""
        parts = [(each.terms or each.weights) if each else {} for each in (overlay, own)]
        reach = max((abs(value) for part in parts for value in part.values()), default=0)
        for bars, values in zip((self.bars, self.own_bars), parts, strict=True):
            title = f"Fitted weights, up to {max(map(abs, values.values()), default=0):.2f}"
            bars.show_values("Terms of the score" if overlay.terms else title, values, reach)
            bars.setVisible(bool(values))
        self.note.setText(overlay.note)
        self.note.setVisible(bool(overlay.note) and not parts[1])


def _name(candidate: Candidate) -> str:
    return candidate.subject or candidate.scan


def _stage_name(shown: MeasuredOverlay, step: int) -> str:
    if name := shown.stages[step].name:
        return name
    if step == len(shown.stages) - 1:
        return f"Fitted, {shown.overlay.expression}" if shown.overlay.expression else "Fitted"
    return f"Step {step}" if step else "Gallery scan"


def _item(ranking: Ranking, rank: int, candidate: Candidate) -> QListWidgetItem:
    picture, icon = QPixmap(), QIcon()
    picture.loadFromData(ranking.thumbnails[candidate.scan_id])
    for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):
        icon.addPixmap(picture, mode)
    details = " · ".join(filter(None, [ranking.distance_text(candidate.distance), candidate.expression]))
    remark = "Own subject" if rank == ranking.own_rank else ""
    if candidate.scan_id in ranking.not_neutral:
        remark = "Own, not neutral" if remark else "Not neutral"
    item = QListWidgetItem(icon, f"{rank}. {_name(candidate)}\n{details}\n{remark}".strip())
    item.setData(_RANK, rank)
    item.setToolTip(tooltip(f"Gallery scan {candidate.scan}. A lower distance is more alike."))
    return item


def _decision(ranking: Ranking) -> tuple[str, str, str]:
    """The style, the verdict and its reason."""
    best = ranking.candidates[1]
    if ranking.threshold is None:
        reason = "As it is set, this method only ranks. To decide, measure a threshold in Evaluate, or use robust."
        return "heading", f"Closest: {_name(best)}", reason
    distance, threshold = map(ranking.distance_text, (best.distance, ranking.threshold))
    if ranking.decision.verdict == Verdict.UNDECIDED:
        closest = f"The closest, {_name(best)} at {distance}, is beyond the threshold of {threshold}."
        return "undecided", f"Undecided: {ranking.decision.reason}", f"{ranking.decision.advice} {closest}"
    if ranking.decision.verdict == Verdict.MATCH:
        return "good", f"Identified as {_name(best)}", f"{distance} is within the threshold of {threshold}."
    return "bad", "Nobody in the gallery", f"The closest, at {distance}, is beyond the threshold of {threshold}."

"""The page that lays one scan on another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDoubleSpinBox

from facelab.core.progress import Progress
from facelab.core.study.study import Study
from facelab.core.workflows.morphometry import compare as job
from facelab.core.workflows.morphometry.drawings import colour_limit
from facelab.core.workflows.morphometry.pages import write_report
from facelab.core.workflows.morphometry.points import UNREVIEWED, Displacement
from facelab.core.workflows.morphometry.regions import FACE, REGIONS_SETTING, all_regions, outline_of, painted_regions
from facelab.core.workflows.morphometry.reports import comparison_report
from facelab.core.workflows.morphometry.series import Pairing, keep_comparison, kept_comparisons
from facelab.core.workflows.recognition.overlays import MeasuredOverlay
from facelab.gui import theme
from facelab.gui.document import Document
from facelab.gui.overlay.panel import OverlayPanel, Side
from facelab.gui.pickers import ScanPicker
from facelab.gui.rows import Rows
from facelab.gui.shape.choices import Choice, ColourRange
from facelab.gui.shape.maps import PointerValue
from facelab.gui.shape.page import CSV, MESH, REPORT, ResultPage, Writer, column
from facelab.gui.shape.regions import RegionDialog
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.loading import load_display
from facelab.gui.view.overlays import Arrows, Cloud, Lines, Markers
from facelab.gui.widgets import button, label, row

_LIFT = np.array([0, 0, 0.8])  # mm: keeps the dots of the region in front of the skin


def alignments(study: Study) -> list[tuple[str, str]]:
    """What scans can be aligned on, as texts with their names."""
    return [*((text, name) for name, text in job.REGIONS.items()), *((name, name) for name in painted_regions(study))]


@dataclass(frozen=True, eq=False)
class _Outcome:
    comparison: job.ScanComparison
    reference: DisplayScan
    side: Side


class ComparePage(ResultPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.comparison: job.ScanComparison | None = None
        self.patches: list[tuple[float, ...]] = []  # their centres on the reference

        self.reference = ScanPicker("The scan that stays in place, such as the one before treatment")
        self.reference.picked.connect(self._clear_patches)
        self.other = ScanPicker("The scan that is laid on it")
        self.other.picked.connect(self.refresh)
        self.swap = button("", self._swap, "Swap the reference and the other scan")
        self.swap.setIcon(theme.icon("mdi6.swap-horizontal"))
        self.swap.setAccessibleName("Swap")
        self.region = Choice("Choose skin that you expect not to have changed", 19)
        self.region.activated.connect(self.refresh)
        self.keep = button("Keep", self._keep, "Keep this comparison in the project, under Shape > All pairs")

        self.panel = OverlayPanel(document, probe_name="Other", layers_on=("Distances", "Arrows"))
        self.panel.left.clicked.connect(self._click)
        self.panel.layers["Arrows"].toggled.connect(self._mark_unreviewed)
        self.range, self.pointer = ColourRange(self.panel.limit), PointerValue(self.panel.right)
        self.panel.limit.valueChanged.connect(self._follow_kept)
        self.radius = QDoubleSpinBox(prefix="Radius ", suffix=" mm", decimals=0, minimum=5, maximum=80)
        self.radius.setValue(job.PATCH_RADIUS)
        self.radius.valueChanged.connect(self.refresh)
        hint = label("Click the left face to add a patch; click its dot to remove it.", "muted", wrap=True)
        self._patch_tools = column(tools := row(self.radius, button("Clear", self._clear_patches)))
        tools.insertWidget(0, hint, 1)
        self.panel.views.addWidget(self._patch_tools)

        self.over = Choice("The region whose volumes are measured", 8)
        self.over.activated.connect(self._measure)
        paint = button("Paint…", self._paint, "Paint a region of your own. It carries to every scan.")
        self.volumes, self.moves = Rows("", ""), Rows("Moved, mm", *job.DISPLACEMENT_HEADER[1:4])
        self.volumes.setHeaderHidden(True)
        self.volumes.setSizeAdjustPolicy(Rows.SizeAdjustPolicy.AdjustToContents)
        self.summary = label(kind="muted", wrap=True)
        over = row(label("Over"), self.over, paint)
        over.setStretch(1, 1)
        figures = column(over, self.volumes, (self.moves, 1), self.summary, width=320)
        pickers = label("Reference"), self.reference, self.swap, label("Other"), self.other
        self.lay_out([*pickers, label("  Align on"), self.region, self.keep], {figures: 0, self.panel: 1})
        for text, ending, filters, write in (
            ("Distances…", "distances.csv", CSV, job.write_distances),
            ("Landmark displacements…", "landmarks.csv", CSV, job.write_displacements),
            ("Aligned scan…", "aligned.ply", MESH, job.write_aligned),
        ):
            self.add_export(text, ending, filters, partial(self._writer, write))
        self.add_export("Report…", "comparison.pdf", REPORT, self._report)
        document.selection_changed.connect(self._follow_browser)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._follow_browser()

    def file_stem(self) -> str:
        return self.other.currentText()

    def show_pairing(self, pairing: Pairing) -> None:
        """Two scans with the settings that they were compared by."""
        self._offer()
        settings = pairing.settings
        self.reference.choose(pairing.reference)
        self.other.choose(pairing.other)
        self.patches = list(settings.patches)
        if settings.around:
            landmarks = self.study.scan(pairing.reference).completed_landmarks
            self.patches = [
                tuple(each) for each in landmarks.positions(filter(landmarks.placed, settings.around)).tolist()
            ]
        self.region.choose("patches" if settings.around else settings.region)
        self.over.choose(settings.over)
        self.radius.setValue(settings.radius)
        if pairing.limit:
            self.range.typed = pairing.limit
            self.range.suggest(pairing.limit)
        self.refresh()

    def refresh(self) -> None:
        self._offer()
        if self.reference.scan_id is None:
            self.reference.choose(self.document.current_id)
        name, ids = self.region.value, (self.reference.scan_id, self.other.scan_id)
        self._patch_tools.setVisible(name == "patches")
        self.keep.setEnabled(False)
        if ids[0] is None or ids[1] is None:
            self.say("Choose two scans", "Pick them above, or select both in the browser with Ctrl held down.")
            return
        if name != "patches":
            settings = job.Settings(name)
        else:  # until there is a patch, there must still be a face to click on
            settings = job.Settings(name if self.patches else "landmarks", (), tuple(self.patches), self.radius.value())
        painted = (self.project.setting(REGIONS_SETTING) or {}).get(name)
        asked = settings, name, painted, [self.project.info(scan_id) for scan_id in ids if scan_id is not None]
        same_scans = self.comparison is not None and ids == (self.comparison.reference.id, self.comparison.other.id)
        self.compute(asked, "Comparing", partial(self._compute, ids[0], ids[1], settings), self._show, keep=same_scans)
        self._measure()

    def fail(self, error: Exception) -> None:
        if self.region.value == "patches" and self.patches and self.content.has_result:
            self.patches.pop()
            self.document.failed.emit(error)
            self.refresh()
        else:
            self.content.fail("The scans could not be compared", error)

    def _offer(self) -> None:
        for picker in (self.reference, self.other):
            picker.list_scans(self.project)
        self.region.offer(alignments(self.study))
        self.over.offer(all_regions(self.study))

    def _follow_browser(self) -> None:
        selection = self.document.selection
        if self.isVisible() and len(selection) == 2 and set(selection) != {self.reference.scan_id, self.other.scan_id}:
            # The scan that was there first stays the reference, or an advance would show as a loss.
            first = self.reference.scan_id if self.reference.scan_id in selection else selection[0]
            self._choose(first, next(each for each in selection if each != first))

    def _swap(self) -> None:
        self._choose(self.other.scan_id, self.reference.scan_id)

    def _choose(self, reference_id: int | None, other_id: int | None) -> None:
        self.reference.choose(reference_id)
        self.other.choose(other_id)
        self._clear_patches()

    def _compute(self, reference_id: int, other_id: int, settings: job.Settings, progress: Progress) -> _Outcome:
        result = job.compare(self.study, reference_id, other_id, settings, progress)
        measured = MeasuredOverlay(result.overlay, result.distances).stage(-1)
        arrows = _arrows([each for each in result.displacements if each.reviewed], theme.GREEN)
        side = Side("Reference", measured, "distance to the other", arrows)
        _ = side.model.locator  # for the value under the pointer
        return _Outcome(result, replace(load_display(self.document, reference_id), frame=result.frame), side)

    def _show(self, outcome: _Outcome) -> None:
        before, result = self.comparison, outcome.comparison
        if before is None or (before.reference.id, before.other.id) != (result.reference.id, result.other.id):
            self.range.suggest(colour_limit(result.change.distances, 1))
        self.comparison, self.pointer.values = result, result.distances
        points = result.frame.inverse()(outcome.side.measured.stage.points + _LIFT)
        self.panel.left.set_scan(outcome.reference)
        self.panel.left.set_caption(result.reference.name)
        self.panel.left.set_overlay("region", Cloud(points, theme.SKY) if len(points) else None)
        self.panel.show_sides(None, outcome.side)
        self._mark_patches()
        self._mark_unreviewed()
        held = f"Where aligned, the scans agree to {result.aligned.rms:.2f} mm RMS. " if result.aligned else ""
        unreviewed = UNREVIEWED * any(not each.reviewed for each in result.displacements)
        self.summary.setText(f"{held}Red is where {result.other.name} lies further out. {unreviewed}")
        tips = ["Moved {:.2f} mm. Sources: {}, {}".format(each.length, *each.sources) for each in result.displacements]
        self.moves.fill([each.cells()[:4] for each in result.displacements], tips)
        self._measure()

    def _measure(self) -> None:
        """Sums the volumes over the chosen region."""
        if self.comparison is None or not self.export.isEnabled():
            return
        self.comparison = result = job.measured_over(self.study, self.comparison, self.over.value)
        self.volumes.fill(result.volume_rows())
        outline = [] if result.settings.over == FACE else outline_of(result.fitted, result.over)
        self.panel.right.set_overlay("over", Lines(outline, theme.BLUE, 2) if outline else None)
        self.show_notes(result.notes)
        self._follow_kept()

    def _pairing(self) -> Pairing:
        assert self.comparison is not None
        return Pairing(
            self.comparison.reference.id, self.comparison.other.id, self.comparison.settings, self.range.typed
        )

    def _follow_kept(self) -> None:
        if self.comparison is not None and self.export.isEnabled():
            kept = self._pairing() in kept_comparisons(self.study)
            self.keep.setText("Kept" if kept else "Keep")
            self.keep.setEnabled(not kept)

    def _keep(self) -> None:
        self.document.edit("Keep the comparison", partial(keep_comparison, self.study, self._pairing()))
        self._follow_kept()

    def _paint(self) -> None:
        """On the map of distances, which shows where the change is."""
        side = self.panel.sides[1]
        assert side is not None and self.comparison is not None
        dialog = RegionDialog(self, self.document, side.model, self.comparison.fitted, self.over.value)
        dialog.view.set_scalars(side.colours(self.panel.limit.value(), distances=True))
        if name := dialog.ask():
            self._offer()
            self.over.choose(name)
        self.refresh()

    def _click(self, position: QPointF) -> None:
        point = self.panel.left.pick(position)
        if point is None or self.region.value != "patches":
            return
        others = [centre for centre in self.patches if np.linalg.norm(point - centre) > 4]
        self.patches = others if len(others) < len(self.patches) else [*others, tuple(point.tolist())]
        self._mark_patches()
        self.refresh()

    def _clear_patches(self) -> None:
        self.patches = []
        self.refresh()

    def _mark_patches(self) -> None:
        shown = self.patches and self.region.value == "patches"
        self.panel.left.set_overlay("patches", Markers(np.array(self.patches)) if shown else None)

    def _mark_unreviewed(self) -> None:
        moves = [each for each in self.comparison.displacements if not each.reviewed] if self.comparison else []
        shown = moves and self.panel.layers["Arrows"].isChecked()
        self.panel.right.set_overlay("unreviewed", _arrows(moves, theme.ORANGE) if shown else None)

    def _writer(self, write: Callable[[Study, job.ScanComparison, Path], None]) -> Writer:
        assert self.comparison is not None
        return partial(write, self.study, self.comparison)

    def _report(self) -> Writer:
        assert self.comparison is not None
        return partial(write_report, self.study, comparison_report(self.comparison, self.panel.limit.value()))


def _arrows(moves: list[Displacement], colour: str) -> Arrows:
    starts, shifts = (np.reshape([getattr(each, part) for each in moves], (-1, 3)) for part in ("start", "shift"))
    return Arrows(starts, starts + shifts, colour, 2)

"""The page that lays one scan on another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QHeaderView,
    QMenu,
    QPushButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from facelab.core.matching.superimposition import PATCH_RADIUS, REGIONS, Region
from facelab.core.progress import Progress
from facelab.core.study.study import Study
from facelab.core.workflows.morphometry import compare as job
from facelab.core.workflows.recognition.overlays import MeasuredOverlay
from facelab.gui import theme
from facelab.gui.document import Document
from facelab.gui.match.overlay_panel import OverlayPanel, Side
from facelab.gui.match.page import Content, Page
from facelab.gui.match.pickers import ScanPicker
from facelab.gui.tasks import Task
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.loading import load_display
from facelab.gui.view.overlays import Arrows, Cloud, Markers
from facelab.gui.widgets import ask_save_path, button, label, row, tooltip

_LIFT = np.array([0, 0, 0.8])  # mm: keeps the dots of the region in front of the skin


@dataclass(frozen=True, eq=False)
class _Outcome:
    comparison: job.ScanComparison
    reference: DisplayScan
    side: Side


class ComparePage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.comparison: job.ScanComparison | None = None
        self.patches: list[tuple[float, ...]] = []  # their centres on the reference
        self._asked: object = None
        self._task: Task | None = None

        self.reference = ScanPicker("The scan that stays in place, such as the one before treatment")
        self.reference.picked.connect(self._clear_patches)
        self.other = ScanPicker("The scan that is laid on it")
        self.other.picked.connect(self.refresh)
        self.swap = button("", self._swap, "Swap the reference and the other scan")
        self.swap.setIcon(theme.icon("mdi6.swap-horizontal"))
        self.swap.setAccessibleName("Swap")
        self.region = QComboBox()
        self.region.setToolTip("Choose skin that you expect not to have changed")
        for name, text in REGIONS.items():
            self.region.addItem(text, name)
        self.region.activated.connect(self.refresh)
        self.export = QPushButton("Export")
        self.export.setMenu(menu := QMenu(self))
        for text, ending, filters, write in (
            ("Distances…", "distances.csv", "CSV (*.csv)", job.write_distances),
            ("Landmark displacements…", "landmarks.csv", "CSV (*.csv)", job.write_displacements),
            ("Aligned scan…", "aligned.ply", "PLY (*.ply);;OBJ (*.obj)", job.write_aligned),
        ):
            menu.addAction(text, partial(self._export, ending, filters, write))

        self.panel = OverlayPanel(document, probe_name="Other", layers_on=("Distances", "Arrows"))
        self.panel.left.clicked.connect(self._click)
        self.radius = QDoubleSpinBox(prefix="Radius ", suffix=" mm", decimals=0, minimum=10, maximum=80)
        self.radius.setValue(PATCH_RADIUS)
        self.radius.valueChanged.connect(self.refresh)
        self._patch_tools = QWidget()
        hint = label("Click the left face to add a patch; click its dot to remove it.", "muted", wrap=True)
        self._patch_tools.setLayout(tools := row(self.radius, button("Clear", self._clear_patches)))
        tools.insertWidget(0, hint, 1)
        tools.setContentsMargins(0, 0, 0, 0)
        self.panel.views.addWidget(self._patch_tools)
        self.summary, self.notes = label(wrap=True), label("", "warning", wrap=True)
        self.moves = QTreeWidget()
        self.moves.setRootIsDecorated(False)
        self.moves.setAlternatingRowColors(True)
        self.moves.setHeaderLabels(["Landmark", "Moved, mm"])
        self.moves.header().setStretchLastSection(False)
        self.moves.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.moves.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)

        figures = QWidget(minimumWidth=200, maximumWidth=240)
        column = QVBoxLayout(figures)
        column.setContentsMargins(0, 0, 4, 0)
        for widget in (self.summary, self.notes, self.moves):
            column.addWidget(widget)
        result = QWidget()
        beside = QHBoxLayout(result)
        beside.setContentsMargins(0, 0, 0, 0)
        beside.addWidget(figures, 1)
        beside.addWidget(self.panel, 4)
        self.content = Content(document, result)
        layout = QVBoxLayout(self)
        pickers = (
            label("Reference"),
            self.reference,
            self.swap,
            label("Other"),
            self.other,
            label("  Align on"),
            self.region,
        )
        layout.addLayout(row(*pickers, None, self.export))
        layout.addWidget(self.content, 1)
        document.selection_changed.connect(self._follow_browser)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._follow_browser()

    def refresh(self) -> None:
        for picker in (self.reference, self.other):
            picker.list_scans(self.project)
        if self.reference.scan_id is None:
            self.reference.choose(self.document.current_id)
        name, ids = self.region.currentData(), (self.reference.scan_id, self.other.scan_id)
        self._patch_tools.setVisible(name == "patches")
        if name != "patches":
            region = Region(name)
        else:  # until there is a patch, there must still be a face to click on
            region = Region(name, tuple(self.patches), self.radius.value()) if self.patches else Region("landmarks")
        asked = region, name, [self.project.info(scan_id) for scan_id in ids if scan_id is not None]
        if asked == self._asked:
            return
        same_scans = self.comparison is not None and ids == (self.comparison.reference.id, self.comparison.other.id)
        self._asked, self._task = asked, None
        self.export.setEnabled(False)
        self.document.tasks.cancel(self)
        if ids[0] is None or ids[1] is None:
            self.content.say("Choose two scans", "Pick them above, or select both in the browser with Ctrl held down.")
            return
        if not same_scans:
            self.content.say("", "Comparing…")
        work = partial(self._compute, ids[0], ids[1], region)
        self._task = self.document.tasks.run(
            work, self._show, title="Comparing", key=self, failed=self._fail, ended=self._ended
        )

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

    def _compute(self, reference_id: int, other_id: int, region: Region, progress: Progress) -> _Outcome:
        result = job.compare(self.study, reference_id, other_id, region=region, progress=progress)
        measured = MeasuredOverlay(result.overlay, result.distances).stage(-1)
        starts = np.reshape([moved.start for moved in result.displacements], (-1, 3))
        shifts = np.reshape([moved.shift for moved in result.displacements], (-1, 3))
        side = Side(
            "Reference", measured, f"{result.face.rms:.2f} mm RMS", Arrows(starts, starts + shifts, theme.GREEN, 2)
        )
        return _Outcome(result, replace(load_display(self.document, reference_id), frame=result.frame), side)

    def _show(self, outcome: _Outcome) -> None:
        before, result = self.comparison, outcome.comparison
        if before is None or (before.reference.id, before.other.id) != (result.reference.id, result.other.id):
            self.panel.limit.setValue(max(np.ceil(result.face.percentile_95), 1))
        self.comparison = result
        points = result.frame.inverse()(outcome.side.measured.stage.points + _LIFT)
        self.panel.left.set_scan(outcome.reference)
        self.panel.left.set_caption(result.reference.name)
        self.panel.left.set_overlay("region", Cloud(points, theme.SKY) if len(points) else None)
        self._mark_patches()
        self.panel.show_sides(None, outcome.side)
        held = f" There the scans agree to {result.aligned.rms:.2f} mm RMS." if result.aligned else ""
        colours = f"Red is where {result.other.name} lies further out."
        self.summary.setText(f"Aligned on: {REGIONS[result.region.name].lower()}.{held}\n\n{colours}")
        self.notes.setText("\n".join(result.notes))
        self.notes.setVisible(bool(result.notes))
        self.moves.clear()
        for moved in result.displacements:
            item = QTreeWidgetItem(self.moves, [moved.label, f"{moved.length:.2f}"])
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            tip = "Left {:+.2f}, up {:+.2f}, forward {:+.2f} mm. Sources: {}, {}".format(*moved.shift, *moved.sources)
            for column in range(2):
                item.setToolTip(column, tooltip(tip))
        self.export.setEnabled(True)
        self.content.show_result()

    def _fail(self, error: Exception) -> None:
        if self.region.currentData() == "patches" and self.patches and self.content.has_result:
            self.patches.pop()
            self.document.failed.emit(error)
            self.refresh()
        else:
            self.content.fail("The scans could not be compared", error)

    def _ended(self) -> None:
        if self._task is not None and self._task.cancelled:
            self._asked = None
            self.content.say("Cancelled", "Choose a scan or a region to compare again.")

    def _click(self, position: QPointF) -> None:
        point = self.panel.left.pick(position)
        if point is None or self.region.currentData() != "patches":
            return
        others = [centre for centre in self.patches if np.linalg.norm(point - centre) > 4]
        self.patches = others if len(others) < len(self.patches) else [*others, tuple(point.tolist())]
        self._mark_patches()
        self.refresh()

    def _clear_patches(self) -> None:
        self.patches = []
        self.refresh()

    def _mark_patches(self) -> None:
        shown = self.patches and self.region.currentData() == "patches"
        self.panel.left.set_overlay("patches", Markers(np.array(self.patches)) if shown else None)

    def _export(self, ending: str, filters: str, write: Callable[[Study, job.ScanComparison, Path], None]) -> None:
        result = self.comparison
        if result and (path := ask_save_path(self, "Export", f"{Path(result.other.name).name}_{ending}", filters)):
            self.document.tasks.run(
                lambda progress: write(self.study, result, path),
                lambda _: self.document.tell(f"Saved {path.name}"),
                title="Saving",
            )

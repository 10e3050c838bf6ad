"""The pages about the scan that is chosen in the browser: its asymmetry, and its z-scores in a reference group."""

from dataclasses import replace
from functools import partial

import numpy as np

from facelab.core.geometry.deviation import section
from facelab.core.progress import Progress
from facelab.core.workflows.annotation.measurements import project_measurements
from facelab.core.workflows.morphometry import norms, reports
from facelab.core.workflows.morphometry.asymmetry import (
    MIDLINE_HEADER,
    PAIR_HEADER,
    REGION_HEADER,
    Asymmetry,
    asymmetry,
)
from facelab.core.workflows.morphometry.drawings import colour_limit
from facelab.core.workflows.morphometry.pages import write_report
from facelab.core.workflows.morphometry.points import UNREVIEWED
from facelab.core.workflows.morphometry.regions import FACE, REGIONS_SETTING
from facelab.gui import theme
from facelab.gui.document import Document
from facelab.gui.rows import Rows
from facelab.gui.shape.choices import ColourRange, SampleChoice
from facelab.gui.shape.maps import PointerValue, prepare_face, signed_colours
from facelab.gui.shape.page import REPORT, ResultPage, Writer, column
from facelab.gui.shape.regions import paint_region
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.loading import load_display
from facelab.gui.view.overlays import Lines
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import button, label


class _ScanPage(ResultPage):
    """The scan itself beside a signed map of it."""

    def __init__(self, document: Document, unit: str) -> None:
        super().__init__(document)
        self._unit = unit
        self.scan_view, self.map = ScanView(), ScanView()
        self.scan_view.link(self.map)
        self.pointer, self.range = PointerValue(self.map, unit), ColourRange(suffix=f" {unit}")
        self.range.box.valueChanged.connect(self._colour)
        self.overview = label("", "muted", wrap=True)
        document.current_changed.connect(self._note_change)

    def file_stem(self) -> str:
        return self.document.current.name if self.document.current else ""

    def show_map(self, scan: DisplayScan, face: DisplayScan, values: np.ndarray, limit: float) -> None:
        self.scan_view.set_scan(scan)
        self.scan_view.set_caption(self.file_stem())
        self.map.set_scan(face)
        self.pointer.values = values
        self.range.suggest(limit)
        self._colour()

    def _colour(self) -> None:
        if self.pointer.values is not None:
            self.map.set_scalars(signed_colours(self.pointer.values, self.range.box.value(), self._unit))


class AsymmetryPage(_ScanPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "mm")
        self.result: Asymmetry | None = None
        self.tables = [Rows(*header) for header in (REGION_HEADER, PAIR_HEADER, MIDLINE_HEADER)]
        paint = button(
            "Paint a region…", lambda: paint_region(self, document, document.current_id), "It gets a score of its own"
        )
        figures = column(*zip(self.tables, (5, 4, 3), strict=True), self.overview, width=370)
        self.lay_out([label("Colours"), self.range.box, paint], {self.scan_view: 1, self.map: 1, figures: 0})
        self.add_export("Report…", "asymmetry.pdf", REPORT, self._report)

    def refresh(self) -> None:
        if (scan := self.document.current) is None:
            self.say("No scan yet", "Import one, and choose it in the browser.")
        else:
            asked = scan, self.project.setting(REGIONS_SETTING)
            self.compute(asked, "Mirroring", partial(self._mirror, scan.id), self._show, keep=True)

    def _mirror(self, scan_id: int, progress: Progress) -> tuple[Asymmetry, DisplayScan, DisplayScan]:
        result = asymmetry(self.study, scan_id)
        return result, replace(load_display(self.document, scan_id), frame=result.frame), prepare_face(result.face)

    def _show(self, outcome: tuple[Asymmetry, DisplayScan, DisplayScan]) -> None:
        result, scan, face = outcome
        self.result, whole = result, result.regions[FACE]
        self.show_map(scan, face, result.distances, colour_limit(result.distances, 2))
        self.map.set_caption(f"Mean {whole.mean_mm:.2f}, maximum {whole.max_mm:.2f} mm")
        midline = section(face.mesh, 0, 1e-3)
        self.map.set_overlay("midplane", Lines(list(midline), theme.GREEN))
        self.scan_view.set_overlay("midplane", Lines(list(result.frame.inverse()(midline)), theme.GREEN))
        for table, (_, rows) in zip(self.tables, result.tables(), strict=True):
            table.fill(rows)
        self.overview.setText("Red is fuller than the other side. " + UNREVIEWED * (not result.reviewed))
        self.show_notes(result.notes)

    def _report(self) -> Writer:
        assert self.result is not None
        return partial(write_report, self.study, reports.asymmetry_report(self.result, self.range.box.value()))


class ZScoresPage(_ScanPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "SD")
        self.result: norms.ZScores | None = None
        self.reference = SampleChoice(document, "Reference group", landmarks=False)
        self.reference.changed.connect(self.refresh)
        self.table = Rows(*norms.Z_HEADER)
        figures = column((self.table, 1), self.overview, width=400)
        self.lay_out([self.reference, label("  Colours"), self.range.box], {self.scan_view: 1, self.map: 1, figures: 0})
        self.add_export("Report…", "z-scores.pdf", REPORT, self._report)

    def refresh(self) -> None:
        chosen = self.reference
        chosen.follow_project()
        if (scan := self.document.current) is None:
            self.say("No scan yet", "Import the face and its reference group, and choose the face in the browser.")
            return
        work = partial(
            self._score, partial(norms.against_group, self.study, scan.id, chosen.scan_ids, **chosen.options)
        )
        self.compute(
            (scan, chosen.state, project_measurements(self.study)), "Comparing with the group", work, self._show
        )

    def _score(
        self, score: partial[norms.ZScores], progress: Progress
    ) -> tuple[norms.ZScores, DisplayScan, DisplayScan]:
        result = score(progress=progress)
        return result, load_display(self.document, result.scan.id), prepare_face(result.face)

    def _show(self, outcome: tuple[norms.ZScores, DisplayScan, DisplayScan]) -> None:
        self.result, scan, face = outcome
        self.show_map(scan, face, self.result.surface, 3)
        self.table.fill(self.result.rows(), [each.note and f"It {each.note}." for each in self.result.measurements])
        caveat = norms.CAVEAT * any(each.note for each in self.result.measurements)
        self.overview.setText(f"Against {self.result.overview} Red lies further out. {caveat}")
        self.show_notes(self.result.notes)

    def _report(self) -> Writer:
        assert self.result is not None
        return partial(write_report, self.study, reports.z_score_report(self.result, self.range.box.value()))

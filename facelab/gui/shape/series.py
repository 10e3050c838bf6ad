"""The page that compares many pairs into one table."""

from contextlib import suppress
from functools import partial

from PySide6.QtCore import Signal

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.tables import Table
from facelab.core.workflows.morphometry import series as job
from facelab.core.workflows.morphometry.columns import possible_groups, varying_columns
from facelab.core.workflows.morphometry.compare import Settings
from facelab.core.workflows.morphometry.regions import REGIONS_SETTING, all_regions
from facelab.gui.document import Document
from facelab.gui.evaluate.table import TextTable
from facelab.gui.shape.choices import Choice
from facelab.gui.shape.compare import alignments
from facelab.gui.shape.page import CSV, ResultPage, Writer, column
from facelab.gui.widgets import button, label, row

_SHOWN = {
    "reference": ("Reference", ""),
    "other": ("Other", ""),
    "over": ("Over", ""),
    "volume_gained_mm3": ("Gained, mm³", ",.0f"),
    "volume_lost_mm3": ("Lost, mm³", ",.0f"),
    "area_mm2": ("Area, mm²", ",.0f"),
    "mean_mm": ("Mean, mm", "+z.2f"),
    "rms_mm": ("RMS, mm", ".2f"),
    "aligned_rms_mm": ("Aligned to, mm", ".2f"),
    "notes": ("Notes", ""),
}


class SeriesPage(ResultPage):
    opened = Signal(object)  # a `Pairing`

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.series: job.Series | None = None
        self.by = Choice("The comparisons that you kept; or each subject's scans, by the column of time points", 14)
        self.baseline = Choice("The time point that the others are compared with", 8)
        self.region, self.over = (
            Choice("Choose skin that you expect not to have changed", 19),
            Choice("Where to measure", 8),
        )
        self._pairing = column(
            row(label("  From"), self.baseline, label("  Align on"), self.region, label("  Over"), self.over)
        )
        for choice in (self.by, self.baseline, self.region, self.over):
            choice.activated.connect(self.refresh)
        self.table = TextTable()
        self.table.doubleClicked.connect(self._open)
        self.forget = button("Forget", self._forget, "No longer keep the chosen comparison")
        hint = label("Double-click a row to see the pair.", "muted")
        self.lay_out(
            [label("Pairs"), self.by, self._pairing], {column((self.table, 1), row(hint, None, self.forget)): 1}
        )
        self.add_export("Table…", "comparisons.csv", CSV, self._writer)

    def refresh(self) -> None:
        scans, times = self.project.scans, []
        self.by.offer(
            [("Kept comparisons", None), *((f"By {name}", name) for name in varying_columns(scans) if name != "role")]
        )
        if by := self.by.value:
            with suppress(FaceLabError):
                times = possible_groups(scans, by)
        self.baseline.offer([("The first", None), *times])
        self.region.offer(each for each in alignments(self.study) if each[1] != "patches")
        self.over.offer(all_regions(self.study))
        self._pairing.setVisible(bool(by))
        self.forget.setVisible(not by)
        if not (by or (kept := job.kept_comparisons(self.study))):
            advice = "Press Keep under Before and after. Or compare every subject: choose the time points above."
            self.say("No comparison is kept yet", advice)
            return
        chosen = by, self.baseline.value, Settings(self.region.value, over=self.over.value)
        asked = chosen if by else kept, scans, self.project.setting(REGIONS_SETTING)
        self.compute(asked, "Comparing", partial(job.compare_all, self.study, *chosen), self._show)

    def _show(self, series: job.Series) -> None:
        self.series = series
        rows = [
            ["" if each[name] is None else format(each[name], style) for name, (_, style) in _SHOWN.items()]
            for each in series.rows
        ]
        self.table.show_table(Table([heading for heading, _ in _SHOWN.values()], rows))
        self.show_notes(series.notes)

    def _writer(self) -> Writer:
        assert self.series is not None
        return partial(job.write_series, self.study, self.series)

    def _chosen(self) -> job.Pairing | None:
        rows = self.table.selectionModel().selectedRows()
        return self.series.pairings[rows[0].row()] if self.series and rows else None

    def _open(self) -> None:
        if pairing := self._chosen():
            self.opened.emit(pairing)

    def _forget(self) -> None:
        if pairing := self._chosen():
            self.document.edit("Forget the comparison", lambda: job.forget_comparison(self.study, pairing))

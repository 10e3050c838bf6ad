"""The page of the mean face and the principal components."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtWidgets import QCheckBox

from facelab.core.errors import FaceLabError
from facelab.core.progress import Progress
from facelab.core.workflows.morphometry import analysis as job
from facelab.core.workflows.morphometry.columns import SIZE, varying_columns
from facelab.core.workflows.morphometry.drawings import GROUP_COLOURS, colour_limit, dot_colours
from facelab.core.workflows.morphometry.reports import StudyFiles
from facelab.gui.document import Document
from facelab.gui.rows import Rows
from facelab.gui.shape.choices import Choice, SampleChoice
from facelab.gui.shape.maps import MorphSlider, MorphView, prepare_face, signed_colours
from facelab.gui.shape.page import CSV, MESH, REPORT, ResultPage, Writer, column
from facelab.gui.shape.plots import Scatter, Scree
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.loading import load_display
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import label, row


class ComponentsPage(ResultPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.analysis: job.ShapeAnalysis | None = None
        self._limit = 1.0
        self.sample = SampleChoice(document)
        self.sample.changed.connect(self.refresh)
        self.colour_by = Choice("What the dots are coloured by", 10)
        self.colour_by.activated.connect(self._colour)

        self.scree, self.scatter = Scree(), Scatter()
        self.scree.chosen.connect(self._choose_axis)
        self.scatter.dragged.connect(self._move_to)
        self.scatter.picked.connect(self._show_scan)
        self.scatter.opened.connect(self._annotate)
        self.outliers = Rows("Outliers", "mm")
        self.outliers.setFixedHeight(104)
        self.outliers.itemClicked.connect(lambda: self._on_outlier(self._show_scan))
        self.outliers.itemDoubleClicked.connect(lambda: self._on_outlier(self._annotate))

        self.morph, self.scan_view = MorphView(), ScanView(placeholder="Click a dot to see its scan.")
        self.morph.link(self.scan_view)
        self.axes = [Choice(f"The component that is plotted {way}", 9) for way in ("across", "up")]
        self.sliders = [MorphSlider() for _ in self.axes]
        for axis, slider in zip(self.axes, self.sliders, strict=True):
            axis.activated.connect(self._plot)
            slider.valueChanged.connect(self._morph)
        self.coloured = QCheckBox("Colour the change")
        self.coloured.setChecked(True)
        self.coloured.toggled.connect(self._morph)
        self.overview = label("", "muted", wrap=True)
        faces = column(
            (column(row(self.morph, self.scan_view)), 1),
            *(row(*pair) for pair in zip(self.axes, self.sliders, strict=True)),
            row(self.coloured),
            self.overview,
        )
        plots = column((self.scatter, 1), self.scree, self.outliers)
        self.lay_out([self.sample, label("  Colour by"), self.colour_by], {plots: 2, faces: 3})
        for text, ending, filters, field in (
            ("Scores and centroid sizes…", "scores.csv", CSV, "scores"),
            ("Aligned coordinates…", "coordinates.csv", CSV, "coordinates"),
            ("Mean face…", "mean.ply", MESH, "mean"),
            ("Report…", "shape.pdf", REPORT, "report"),
        ):
            self.add_export(text, ending, filters, partial(self._writer, field))
        self.morph.offer_export(self)

    def refresh(self) -> None:
        self.sample.follow_project()
        chosen = self.sample
        work = partial(self._analyse, partial(job.analyse, self.study, chosen.scan_ids, **chosen.options))
        self.compute((chosen.state, self.study.scheme), "Analysing shape", work, self._show)

    @staticmethod
    def _analyse(analyse: partial[job.ShapeAnalysis], progress: Progress) -> tuple[job.ShapeAnalysis, DisplayScan]:
        analysis = analyse(progress=progress)
        _ = analysis.sample.outliers, analysis.sample.carried(analysis.sample.components.mean)
        return analysis, prepare_face(analysis.sample.mean_face)

    def _show(self, outcome: tuple[job.ShapeAnalysis, DisplayScan]) -> None:
        self.analysis, face = outcome
        sample = self.analysis.sample
        self.morph.set_scan(face)
        self.scan_view.set_scan(None)
        self.scan_view.set_caption("")
        self.scatter.names, self.scatter.chosen = [scan.name for scan in sample.scans], None
        self.scree.shares = shares = sample.components.variance[: len(sample.components.modes)]
        for number, axis in enumerate(self.axes):
            axis.offer((f"PC{index + 1} ({share:.0%})", index) for index, share in enumerate(shares))
            axis.choose(number)
        subject = ["subject"] * any(scan.subject for scan in sample.scans)
        self.colour_by.offer(dict.fromkeys([*varying_columns(sample.scans), *subject, SIZE]))
        found = sample.outliers
        self.outliers.setHeaderLabels(["Outliers: double-click to annotate", "mm"] if found else ["No outliers", ""])
        self.outliers.fill(
            [(each.scan.name, f"{each.distance:.1f}") for each in found], [each.reason for each in found]
        )
        self.overview.setText(f"{len(sample.scans)} scans of {self.analysis.subjects} subjects. {self.analysis.review}")
        self.show_notes(self.analysis.notes)
        self._colour()
        self._plot()

    def _colour(self) -> None:
        assert self.analysis is not None
        sample, variable = self.analysis.sample, None
        with self.document.reporting():
            variable = job.variable_of(sample, self.colour_by.value)
        self.scatter.colours, self.scatter.key = dot_colours(variable, len(sample.scans)), []
        if variable and 0 < len(variable.groups) <= len(GROUP_COLOURS):
            self.scatter.key = list(zip(variable.groups, GROUP_COLOURS, strict=False))
        elif variable and not variable.groups:
            ends = int(np.nanargmax(variable.values)), int(np.nanargmin(variable.values))
            self.scatter.key = [(f"{variable.values[end]:.4g}", self.scatter.colours[end]) for end in ends]
        self.scatter.update()

    def _choose_axis(self, axis: int, component: int) -> None:
        self.axes[axis].choose(component)
        self._plot()

    def _plot(self) -> None:
        assert self.analysis is not None
        sample, shown = self.analysis.sample, [axis.value for axis in self.axes]
        if None in shown:  # the scans are all alike
            self.scatter.points = np.zeros((len(sample.scans), 2))
        else:
            self.scatter.points = (sample.components.scores / sample.components.deviations)[:, shown]
            self._limit = max(colour_limit(sample.outward(3 * mode)) for mode in sample.components.modes[shown])
        self.scatter.titles = self.axes[0].currentText(), self.axes[1].currentText()
        self.scree.axes = shown[0], shown[1]
        self.scree.update()
        for slider in self.sliders:
            slider.set_span(-self.scatter.reach, self.scatter.reach)
        self._move_to(0, 0)

    def _move_to(self, *place: float) -> None:
        for slider, value in zip(self.sliders, place, strict=True):
            slider.set_quietly(value)
        self._morph()

    def _morph(self) -> None:
        assert self.analysis is not None
        sample, place = self.analysis.sample, np.array([slider.amount for slider in self.sliders])
        parts = {axis.value: value for axis, value in zip(self.axes, place, strict=True) if value and axis.count()}
        moves = np.tensordot(list(parts.values()), sample.components.modes[list(parts)], 1)
        self.morph.morph(sample, moves)
        coloured = parts and self.coloured.isChecked()
        self.morph.set_scalars(signed_colours(sample.outward(moves), self._limit) if coloured else None)
        self.morph.set_caption(
            ", ".join(f"PC{index + 1} {value:+.1f} SD" for index, value in parts.items()) or "Mean face"
        )
        self.scatter.cross = place
        self.scatter.update()

    def _show_scan(self, index: int) -> None:
        assert self.analysis is not None
        scan = self.analysis.sample.scans[index]
        self.scatter.chosen = index
        self._move_to(*self.scatter.points[index])
        self.document.set_current(scan.id)
        self.scan_view.set_caption(scan.name)
        self.document.tasks.run(
            lambda _: load_display(self.document, scan.id), self.scan_view.set_scan, key=self.scan_view
        )

    def _annotate(self, index: int) -> None:
        assert self.analysis is not None
        self.document.show_point(self.analysis.sample.scans[index].id, self.analysis.sample.furthest_label(index))

    def _on_outlier(self, act: Callable[[int], None]) -> None:
        if self.analysis and (chosen := self.outliers.chosen) is not None:
            act(self.analysis.sample.scans.index(self.analysis.sample.outliers[chosen].scan))

    def _writer(self, field: str) -> Writer:
        analysis = self.analysis
        assert analysis is not None
        with suppress(FaceLabError):
            analysis = replace(analysis, variable=job.variable_of(analysis.sample, self.colour_by.value))
        return lambda path: StudyFiles(**{field: path}).write(self.study, analysis)

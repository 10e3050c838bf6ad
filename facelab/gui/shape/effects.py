"""The page that tests whether shape depends on a group or a number."""

from contextlib import suppress
from functools import partial

import numpy as np
from PySide6.QtWidgets import QCheckBox, QMenu, QPushButton

from facelab.core.errors import FaceLabError
from facelab.core.progress import Progress
from facelab.core.workflows.morphometry import analysis as job
from facelab.core.workflows.morphometry.columns import SIZE, choose_scans, possible_groups, varying_columns
from facelab.core.workflows.morphometry.drawings import colour_limit
from facelab.core.workflows.morphometry.regions import outline_of
from facelab.core.workflows.morphometry.reports import StudyFiles
from facelab.core.workflows.morphometry.sample import SURFACE
from facelab.gui import theme
from facelab.gui.document import Document
from facelab.gui.rows import Rows
from facelab.gui.shape.choices import Choice, ColourRange, SampleChoice
from facelab.gui.shape.maps import MorphSlider, MorphView, PointerValue, prepare_face, signed_colours
from facelab.gui.shape.page import REPORT, ResultPage, Writer, column
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.overlays import Arrows, Lines, Markers
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import label, menu_text, row, tooltip

_BEYOND = 2  # how many times the change the slider goes past each of its ends
_DESIGNS = [("Unpaired", (False, False)), ("Paired", (True, False)), ("Scans independent", (False, True))]


class EffectsPage(ResultPage):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.analysis: job.ShapeAnalysis | None = None
        self.sample = SampleChoice(document)
        self.sample.changed.connect(self.refresh)
        self.by = Choice("Numbers give a regression; anything else gives groups", 9)
        self.design = Choice(
            "Unpaired permutes whole subjects. Paired compares each subject with itself. "
            "Scans independent is only right if no subject has two.",
            9,
        )
        self.design.offer(_DESIGNS)
        self.groups = QPushButton("Groups")
        self.groups.setToolTip(tooltip("Tick the groups to compare. With none ticked, all values take part."))
        self.groups.setMenu(QMenu(self))
        self.groups.menu().triggered.connect(self.refresh)
        for choice in (self.by, self.design):
            choice.activated.connect(self.refresh)

        self.morph, self.map = MorphView(), ScanView()
        self.morph.link(self.map)
        self.pointer = PointerValue(self.map)
        self.slider = MorphSlider()
        self.slider.set_span(-_BEYOND, 1 + _BEYOND)
        self.slider.setToolTip(tooltip("Morph from one to the other. Beyond them, the difference is exaggerated."))
        self.slider.valueChanged.connect(self._morph)
        self.range = ColourRange()
        self.only_significant = QCheckBox("Only where significant")
        self.change = Choice("The difference that is shown. The test is of all the groups together.")
        for signal in (self.range.box.valueChanged, self.only_significant.toggled):
            signal.connect(self._colour)
        self.change.activated.connect(self._show_change)
        self.figures = Rows("Effect", "")
        self.overview = label("", "muted", wrap=True)
        self.lay_out(
            [self.sample, label("  By"), self.by, self.design, self.groups],
            {
                column((self.morph, 1), row(self.slider)): 1,
                column((self.map, 1), row(self.only_significant, None, self.range.box)): 1,
                column(self.change, (self.figures, 1), self.overview, width=270): 0,
            },
        )
        self.add_export("Report…", "effect.pdf", REPORT, self._report)
        self.morph.offer_export(self)

    def refresh(self) -> None:
        chosen = self.sample
        chosen.follow_project()
        self.by.offer(dict.fromkeys([*varying_columns(self.project.scans), SIZE]))
        menu, values = self.groups.menu(), []
        with suppress(FaceLabError):
            values = possible_groups(choose_scans(self.study, chosen.scan_ids, chosen.where), self.by.value)
        if values != [action.data() for action in menu.actions()]:
            menu.clear()
            for value in values:
                action = menu.addAction(menu_text(value))
                action.setCheckable(True)
                action.setData(value)
        self.groups.setEnabled(len(values) > 2)
        ticked = tuple(action.data() for action in menu.actions() if action.isChecked())
        question = job.Question(self.by.value, ticked, *self.design.value)
        work = partial(self._test, partial(job.analyse, self.study, chosen.scan_ids, question, **chosen.options))
        self.compute((chosen.state, question, self.study.scheme), "Testing", work, self._show)

    @staticmethod
    def _test(analyse: partial[job.ShapeAnalysis], progress: Progress) -> tuple[job.ShapeAnalysis, DisplayScan]:
        analysis = analyse(progress=progress)
        analysis.sample.carried(analysis.changes[0].moves)
        return analysis, prepare_face(analysis.sample.mean_face)

    def _show(self, outcome: tuple[job.ShapeAnalysis, DisplayScan]) -> None:
        self.analysis, face = outcome
        analysis = self.analysis
        self.morph.set_scan(face)
        self.map.set_scan(face)
        self.change.offer((each.name, index) for index, each in enumerate(analysis.changes))
        self.change.setVisible(len(analysis.changes) > 1)
        self.figures.fill(analysis.effect_rows())
        marked = "The green line encloses" if analysis.sample.on == SURFACE else "Green marks"
        marked = f"{marked} where" if analysis.significant.any() else "Nowhere is"
        differing = ", among all the groups" * (len(analysis.changes) > 1)
        drawn = " Between the landmarks, the face is only drawn along." * (analysis.sample.on != SURFACE)
        self.overview.setText(
            f"{len(analysis.sample.scans)} scans of {analysis.subjects} subjects. Red moves outwards. {marked} "
            f"p < {job.LEVEL}, corrected for all points{differing}.{drawn} {analysis.review}"
        )
        self.show_notes(analysis.notes)
        self._show_change()

    @property
    def _shown(self) -> tuple[job.ShapeAnalysis, job.Change]:
        assert self.analysis is not None
        return self.analysis, self.analysis.changes[self.change.value]

    def _show_change(self) -> None:
        analysis, change = self._shown
        sample, significant = analysis.sample, analysis.significant
        self.pointer.values = sample.outward(change.moves)
        self.range.suggest(colour_limit(self.pointer.values))
        self.map.set_caption(change.name)
        if sample.on == SURFACE:
            outline = outline_of(sample.mean_face, sample.on_face(significant) > 0)
            self.map.set_overlay("significant", Lines(outline, theme.GREEN, 2) if outline else None)
            self.map.set_overlay("moves", None)
        else:
            mean = sample.components.mean
            self.map.set_overlay("significant", Markers(mean, theme.GREEN, 3.5, hollow=(~significant).tolist()))
            self.map.set_overlay("moves", Arrows(mean, mean + np.nan_to_num(change.moves), theme.BLUE))
        self.only_significant.setEnabled(sample.on == SURFACE)
        self._colour()
        self._morph()

    def _colour(self) -> None:
        sample, values = self._shown[0].sample, self.pointer.values
        assert values is not None
        if sample.on == SURFACE and self.only_significant.isChecked():
            values = np.where(sample.on_face(self._shown[0].significant) > 0, values, np.nan)
        self.map.set_scalars(signed_colours(values, self.range.box.value()))

    def _morph(self) -> None:
        (analysis, change), share = self._shown, self.slider.amount
        self.morph.morph(analysis.sample, change.start + share * np.nan_to_num(change.moves))
        self.morph.set_caption(change.ends[int(share)] if share in (0, 1) else f"{share:+.0%} of {change.name}")

    def _report(self) -> Writer:
        analysis = self._shown[0]
        return lambda path: StudyFiles(report=path).write(self.study, analysis)

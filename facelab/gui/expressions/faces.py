"""The linked views: a control subject at rest and with the expression, the target with it, and the real thing."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

import numpy as np
from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.expression.blend import Blend, Movement
from facelab.core.expression.group import Motion
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.workflows.expression.comparison import RealComparison, real_scan
from facelab.core.workflows.expression.model import DeformableModel, Frame
from facelab.gui import theme
from facelab.gui.expressions.preview import show_frame, show_interior
from facelab.gui.expressions.session import ExpressionSession
from facelab.gui.expressions.sources import SourcePair, load_pair
from facelab.gui.expressions.stages import Stage, mark_sources, mark_target
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.loading import load_display
from facelab.gui.view.overlays import Lines, ScalarMap, Shading
from facelab.gui.view.scan_view import ScanView
from facelab.gui.view.wipe import WipeView

_PAUSE_MS = 120  # measuring waits for a pause, so that it never slows a slider
_MOST_FOLDS_DRAWN = 2000


class Colouring(StrEnum):
    TEXTURE = "Texture"
    PLAIN = "Plain"
    DISPLACEMENT = "Displacement"
    STRETCH = "Stretch"
    REAL = "Distance to the real scan"


class RealView(StrEnum):
    BESIDE = "Beside"
    WIPE = "Wipe"
    HIDDEN = "Hidden"


@dataclass(frozen=True, eq=False)
class _Measurements:
    """`frame` has been unfolded; `folds` (k, 3, 3) are the corners of what is left. `real` is aligned with it."""

    frame: Frame
    folds: np.ndarray
    remark: str = ""
    real: DisplayScan | None = None
    distances: np.ndarray | None = None


class Faces(QWidget):
    measured = Signal(int, str)  # the number of folded triangles, and how the face compares with a real scan

    def __init__(self, session: ExpressionSession) -> None:
        super().__init__()
        self._session, self._document = session, session.document
        self.stage, self.colouring, self.real_view = Stage.RESULT, Colouring.TEXTURE, RealView.BESIDE
        self.teeth = True
        self.motion: np.ndarray | None = None  # of the target's points, as last drawn
        self.real_scan: ScanInfo | None = None  # of the subject with the expression, if there is one
        self._blend = Blend("")
        self._pair: SourcePair | None = None
        self._wanted: Motion | None = None
        self._comparison: RealComparison | None = None
        self.neutral, self.expressive, self.target, self.real = ScanView(), ScanView(), WipeView(), ScanView()
        self.target.link(self.neutral, self.expressive, self.real)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(3)
        self._grid.addWidget(self.neutral, 0, 0)
        self._grid.addWidget(self.expressive, 1, 0)
        self._grid.addWidget(self.target, 0, 1, 2, 1)
        self._grid.addWidget(self.real, 0, 2, 2, 1)
        self._arrange()
        self.pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self.pause.timeout.connect(self._measure)

    def show_source(self, motion: Motion | None) -> None:
        if motion is not None and motion is not self._wanted:
            self._wanted = motion
            work = partial(load_pair, self._document, motion)
            self._document.tasks.run(lambda _: work(), self._take_pair, key=(self, "pair"), failed=self._pair_failed)
        elif self._pair:
            mark_sources(self.stage, self._pair, self.neutral, self.expressive)

    def draw(self, blend: Blend) -> None:
        """The target, as the blend, the stage and the colouring have it."""
        target, model, view, study = self._session.target, self._session.model, self.target, self._document.study
        self._document.tasks.cancel((self, "measure"))
        view.set_placeholder(self._session.notice)
        if view.scan is not (display := target.display if target and model else None):
            view.set_scan(display)
            view.clear_overlays()
        self.motion, self._blend = None, blend
        compared = target and not target.options.neutralising and target.scan.id in study.project
        self._choose_real(real_scan(study, target.scan.id, blend.expression) if target and compared else None)
        if target is None or model is None:
            return
        movement = model.movement(blend)
        self.motion, frame = movement.motion, model.frame(self._at_stage(movement), teeth=self.teeth)
        show_frame(view, frame)
        mark_target(self.stage, view, model.target, self.motion, target.options.boundary, target.options.split)
        doing = ", neutralised" if target.options.neutralising else f" with {blend.expression}"
        invented = ", invented teeth" * bool(frame.interior and frame.interior.teeth)
        view.set_caption(target.scan.name + (doing + invented) * self.stage.deformed)
        view.set_overlay("folds", None)
        for each in (self.neutral, self.expressive, view, self.real):
            if each.shading != (shading := Shading.PLAIN if self.colouring == Colouring.PLAIN else Shading.TEXTURE):
                each.set_shading(shading)
        if self.colouring != Colouring.REAL or self.stage not in (Stage.RESULT, Stage.APPLY):
            view.set_scalars(self._scalars(model, movement, frame))
        self.pause.start()

    def compare(self, model: DeformableModel, scan: ScanInfo, real: ScanInfo) -> RealComparison:
        """For a task. The last one is kept."""
        kept = self._comparison
        if kept is None or (kept.model, kept.real) != (model, real):
            kept = self._comparison = RealComparison(self._document.study, scan.id, model, real)
        return kept

    def _at_stage(self, movement: Movement) -> Movement:
        detailed = self.stage in (Stage.RESULT, Stage.DETAIL)
        return movement if detailed else Movement(movement.motion * self.stage.deformed)

    def _choose_real(self, real: ScanInfo | None) -> None:
        if real != self.real_scan:
            self.real_scan = real
            self.real.set_scan(None)
            self.real.set_caption(f"Real: {real.name}" if real else "")
            self.real.set_placeholder(f"Aligning {real.name}…" if real else "")
        self._arrange()

    def _arrange(self) -> None:
        shown = self.real_view if self.real_scan and self.stage == Stage.RESULT else RealView.HIDDEN
        self.real.setVisible(shown == RealView.BESIDE)
        self.target.wipe_to(self.real if shown == RealView.WIPE and self.real.scan else None)
        sources = not self._session.options.neutralising
        for view in (self.neutral, self.expressive):
            view.setVisible(sources)
        for column, stretch in enumerate((sources, 2, 2 * (shown == RealView.BESIDE))):
            self._grid.setColumnStretch(column, stretch)

    def _scalars(self, model: DeformableModel, movement: Movement, frame: Frame) -> ScalarMap | None:
        if self.stage == Stage.DETAIL:
            added = frame.vertices - model.frame(Movement(movement.motion), teeth=False).vertices
            return ScalarMap(_lengths(added), (0, 2), "Added by the detail (mm)", "YlOrRd")
        own_colours = self.colouring not in (Colouring.DISPLACEMENT, Colouring.STRETCH)
        if (own_colours and self.stage != Stage.SPLINE) or Stage.ALIGN <= self.stage <= Stage.TRANSFER:
            return None
        frame = frame if self.stage.deformed else model.frame(Movement(movement.motion), teeth=False)
        if self.colouring == Colouring.STRETCH:
            return ScalarMap(model.strain(frame)[0], (-60, 60), "Change of area (%)", "RdBu_r")
        # The scale is that of the expression's mean, so that colours mean the same while a slider moves.
        usual = _lengths(model.movement(Blend(self._blend.expression)).motion).max()
        limits = (0, 2 * max(1, np.ceil(usual / 2)))
        return ScalarMap(_lengths(frame.vertices - model.mesh.vertices), limits, "Displacement (mm)")

    def _take_pair(self, pair: SourcePair) -> None:
        self._pair = pair
        name = pair.motion.subject if pair.motion.scans else f"{pair.motion.subject} (stand-in)"
        self.neutral.set_scan(pair.neutral)
        self.neutral.set_caption(f"{name}, neutral")
        self.expressive.set_scan(pair.expressive)
        self.expressive.set_caption(f"{name}, {pair.motion.expression}")
        show_interior(self.expressive, pair.interior)
        mark_sources(self.stage, pair, self.neutral, self.expressive)

    def _pair_failed(self, error: Exception) -> None:
        self._pair = None
        for view in (self.neutral, self.expressive):
            view.set_scan(None)
            view.clear_overlays()
            view.set_placeholder(str(error))
        if not isinstance(error, FaceLabError):
            self._document.failed.emit(error)

    def _measure(self) -> None:
        target, model = self._session.target, self._session.model
        if target and model and target.scan.id in self._document.project:
            work = partial(self._measurements, model, target.scan, self._blend, self.real_scan)
            self._document.tasks.run(work, self._take_measurements, key=(self, "measure"))

    def _measurements(
        self, model: DeformableModel, scan: ScanInfo, blend: Blend, real: ScanInfo | None, progress: Progress
    ) -> _Measurements:
        frame = model.frame(self._at_stage(model.movement(blend)), teeth=self.teeth, unfold=True)
        found = _Measurements(frame, frame.vertices[model.mesh.faces[model.strain(frame)[1]]])
        if real is None:
            return found
        try:
            comparison = self.compare(model, scan, real)
            progress("", 0, 0)
            alignment = comparison.align(blend)
        except FaceLabError as error:
            return replace(found, remark=str(error))
        display = replace(load_display(self._document, real.id), frame=model.target.frame @ alignment.pose.inverse())
        distances = comparison.distances(alignment, frame.vertices) if self.colouring == Colouring.REAL else None
        return replace(found, remark=comparison.describe(alignment), real=display, distances=distances)

    def _take_measurements(self, found: _Measurements) -> None:
        show_frame(self.target, found.frame)
        if len(found.folds):
            outlines = list(found.folds[:_MOST_FOLDS_DRAWN, [0, 1, 2, 0]])
            self.target.set_overlay("folds", Lines(outlines, theme.VERMILION, 2, on_top=True))
        self.real.set_scan(found.real)
        self.real.set_placeholder(found.remark)
        self._arrange()
        remark = found.remark
        if self.colouring == Colouring.REAL and self.stage in (Stage.RESULT, Stage.APPLY):
            distances, title = found.distances, "Real scan in front (mm)"
            self.target.set_scalars(None if distances is None else ScalarMap(distances, (-4, 4), title, "RdBu_r"))
            remark = remark or f"The project has no other scan of this subject labelled {self._blend.expression}."
        self.measured.emit(len(found.folds), remark)


def _lengths(shifts: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", shifts, shifts))

"""The three linked views: a control subject at rest and with the expression, and the target wearing it."""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import numpy as np
from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.expression.blend import Blend
from facelab.core.expression.group import Motion
from facelab.core.expression.synthesis import strain
from facelab.core.geometry.deviation import Ruler
from facelab.core.matching.protocol import Face
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.workflows.expression.synthesis import distances_to_real, real_scan
from facelab.gui import theme
from facelab.gui.expressions.preview import darken_mouth, wear
from facelab.gui.expressions.sources import SourcePair, load_pair
from facelab.gui.expressions.stages import Stage, mark_sources, mark_target
from facelab.gui.expressions.studio import Studio, Wearer
from facelab.gui.view.overlays import Lines, ScalarMap, Shading
from facelab.gui.view.scan_view import ScanView

_PAUSE_MS = 120  # measuring waits for a pause, so that it never slows a slider
_MOST_FOLDS_DRAWN = 2000


class Colouring(StrEnum):
    TEXTURE = "Texture"
    PLAIN = "Plain"
    DISPLACEMENT = "Displacement"
    STRETCH = "Stretch"
    REAL = "Distance to the real scan"


@dataclass(frozen=True, eq=False)
class _Real:
    """A real scan of the expression, and the neutral scan's mean distance from it."""

    key: object
    face: Face
    ruler: Ruler
    from_neutral: float


class Faces(QWidget):
    measured = Signal(int, str)  # the number of folded triangles, and how the face compares with a real scan

    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self._studio, self._document = studio, studio.document
        self.stage, self.colouring, self.shows_folds = Stage.RESULT, Colouring.TEXTURE, True
        self.motion: np.ndarray | None = None  # of the target's points, as last drawn
        self._expression = ""
        self._pair: SourcePair | None = None
        self._wanted: Motion | None = None
        self._real: _Real | None = None
        self.neutral, self.expressive, self.target = ScanView(), ScanView(), ScanView()
        self.target.link(self.neutral, self.expressive)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.neutral, 0, 0)
        layout.addWidget(self.expressive, 1, 0)
        layout.addWidget(self.target, 0, 1, 2, 1)
        layout.setColumnStretch(0, 1)
        layout.setColumnStretch(1, 2)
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
        wearer, mixer, view = self._studio.wearer, self._studio.mixer, self.target
        self._document.tasks.cancel((self, "measure"))
        view.set_placeholder(self._studio.notice)
        if view.scan is not (display := wearer.display if wearer else None):
            view.set_scan(display)
            view.clear_overlays()
        self.motion = None
        if wearer is None or mixer is None:
            return
        self.motion, self._expression, synthesizer = mixer.motion(blend), blend.expression, wearer.synthesizer
        vertices = wear(view, synthesizer, self.motion * self.stage.deformed)
        mark_target(self.stage, view, synthesizer.target, self.motion, self._studio.boundary, self._studio.split)
        view.set_caption(f"{wearer.scan.name} wearing {blend.expression}" if self.stage.deformed else wearer.scan.name)
        view.set_overlay("folds", None)
        for each in (self.neutral, self.expressive, view):
            if each.shading != (shading := Shading.PLAIN if self.colouring == Colouring.PLAIN else Shading.TEXTURE):
                each.set_shading(shading)
        if self.colouring != Colouring.REAL or not self.stage.deformed:
            view.set_scalars(self._scalars(wearer, self.motion, vertices if self.stage.deformed else None))
        self.pause.start()

    def _scalars(self, wearer: Wearer, motion: np.ndarray, vertices: np.ndarray | None) -> ScalarMap | None:
        own_colours = self.colouring not in (Colouring.DISPLACEMENT, Colouring.STRETCH)
        if (own_colours and self.stage != Stage.SPLINE) or Stage.ALIGN <= self.stage <= Stage.TRANSFER:
            return None
        mesh = wearer.synthesizer.mesh
        vertices = wearer.synthesizer.vertices(motion) if vertices is None else vertices
        if self.colouring == Colouring.STRETCH:
            return ScalarMap(strain(mesh, vertices)[0], (-60, 60), "Change of area (%)", "RdBu_r")
        shifts = vertices - mesh.vertices
        # The scale is that of the expression's mean, so that colours mean the same while a slider moves.
        assert self._studio.mixer is not None
        usual = np.linalg.norm(self._studio.mixer.motion(Blend(self._expression)), axis=1).max()
        limits = (0, 2 * max(1, np.ceil(usual / 2)))
        return ScalarMap(np.sqrt(np.einsum("ij,ij->i", shifts, shifts)), limits, "Displacement (mm)")

    def _take_pair(self, pair: SourcePair) -> None:
        self._pair = pair
        name = pair.motion.subject if pair.motion.scans else f"{pair.motion.subject} (stand-in)"
        self.neutral.set_scan(pair.neutral)
        self.neutral.set_caption(f"{name}, neutral")
        self.expressive.set_scan(pair.expressive)
        self.expressive.set_caption(f"{name}, {pair.motion.expression}")
        darken_mouth(self.expressive, pair.cavity)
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
        wearer, project = self._studio.wearer, self._document.project
        if wearer is not None and self.motion is not None and wearer.scan.id in project:
            real = real_scan(self._document.study, wearer.scan.id, self._expression)
            work = partial(self._measurements, wearer, self.motion, real if self.colouring == Colouring.REAL else None)
            self._document.tasks.run(work, lambda found: self._take_measurements(*found), key=(self, "measure"))

    def _measurements(
        self, wearer: Wearer, motion: np.ndarray, real: ScanInfo | None, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray | None, str]:
        """The corners (k, 3, 3) of the folded triangles; the distances to the real scan, and a sentence on them."""
        mesh, vertices = wearer.synthesizer.mesh, wearer.synthesizer.vertices(motion)
        folds = vertices[mesh.faces[strain(mesh, vertices)[1]]]
        if real is None:
            return folds, None, ""
        try:
            if self._real is None or self._real.key != (wearer, real):
                scan = self._document.study.scan(real.id)
                face = scan.face()
                ruler = Ruler(scan.locator, face.frame)
                self._real = _Real(
                    (wearer, real), face, ruler, distances_to_real(mesh, wearer.landmarks, face, ruler)[1]
                )
            progress("", 0, 0)
            known = self._real
            distances, mean = distances_to_real(mesh.with_vertices(vertices), wearer.landmarks, known.face, known.ruler)
        except FaceLabError as error:
            return folds, None, f"{real.name}: {error}"
        return (
            folds,
            distances,
            f"{mean:.2f} mm from {real.name} on average; the neutral scan is {known.from_neutral:.2f} mm from it.",
        )

    def _take_measurements(self, folds: np.ndarray, distances: np.ndarray | None, comparison: str) -> None:
        if self.stage.deformed and self.shows_folds and len(folds):
            outlines = list(folds[:_MOST_FOLDS_DRAWN, [0, 1, 2, 0]])
            self.target.set_overlay("folds", Lines(outlines, theme.VERMILION, 2, on_top=True))
        if self.colouring == Colouring.REAL and self.stage.deformed:
            title = "Real scan in front (mm)"
            self.target.set_scalars(None if distances is None else ScalarMap(distances, (-4, 4), title, "RdBu_r"))
            comparison = comparison or f"The project has no other scan of this subject labelled {self._expression}."
        self.measured.emit(len(folds), comparison)

"""3D views of signed values on a face."""

from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QObject, QSignalBlocker, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QSlider

from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.study.study import Study
from facelab.core.workflows.morphometry.analysis import write_face
from facelab.core.workflows.morphometry.drawings import SIGNED_COLOURS
from facelab.core.workflows.morphometry.sample import SURFACE, Sample
from facelab.gui import theme
from facelab.gui.shape.page import MESH, ResultPage, Writer
from facelab.gui.view.display import DisplayScan, prepare_scan
from facelab.gui.view.overlays import Markers, ScalarMap
from facelab.gui.view.scan_view import ScanView


def prepare_face(mesh: Mesh) -> DisplayScan:
    """A mesh in a face frame, ready to be drawn and pointed at. Call it off the GUI thread."""
    face = prepare_scan(mesh, frame=Transform())
    _ = face.locator
    return face


def signed_colours(values: np.ndarray, limit: float, title: str = "mm") -> ScalarMap:
    return ScalarMap(values, (-limit, limit), title, SIGNED_COLOURS)


class PointerValue(QObject):
    """Writes the value under the pointer beside it. `values` has one for each vertex of the view's scan."""

    def __init__(self, view: ScanView, unit: str = "mm") -> None:
        super().__init__(view)
        self.values: np.ndarray | None = None
        self._view, self._unit = view, unit
        view.setMouseTracking(True)
        view.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.MouseMove, QEvent.Type.Leave):
            hovers = isinstance(event, QMouseEvent) and not event.buttons()
            self._view.set_overlay("pointer", self._marker(event) if hovers else None)  # type: ignore[arg-type]
        return False

    def _marker(self, event: QMouseEvent) -> Markers | None:
        scan = self._view.scan
        if (
            scan is None
            or self.values is None
            or (hit := scan.locator.cast(*self._view.ray(event.position()))).faces[0] < 0
        ):
            return None
        value = hit.barycentric[0] @ self.values[scan.mesh.faces[hit.faces[0]]]
        return Markers(
            hit.points, theme.YELLOW, 2.5, [f"{value:+z.2f} {self._unit}" if np.isfinite(value) else "no data"]
        )


class MorphView(ScanView):
    """A sample's mean face, moved as its points are."""

    def __init__(self) -> None:
        super().__init__()
        self._face: Mesh | None = None

    def morph(self, sample: Sample, moves: np.ndarray) -> None:
        """By (k, 3) moves of the sample's points."""
        self._face = sample.morphed(moves)
        self.move_vertices(self._face.vertices)
        points = None if sample.on == SURFACE else Markers(sample.components.mean + moves, theme.ORANGE, 3)
        self.set_overlay("points", points)

    def offer_export(self, page: ResultPage) -> None:
        page.add_export("The face as it is morphed…", "morph.ply", MESH, partial(self._writer, page.study))

    def _writer(self, study: Study) -> Writer:
        assert self._face is not None
        return partial(write_face, study, self._face)


class MorphSlider(QSlider):
    """It moves in hundredths."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setPageStep(100)
        self.setSingleStep(10)

    @property
    def amount(self) -> float:
        return self.value() / 100

    def set_span(self, low: float, high: float) -> None:
        with QSignalBlocker(self):
            self.setRange(round(100 * low), round(100 * high))

    def set_quietly(self, amount: float) -> None:
        with QSignalBlocker(self):
            self.setValue(round(100 * amount))

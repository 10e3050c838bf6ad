"""Says which point is next, what it means, and where it sits on an average face."""

from dataclasses import replace
from functools import cache

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.derived import propose_helpers
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.simulation.face import make_face
from facelab.gui import theme
from facelab.gui.annotate.looks import definition_of
from facelab.gui.annotate.session import Session
from facelab.gui.view.camera import Camera
from facelab.gui.view.display import DisplayScan, prepare_scan
from facelab.gui.view.overlays import Markers
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import label


@cache
def _reference_face() -> tuple[DisplayScan, LandmarkSet]:
    mesh, appearance, landmarks = make_face(spacing=2.0)
    surface = GeodesicSurface(mesh)
    display = prepare_scan(mesh, appearance, Transform(), surface.locator)
    return display, landmarks.updated(propose_helpers(surface, landmarks))


class Guide(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._landmarks = LandmarkSet()
        self._framing: tuple[str, bool] | None = None
        self.picture = ScanView()
        self.picture.setFixedSize(124, 146)
        self.picture.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.name, self.text = label(kind="heading", wrap=True), label(kind="muted", wrap=True)
        words = QVBoxLayout()
        words.addWidget(self.name)
        words.addWidget(self.text, 1)
        self.file_label = label(kind="muted")
        self.file_label.setToolTip("What the point is called in files and messages")
        words.addWidget(self.file_label)
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.picture, alignment=Qt.AlignmentFlag.AlignTop)
        layout.addLayout(words, 1)
        self.setFixedHeight(10 * self.fontMetrics().height() + 6)  # so that the list below never jumps
        session.selected.connect(self._show)
        session.document.tasks.run(lambda progress: _reference_face(), self._take)
        self._show()

    def _take(self, reference: tuple[DisplayScan, LandmarkSet]) -> None:
        self._landmarks = reference[1]
        self.picture.set_scan(reference[0])
        self._show()

    def _show(self) -> None:
        session = self._session
        self.file_label.setText(session.current or "")
        if session.current is None:
            self.name.setText(f"{session.scheme.name} scheme")
            self.text.setText(session.scheme.description)
            self._frame("front", close=True)
            self.picture.set_overlay("point", Markers(self._places(session.scheme.labels), theme.YELLOW, 1.8))
            return
        definition = definition_of(session.current, session.scheme)
        self.name.setText(definition.name)
        self.text.setText(definition.text + ("" if definition.view == "front" else " V turns to it."))
        place = self._places((session.current,))
        self._frame(definition.view, close=not (np.abs(place[0, :2]) > (50, 75)).any())
        self.picture.set_overlay("point", Markers(place, theme.YELLOW, 4))

    def _frame(self, viewpoint: str, close: bool) -> None:
        if (viewpoint, close) != self._framing:
            self._framing = viewpoint, close
            camera = (
                replace(Camera(), radius=66) if close else replace(Camera(), target=np.array([0, 0, -60]), radius=98)
            )
            self.picture.set_camera(camera.facing(viewpoint))

    def _places(self, labels: tuple[str, ...]) -> np.ndarray:
        places, reference = self._landmarks.positions(labels), self._session.scheme.reference
        for index, name in enumerate(labels):
            if self.picture.scan and name in reference and not self._landmarks.placed(name):
                places[index] = self.picture.scan.locator.closest(reference[name]).points[0]
        return places

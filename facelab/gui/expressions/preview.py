"""A view of the current scan with the chosen expression, which follows each landmark edit."""

from functools import partial

from PySide6.QtCore import QSettings, Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QSplitter, QVBoxLayout, QWidget

from facelab.core.expression.blend import Blend
from facelab.core.expression.interior import Interior
from facelab.core.workflows.expression.model import Frame
from facelab.gui.document import Document
from facelab.gui.expressions.session import ExpressionSession
from facelab.gui.view.camera import Camera
from facelab.gui.view.overlays import Surface
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import label, row, tooltip

_CLOSE_UP = Camera(radius=76).panned(0, -8, (152, 152))
_LARGE = "annotate/Large preview"


def show_interior(view: ScanView, interior: Interior | None) -> None:
    view.set_overlay("mouth", Surface(interior.mesh, colours=interior.colours) if interior else None)
    view.disclosure = "The teeth, gums and tongue are invented." if interior and interior.teeth else ""


def show_frame(view: ScanView, frame: Frame) -> None:
    view.move_vertices(frame.vertices, frame.eyes)
    show_interior(view, frame.interior)


class ExpressionPreview(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.session = ExpressionSession(document, self, detecting=False)
        self.view, self.expression = ScanView(), QComboBox()
        self.expression.setMinimumWidth(110)
        self.view.setMinimumHeight(150)
        self.view.set_camera(_CLOSE_UP)
        self.large = QCheckBox("Large")
        self.large.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.large.setToolTip(tooltip("Beside the main view, as large as that and turning with it"))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(row(label("Preview", "muted"), self.expression, None, self.large))
        layout.addWidget(self.view, 1)
        self.expression.textActivated.connect(self._choose)
        self.session.group_changed.connect(self._show)
        self.session.model_changed.connect(self._show)

    def enlarge_beside(self, main: ScanView, beside: QHBoxLayout, home: QSplitter) -> None:
        """Lets its check box move it from `home` to the layout that holds the `main` view, and back."""

        def place(large: bool) -> None:
            QSettings().setValue(_LARGE, large)
            hidden = self.isHidden()
            if large:
                beside.addWidget(self, 1)
            else:
                home.addWidget(self)
            self.view.set_camera(main.camera if large else _CLOSE_UP)
            self.setHidden(hidden)

        def follow(view: ScanView, camera: Camera) -> None:
            if self.large.isChecked():
                view.set_camera(camera)

        main.camera_changed.connect(partial(follow, self.view))
        self.view.camera_changed.connect(partial(follow, main))
        self.large.toggled.connect(place)
        self.large.setChecked(bool(QSettings().value(_LARGE, False, bool)))

    def showEvent(self, event: QShowEvent) -> None:
        self.session.set_active(True)
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        self.session.set_active(False)

    def _choose(self, expression: str) -> None:
        self.session.choose(expression)
        self._show()

    def _show(self) -> None:
        session = self.session
        if session.controls:
            self.expression.clear()
            self.expression.addItems(session.controls.group.expressions)
            self.expression.setCurrentText(session.expression)
            self.expression.setToolTip(tooltip(f"The mean expression of {session.controls.group.description}"))
        self.view.set_placeholder(session.notice)
        self.view.set_scan(session.target.display if session.target and session.model else None)
        self.view.clear_overlays()
        frame = session.model and session.model.frame(session.model.movement(Blend(session.expression)))
        self.view.set_caption("Invented teeth" if frame and frame.interior and frame.interior.teeth else "")
        if frame:
            show_frame(self.view, frame)

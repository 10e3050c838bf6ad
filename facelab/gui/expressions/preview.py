"""A small view of the current scan wearing the chosen expression, which follows each landmark edit."""

import numpy as np
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QVBoxLayout, QWidget

from facelab.core.expression.blend import Blend
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.geometry.mesh import Mesh
from facelab.gui.document import Document
from facelab.gui.expressions.studio import Studio
from facelab.gui.view.overlays import Surface
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import label, row, tooltip


def darken_mouth(view: ScanView, cavity: Mesh | None) -> None:
    view.set_overlay("mouth", Surface(cavity, "#2b1214") if cavity else None)


def wear(view: ScanView, synthesizer: Synthesizer, motion: np.ndarray) -> np.ndarray:
    """Deforms a view of the synthesizer's mesh, with darkness behind parted lips. Gives the vertices."""
    vertices = synthesizer.vertices(motion)
    view.move_vertices(vertices)
    darken_mouth(view, synthesizer.cavity(motion))
    return vertices


class ExpressionPreview(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.studio = Studio(document, self, detecting=False)
        self.view, self.expression = ScanView(), QComboBox()
        self.expression.setMinimumWidth(130)
        self.view.setMinimumHeight(150)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(row(label("Expression preview", "muted"), None, self.expression))
        layout.addWidget(self.view, 1)
        self.expression.textActivated.connect(self._choose)
        self.studio.group_changed.connect(self._show)
        self.studio.wearer_changed.connect(self._show)

    def showEvent(self, event: QShowEvent) -> None:
        self.studio.set_active(True)
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        self.studio.set_active(False)

    def _choose(self, expression: str) -> None:
        self.studio.choose(expression)
        self._show()

    def _show(self) -> None:
        studio = self.studio
        if studio.controls:
            self.expression.clear()
            self.expression.addItems(studio.controls.group.expressions)
            self.expression.setCurrentText(studio.expression)
            self.expression.setToolTip(tooltip(f"The mean expression of {studio.controls.group.description}"))
        self.view.set_placeholder(studio.notice)
        self.view.set_scan(studio.wearer.display if studio.wearer else None)
        self.view.clear_overlays()
        if studio.wearer and studio.mixer:
            wear(self.view, studio.wearer.synthesizer, studio.mixer.motion(Blend(studio.expression)))

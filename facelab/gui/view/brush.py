"""A round brush for painting on the scan in a 3D view."""

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, Qt, Signal
from PySide6.QtGui import QMouseEvent

from facelab.gui import theme
from facelab.gui.view.overlays import Lines
from facelab.gui.view.scan_view import ScanView

_RING = np.exp(1j * np.linspace(0, 2 * np.pi, 49)).view(float).reshape(-1, 2)


class Brush(QObject):
    """Dragging on the scan with the left button paints, and with Ctrl held erases.

    Dragging beside the scan or with another button still moves the view. The brush keeps no state but its settings:
    `painted` gives the (k, 3) centres of new dabs on the surface, each a ball of `radius` mm, and whether they erase.
    """

    painted = Signal(object, bool)
    stroke_ended = Signal()

    def __init__(self, view: ScanView, radius: float = 8.0) -> None:
        super().__init__(view)
        self.radius, self.erasing = radius, False
        self._view = view
        self._last: QPointF | None = None
        view.setMouseTracking(True)
        view.installEventFilter(self)

    def covers(self, centres: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(n,) whether each of (n, 3) points lies under one of the dabs."""
        covered = np.zeros(len(points), bool)
        for centre in centres:
            covered |= np.einsum("ij,ij->i", points - centre, points - centre) <= self.radius**2
        return covered

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self._view.set_overlay("brush", None)
        if not isinstance(event, QMouseEvent):
            return False
        left, point = event.button() == Qt.MouseButton.LeftButton, self._view.pick(event.position())
        self._show_ring(point)
        if event.type() == QEvent.Type.MouseButtonRelease:
            if ended := left and self._last is not None:
                self._last = None
                self.stroke_ended.emit()
            return ended
        if left and point is not None and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._last = event.position()
        if self._last is not None:
            self._paint(self._last, event)
        return self._last is not None

    def _paint(self, start: QPointF, event: QMouseEvent) -> None:
        """Dabs all the way from `start`, so that a quick stroke leaves no gaps."""
        self._last = end = event.position()
        pixels = self.radius / self._view.camera.mm_per_pixel((self._view.width(), self._view.height()))
        steps = 1 + int(2 * (end - start).manhattanLength() / pixels)
        picks = [self._view.pick(start + (end - start) * ((step + 1) / steps)) for step in range(steps)]
        if centres := [point for point in picks if point is not None]:
            reverse = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
            self.painted.emit(np.array(centres), self.erasing != reverse)

    def _show_ring(self, centre: np.ndarray | None) -> None:
        ring = None if centre is None else centre + self.radius * self._view.across(_RING)
        self._view.set_overlay("brush", None if ring is None else Lines([ring], theme.YELLOW, on_top=True))

"""A 3D view whose right part can show another view's scan, with a line between them that can be dragged."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen

from facelab.gui.view.camera import Camera
from facelab.gui.view.overlays import Drawn
from facelab.gui.view.painting import OUTLINE, Sheet, paint_note
from facelab.gui.view.scan_view import ScanView

_REACH = 12  # pixels from the line within which it can be grabbed


class WipeView(ScanView):
    """`share` is how much of its width shows its own scan."""

    def __init__(self) -> None:
        super().__init__()
        self.share = 0.5
        self._other: ScanView | None = None
        self._grabbed = False
        self.setMouseTracking(True)

    def wipe_to(self, other: ScanView | None) -> None:
        """`other` is a hidden view that is linked to this one; None ends the wipe."""
        self._other = other
        self.update()

    def snapshot(
        self, camera: Camera, size: tuple[int, int], scale: float, background: QColor, drawn: Sequence[Drawn]
    ) -> QImage:
        image = super().snapshot(camera, size, scale, background, drawn)
        if self._other:
            theirs, x = self._other.snapshot(camera, size, scale, background, ()), round(self.share * size[0])
            with QPainter(image) as painter:
                painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
                painter.drawImage(x, 0, theirs, x, 0)
                painter.fillRect(QRectF(x - scale / 2, 0, scale, size[1]), QColor("white"))
        return image

    def paint_scan(self, sheet: Sheet) -> None:
        super().paint_scan(sheet)
        if self._other:
            self._other.resize(self.size())
            sheet.painter.setClipRect(QRectF(self._x(), 0, self.width(), self.height()))
            sheet.painter.drawImage(0, 0, self._other.current_frame().image)
            sheet.painter.setClipping(False)

    def paint_tools(self, sheet: Sheet) -> None:
        if self._other:
            painter, x, bottom = sheet.painter, self._x(), self.height() - 90
            painter.setBrush(QColor("white"))
            for pen in (QPen(OUTLINE, 3), QPen(QColor("white"), 1.2)):
                painter.setPen(pen)
                painter.drawLine(QPointF(x, 0), QPointF(x, self.height()))
                painter.drawEllipse(QPointF(x, bottom), 7, 7)
            paint_note(painter, self._other.caption, QPointF(x + _REACH, bottom - 12))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grabbed = event.button() == Qt.MouseButton.LeftButton and self._on_line(event)
        if not self._grabbed:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._grabbed and event.buttons():
            self.share = min(max(event.position().x() / self.width(), 0.01), 0.99)
            self.update()
        else:
            self.setCursor(Qt.CursorShape.SplitHCursor if self._on_line(event) else Qt.CursorShape.ArrowCursor)
            super().mouseMoveEvent(event)

    def _x(self) -> float:
        return self.share * self.width()

    def _on_line(self, event: QMouseEvent) -> bool:
        return self._other is not None and abs(event.position().x() - self._x()) <= _REACH

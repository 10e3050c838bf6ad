"""A corner of the view that shows the skin under the pointer, enlarged."""

from PySide6.QtCore import QLineF, QObject, QPoint, QPointF, QRect, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from facelab.gui.view.canvas import Frame
from facelab.gui.view.painting import OUTLINE, Sheet, paint_overlays
from facelab.gui.view.scan_view import SLOW_FRAME, ScanView

ZOOM = 4
SIDE = 200  # pixels


class Magnifier(QObject):
    """It enlarges the last frame, which is instant, and renders that spot afresh once the pointer rests."""

    def __init__(self, view: ScanView) -> None:
        super().__init__(view)
        self._view = view
        self.enabled = False
        self._spot: QPointF | None = None
        self._frame: Frame | None = None
        self._sharp: tuple[QRect, QImage] | None = None
        self._resting = QTimer(self, singleShot=True, interval=120)
        self._resting.timeout.connect(self._sharpen)

    def set_enabled(self, enabled: bool) -> None:
        self.enabled = enabled
        self._view.update()

    def follow(self, spot: QPointF | None) -> None:
        self._spot = spot
        if self.enabled:
            self._view.update()

    def paint(self, sheet: Sheet) -> None:
        if not self.enabled or self._spot is None:
            return
        if sheet.frame is not self._frame:
            self._frame, self._sharp = sheet.frame, None
        if self._sharp is None or not self._sharp[0].contains(self._around(SIDE // ZOOM // 2)):
            self._resting.start()
        lens = QRectF(sheet.size[0] - SIDE - 8, 8, SIDE, SIDE)
        if lens.adjusted(-20, -20, 20, 20).contains(self._spot):
            lens.moveLeft(8)
        painter = sheet.painter
        painter.save()
        painter.setClipRect(lens)
        painter.fillRect(lens, OUTLINE)
        painter.translate(lens.center() - self._spot * ZOOM)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        size = (sheet.size[0] * ZOOM, sheet.size[1] * ZOOM)
        painter.drawImage(QRectF(0, 0, *size), sheet.frame.image)
        if self._sharp:
            region, image = self._sharp
            painter.drawImage(QRect(region.topLeft() * ZOOM, region.size() * ZOOM), image)
        paint_overlays(Sheet(painter, sheet.frame, size), self._view.drawn, with_labels=False)
        painter.restore()
        painter.setBrush(Qt.BrushStyle.NoBrush)
        arms = [QPointF(*arm) for arm in ((1, 0), (-1, 0), (0, 1), (0, -1))]
        for pen in (QPen(OUTLINE, 3), QPen(QColor("white"), 1)):
            painter.setPen(pen)
            painter.drawRect(lens)
            painter.drawLines([QLineF(lens.center() + arm * 7, lens.center() + arm * 20) for arm in arms])

    def _around(self, reach: int) -> QRect:
        assert self._spot is not None
        return QRect(self._spot.toPoint() - QPoint(reach, reach), self._spot.toPoint() + QPoint(reach, reach))

    def _sharpen(self) -> None:
        if self._spot is not None and self._view.scan and self._view.frame_seconds < SLOW_FRAME:
            region = self._around(SIDE // ZOOM * 3 // 2)
            self._sharp = region, self._view.enlarged(region, round(ZOOM * self._view.devicePixelRatioF()))
            self._view.update()

"""A view in which a drag chooses vertices, with a lasso or a brush."""

from enum import StrEnum

import numpy as np
from matplotlib.path import Path
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPen, QPolygonF
from scipy.spatial import KDTree

from facelab.gui import theme
from facelab.gui.view.painting import Sheet
from facelab.gui.view.scan_view import ScanView


class Tool(StrEnum):
    LASSO = "Lasso"  # all inside the outline, however far back
    BRUSH = "Brush"  # only what can be seen under the stroke


class SelectingView(ScanView):
    """The left button draws; the right one turns, as in any view."""

    chosen = Signal(object)  # a mask of the shown mesh's vertices

    def __init__(self) -> None:
        super().__init__()
        self.tool, self.brush_radius = Tool.LASSO, 24  # pixels
        self._stroke: list[QPointF] = []
        self.setCursor(Qt.CursorShape.CrossCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and not event.modifiers() and self.scan:
            self._stroke = [event.position()]
            self.update()
        else:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._stroke:
            self._stroke.append(event.position())
            self.update()
        else:
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        stroke, self._stroke = np.array([(point.x(), point.y()) for point in self._stroke]), []
        self.update()
        if self.scan and len(stroke) >= (3 if self.tool == Tool.LASSO else 1):
            self.chosen.emit(self._under(stroke, self.scan.mesh.vertices))

    def paint_tools(self, sheet: Sheet) -> None:
        if not self._stroke:
            return
        painter, tint = sheet.painter, QColor(theme.ORANGE)
        tint.setAlphaF(0.35)
        if self.tool == Tool.LASSO:
            painter.setPen(QPen(QColor(theme.ORANGE), 1.5))
            painter.setBrush(tint)
            painter.drawPolygon(QPolygonF(self._stroke))
        else:
            ends = Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin
            painter.setPen(QPen(tint, 2 * self.brush_radius, *ends))
            painter.drawPolyline(QPolygonF([self._stroke[0] + QPointF(0.1, 0), *self._stroke]))

    def _under(self, stroke: np.ndarray, vertices: np.ndarray) -> np.ndarray:
        places, reach = self.project(vertices), self.brush_radius * (self.tool == Tool.BRUSH)
        chosen = ((places >= stroke.min(0) - reach) & (places <= stroke.max(0) + reach)).all(1)
        if self.tool == Tool.LASSO:
            chosen[chosen] = Path(stroke).contains_points(places[chosen])
        else:
            filled = np.linspace(stroke, np.vstack([stroke[1:], stroke[-1:]]), 16).reshape(-1, 2)  # for a quick hand
            chosen[chosen] = KDTree(filled).query(places[chosen], distance_upper_bound=reach)[0] <= reach
            chosen[chosen] = self.shows(vertices[chosen])
        return chosen

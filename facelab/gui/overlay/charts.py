"""The charts beside the overlays. Painted directly, so that they follow a slider."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from facelab.gui import theme
from facelab.gui.view.overlays import ScalarMap
from facelab.gui.widgets import tooltip

_BINS = 31
_GRID_STEP = 10  # mm
_BAR_LINES = 6


class _Chart(QWidget):
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.colours().base))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.paint(painter, self.fontMetrics().height())

    def paint(self, painter: QPainter, line: int) -> None:
        """`line` is the height of a line of text."""
        raise NotImplementedError


class Histogram(_Chart):
    """How much of the face lies at each distance, in the map's colours. The end bars also hold all that lies beyond."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(104)
        self.shares = np.zeros(0)
        self._scale: ScalarMap | None = None

    def show_map(self, scale: ScalarMap, areas: np.ndarray) -> None:
        known = np.isfinite(scale.values)
        counts, _ = np.histogram(scale.values[known].clip(*scale.limits), _BINS, scale.limits, weights=areas[known])
        self.shares, self._scale = counts / max(counts.sum(), 1e-30), scale
        self.update()

    def paint(self, painter: QPainter, line: int) -> None:
        if self._scale is None or not self.shares.any():
            return
        plot = QRectF(self.rect()).adjusted(8, 8, -8, -line - 4)
        width = plot.width() / _BINS
        painter.setPen(QPen(QColor(theme.colours().muted), 0.4))
        for number, share in enumerate(self.shares):
            height = plot.height() * share / self.shares.max()
            painter.setBrush(QColor(*self._scale.ramp[int((number + 0.5) / _BINS * len(self._scale.ramp))].tolist()))
            painter.drawRect(QRectF(plot.left() + number * width, plot.bottom() - height, width, height))
        low, high = self._scale.limits
        axis, align = QRectF(plot.left(), plot.bottom() + 2, plot.width(), line), Qt.AlignmentFlag
        for text, side in (
            (f"{low:g}", align.AlignLeft),
            ("0", align.AlignHCenter),
            (f"+{high:g} mm", align.AlignRight),
        ):
            painter.drawText(axis, side, text)


class Bars(_Chart):
    """Signed values under a title: a named row each or, if they are too many for that, a column each."""

    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.values: Mapping[str, float] = {}
        self._reach = 1.0

    def show_values(self, title: str, values: Mapping[str, float], reach: float) -> None:
        """A value of `reach` takes all the room, so that two charts can share a scale."""
        self.title, self.values, self._reach = title, values, reach or 1.0
        self.setFixedHeight((min(len(values), _BAR_LINES) + 1) * self.fontMetrics().height() + 10)
        self.setToolTip(tooltip("\n".join(f"{name}: {value:+z.3g}" for name, value in values.items())))
        self.update()

    def paint(self, painter: QPainter, line: int) -> None:
        area, align = QRectF(self.rect()).adjusted(8, 4, -8, -6), Qt.AlignmentFlag
        painter.setPen(QColor(theme.colours().muted))
        painter.drawText(area, align.AlignLeft, self.title)
        area.setTop(area.top() + line)
        painter.setPen(QColor(theme.colours().text))
        decimals = max(0, 2 - int(np.floor(np.log10(self._reach))))  # three digits of the largest, in one column
        for place, (name, value) in enumerate(self.values.items()):
            share = value / self._reach
            if len(self.values) <= _BAR_LINES:
                cell = QRectF(area.left(), area.top() + place * line, 0.62 * area.width(), line)
                painter.drawText(cell, align.AlignLeft, name)
                painter.drawText(cell, align.AlignRight, f"{value:z.{decimals}f}")
                half = (area.right() - cell.right()) / 2 - 4
                bar = QRectF(area.right() - half, cell.top() + 3, share * half, line - 6)
            else:
                width = area.width() / len(self.values)
                bar = QRectF(area.left() + place * width, area.center().y(), 0.75 * width, -share * area.height() / 2)
            painter.fillRect(bar.normalized(), QColor(theme.SKY if value > 0 else theme.VERMILION))


@dataclass(frozen=True, eq=False)
class Curve:
    """`segments` (k, 2, 2) are mm to the right and up."""

    name: str
    colour: str
    segments: np.ndarray


class SectionChart(_Chart):
    """Curves at one scale in both directions, over a 10 mm grid."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumHeight(140)
        self.curves: Sequence[Curve] = ()
        self._area = QRectF(0, 0, 1, 1)

    def show_curves(self, curves: Sequence[Curve], area: QRectF) -> None:
        """`area`, in mm, is what must fit."""
        self.curves, self._area = curves, area
        self.update()

    def paint(self, painter: QPainter, line: int) -> None:
        scale = min(self.width() / self._area.width(), self.height() / self._area.height()) * np.array([1, -1])
        origin = np.array([self.width(), self.height()]) / 2 - scale * self._area.center().toTuple()
        step = _GRID_STEP * scale[0]
        if self.curves:
            painter.setPen(QPen(QColor(theme.colours().hover), 1))
            for x in np.arange(origin[0] % step, self.width(), step):
                painter.drawLine(QLineF(x, 0, x, self.height()))
            for y in np.arange(origin[1] % step, self.height(), step):
                painter.drawLine(QLineF(0, y, self.width(), y))
        for curve in self.curves:
            painter.setPen(QPen(QColor(curve.colour), 1.5, c=Qt.PenCapStyle.RoundCap))
            painter.drawLines([QLineF(*ends) for ends in (curve.segments * scale + origin).reshape(-1, 4).tolist()])
        for number, curve in enumerate(self.curves, start=1):
            painter.setPen(QPen(QColor(curve.colour), 3))
            painter.drawLine(QLineF(6, (number - 0.3) * line, 16, (number - 0.3) * line))
            painter.setPen(QColor(theme.colours().text))
            painter.drawText(QPointF(21, number * line), curve.name)

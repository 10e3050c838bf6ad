"""The scree plot and the scatter plot. They are painted directly, so that they follow the pointer."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from facelab.gui import theme

_ALIGN = Qt.AlignmentFlag
_REACH = 8  # pixels from a dot within which the pointer is on it
_SLACK = 4  # pixels that the pointer may stray in a click
_MOST_BARS = 15


class Scree(QWidget):
    """Each component's share of the variance. A click chooses it for across, and a right click for up."""

    chosen = Signal(int, int)  # the axis and the component

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(84)
        self.setToolTip("Each component's share of the variance. Click one to plot it across; right-click for up.")
        self.shares, self.axes = np.zeros(0), (0, 1)

    def bar(self, index: int) -> QRectF:
        line, width = self.fontMetrics().height(), (self.width() - 12) / _MOST_BARS
        height = (self.height() - 2 * line - 6) * self.shares[index] / self.shares[0]
        return QRectF(6 + index * width, self.height() - line - 2 - height, width - 3, height)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, line = theme.colours(), self.fontMetrics().height()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colours.base))
            painter.setPen(QColor(colours.muted))
            painter.drawText(self.rect().adjusted(0, 4, -8, 0), _ALIGN.AlignRight, "Variance, %")
            for index, share in enumerate(self.shares[:_MOST_BARS]):
                bar = self.bar(index)
                painter.fillRect(bar, QColor(colours.accent if index in self.axes else colours.border))
                for top, text in ((bar.top() - line, f"{100 * share:.0f}"), (bar.bottom(), str(index + 1))):
                    painter.drawText(QRectF(bar.left() - 4, top, bar.width() + 8, line), _ALIGN.AlignCenter, text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index = int((event.position().x() - 6) / (self.width() - 12) * _MOST_BARS)
        if index < min(len(self.shares), _MOST_BARS):
            self.chosen.emit(int(event.button() == Qt.MouseButton.RightButton), index)


class Scatter(QWidget):
    """Scans as dots, in standard deviations of two components, and a cross where the morph stands."""

    picked = Signal(int)  # a dot's index
    opened = Signal(int)
    dragged = Signal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(240, 160)
        self.setMouseTracking(True)
        self.points, self.cross = np.zeros((0, 2)), np.zeros(2)
        self.titles = "", ""
        self.names: Sequence[str] = ()
        self.colours: Sequence[str] = ()
        self.key: Sequence[tuple[str, str]] = ()  # texts and their colours
        self.chosen: int | None = None
        self._hovered: int | None = None
        self._pressed_at: QPointF | None = None

    @property
    def reach(self) -> float:
        """How many standard deviations fit on each side."""
        return max(3.0, 1.08 * np.abs(self.points).max(initial=0))

    def pixels(self, points: np.ndarray) -> np.ndarray:
        return np.array([self.width(), self.height()]) / 2 * (1 + points * (1, -1) / self.reach)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, line = theme.colours(), self.fontMetrics().height()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colours.base))
            for step in range(-int(self.reach), int(self.reach) + 1):
                x, y = self.pixels(np.full(2, step))
                painter.setPen(QColor(colours.hover if step else colours.border))
                painter.drawLines([QLineF(x, 0, x, self.height()), QLineF(0, y, self.width(), y)])
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            places, radius = self.pixels(self.points), 4.5 if len(self.points) < 200 else 2.8
            painter.setPen(QPen(QColor(colours.muted), 0.7))  # or the ends of a colour scale melt into the background
            for (x, y), colour in zip(places.tolist(), self.colours, strict=True):
                painter.setBrush(QColor(colour))
                painter.drawEllipse(QPointF(x, y), radius, radius)
            for number, (text, colour) in enumerate(self.key):
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(colour))
                painter.drawEllipse(QPointF(11, (number + 0.7) * line), 4, 4)
                painter.setPen(QColor(colours.text))
                painter.drawText(QPointF(20, (number + 1) * line), text[:24])
            painter.setPen(QColor(colours.muted))
            painter.drawText(QRectF(0, self.height() / 2, self.width() - 6, line), _ALIGN.AlignRight, self.titles[0])
            painter.drawText(QPointF(self.width() / 2 + 5, line), self.titles[1])
            painter.setPen(QPen(QColor(colours.text), 1.5))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            x, y = self.pixels(self.cross)
            painter.drawLines([QLineF(x - 8, y, x + 8, y), QLineF(x, y - 8, x, y + 8)])
            for index in {self.chosen, self._hovered}:
                if index is not None and index < len(places):
                    painter.drawEllipse(QPointF(*places[index]), radius + 3, radius + 3)
            hovered = self._hovered is not None and self._hovered < len(places)
            hint = self.names[self._hovered or 0] if hovered else "Drag to morph; click a dot. Squares are 1 SD."
            painter.setPen(QColor(colours.text if hovered else colours.muted))
            painter.drawText(QPointF(6, self.height() - 6), hint)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.position()
        if self._dot_at(event.position()) is None:
            self._drag(event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not event.buttons():
            self._hovered = self._dot_at(event.position())
            self.update()
        elif self._pressed_at is None or (event.position() - self._pressed_at).manhattanLength() > _SLACK:
            self._drag(event.position())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._pressed_at is not None and (index := self._dot_at(self._pressed_at)) is not None:
            self.picked.emit(index)
        self._pressed_at = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (index := self._dot_at(event.position())) is not None:
            self.opened.emit(index)

    def _drag(self, position: QPointF) -> None:
        self._pressed_at = self._hovered = None
        shares = np.clip([2 * position.x() / self.width() - 1, 1 - 2 * position.y() / self.height()], -1, 1)
        self.dragged.emit(*(shares * self.reach))

    def _dot_at(self, position: QPointF) -> int | None:
        distances = np.linalg.norm(self.pixels(self.points) - position.toTuple(), axis=1)
        return int(distances.argmin()) if distances.min(initial=np.inf) <= _REACH else None

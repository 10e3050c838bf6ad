"""A matplotlib drawing in the window. It is drawn off the GUI thread, in the theme's colours."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from facelab.core.evaluation.canvas import Canvas, Drawing
from facelab.gui import theme
from facelab.gui.tasks import Tasks

_PIXELS_PER_INCH = 100


class PlotView(QWidget):
    def __init__(self, tasks: Tasks) -> None:
        super().__init__()
        self.drawing: Drawing | None = None
        self.image = QImage()
        self._tasks = tasks
        self._drawn: tuple[Drawing, Canvas] | None = None
        self._after_resizing = QTimer(self, singleShot=True, interval=100)
        self._after_resizing.timeout.connect(self._draw)
        self.setMinimumSize(220, 130)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        theme.signals.changed.connect(self._draw)

    def set_drawing(self, drawing: Drawing | None) -> None:
        """`drawing(figure)` is called on a worker thread, so it must touch no widget."""
        self.drawing, self.image, self._drawn = drawing, QImage(), None
        self._tasks.cancel(self)
        self.update()
        self._draw()

    def showEvent(self, event: QShowEvent) -> None:
        self._draw()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._after_resizing.start()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.colours().base))
            painter.drawImage(self.rect(), self.image)

    def _draw(self) -> None:
        drawing, colours = self.drawing, theme.colours()
        inches = self.width() / _PIXELS_PER_INCH, self.height() / _PIXELS_PER_INCH
        canvas = Canvas(*inches, _PIXELS_PER_INCH * self.devicePixelRatioF(), colours.text, colours.base)
        if drawing is not None and self.isVisible() and (drawing, canvas) != self._drawn:
            self._drawn = drawing, canvas
            self._tasks.run(lambda _: QImage.fromData(canvas.render(drawing, "png")), self._show, key=self)

    def _show(self, image: QImage) -> None:
        self.image = image
        self.update()

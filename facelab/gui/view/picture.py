"""Lays 3D views out as one picture for print: a grid of views, with a colour bar and a caption under it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QPainter, QPen

from facelab.core.errors import FaceLabError
from facelab.core.landmarks.abbreviations import abbreviation
from facelab.core.landmarks.schemes import Scheme
from facelab.gui import theme
from facelab.gui.view.camera import Camera
from facelab.gui.view.overlays import Drawn, Lines, Markers, ScalarMap
from facelab.gui.view.painting import paint_colour_bar, paint_note
from facelab.gui.view.scan_view import ScanView

LARGEST_PICTURE = 16_384  # pixels a side
_WIDEST_LAYOUT = 1000  # screen pixels; laid out any wider, a sheet's text would be too small in print
_BAR_WIDTH, _SCALE_STRIP = 240, 24
_TEXT = Qt.AlignmentFlag.AlignHCenter | Qt.TextFlag.TextWordWrap


class Background(StrEnum):
    WHITE = "White"
    DARK = "Dark"
    CLEAR = "Clear"


class Labels(StrEnum):
    SCREEN = "As on screen"
    NONE = "None"
    NAMES = "Names"
    ABBREVIATIONS = "Abbreviations"
    NUMBERS = "Numbers"


@dataclass(frozen=True)
class PictureOptions:
    """`width` is in pixels. Without `viewpoints`, each view is seen as on screen.

    `titles` keeps the views' own captions, which may name a scan. `aids` keeps points that are not in the scheme.
    """

    width: int = 2400
    dpi: int = 300
    background: Background = Background.WHITE
    viewpoints: tuple[str, ...] = ()
    scale_bar: bool = False
    colour_bar: bool = True
    labels: Labels = Labels.SCREEN
    aids: bool = False
    titles: bool = False
    caption: str = ""


class Picture:
    """Measures itself when made, in the pixels of a screen; `render` scales that to the wanted width."""

    def __init__(self, views: Sequence[ScanView], options: PictureOptions, scheme: Scheme) -> None:
        self._options, self._scheme, self._font = options, scheme, views[0].font()
        self._cells = [(view, viewpoint) for view in views for viewpoint in options.viewpoints or (None,)]
        count = len(options.viewpoints) if len(options.viewpoints) > 1 else len(views)
        self._columns = count if count <= 4 or len(views) > 1 else -(-count // 2)
        largest = max(views, key=lambda view: view.width() * view.height())
        height = largest.height()
        width = 0.85 * height if options.viewpoints else largest.width()  # a face is taller than it is wide
        self._width = min(self._columns * width, max(_WIDEST_LAYOUT, width))
        self._cell = np.array([width, height]) * self._width / (self._columns * width)
        self._pitch = self._cell + np.array([0, _SCALE_STRIP * options.scale_bar])
        self._grid_height = -(-len(self._cells) // self._columns) * self._pitch[1]
        scales = [view.colour_scale for view in views if options.colour_bar and view.colour_scale]
        self._bars = list({(each.title, each.limits, each.colours): each for each in scales}.values())
        metrics = QFontMetricsF(self._font)
        self._bar_height = (2 * metrics.height() + 24) * bool(self._bars)
        caption = metrics.boundingRect(QRectF(0, 0, self._width - 16, 0), _TEXT, options.caption).height() + 12
        self._height = self._grid_height + self._bar_height + caption * bool(options.caption)

    @property
    def size(self) -> tuple[int, int]:
        return self._options.width, max(1, round(self._options.width * self._height / self._width))

    def render(self) -> QImage:
        options, scale = self._options, self._options.width / self._width
        if max(self.size) > LARGEST_PICTURE:
            raise FaceLabError(f"A picture can be up to {LARGEST_PICTURE:,} pixels a side. Choose a smaller width.")
        dark = options.background == Background.DARK
        paper = QColor(theme.DARK.view if dark else "white" if options.background == Background.WHITE else "#00000000")
        ink = QColor("white" if dark else "black")
        image = QImage(*self.size, QImage.Format.Format_ARGB32_Premultiplied)
        image.fill(paper)
        with QPainter(image) as painter:
            painter.setFont(self._font)
            for index, (view, viewpoint) in enumerate(self._cells):
                corner = self._pitch * divmod(index, self._columns)[::-1]
                camera = self._camera(view, viewpoint)
                pixels = np.ceil(self._cell * scale - 1e-6).astype(int).clip(1)
                drawn = [each for overlay in view.drawn if (each := self._restyled(overlay))]
                painter.resetTransform()
                cell = view.snapshot(camera, (int(pixels[0]), int(pixels[1])), scale, paper, drawn)
                painter.drawImage(QPointF(*(corner * scale).round()), cell)
                painter.scale(scale, scale)
                if options.titles and view.caption:
                    paint_note(painter, view.caption, QPointF(*(corner + 8)))
                painter.setPen(ink)
                if options.scale_bar and (index % self._columns == 0 or not options.viewpoints):
                    _paint_scale_bar(painter, camera, QRectF(*corner, *self._cell))
            self._paint_footer(painter, self._bars)
        image.setDotsPerMeterX(round(options.dpi / 0.0254))
        image.setDotsPerMeterY(round(options.dpi / 0.0254))
        return image if options.background == Background.CLEAR else image.convertedTo(QImage.Format.Format_RGB32)

    def _camera(self, view: ScanView, viewpoint: str | None) -> Camera:
        camera = view.camera if viewpoint is None else view.whole_from(viewpoint)
        return replace(camera, orthographic=True) if self._options.scale_bar else camera  # perspective has no scale

    def _restyled(self, overlay: Drawn) -> Drawn | None:
        """The overlay with the chosen labels, and without aids unless they are wanted."""
        labels, scheme = self._options.labels, self._scheme
        if isinstance(overlay, Lines) and overlay.aid and not self._options.aids:
            return None
        if isinstance(overlay, Markers) and labels == Labels.NONE:
            overlay = replace(overlay, labels=())
        if not (isinstance(overlay, Markers) and overlay.landmarks):
            return overlay
        numbers = {label: number for number, label in enumerate(scheme.configuration, 1) if label in scheme.labels}
        kept = np.array([self._options.aids or label in numbers for label in overlay.landmarks])
        if labels not in (Labels.SCREEN, Labels.NONE):
            names = {
                Labels.NAMES: lambda label: scheme.definitions[label].name.partition(" (")[0],
                Labels.ABBREVIATIONS: lambda label: abbreviation(label) or str(numbers[label]),
                Labels.NUMBERS: lambda label: str(numbers[label]),
            }[labels]
            overlay = replace(overlay, labels=[names(each) if each in numbers else "" for each in overlay.landmarks])
        return replace(overlay, points=np.where(kept[:, None], overlay.points, np.nan))

    def _paint_footer(self, painter: QPainter, bars: Sequence[ScalarMap]) -> None:
        for index, bar in enumerate(bars):
            share = self._width / len(bars)
            width = min(share - 20, max(_BAR_WIDTH, QFontMetricsF(self._font).horizontalAdvance(bar.title)))
            left = (index + 0.5) * share - width / 2
            paint_colour_bar(painter, bar, QRectF(left, self._grid_height + 4, width, self._bar_height - 10))
        top = self._grid_height + self._bar_height + 4
        painter.drawText(QRectF(8, top, self._width - 16, self._height - top), _TEXT, self._options.caption)


def _paint_scale_bar(painter: QPainter, camera: Camera, cell: QRectF) -> None:
    """Paints a bar of a round length, up to a fifth of the cell's width, under its left corner."""
    mm_per_pixel = camera.mm_per_pixel((cell.width(), cell.height()))
    longest = cell.width() / 5 * mm_per_pixel
    length = max(each for each in 10 ** np.floor(np.log10(longest)) * np.array([1, 2, 5]) if each <= longest)
    start = cell.bottomLeft() + QPointF(12, _SCALE_STRIP / 2)
    painter.drawText(start + QPointF(length / mm_per_pixel + 6, 4), f"{length:g} mm")
    painter.save()
    painter.setPen(QPen(painter.pen().color(), 3, c=Qt.PenCapStyle.FlatCap))
    painter.drawLine(start, start + QPointF(length / mm_per_pixel, 0))
    painter.restore()

"""Paints markers, labels, lines, arrows and colour scales over a rendered frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QPainter, QPen, QPolygonF

from facelab.gui.view.canvas import Frame
from facelab.gui.view.overlays import Arrows, Drawn, Lines, Markers, ScalarMap

OUTLINE = QColor(15, 18, 22, 220)
PLATE = QColor(15, 18, 22, 175)  # behind text, which must be readable on any skin and either theme
FAINT = 0.22
_GAPS = np.array([10, 18, 30, 46, 66, 90])
_AROUND = np.exp(2j * np.pi * (np.arange(16) - 2) / 16).view(float).reshape(-1, 2)  # up and to the right first


@dataclass(frozen=True)
class Sheet:
    """A painter over a frame, in pixels of a view of `size`. What the surface hides has the opacity `hidden`."""

    painter: QPainter
    frame: Frame
    size: tuple[float, float]
    hidden: float = FAINT

    def pixels(self, points: np.ndarray) -> np.ndarray:
        return self.frame.camera.project(points, self.size)[0]


def paint_overlays(sheet: Sheet, overlays: Sequence[Drawn], with_labels: bool = True) -> None:
    sheet.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for overlay in overlays:
        if isinstance(overlay, Lines):
            _paint_lines(sheet, overlay)
        elif isinstance(overlay, Arrows):
            _paint_arrows(sheet, overlay)
    markers = [overlay for overlay in overlays if isinstance(overlay, Markers) and len(overlay.points)]
    for overlay in markers:
        _paint_markers(sheet, overlay)
    if with_labels and (named := [overlay for overlay in markers if any(overlay.labels)]):
        _paint_labels(sheet, named)


def place_labels(anchors: np.ndarray, extents: np.ndarray, dots: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """Boxes (n, 4: left, top, right, bottom) of `extents` (n, 2) beside `anchors` (n, 2), NaN where none fits.

    No box covers another, or any of the markers' boxes `dots` (k, 4), or leaves the view.
    """
    taken = dots
    boxes = np.full((len(anchors), 4), np.nan)
    for index, (anchor, extent) in enumerate(zip(anchors, extents, strict=True)):
        centres = np.vstack([anchor + _AROUND * gap + np.clip(1.5 * _AROUND, -1, 1) * extent / 2 for gap in _GAPS])
        # Labels that point away from the crowd leave the feature in sight, and their leaders do not cross.
        apart = anchor - (dots[:, :2] + dots[:, 2:]) / 2
        away = np.exp(-np.linalg.norm(apart, axis=1) / 30) @ apart
        outward = _AROUND @ away / (np.linalg.norm(away) + 1e-6)
        centres = centres[np.argsort((_GAPS[:, None] - 80 * outward).ravel(), kind="stable")]
        tried = np.hstack([centres - extent / 2, centres + extent / 2])
        overlaps = (tried[:, None, :2] < taken[:, 2:]).all(axis=2) & (tried[:, None, 2:] > taken[:, :2]).all(axis=2)
        free = ~np.any(overlaps, axis=1) & (tried[:, :2] >= 0).all(axis=1) & (tried[:, 2:] <= size).all(axis=1)
        if free.any():
            boxes[index] = tried[free.argmax()]
            taken = np.vstack([taken, boxes[index]])
    return boxes


def paint_note(painter: QPainter, text: str, corner: QPointF, centred: bool = False) -> None:
    """A line of text on a plate, below and to the right of `corner` or centred under it."""
    metrics = QFontMetricsF(painter.font())
    box = QRectF(corner.x(), corner.y(), metrics.horizontalAdvance(text) + 16, metrics.height() + 8)
    _paint_plate(painter, box.translated(-box.width() / 2 * centred, 0), text)


def paint_scale(painter: QPainter, scalars: ScalarMap, size: tuple[float, float]) -> None:
    metrics = QFontMetricsF(painter.font())
    line = metrics.height()
    width = min(size[0] - 16, max(190, metrics.horizontalAdvance(scalars.title) + 20))
    box = QRectF(size[0] - width - 8, size[1] - 2 * line - 28, width, 2 * line + 20)
    _paint_plate(painter, box, "")
    paint_colour_bar(painter, scalars, box.adjusted(10, 3, -10, -3))


def paint_colour_bar(painter: QPainter, scalars: ScalarMap, inner: QRectF) -> None:
    """Paints the title, the colours and their values in the painter's pen."""
    line = QFontMetricsF(painter.font()).height()
    ramp = np.ascontiguousarray(scalars.ramp)
    bar = QImage(ramp.data, len(ramp), 1, ramp.size, QImage.Format.Format_RGB888)
    painter.drawImage(QRectF(inner.left(), inner.top() + line + 2, inner.width(), 10), bar)
    align = Qt.AlignmentFlag
    painter.drawText(inner, align.AlignTop | align.AlignHCenter, scalars.title)
    low, high = scalars.limits
    for value, side in ((low, align.AlignLeft), ((low + high) / 2, align.AlignHCenter), (high, align.AlignRight)):
        painter.drawText(inner, align.AlignBottom | side, f"{value:.3g}")


def _paint_plate(painter: QPainter, box: QRectF, text: str) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(PLATE)
    painter.drawRoundedRect(box, 4, 4)
    painter.setPen(QColor("white"))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)


def _paint_labels(sheet: Sheet, overlays: list[Markers]) -> None:
    points = np.vstack([overlay.points for overlay in overlays])
    radii = np.concatenate([np.broadcast_to(overlay.radius, len(overlay.points)) for overlay in overlays])[:, None] + 1
    texts = [text for overlay in overlays for text in overlay.labels]
    pixels, shown = sheet.pixels(points), sheet.frame.shows(points)
    named = [index for index, text in enumerate(texts) if text and shown[index]]
    if not named:
        return
    metrics = QFontMetricsF(sheet.painter.font())
    extents = np.array([(metrics.horizontalAdvance(texts[index]) + 8, metrics.height() + 2) for index in named])
    boxes = place_labels(pixels[named], extents, np.hstack([pixels - radii, pixels + radii])[shown], sheet.size)
    placed = [(index, box) for index, box in zip(named, boxes, strict=True) if np.isfinite(box).all()]
    for index, box in placed:
        leader = QLineF(*np.clip(pixels[index], box[:2], box[2:]), *pixels[index])
        leader.setLength(leader.length() - radii[index, 0])
        for pen in (QPen(PLATE, 1.8), QPen(QColor(255, 255, 255, 210), 0.8)):  # to show on any background
            sheet.painter.setPen(pen)
            sheet.painter.drawLine(leader)
    for index, box in placed:
        _paint_plate(sheet.painter, QRectF(*box[:2], *(box[2:] - box[:2])), texts[index])


def _paint_markers(sheet: Sheet, markers: Markers) -> None:
    painter, count = sheet.painter, len(markers.points)
    pixels, shown = sheet.pixels(markers.points), sheet.frame.shows(markers.points)
    colours, radii, hollow = (np.broadcast_to(each, count) for each in (markers.colour, markers.radius, markers.hollow))
    for index in np.flatnonzero(np.isfinite(pixels).all(axis=1)):
        centre, radius, colour = QPointF(*pixels[index]), float(radii[index]), QColor(str(colours[index]))
        painter.setOpacity(1 if shown[index] else sheet.hidden)
        painter.setBrush(Qt.BrushStyle.NoBrush if hollow[index] else colour)
        painter.setPen(QPen(OUTLINE, 3.4 if hollow[index] else 1))
        painter.drawEllipse(centre, radius, radius)
        if hollow[index]:
            painter.setPen(QPen(colour, 1.8))
            painter.drawEllipse(centre, radius, radius)
    painter.setOpacity(1)


def _paint_lines(sheet: Sheet, lines: Lines) -> None:
    if not len(lines.paths):
        return
    points = np.vstack(lines.paths)
    pixels = sheet.pixels(points)
    shown = np.isfinite(pixels).all(axis=1) if lines.on_top else sheet.frame.shows(points)
    joined = shown[:-1] & shown[1:]
    joined[np.cumsum([len(path) for path in lines.paths])[:-1] - 1] = False
    style = Qt.PenStyle.DashLine if lines.dashed else Qt.PenStyle.SolidLine
    polylines = []
    for first, last in np.flatnonzero(np.diff(np.r_[False, joined, False])).reshape(-1, 2):
        run = pixels[first : last + 1]
        # A path on a dense mesh has many points to a pixel.
        travelled = np.r_[0, np.linalg.norm(np.diff(run, axis=0), axis=1).cumsum()] // 4
        kept = np.r_[np.unique(travelled, return_index=True)[1], len(run) - 1]
        polylines.append(QPolygonF([QPointF(x, y) for x, y in run[kept].tolist()]))
    # The shadow keeps a light line visible on a light surface.
    for colour, shift in ((PLATE, 0.8), (QColor(lines.colour), 0.0)):
        sheet.painter.setPen(QPen(colour, lines.width, style))
        for polyline in polylines:
            sheet.painter.drawPolyline(polyline.translated(shift, shift))


def _paint_arrows(sheet: Sheet, arrows: Arrows) -> None:
    painter, colour = sheet.painter, QColor(arrows.colour)
    shown = sheet.frame.shows(arrows.starts) | sheet.frame.shows(arrows.ends)
    painter.setBrush(colour)
    for start, end, seen in zip(sheet.pixels(arrows.starts), sheet.pixels(arrows.ends), shown, strict=True):
        length = float(np.linalg.norm(end - start))
        if not length > 1:
            continue
        head = (end - start) / length * min(4.5 * arrows.width, 0.6 * length)
        base, wing = end - head, 0.45 * head[::-1] * (1, -1)
        painter.setOpacity(1 if seen else sheet.hidden)
        painter.setPen(QPen(colour, arrows.width))
        painter.drawLine(QLineF(*start, *base))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.drawPolygon([QPointF(*corner) for corner in (end, base + wing, base - wing)])
    painter.setOpacity(1)

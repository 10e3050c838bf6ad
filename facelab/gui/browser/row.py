"""How one scan is drawn in the browser: its picture, labels and landmark progress."""

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from facelab.gui import theme
from facelab.gui.browser.model import ScanList
from facelab.gui.widgets import Index


class ScanRow(QStyledItemDelegate):
    def __init__(self, scans: ScanList) -> None:
        super().__init__(scans)
        self._scans = scans

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(160, 2 * option.fontMetrics.height() + 24)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if (scan := self._scans.scan(index)) is None:
            return
        colours, metrics = theme.colours(), option.fontMetrics
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(colours.selected))
        inner = option.rect.adjusted(4, 3, -8, -3)
        if picture := self._scans.thumbnail(scan):
            painter.drawPixmap(QRect(inner.topLeft(), QSize(inner.height(), inner.height())), picture)
        inner.adjust(inner.height() + 6, 2, 0, 0)

        units = "" if scan.units == "mm" else f"file in {scan.units}" if scan.sized else "scale estimated"
        others = " · ".join(filter(None, (scan.expression, scan.role, units, "trimmed" * bool(scan.trim_key))))
        labels = " · ".join(filter(None, (scan.subject, others))) or "No subject or role yet"
        if others and scan.subject and metrics.horizontalAdvance(labels) > inner.width():
            # The subject gives way first, and wholly if the name above says whose it is.
            room = 0 if scan.subject in scan.name else inner.width() - metrics.horizontalAdvance(f" · {others}")
            subject = metrics.elidedText(scan.subject, Qt.TextElideMode.ElideRight, room)
            labels = " · ".join(filter(None, (subject, others)))
        faults = " ".join(self._scans.faults(scan))
        painter.setPen(QColor(colours.warning))
        painter.drawText(inner, Qt.AlignmentFlag.AlignRight, faults)
        for line, (text, colour) in enumerate(((scan.name, colours.text), (labels, colours.muted))):
            room = inner.width() - (metrics.horizontalAdvance(f" {faults}") if faults and not line else 0)
            painter.setPen(QColor(colour))
            elided = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, room)
            painter.drawText(inner.adjusted(0, line * metrics.height(), 0, 0), Qt.TextFlag.TextSingleLine, elided)

        settled, proposed = self._scans.progress(scan)
        total = max(1, len(self._scans.labels))
        painter.setPen(Qt.PenStyle.NoPen)
        for count, colour in ((total, colours.border), (settled + proposed, theme.ORANGE), (settled, colours.accent)):
            painter.setBrush(QColor(colour))
            painter.drawRoundedRect(
                QRectF(inner.left(), inner.bottom() - 7, inner.width() * count / total, 3), 1.5, 1.5
            )
        painter.restore()

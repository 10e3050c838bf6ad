"""The plain list with columns that the side panels use."""

from collections.abc import Sequence

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from facelab.gui.widgets import tooltip


class Rows(QTreeWidget):
    """It never takes the keyboard, so the keys go on working on the scan. Column `wide` takes the spare room."""

    def __init__(self, *header: str, wide: int = 0) -> None:
        super().__init__()
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHeaderLabels(header)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # a label's end holds its side and its star
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(wide, QHeaderView.ResizeMode.Stretch)

    @property
    def items(self) -> list[QTreeWidgetItem]:
        return [item for index in range(self.topLevelItemCount()) if (item := self.topLevelItem(index))]

    @property
    def chosen(self) -> int | None:
        return next((self.indexOfTopLevelItem(item) for item in self.selectedItems()), None)

    def fill(self, rows: Sequence[Sequence[str]], tips: Sequence[str] = ()) -> None:
        """Changes the items in place, which is quick and keeps the selection and the scroll position."""
        while self.topLevelItemCount() > len(rows):
            self.takeTopLevelItem(self.topLevelItemCount() - 1)
        self.addTopLevelItems([QTreeWidgetItem() for _ in range(len(rows) - self.topLevelItemCount())])
        for index, (item, cells) in enumerate(zip(self.items, rows, strict=True)):
            tip = tooltip(tips[index] if tips else "")
            for column, cell in enumerate(cells):
                item.setText(column, cell)
                item.setToolTip(column, tip)


class MovableRows(Rows):
    """Its first `movable` rows can be dragged among themselves. It only says so; its owner then fills it anew."""

    dragged = Signal(int, int)  # a row, and where it is to be

    def __init__(self, *header: str) -> None:
        super().__init__(*header)
        self.movable = 0
        self._held = self._over = -1

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._held = self._over = self.indexAt(event.position().toPoint()).row()
        super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() == Qt.MouseButton.LeftButton and 0 <= self._held < self.movable:
            height = min(max(round(event.position().y()), -1), self.viewport().height())
            if (over := self.indexAt(QPoint(1, height))).isValid() and over.row() < self.movable:
                self._over = over.row()
                self.scrollTo(over)
                self.viewport().update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        held, over, self._held, self._over = self._held, self._over, -1, -1
        super().mouseReleaseEvent(event)
        if held != over:
            self.viewport().update()
            self.dragged.emit(held, over)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._held != self._over:
            row = self.visualItemRect(self.items[self._over])
            height = row.top() if self._over < self._held else row.bottom()
            with QPainter(self.viewport()) as painter:
                painter.setPen(QPen(self.palette().highlight(), 2))
                painter.drawLine(0, height, self.viewport().width(), height)

"""The plain list with columns that the side panels use."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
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

"""What the dialogs for files share."""

from collections.abc import Callable, Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QPushButton,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from facelab.core.formats.reading import merged_notes
from facelab.gui.document import Document
from facelab.gui.widgets import Index


def file_filter(title: str, suffixes: Iterable[str]) -> str:
    return f"{title} ({' '.join(f'*{suffix}' for suffix in suffixes)});;All files (*)"


def dialog_buttons(dialog: QDialog, verb: str) -> tuple[QDialogButtonBox, QPushButton]:
    box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    agree = box.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole)
    agree.setDefault(True)
    box.accepted.connect(dialog.accept)
    box.rejected.connect(dialog.reject)
    return box, agree


def style_table(table: QTableView) -> None:
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 10)
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    table.horizontalHeader().setHighlightSections(False)
    table.setTextElideMode(Qt.TextElideMode.ElideLeft)
    table.setWordWrap(False)
    table.setTabKeyNavigation(False)


def report(document: Document, summary: str, failures: Sequence[str], notes: Sequence[str]) -> None:
    """A passing remark if all went as expected; otherwise a message that stays, with the details."""
    details = [*failures, *merged_notes(notes)]
    if not details:
        document.tell(summary)
    elif len(details) == 1:
        document.warn(f"{summary} {details[0]}")
    else:
        counts = f"Failed: {len(failures):,}." if failures else f"There are {len(details):,} remarks."
        document.warn("\n".join([f"{summary} {counts}", *details]))


class Choices(QStyledItemDelegate):
    """Edits a cell by a list, into which other text can be typed if it is `open_ended`."""

    def __init__(self, parent: QWidget, choices: Callable[[], Iterable[str]], *, open_ended: bool = False) -> None:
        super().__init__(parent)
        self._choices, self._open_ended = choices, open_ended

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        box = QComboBox(parent, editable=self._open_ended, maxVisibleItems=20)
        box.addItems(list(self._choices()))
        box.activated.connect(lambda: self.commitData.emit(box))
        return box

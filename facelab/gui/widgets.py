"""Small pieces that every workspace uses. Users' text is always shown as plain text."""

import html
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QByteArray, QModelIndex, QPersistentModelIndex, QSettings, Qt
from PySide6.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QPushButton,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

Index = QModelIndex | QPersistentModelIndex
TOP = QModelIndex()  # the parent of all rows of a table

_READABLE_WIDTH = 620
_FOLDERS = {False: "folder", True: "saving folder"}  # the settings that hold the last ones used


def label(text: str = "", kind: str = "", *, wrap: bool = False) -> QLabel:
    """`kind` is one of the style sheet's: muted, heading, title, good, warning or bad."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setWordWrap(wrap)
    widget.setProperty("kind", kind)
    return widget


def set_kind(widget: QLabel, kind: str) -> None:
    widget.setProperty("kind", kind)
    widget.style().polish(widget)


def tooltip(text: str) -> str:
    """Qt reads a tooltip as HTML if it looks like it; this keeps it text, and lets long ones wrap."""
    wrapping = "pre-wrap" if len(text) > 60 else "pre"
    return f'<p style="white-space:{wrapping}">{html.escape(text)}</p>' if text else ""


def menu_text(text: str) -> str:
    """Qt reads & in a menu as the mark of a shortcut; this keeps it text."""
    return text.replace("&", "&&")


def button(text: str, run: Callable[[], object], tip: str = "", *, primary: bool = False) -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tooltip(tip))
    widget.setProperty("primary", primary)
    widget.setAutoDefault(False)
    widget.clicked.connect(lambda: run())
    return widget


def row(*widgets: QWidget | None) -> QHBoxLayout:
    """Side by side; None is a stretch."""
    layout = QHBoxLayout()
    for widget in widgets:
        if widget is None:
            layout.addStretch(1)
        else:
            layout.addWidget(widget)
    return layout


def splitter(name: str, orientation: Qt.Orientation, sizes: dict[QWidget, int]) -> QSplitter:
    """Panes that start at these sizes, and from then on as the user last dragged the splitter of that `name`."""
    widget, setting = QSplitter(orientation, childrenCollapsible=False), f"splitters/{name}"
    for pane in sizes:
        widget.addWidget(pane)
    widget.setSizes(list(sizes.values()))
    if isinstance(dragged := QSettings().value(setting), QByteArray):
        widget.restoreState(dragged)
    widget.splitterMoved.connect(lambda: QSettings().setValue(setting, widget.saveState()))
    return widget


class EmptyState(QWidget):
    """Stands in for content that is not there yet, and says what to do next."""

    def __init__(self, title: str = "", advice: str = "", action: QPushButton | None = None) -> None:
        super().__init__()
        self.title, self.advice = label(title, "title", wrap=True), label(advice, "muted", wrap=True)
        column = QWidget(maximumWidth=_READABLE_WIDTH)
        whole = QHBoxLayout(self)
        whole.setContentsMargins(0, 0, 0, 0)
        whole.addWidget(column)
        layout = QVBoxLayout(column)
        layout.setContentsMargins(32, 16, 32, 16)
        layout.setSpacing(10)
        layout.addStretch(2)
        for text in (self.title, self.advice):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
            layout.addWidget(text)
        if action:
            layout.addWidget(action, alignment=Qt.AlignmentFlag.AlignCenter)
        layout.addStretch(3)

    def say(self, title: str, advice: str = "") -> None:
        self.title.setText(title)
        self.advice.setText(advice)


def confirm(parent: QWidget, question: str, consequence: str, verb: str) -> bool:
    box = QMessageBox(QMessageBox.Icon.Warning, "FaceLab", "", QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{question}\n\n{consequence}")
    agree = box.addButton(verb, QMessageBox.ButtonRole.DestructiveRole)
    box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    return box.clickedButton() is agree


def ask_open_paths(parent: QWidget, title: str, filters: str, *, several: bool = True) -> list[Path]:
    mode = QFileDialog.FileMode.ExistingFiles if several else QFileDialog.FileMode.ExistingFile
    return _ask(QFileDialog(parent, title, _last_folder(), filters), mode)


def ask_folder(parent: QWidget, title: str) -> Path | None:
    return next(iter(_ask(QFileDialog(parent, title, _last_folder()), QFileDialog.FileMode.Directory)), None)


def ask_save_path(parent: QWidget, title: str, name: str, filters: str, *, overwrites: bool = True) -> Path | None:
    """`filters` such as "PLY (*.ply);;OBJ (*.obj)". A name typed without an ending gets the chosen filter's."""
    dialog = QFileDialog(parent, title, _last_folder(saving=True), filters)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite, not overwrites)
    dialog.selectFile(name)

    def follow(chosen: str) -> None:
        dialog.setDefaultSuffix(chosen.partition("*.")[2].split(" ")[0].rstrip(")"))

    dialog.filterSelected.connect(follow)
    follow(filters.split(";;")[0])
    return next(iter(_ask(dialog, QFileDialog.FileMode.AnyFile)), None)


def _last_folder(*, saving: bool = False) -> str:
    """Saving has its own, so that results are not offered a place among the scans that were just imported."""
    return str(QSettings().value(_FOLDERS[saving], "") or QSettings().value(_FOLDERS[not saving], ""))


def _ask(dialog: QFileDialog, mode: QFileDialog.FileMode) -> list[Path]:
    dialog.setFileMode(mode)
    paths = [Path(name) for name in dialog.selectedFiles()] if dialog.exec() else []
    if paths:
        QSettings().setValue(_FOLDERS[dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave], str(paths[0].parent))
    dialog.deleteLater()
    return paths

"""The Help menu's dialogs."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QStandardPaths, Qt
from PySide6.QtGui import QAction, QFontDatabase, QKeySequence
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QMessageBox,
    QPlainTextEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from facelab.gui.widgets import label

if TYPE_CHECKING:
    from facelab.gui.window import MainWindow


def log_path() -> Path:
    return Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.AppLocalDataLocation), "facelab.log")


def show_shortcuts(window: "MainWindow") -> None:
    """Read from the live actions, so it cannot disagree with them."""
    sections = {"Everywhere": _keyed(window.actions())}
    if view := window.project_view:
        workspace = view.workspace(view.current_name)
        sections = {view.current_name: [*workspace.gestures, *_keyed(workspace.findChildren(QAction))]} | sections
    sheet = QTreeWidget(columnCount=2)
    sheet.setHeaderHidden(True)
    sheet.setRootIsDecorated(False)
    sheet.setItemsExpandable(False)
    sheet.setIndentation(12)
    for title, rows in sections.items():
        if rows:
            section = QTreeWidgetItem(sheet, [title])
            bold = section.font(0)
            bold.setBold(True)
            section.setFont(0, bold)
            section.addChildren([QTreeWidgetItem(list(row)) for row in rows])
    sheet.expandAll()
    sheet.setColumnWidth(0, sheet.sizeHintForColumn(0) + 16)
    sheet.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    _show(window, "Keyboard and mouse", sheet)


def show_log(window: QWidget) -> None:
    path = log_path()
    entries = path.read_text("utf-8", "replace") if path.is_file() else ""
    text = QPlainTextEdit(entries or "No error has been logged.", readOnly=True)
    text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    _show(window, "Log", label(str(path), "muted", wrap=True), text)


def show_about(window: QWidget) -> None:
    QMessageBox.about(
        window,
        "About FaceLab",
        f"<h3>FaceLab {version('facelab')}</h3>"
        "<p>A research tool for 3D face scans, under the MIT licence. It makes no network connection.</p>"
        "<p>It implements Lu and Jain's deformation modelling and Erdogmus and Dugelay's warping signature. "
        "Its models were learned from faces simulated with ICT-FaceKit "
        "(USC Institute for Creative Technologies) and MakeHuman.</p>",
    )


def _keyed(actions: Iterable[QAction]) -> list[tuple[str, str]]:
    native = QKeySequence.SequenceFormat.NativeText
    return [
        (" or ".join(keys.toString(native) for keys in action.shortcuts()), _meaning(action))
        for action in actions
        if action.shortcuts()
    ]


def _meaning(action: QAction) -> str:
    is_switch = action.isCheckable() and not action.actionGroup()
    return action.iconText().rstrip("…") + ", on or off" * is_switch


def _show(parent: QWidget, title: str, *content: QWidget) -> None:
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.reject)
    layout = QVBoxLayout(dialog)
    for widget in (*content, buttons):
        layout.addWidget(widget)
    dialog.finished.connect(dialog.deleteLater)
    dialog.resize(700, 620)
    dialog.show()

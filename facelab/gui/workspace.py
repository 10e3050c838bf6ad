"""The workspaces, and what the window asks of each."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from facelab.gui.commands import Command

if TYPE_CHECKING:  # the menus list the workspaces before the core is imported
    from facelab.gui.document import Document

WORKSPACES = {
    "Annotate": ("mdi6.target", "Place, check and measure landmarks"),
    "Expressions": ("mdi6.emoticon-happy-outline", "Put expressions on a face, and see each step of the transfer"),
    "Match": ("mdi6.face-recognition", "Match probes against the gallery, or compare two scans"),
    "Evaluate": ("mdi6.chart-line", "CMC and ROC curves, break-downs and the report"),
    "Shape": ("mdi6.chart-scatter-plot", "Mean faces, group differences, asymmetry, and volumes before and after"),
}
"""Each one's icon and tooltip, in the order of the tabs."""


class Workspace(QWidget):
    """Built when first shown, for one document. While hidden it should only note that it is out of date."""

    gestures: tuple[tuple[str, str], ...] = ()  # for the shortcut sheet: what to do with the mouse, and its effect

    def __init__(self, document: "Document") -> None:
        super().__init__()
        self.document = document
        self.menu = QMenu(self)  # in the menu bar while the workspace is on show

    def add_command(self, command: Command, menu: QMenu | None = None) -> QAction:
        """Puts it in the workspace's menu, or a submenu of that, and on the shortcut sheet."""
        action = command.action(self)
        (menu or self.menu).addAction(action)
        return action

    def take_dropped(self, paths: list[Path]) -> bool:
        """Offered files dropped on it. Those it does not take are imported."""
        return False

    def show_point(self, scan_id: int, label: str) -> None:
        """Annotate's answer to `Document.show_point`."""

    def show_pair(self, run_id: int, probe_id: int, gallery_id: int) -> None:
        """Match's answer to `Document.show_pair`."""

    def release(self) -> None:
        """Closes its 3D views and stops its timers; the document is closing."""

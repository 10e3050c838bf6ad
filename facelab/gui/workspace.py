"""What the window asks of each workspace."""

from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from facelab.gui.commands import Command
from facelab.gui.document import Document


class Workspace(QWidget):
    """Built when first shown, for one document. While hidden it should only note that it is out of date."""

    gestures: tuple[tuple[str, str], ...] = ()  # for the shortcut sheet: what to do with the mouse, and its effect

    def __init__(self, document: Document) -> None:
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

"""Commands as records: one table gives the menus, buttons, shortcuts and the shortcut sheet."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QWidget

from facelab.gui import theme
from facelab.gui.widgets import tooltip


@dataclass(frozen=True)
class Command:
    """`run` takes no argument, or the new state if `checked` is given. `keys` such as "Ctrl+E" or "N, PgDown"."""

    text: str
    run: Callable[..., object]
    keys: str = ""
    icon: str = ""  # a qtawesome name, such as "mdi6.export"
    tip: str = ""
    checked: bool | None = None

    def action(self, parent: QWidget) -> QAction:
        """Its shortcuts work wherever the focus is, while `parent` is visible; text fields keep their keys."""
        action = QAction(self.text, parent)
        action.setShortcuts([QKeySequence(keys) for keys in self.keys.split(", ") if keys])
        action.setShortcutContext(Qt.ShortcutContext.WindowShortcut)
        hint = f" ({action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)})" if self.keys else ""
        action.setToolTip(tooltip((self.tip or action.iconText()) + hint))
        if self.icon:
            action.setIcon(theme.icon(self.icon))
        if self.checked is None:
            action.triggered.connect(lambda: self.run())
        else:
            action.setCheckable(True)
            action.setChecked(self.checked)
            action.toggled.connect(self.run)
        parent.addAction(action)
        return action

"""The table of scans about to be imported, with labels that can be corrected first."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QColor, QFont

from facelab.core.formats.manifests import Entry
from facelab.core.project.records import ScanInfo
from facelab.gui import theme
from facelab.gui.widgets import TOP, Index, tooltip

COLUMNS = ("file", "subject", "expression", "role", "units", "landmarks")
EDITABLE = COLUMNS[1:5]


class PreviewModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.present: dict[Path, ScanInfo] = {}  # of the files that the project has already
        self.sidecars = True
        self._shared_folders = 0

    @property
    def chosen(self) -> list[Entry]:
        """As they are to be imported."""
        drop = not self.sidecars
        return [
            replace(each, landmarks=None, sidecar=False) if drop and each.sidecar else each for each in self.entries
        ]

    def set_entries(self, entries: Sequence[Entry]) -> None:
        self.beginResetModel()
        self.entries = list(entries)
        levels = zip(*{entry.path.parent.parts for entry in entries}, strict=False)
        self._shared_folders = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        self.endResetModel()

    def use_sidecars(self, use: bool) -> None:
        self.sidecars = use
        self._changed()

    def set_label(self, rows: Iterable[int], name: str, value: str) -> None:
        for row in rows:
            entry = self.entries[row]
            self.entries[row] = replace(entry, labels={**entry.labels, name: value.strip()})
        self._changed()

    def label(self, entry: Entry, name: str) -> str:
        known = self.present.get(entry.path)
        return entry.labels.get(name) or str(getattr(known, name, "")) or entry.label(name)

    def rowCount(self, parent: Index = TOP) -> int:
        return 0 if parent.isValid() else len(self.entries)

    def columnCount(self, parent: Index = TOP) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        shown = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return COLUMNS[section].capitalize() if shown else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        return flags | Qt.ItemFlag.ItemIsEditable if COLUMNS[index.column()] in EDITABLE else flags

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry, name = self.entries[index.row()], COLUMNS[index.column()]
        if role not in _ROLES:
            return None
        text, remark = self._cell(entry, name)
        match role:
            case Qt.ItemDataRole.DisplayRole:
                return text or ("automatic" if name == "units" else "")
            case Qt.ItemDataRole.EditRole:
                return text
            case Qt.ItemDataRole.ToolTipRole:
                return tooltip("\n".join(filter(None, [str(entry.path) if name == "file" else text, remark])))
            case Qt.ItemDataRole.ForegroundRole if not text or (name == "file" and remark):
                return QColor(theme.colours().muted)
            case Qt.ItemDataRole.FontRole if text and remark and name != "file":
                font = QFont()
                font.setItalic(True)
                return font
        return None

    def setData(self, index: Index, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        if value != self.data(index, Qt.ItemDataRole.EditRole):
            self.set_label([index.row()], COLUMNS[index.column()], value)
        return True

    def _cell(self, entry: Entry, name: str) -> tuple[str, str]:
        """Its text, and where that comes from unless the user stated it."""
        if name == "file":
            remark = "Already in the project: only its labels are updated" if entry.path in self.present else ""
            return str(Path(*entry.path.parts[self._shared_folders :])), remark
        if name == "landmarks":
            used = entry.landmarks and not (entry.sidecar and (entry.path in self.present or not self.sidecars))
            return entry.landmarks.name if entry.landmarks and used else "", "Found beside the scan" * entry.sidecar
        text = self.label(entry, name)
        guessed = name not in entry.labels and text and text == entry.guesses.get(name)
        return text, "Inferred from the names of the file and its folders" if guessed else ""

    def _changed(self) -> None:
        if self.entries:
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.entries) - 1, len(COLUMNS) - 1))


_ROLES = (
    Qt.ItemDataRole.DisplayRole,
    Qt.ItemDataRole.EditRole,
    Qt.ItemDataRole.ToolTipRole,
    Qt.ItemDataRole.ForegroundRole,
    Qt.ItemDataRole.FontRole,
)

"""The scans that the browser lists, filtered and in order."""

import re
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QPixmap

from facelab.core.project.records import Role, ScanInfo
from facelab.gui.document import Document
from facelab.gui.widgets import tooltip

Index = QModelIndex | QPersistentModelIndex
_KEPT_THUMBNAILS = 400


def natural(text: str) -> list[str | int]:
    """Sorts scan_2 before scan_10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d{1,18})", text.casefold()))]


class ScanList(QAbstractListModel):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._document = document
        self._thumbnails: OrderedDict[int, QPixmap] = OrderedDict()
        self._wanted: dict[int, None] = {}
        self._fetching = False
        self.ids: list[int] = []
        self.rows: dict[int, int] = {}
        self.labels: frozenset[str] = frozenset()
        self.read_scheme()
        self.filters: dict[str, Callable[[ScanInfo], bool]] = {
            "All scans": lambda scan: True,
            "Unfinished": lambda scan: not self.finished(scan),
            "To review": lambda scan: bool(scan.proposed),
            "Control": lambda scan: scan.role == Role.CONTROL,
            "Gallery": lambda scan: scan.role == Role.GALLERY,
            "Probes": lambda scan: scan.role == Role.PROBE,
            "No role": lambda scan: scan.role == Role.NONE,
            "No face found": lambda scan: scan.found_frame is None,
        }
        self.sortings: dict[str, Callable[[ScanInfo], Any]] = {
            "As imported": lambda scan: scan.id,
            "By name": lambda scan: natural(scan.name),
            "By subject": lambda scan: natural(scan.subject),
            "By expression": lambda scan: natural(scan.expression),
            "By role": lambda scan: scan.role,
            "By progress": self.progress,
            "By doubt": lambda scan: -scan.doubt,
        }

    def read_scheme(self) -> None:
        self.labels = frozenset(self._document.study.scheme.labels)

    def progress(self, scan: ScanInfo) -> tuple[int, int]:
        """How many of the scheme's points are settled, and how many are only proposed."""
        return len(self.labels.intersection(scan.settled)), len(self.labels.intersection(scan.proposed))

    def finished(self, scan: ScanInfo) -> bool:
        return self.labels.issubset(scan.settled)

    def arrange(self, search: str, shown: str, sorting: str) -> None:
        """Keeps the scans that hold every word of `search` in their name, labels or attributes."""
        words = search.casefold().split()
        scans = filter(self.filters[shown], self._document.project.scans)
        scans = filter(lambda scan: all(word in _searched_text(scan) for word in words), scans)
        self.beginResetModel()
        self.ids = [scan.id for scan in sorted(scans, key=self.sortings[sorting])]
        self.rows = {scan_id: row for row, scan_id in enumerate(self.ids)}
        self.endResetModel()

    def scan(self, index: Index) -> ScanInfo | None:
        scan_id, project = self.ids[index.row()], self._document.project
        return project.info(scan_id) if scan_id in project else None

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.ids)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole and (scan := self.scan(index)):
            return scan.name
        if role == Qt.ItemDataRole.ToolTipRole and (scan := self.scan(index)):
            return tooltip(self._describe(scan))
        return None

    def thumbnail(self, scan_id: int) -> QPixmap | None:
        """None until it has been read, which happens off the GUI thread: a job may be holding the file."""
        if scan_id not in self._thumbnails:
            self._wanted[scan_id] = None
            self._fetch()
            return None
        self._thumbnails.move_to_end(scan_id)
        return self._thumbnails[scan_id]

    def _fetch(self) -> None:
        if self._fetching or not self._wanted:
            return
        # The last asked for are those on screen now.
        ids, project = list(self._wanted)[-40:], self._document.project
        self._wanted, self._fetching = {}, True
        self._document.tasks.run(
            lambda progress: {scan_id: project.thumbnail(scan_id) for scan_id in ids if scan_id in project},
            self._keep,
            failed=lambda error: self._keep(dict.fromkeys(ids, b"")),  # opening the scan will say what is wrong
        )

    def _keep(self, pictures: dict[int, bytes]) -> None:
        for scan_id, encoded in pictures.items():
            self._thumbnails[scan_id] = QPixmap()
            self._thumbnails[scan_id].loadFromData(encoded)
            self._wanted.pop(scan_id, None)
            if scan_id in self.rows:
                self.dataChanged.emit(self.index(self.rows[scan_id]), self.index(self.rows[scan_id]))
        while len(self._thumbnails) > _KEPT_THUMBNAILS:
            self._thumbnails.popitem(last=False)
        self._fetching = False
        self._fetch()

    def _describe(self, scan: ScanInfo) -> str:
        settled, proposed = self.progress(scan)
        units = scan.units if scan.sized else f"arbitrary units, taken as {scan.mm_per_unit:.4g} mm"
        lines = [scan.name, f"{scan.file_name}: {scan.triangles:,} triangles, in {units}"]
        lines += [f"{name}: {value}" for name, value in scan.attributes.items()]
        lines.append(f"{settled} of {len(self.labels)} landmarks done, {proposed} to review")
        return "\n".join(lines if scan.found_frame else [*lines, "No face was found in it"])


def _searched_text(scan: ScanInfo) -> str:
    return " ".join((scan.name, scan.subject, scan.expression, scan.role, *scan.attributes.values())).casefold()

"""The scans that the browser lists, filtered and in order."""

import math
import re
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractListModel, Qt, Signal
from PySide6.QtGui import QPixmap

from facelab.core.progress import Progress
from facelab.core.project.records import Role, ScanInfo
from facelab.core.workflows.annotation.quality import QualityFigures, measure_qualities, quality_figures
from facelab.gui.document import Document
from facelab.gui.widgets import Index, tooltip

_SurfaceKey = tuple[int, str, object]
_WORST = QualityFigures(math.inf, math.inf, 0, 1)  # stands for a scan with no face
_OF_QUALITY = {"Noisy", "Covered", "Partial", "By noise", "By coverage", "By cover"}
_KEPT_THUMBNAILS, _ON_SCREEN, _AT_ONCE = 120, 40, 4


def natural(text: str) -> list[str | int]:
    """Sorts scan_2 before scan_10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d{1,18})", text.casefold()))]


class ScanList(QAbstractListModel):
    measured = Signal()  # the quality of every scan is known now

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._document = document
        self._thumbnails: OrderedDict[_SurfaceKey, QPixmap] = OrderedDict()
        self._wanted: dict[_SurfaceKey, None] = {}
        self._qualities: dict[_SurfaceKey, QualityFigures | None] = {}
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
            "Noisy": lambda scan: "noisy" in self.faults(scan),
            "Covered": lambda scan: "covered" in self.faults(scan),
            "Partial": lambda scan: "partial" in self.faults(scan),
            "Trimmed": lambda scan: bool(scan.trim_key),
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
            "By noise": lambda scan: -(self.quality(scan) or _WORST).noise_mm,
            "By coverage": lambda scan: (self.quality(scan) or _WORST).coverage,
            "By cover": lambda scan: -(self.quality(scan) or _WORST).covered,
        }

    def read_scheme(self) -> None:
        self.labels = frozenset(self._document.study.scheme.labels)

    def progress(self, scan: ScanInfo) -> tuple[int, int]:
        """How many of the scheme's points are settled, and how many are only proposed."""
        return len(self.labels.intersection(scan.settled)), len(self.labels.intersection(scan.proposed))

    def finished(self, scan: ScanInfo) -> bool:
        return self.labels.issubset(scan.settled)

    def quality(self, scan: ScanInfo) -> QualityFigures | None:
        """Measured with the scan's thumbnail, or for all scans when the list is arranged by it."""
        return self._qualities.get(_surface_key(scan))

    def faults(self, scan: ScanInfo) -> list[str]:
        return quality.faults if (quality := self.quality(scan)) else []

    def arrange(self, search: str, shown: str, sorting: str) -> None:
        """Keeps the scans that hold every word of `search` in their name, labels or attributes."""
        if {shown, sorting} & _OF_QUALITY:
            self._measure_all()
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

    def thumbnail(self, scan: ScanInfo) -> QPixmap | None:
        """None until it has been drawn or read, which happens off the GUI thread."""
        key = _surface_key(scan)
        if key not in self._thumbnails:
            self._wanted[key] = None
            self._fetch()
            return None
        self._thumbnails.move_to_end(key)
        return self._thumbnails[key]

    def _measure_all(self) -> None:
        study = self._document.study
        keys = {scan.id: key for scan in study.project.scans if (key := _surface_key(scan)) not in self._qualities}

        def keep(qualities: dict[int, QualityFigures | None]) -> None:
            self._qualities.update({keys[scan_id]: figures for scan_id, figures in qualities.items()})
            self.measured.emit()

        if keys:
            self._document.tasks.run(partial(measure_qualities, study, keys), keep, title="Measuring quality", key=self)

    def _fetch(self) -> None:
        """A few at a time, so that the first show soon. The last asked for are those on screen now."""
        if self._fetching or not self._wanted:
            return
        wanted, study = list(self._wanted)[-_ON_SCREEN:], self._document.study
        keys, self._wanted, self._fetching = wanted[:_AT_ONCE], dict.fromkeys(wanted[_AT_ONCE:]), True

        def work(progress: Progress) -> dict[_SurfaceKey, tuple[bytes, QualityFigures | None]]:
            scans = {key: study.scan(key[0]).aside() for key in keys if key[0] in study.project}
            return {key: (scan.thumbnail, quality_figures(scan)) for key, scan in scans.items()}

        # If one cannot be read, opening it will say what is wrong.
        self._document.tasks.run(work, self._keep, failed=lambda error: self._keep(dict.fromkeys(keys, (b"", None))))

    def _keep(self, fetched: dict[_SurfaceKey, tuple[bytes, QualityFigures | None]]) -> None:
        for key, (encoded, self._qualities[key]) in fetched.items():
            self._thumbnails[key] = QPixmap()
            self._thumbnails[key].loadFromData(encoded)
            self._wanted.pop(key, None)
            if (row := self.rows.get(key[0])) is not None:
                self.dataChanged.emit(self.index(row), self.index(row))
        while len(self._thumbnails) > _KEPT_THUMBNAILS:
            self._thumbnails.popitem(last=False)
        self._fetching = False
        self._fetch()

    def _describe(self, scan: ScanInfo) -> str:
        settled, proposed = self.progress(scan)
        units = scan.units if scan.sized else f"arbitrary units, taken as {scan.mm_per_unit:.4g} mm"
        lines = [scan.name, f"{scan.file_name}: {scan.triangles:,} triangles, in {units}"]
        lines += filter(None, [str(self.quality(scan) or "")])
        lines += [f"{name}: {value}" for name, value in scan.attributes.items()]
        lines.append(f"{settled} of {len(self.labels)} landmarks done, {proposed} to review")
        return "\n".join(lines if scan.found_frame else [*lines, "No face was found in it"])


def _surface_key(scan: ScanInfo) -> _SurfaceKey:
    return scan.id, scan.surface_key, scan.found_frame


def _searched_text(scan: ScanInfo) -> str:
    return " ".join((scan.name, scan.subject, scan.expression, scan.role, *scan.attributes.values())).casefold()

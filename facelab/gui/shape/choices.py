"""Choosing scans, regions and the end of a colour range."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.workflows.morphometry.columns import read_variable, varying_columns
from facelab.core.workflows.morphometry.sample import LANDMARKS, SURFACE
from facelab.gui.document import Document
from facelab.gui.widgets import label, row, tooltip

_MOST_GROUPS = 16  # of one column, that are offered as selections
_SELECTED = "Selected in the browser"


class Choice(QComboBox):
    """A list whose entries follow the project, and whose choice stays while it is among them."""

    def __init__(self, tip: str, letters: int = 12) -> None:
        super().__init__(minimumContentsLength=letters, maxVisibleItems=20)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setStyleSheet("combobox-popup: 0")
        self.setToolTip(tooltip(tip))
        self._entries: list[tuple[str, Any]] = []

    @property
    def value(self) -> Any:
        return self._entries[self.currentIndex()][1] if self.currentIndex() >= 0 else None

    def choose(self, value: object) -> None:
        """The entry with that value, or else the first."""
        self.setCurrentIndex(next((index for index, (_, each) in enumerate(self._entries) if each == value), 0))

    def offer(self, entries: Iterable[str | tuple[str, Any]]) -> None:
        """Texts, each with its value or standing for itself."""
        listed = [(each, each) if isinstance(each, str) else each for each in entries]
        if listed != self._entries:
            had_choice, chosen, self._entries = bool(self._entries), self.value, listed
            self.clear()
            self.addItems([text for text, _ in listed])
            if had_choice:
                self.choose(chosen)
            self.view().setMinimumWidth(min(self.view().sizeHintForColumn(0) + 24, 420))


class SampleChoice(QWidget):
    """Which scans, on what points, and whether with their size. `changed` comes only from the user."""

    changed = Signal()

    def __init__(self, document: Document, caption: str = "Scans", *, landmarks: bool = True) -> None:
        super().__init__()
        self._document = document
        self._selected: list[int] = []
        self.scans = Choice("All scans, those with one value, or those that are selected in the browser now", 14)
        self.on = Choice("The dense surface, or the landmarks of the project's scheme", 8)
        self.on.offer([("Surface", SURFACE), ("Landmarks", LANDMARKS)])
        self.keep_size = QCheckBox("Keep size")
        self.keep_size.setToolTip(tooltip("Let size count as part of shape. Otherwise all faces are given one size."))
        self.setLayout(layout := row(label(caption), self.scans, self.on, self.keep_size))
        layout.setContentsMargins(0, 0, 0, 0)
        self.on.setVisible(landmarks)
        self.scans.activated.connect(self._pick)
        self.on.activated.connect(self.changed)
        self.keep_size.clicked.connect(self.changed)

    def follow_project(self) -> None:
        scans = self._document.project.scans
        entries: list[tuple[str, dict[str, str] | None]] = [("All scans", {}), (_SELECTED, None)]
        for name in varying_columns(scans):
            with suppress(FaceLabError):
                if len(groups := read_variable(scans, name).groups) <= _MOST_GROUPS:
                    entries += [(f"{name}: {group}", {name: group}) for group in groups]
        self.scans.offer(entries)

    @property
    def scan_ids(self) -> list[int] | None:
        """None for all."""
        return [each for each in self._selected if each in self._document.project] if self.where is None else None

    @property
    def where(self) -> dict[str, str] | None:
        return self.scans.value

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of the jobs that take a sample."""
        on = {} if self.on.isHidden() else {"on": self.on.value}
        return {"where": self.where, "keep_size": self.keep_size.isChecked(), **on}

    @property
    def state(self) -> tuple[object, ...]:
        """Changes whenever the sample might."""
        return self.scan_ids, self.options, self._document.project.scans

    def _pick(self) -> None:
        # Taken now, as clicking a dot or an outlier goes on to change the selection.
        self._selected = list(self._document.selection)
        self.changed.emit()


class ColourRange(QObject):
    """Lets a spin box follow each new result, until the user sets it; from then on it stays."""

    def __init__(self, box: QDoubleSpinBox | None = None, suffix: str = " mm") -> None:
        self.box = box or QDoubleSpinBox(prefix="±", suffix=suffix, decimals=1, minimum=0.1, maximum=30, singleStep=0.5)
        super().__init__(self.box)
        self.typed: float | None = None
        self.box.setKeyboardTracking(False)
        self.box.setToolTip(tooltip("Where the colours end. A range that you type stays."))
        self.box.valueChanged.connect(self._take)

    def suggest(self, value: float) -> None:
        typed = self.typed
        self.box.setValue(typed or value)
        self.typed = typed

    def _take(self, value: float) -> None:
        self.typed = value

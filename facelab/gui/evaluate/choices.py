"""The column where the methods, the protocol and the false-accept rate are chosen."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QListWidget,
    QListWidgetItem,
    QMessageBox,
    QVBoxLayout,
    QWidget,
)

from facelab.core.evaluation.metrics import STANDARD_FAR
from facelab.core.evaluation.pair_files import DISTANCE, SIMILARITY, PairTable, read_pair_table, read_scan_list
from facelab.core.evaluation.protocols import PROTOCOLS, Protocol, suited_protocol
from facelab.core.workflows.recognition.evaluation import lacks_polarity
from facelab.core.workflows.recognition.selection import Entry, Request, built_in_entries
from facelab.gui.document import Document
from facelab.gui.pickers import MethodPicker
from facelab.gui.widgets import ask_open_paths, button, label, tooltip

_TABLES = "Tables (*.csv *.tsv *.txt);;All files (*)"
_PROTOCOL_FILES: dict[str, tuple[str, str, Callable[[Path], Any]]] = {
    "gallery": ("Gallery list", "Take the gallery from a file with one scan's name a line", read_scan_list),
    "probes": ("Probe list", "Take the probes from a file with one scan's name a line", read_scan_list),
    "mask": ("Pair mask", "Count only the pairs in a CSV list, or those marked 1 in a matrix", read_pair_table),
}


class MethodDialog(QDialog):
    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent)
        self.setWindowTitle("Add a method")
        self.picker = MethodPicker(document)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        column = QVBoxLayout(self)
        for widget in label("Each choice of settings gets a row of its own in the results."), self.picker, buttons:
            column.addWidget(widget)


class Choices(QWidget):
    changed = Signal()

    def __init__(self, document: Document, match: Callable[[], object]) -> None:
        super().__init__()
        self._document = document
        self._ticks: dict[str, bool] = {}
        self._added: dict[str, Entry] = {}
        self._score_files: dict[str, PairTable] = {}
        self._protocol_files: dict[str, Any] = {}

        self.methods = QListWidget()
        self.methods.setSpacing(2)
        self.methods.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.methods.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.methods.itemChanged.connect(self._ticked)
        self.match = button("Match", match, "Match the ticked methods that have no current run", primary=True)
        self.protocol = QComboBox()
        self.protocol.setToolTip("Which scans are compared with which")
        for place, (name, meaning) in enumerate(PROTOCOLS.items()):
            self.protocol.addItem(name.replace("-", " ").capitalize(), name)
            self.protocol.setItemData(place, tooltip(meaning), Qt.ItemDataRole.ToolTipRole)
        self.far = QComboBox()
        self.far.setToolTip("The share of impostor pairs accepted where the verification rate is read")
        for far in 0.1, 0.01, STANDARD_FAR, 1e-4, 1e-5, 1e-6:
            self.far.addItem(f"{100 * far:g}%", far)
        self.far.setCurrentIndex(self.far.findData(STANDARD_FAR))
        self.probe_landmarks = QCheckBox("Probes' landmarks")
        tip = "Use the landmarks that people or a data set gave the probes. A real probe has none, so this flatters."
        self.probe_landmarks.setToolTip(tooltip(tip))
        self.probe_landmarks.clicked.connect(lambda: self.changed.emit())
        self._protocol_chosen = False
        self.protocol.activated.connect(self._keep_protocol)
        for choice in self.protocol, self.far:
            choice.activated.connect(lambda: self.changed.emit())

        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.addWidget(label("Methods", "heading"))
        self.column.addWidget(self.methods, 1)
        self.column.addWidget(self.match)
        self.column.addWidget(button("Add method…", self.ask_method, "One with other settings, or your own"))
        self.column.addWidget(button("Add score file…", self.ask_score_files, "Another program's scores, as CSV"))
        self._heading("Protocol")
        self.column.addWidget(self.protocol)
        for part, (name, tip, _) in _PROTOCOL_FILES.items():
            box = QCheckBox(f"{name}…")
            box.setToolTip(tooltip(tip))
            box.clicked.connect(partial(self._choose_protocol_file, part, box))
            self.column.addWidget(box, alignment=Qt.AlignmentFlag.AlignLeft)
        self.column.addWidget(self.probe_landmarks, alignment=Qt.AlignmentFlag.AlignLeft)
        self._heading("False-accept rate")
        self.column.addWidget(self.far)
        self.column.addSpacing(10)
        self.setFixedWidth(190)
        self.show_entries(built_in_entries())

    @property
    def request(self) -> Request:
        protocol = Protocol(self.protocol.currentData(), **self._protocol_files)
        added, files = tuple(self._added.values()), tuple(self._score_files.values())
        return Request(
            protocol, self.far.currentData(), self.probe_landmarks.isChecked(), dict(self._ticks), added, files
        )

    def suit_protocol(self) -> None:
        """Until the user chooses: by roles if there is a gallery, and else the protocol that needs none."""
        if not self._protocol_chosen and not self._protocol_files:
            scans = self._document.project.scans
            name = suited_protocol(scan.role for scan in scans) if scans else "roles"
            self.protocol.setCurrentIndex(self.protocol.findData(name))

    def show_entries(self, entries: Sequence[Entry]) -> None:
        self.methods.blockSignals(True)
        for place, entry in enumerate(entries):
            item = self.methods.item(place) or QListWidgetItem(self.methods)
            item.setText(entry.label)
            item.setCheckState(Qt.CheckState.Checked if entry.ticked else Qt.CheckState.Unchecked)
            font = item.font()
            font.setBold(entry.ready)
            item.setFont(font)
            item.setToolTip(tooltip(f"{entry.label}\n{entry.about}{'' if entry.ready else '. Not matched yet.'}"))
        while self.methods.count() > len(entries):
            self.methods.takeItem(len(entries))
        self.methods.blockSignals(False)

    def ask_method(self) -> None:
        dialog = MethodDialog(self, self._document)
        if dialog.exec():
            entry = Entry.of(self._document.study, dialog.picker.method)
            self._added[entry.label], self._ticks[entry.label] = entry, True
            self.changed.emit()
        dialog.deleteLater()

    def ask_score_files(self) -> None:
        study, protocol = self._document.study, self.request.protocol

        def read(path: Path) -> tuple[PairTable, bool]:
            return (table := read_pair_table(path)), lacks_polarity(study, table, protocol)

        for path in ask_open_paths(self, "Add score files", _TABLES):
            self._read(path, read, lambda found: self._keep_scores(*found))

    def _keep_scores(self, table: PairTable, unclear: bool) -> None:
        if unclear:
            if not (polarity := _ask_polarity(self, table.name)):
                return
            table = table.stated(polarity)
        self._score_files[table.name] = table

    def _choose_protocol_file(self, part: str, box: QCheckBox) -> None:
        name, _, read = _PROTOCOL_FILES[part]
        box.setChecked(False)  # until its file has been read

        def keep(content: Any) -> None:
            self._protocol_files[part] = content
            box.setChecked(True)

        if part in self._protocol_files:
            del self._protocol_files[part]
            self.changed.emit()
        elif paths := ask_open_paths(self, name, _TABLES, several=False):
            self._read(paths[0], read, keep)

    def _read(self, path: Path, read: Callable[[Path], Any], keep: Callable[[Any], object]) -> None:
        def done(content: Any) -> None:
            keep(content)
            self._document.study.outputs.spare(path)
            self.changed.emit()

        self._document.tasks.run(lambda _: read(path), done, title=f"Reading {path.name}")

    def _keep_protocol(self) -> None:
        self._protocol_chosen = True

    def _ticked(self, item: QListWidgetItem) -> None:
        self._ticks[item.text()] = item.checkState() == Qt.CheckState.Checked
        self.changed.emit()

    def _heading(self, text: str) -> None:
        self.column.addSpacing(8)
        self.column.addWidget(label(text, "heading"))


def _ask_polarity(parent: QWidget, name: str) -> str:
    """Empty if the user cancels."""
    box = QMessageBox(QMessageBox.Icon.Question, "FaceLab", "", QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"What does {name} hold?\n\nFaces that are more alike have a lower distance, or a higher similarity.")
    answers = {"Distances": DISTANCE, "Similarities": SIMILARITY}
    words = {box.addButton(text, QMessageBox.ButtonRole.ActionRole): word for text, word in answers.items()}
    box.exec()
    return next((word for pressed, word in words.items() if pressed is box.clickedButton()), "")

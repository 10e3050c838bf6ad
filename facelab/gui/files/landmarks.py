"""Importing landmarks, after a look at which scan and which label each gets."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFormLayout,
    QLineEdit,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from facelab.core.errors import FaceLabError
from facelab.core.formats.landmark_files import READERS
from facelab.core.formats.placing import ON_SURFACE_MM
from facelab.core.workflows.exchange.landmarks import (
    Found,
    check_found,
    find_landmarks,
    project_vocabulary,
    store_landmarks,
)
from facelab.core.workflows.exchange.placements import Placement
from facelab.gui import theme
from facelab.gui.document import Document
from facelab.gui.files.shared import Choices, dialog_buttons, file_filter, report, style_table
from facelab.gui.widgets import ask_open_paths, label, row, set_kind

_NAME, _LABEL, _DISTANCE = range(3)
_MAX_ROWS = 1000


def import_landmarks_dialog(document: Document, parent: QWidget, paths: Sequence[Path] = ()) -> None:
    if document.current is None:
        document.tell("Landmarks go onto scans. Import the scans first.")
        return
    if not (paths := paths or ask_open_paths(parent, "Landmarks to import", file_filter("Landmarks", READERS))):
        return
    dialog = LandmarkDialog(document, parent, paths)
    accepted = dialog.exec()
    document.tasks.cancel(LandmarkDialog)
    found, failures, mapping = dialog.found, dialog.failures, dialog.mapping
    observer, replace_placed = dialog.observer.text().strip(), dialog.replace.isChecked()
    dialog.deleteLater()
    if accepted:
        document.edit_in_background(
            "Import landmarks",
            lambda progress: store_landmarks(document.study, found, mapping, observer, replace_placed, progress),
            lambda batch: report(
                document, f"Scans given landmarks: {len(set(batch.done)):,}.", failures + batch.failures, batch.notes
            ),
        )


class LandmarkDialog(QDialog):
    """The table shows the first set; its mapping holds for all."""

    def __init__(self, document: Document, parent: QWidget, paths: Sequence[Path]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import landmarks")
        self._document, self._paths = document, paths
        self._labels = project_vocabulary(document.study).labels
        self.found: list[Found] = []
        self.failures: list[str] = []
        self.mapping: dict[str, str] = {}  # what the user has changed
        self.onto = QComboBox()
        self.onto.addItem("The scans that the files name", None)
        if document.current and len(paths) == 1:
            self.onto.addItem(f"The scan on show, {document.current.name[:60]}", document.current.id)
        self.observer = QLineEdit(placeholderText="The one in the file, or else the set in use")
        self.replace = QCheckBox("Also replace points placed in FaceLab")
        self.table = QTableWidget(0, 3)
        self.table.setHorizontalHeaderLabels(["Name in the file", "Label in FaceLab", "From the surface"])
        self.table.setItemDelegateForColumn(_LABEL, Choices(self.table, lambda: ["", *self._labels], open_ended=True))
        style_table(self.table)
        self._summary, self.remarks = label(kind="muted", wrap=True), label(wrap=True)
        buttons, self._import = dialog_buttons(self, "Import")

        form = QFormLayout()
        form.addRow("Onto", self.onto)
        form.addRow("Observer", self.observer)
        layout = QVBoxLayout(self)
        layout.addLayout(form)
        for widget in (self._summary, self.table, self.remarks):
            layout.addWidget(widget)
        layout.addLayout(row(self.replace, None, buttons))
        self.resize(640, 620)

        self.onto.activated.connect(lambda: self._read(fall_back=False))
        self.table.itemChanged.connect(self._relabel)
        self._read(fall_back=True)

    def _read(self, *, fall_back: bool) -> None:
        """With `fall_back`, a file that names no scan is offered for the one on show."""
        study, paths, scan_id = self._document.study, self._paths, self.onto.currentData()

        def show(outcome: tuple[list[Found], list[str]]) -> None:
            self.found, self.failures = outcome
            if fall_back and not self.found and self.onto.count() > 1:
                self.onto.setCurrentIndex(1)
                self._read(fall_back=False)
            else:
                self._fill()

        self._summary.setText("Reading…")
        self._import.setEnabled(False)
        self._document.tasks.run(
            lambda progress: find_landmarks(study, paths, scan_id, progress), show, key=LandmarkDialog
        )

    def _fill(self) -> None:
        self._say([])
        self._import.setEnabled(False)
        if not self.found:
            self._summary.setText("No landmarks were found for these scans.")
            self.table.setRowCount(0)
            return
        study, first = self._document.study, self.found[0]
        vocabulary = project_vocabulary(study, self.mapping)
        self._document.tasks.run(
            lambda progress: check_found(study, first, vocabulary)[0],
            self._show_placement,
            key=LandmarkDialog,
            failed=self._show_refusal,
        )

    def _relabel(self, item: QTableWidgetItem) -> None:
        name, chosen = self._item(item.row(), _NAME).text(), item.text().strip()
        # A label has one point: whichever had it before goes back to its own name.
        self.mapping = {other: held for other, held in self.mapping.items() if not held or held != chosen} | {
            name: chosen
        }
        self._fill()

    def _show_placement(self, placement: Placement) -> None:
        first, count = self.found[0], len({each.scan_id for each in self.found})
        labels, known = placement.labels, sum(label in self._labels for label in placement.labels.values())
        self._summary.setText(
            f"{first.path.name}, on {self._document.study.scan(first.scan_id).name}: {len(labels):,} points, {known:,} "
            "with the project's labels. Double-click a label to change it, or clear it to leave a point out."
            + f" Your changes hold for all {count:,} scans."
            * (count > 1)
        )
        self.table.blockSignals(True)
        self.table.setRowCount(min(len(labels), _MAX_ROWS))
        for number, (name, chosen) in zip(range(_MAX_ROWS), labels.items(), strict=False):
            distance = placement.distances.get(name)
            where = "left out" if not chosen else "not imported" if distance is None else f"{distance:.1f} mm"
            for column, text in enumerate([name, chosen, where]):
                item = self.table.item(number, column) or QTableWidgetItem()
                item.setText(text)
                if item.tableWidget() is None:
                    item.setFlags(item.flags() if column == _LABEL else Qt.ItemFlag.ItemIsEnabled)
                    self.table.setItem(number, column, item)
            far = distance is not None and distance > ON_SURFACE_MM
            self._item(number, _DISTANCE).setForeground(
                QColor(theme.colours().warning if far else theme.colours().muted)
            )
        self.table.blockSignals(False)
        self._say(list(placement.notes))
        self._import.setEnabled(True)

    def _show_refusal(self, error: Exception) -> None:
        if not isinstance(error, FaceLabError):
            raise error
        self._summary.setText(f"{self.found[0].path.name} cannot be imported as it is.")
        self._say([str(error)], "bad")
        self._import.setEnabled(len(self.found) > 1)

    def _say(self, lines: list[str], kind: str = "warning") -> None:
        self.remarks.setText("\n".join([*lines, *self.failures][:6]))
        set_kind(self.remarks, kind)

    def _item(self, number: int, column: int) -> QTableWidgetItem:
        item = self.table.item(number, column)
        assert item is not None
        return item

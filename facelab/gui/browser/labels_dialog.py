"""Editing the labels, units and attributes of one scan or many."""

from collections.abc import Iterable, Sequence
from typing import Any

from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QHBoxLayout, QLineEdit, QWidget

from facelab.core.formats.units import MM_PER_UNIT
from facelab.core.project.records import NEUTRAL, Role, ScanInfo
from facelab.gui.widgets import label, tooltip

_MIXED = "Several values: kept as they are"


class LabelsDialog(QDialog):
    """Only the fields that the user changes are written, so scans that differ in the others keep their values."""

    def __init__(self, scans: Sequence[ScanInfo], everyone: Sequence[ScanInfo], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Edit the scan" if len(scans) == 1 else f"Edit {len(scans)} scans")
        self._scans = scans
        self._form = QFormLayout(self)
        self.name = QLineEdit(scans[0].name)
        if len(scans) == 1:
            self._form.addRow("Name", self.name)
        expressions = [NEUTRAL, *(scan.expression for scan in everyone)]
        self.subject = self._text("Subject", [scan.subject for scan in scans], (scan.subject for scan in everyone))
        self.expression = self._text("Expression", [scan.expression for scan in scans], expressions)
        self.role = self._choice("Role", [scan.role for scan in scans], {role: role or "none" for role in Role})
        self.role.setToolTip(tooltip("Controls teach expressions; probes are matched against the gallery."))
        units = {name: name for name in MM_PER_UNIT} | {scan.units: scan.units for scan in scans[:1]}
        self.units = self._choice("Units of the file", [scan.units for scan in scans], units)
        self.units.setToolTip(
            tooltip("Recognised from the face's size. Landmarks stay on the surface if you correct it.")
        )
        self.attributes = {
            name: self._text(
                name,
                [scan.attributes.get(name, "") for scan in scans],
                (scan.attributes.get(name, "") for scan in everyone),
            )
            for name in dict.fromkeys(name for scan in everyone for name in scan.attributes)
        }
        self.new_name, self.new_value = (
            QLineEdit(placeholderText="Name, such as sex"),
            QLineEdit(placeholderText="Value"),
        )
        new = QHBoxLayout()
        new.addWidget(self.new_name)
        new.addWidget(self.new_value)
        self._form.addRow("New attribute", new)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self._form.addRow(buttons)
        self.setMinimumWidth(440)

    def changes(self) -> dict[int, dict[str, Any]]:
        """New `ScanInfo` fields by scan id."""
        fields: dict[str, Any] = _typed({"subject": self.subject, "expression": self.expression})
        if len(self._scans) == 1:
            fields["name"] = self.name.text().strip()
        if self.role.currentIndex() >= 0:
            fields["role"] = Role(self.role.currentData())
        if (units := self.units.currentData()) in MM_PER_UNIT:
            fields |= {"units": units, "mm_per_unit": MM_PER_UNIT[units]}
        typed = _typed(self.attributes)
        if name := self.new_name.text().strip():
            typed[name] = self.new_value.text().strip()
        return {
            scan.id: fields
            | {"attributes": {name: value for name, value in {**scan.attributes, **typed}.items() if value}}
            for scan in self._scans
        }

    def _text(self, title: str, values: Sequence[str], known: Iterable[str]) -> QComboBox:
        box = QComboBox(editable=True)
        box.setCompleter(None)  # type: ignore[arg-type]  # it would turn subject s1 into s10
        box.addItems(sorted(set(known) - {""}))
        box.setCurrentIndex(-1)
        mixed = len(set(values)) > 1
        box.setProperty("mixed", mixed)
        box.setEditText("" if mixed else values[0])
        if field := box.lineEdit():
            field.setPlaceholderText(_MIXED if mixed else "")
        self._form.addRow(label(title), box)
        return box

    def _choice(self, title: str, values: Sequence[str], texts: dict[Any, str]) -> QComboBox:
        box = QComboBox(placeholderText=_MIXED)
        for value, text in texts.items():
            box.addItem(text, str(value))
        box.setCurrentIndex(box.findData(str(values[0])) if len(set(values)) == 1 else -1)
        self._form.addRow(title, box)
        return box


def _typed(boxes: dict[str, QComboBox]) -> dict[str, str]:
    texts = {name: box.currentText().strip() for name, box in boxes.items()}
    return {name: text for name, text in texts.items() if text or not boxes[name].property("mixed")}

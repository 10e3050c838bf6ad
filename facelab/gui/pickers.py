"""Choosing a scan, and a method with its settings."""

from collections.abc import Mapping
from dataclasses import Field, fields
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFormLayout,
    QInputDialog,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from facelab.core.matching.methods import DEFAULT_METHOD, METHODS, make_method
from facelab.core.matching.protocol import Method
from facelab.core.project.store import Project
from facelab.gui.document import Document
from facelab.gui.widgets import ask_open_paths, button, label, row, tooltip

_OWN_METHOD = "Your own…"
_DIALOG_WIDTH = 600


class ScanPicker(QComboBox):
    """The project's scans by name. `picked` comes only from the user."""

    picked = Signal()

    def __init__(self, tip: str) -> None:
        super().__init__(placeholderText="Choose a scan", minimumContentsLength=16, maxVisibleItems=20)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setStyleSheet("combobox-popup: 0")  # a scrolling list, however many scans there are
        self.setToolTip(tooltip(tip))
        self.activated.connect(self.picked)
        self._listed: list[tuple[int, str]] = []

    @property
    def scan_id(self) -> int | None:
        return self.currentData()

    def choose(self, scan_id: int | None) -> None:
        self.setCurrentIndex(-1 if scan_id is None else self.findData(scan_id))

    def list_scans(self, project: Project) -> None:
        if (listed := [(scan.id, scan.name) for scan in project.scans]) != self._listed:
            self._listed, chosen = listed, self.scan_id
            self.clear()
            for scan_id, name in listed:
                self.addItem(name, scan_id)
            self.choose(chosen)


class MethodPicker(QWidget):
    """Remembers each method's settings. `changed` comes only from the user."""

    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._methods: dict[str, Method] = {}
        self.names = QComboBox()
        self.names.setToolTip("How faces are matched")
        for number, (name, entry) in enumerate(METHODS.items()):
            self.names.addItem(name, name)
            self.names.setItemData(number, tooltip(entry.summary), Qt.ItemDataRole.ToolTipRole)
        self.names.addItem(_OWN_METHOD)
        self.names.activated.connect(self._pick)
        self.source = DEFAULT_METHOD  # a name in the table, or file.py:Class
        self.setLayout(layout := row(self.names, button("Settings…", self._edit, "The method's parameters")))
        layout.setContentsMargins(0, 0, 0, 0)

    @property
    def method(self) -> Method:
        return self._methods.get(self.source) or make_method(self.source)

    def choose(self, name: str, settings: Mapping[str, Any]) -> None:
        """As a stored run has them. A researcher's own method is stored without its file, and cannot be chosen so."""
        if name in METHODS:
            with self._document.reporting():
                self.source, self._methods[name] = name, make_method(name, settings)
                self.names.setCurrentIndex(self.names.findData(name))

    def _pick(self) -> None:
        self.source = self.names.currentData() or self._ask_for_own() or self.source
        self.names.setCurrentIndex(self.names.findData(self.source))
        self.changed.emit()

    def _ask_for_own(self) -> str | None:
        for path in ask_open_paths(self, "A Python file with your method (it will be run)", "*.py", several=False):
            kind, agreed = QInputDialog.getText(self, "Your own method", "Its class, derived from facelab.Method:")
            if agreed:
                with self._document.reporting():
                    source = f"{path}:{kind.strip()}"
                    self._methods[source] = make_method(source)
                    self.names.insertItem(self.names.count() - 1, kind.strip(), source)
                    return source
        return None

    def _edit(self) -> None:
        with self._document.reporting():
            dialog = SettingsDialog(self, self.names.currentText(), self.method)
            if dialog.exec():
                self._methods[self.source] = make_method(self.method, dialog.values())
                self.changed.emit()
            dialog.deleteLater()


class SettingsDialog(QDialog):
    """A form made from the fields of a method."""

    def __init__(self, parent: QWidget, name: str, method: Method) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Settings of {name}")
        form = QFormLayout(self)
        self.editors: dict[str, QWidget] = {}
        for setting in fields(method):
            self.editors[setting.name] = editor = _editor(setting, getattr(method, setting.name))
            editor.setFixedWidth(110)
            line = row(editor)
            line.addWidget(label(setting.metadata.get("description", ""), "muted", wrap=True), 1)
            form.addRow(label(setting.name), line)
        if not self.editors:
            form.addRow(label("This method has no settings."))
        kind = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kind.Ok | kind.Cancel | kind.RestoreDefaults)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        buttons.button(kind.RestoreDefaults).clicked.connect(lambda: self._fill(type(method)()))
        form.addRow(buttons)
        self.resize(_DIALOG_WIDTH, self.heightForWidth(_DIALOG_WIDTH))
        self._fill(method)

    def values(self) -> dict[str, Any]:
        return {name: editor.metaObject().userProperty().read(editor) for name, editor in self.editors.items()}

    def _fill(self, method: Method) -> None:
        for name, editor in self.editors.items():
            editor.metaObject().userProperty().write(editor, getattr(method, name))


def _editor(setting: Field, value: object) -> QWidget:
    if isinstance(value, bool):
        return QCheckBox()
    if choices := setting.metadata.get("choices"):
        box = QComboBox()
        box.addItems(choices)
        return box
    low, high = setting.metadata.get("limits") or (-(10**9), 10**9)
    if isinstance(value, int):
        return QSpinBox(minimum=int(low), maximum=int(high))
    if isinstance(value, float):
        return QDoubleSpinBox(decimals=4, minimum=low, maximum=high, singleStep=min(0.5, (high - low) / 20))
    return QLineEdit()

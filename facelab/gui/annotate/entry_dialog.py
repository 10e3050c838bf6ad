"""Naming a point, a curve or a patch of the scheme."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QSpinBox,
    QWidget,
)

from facelab.core.errors import FaceLabError
from facelab.core.workflows.annotation.scheme_editing import Entry, label_from, without_side
from facelab.gui.annotate.sketch import Kind
from facelab.gui.widgets import label, row, tooltip

_EXAMPLES = {Kind.POINT: "Brow peak", Kind.CURVE: "Jaw line", Kind.PATCH: "Cheek"}
_MOST_A_CURVE, _MOST_A_SIDE = 500, 30


@dataclass(frozen=True)
class Answers:
    """`label` is empty if it is to follow from the name. `counts` are a curve's one, or a patch's rows and columns."""

    name: str
    label: str
    definition: str
    paired: bool
    counts: tuple[int, ...]


class EntryDialog(QDialog):
    """An `entry` without a label is a new one. If `apply` raises a `FaceLabError`, the dialog shows it and stays."""

    def __init__(
        self, parent: QWidget, kind: Kind, entry: Entry, counts: tuple[int, ...], apply: Callable[[Answers], object]
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Edit the {kind}" if entry.label else f"New {kind}")
        self.setMinimumWidth(440)
        self._apply = apply
        self.name = QLineEdit(entry.name, placeholderText=f"Such as {_EXAMPLES[kind]}")
        self.label = QLineEdit(entry.label)
        self.label.setEnabled(not entry.built_in)
        self.label.setToolTip(tooltip("What it is called in exported files: one word. A pair gets _right and _left."))
        self.definition = QPlainTextEdit(entry.definition, tabChangesFocus=True)
        self.definition.setPlaceholderText("How to find it; the guide shows this to every observer")
        self.definition.setFixedHeight(4 * self.fontMetrics().lineSpacing() + 8)
        self.paired = QCheckBox("On both sides: a right and a left one")
        self.paired.setChecked(entry.paired)
        self.paired.setEnabled(not entry.built_in and (kind == Kind.POINT or not entry.label))
        most = _MOST_A_CURVE if kind == Kind.CURVE else _MOST_A_SIDE
        self.counts = [QSpinBox(minimum=1, maximum=max(most, count), value=count) for count in counts]
        self.problem = label(kind="bad", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        form = QFormLayout(self)
        form.addRow("Name", self.name)
        if kind == Kind.POINT:
            form.addRow("Definition", self.definition)
        elif kind == Kind.CURVE:
            form.addRow(
                "Semilandmarks", row(self.counts[0], label("evenly spaced between its landmarks", "muted"), None)
            )
        else:
            form.addRow("Semilandmarks", row(self.counts[0], label("rows of"), self.counts[1], None))
        form.addRow("", self.paired)
        form.addRow("Label in files", self.label)
        form.addRow(self.problem)
        form.addRow(buttons)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.name.textChanged.connect(self._suggest_label)
        self.paired.toggled.connect(self._suggest_label)
        self.name.selectAll()
        self.name.setFocus()

    def accept(self) -> None:
        texts = self.name.text(), self.label.text().strip(), self.definition.toPlainText()
        try:
            self._apply(Answers(*texts, self.paired.isChecked(), tuple(box.value() for box in self.counts)))
        except FaceLabError as error:
            self.problem.setText(str(error))
        else:
            super().accept()

    def _suggest_label(self) -> None:
        self.label.setPlaceholderText("")
        with suppress(FaceLabError):
            name = self.name.text()
            self.label.setPlaceholderText(label_from(without_side(name) if self.paired.isChecked() else name))

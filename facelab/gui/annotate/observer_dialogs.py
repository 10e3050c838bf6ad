"""Asking who is annotating, and under what name a colleague's points are to be kept."""

from collections.abc import Sequence

from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QCompleter,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QRadioButton,
    QWidget,
)

from facelab.core.workflows.annotation.observers import Rater
from facelab.gui.widgets import label

_WIDTH = 460


class _Form(QDialog):
    def __init__(self, parent: QWidget, title: str, advice: str, *rows: QWidget | tuple[QWidget, QWidget]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout(self)
        for each in (label(advice, "muted", wrap=True), *rows, buttons):
            form.addRow(*each) if isinstance(each, tuple) else form.addRow(each)
        self.resize(_WIDTH, self.heightForWidth(_WIDTH))


class ObserverDialog(_Form):
    def __init__(self, parent: QWidget, current: Rater, known: Sequence[Rater]) -> None:
        observer, sitting = QComboBox(editable=True), QComboBox(editable=True)
        only_this = QCheckBox("Only on this scan")
        advice = (
            "Each observer has a set of points for each sitting. The chosen one is edited, matched and exported; "
            "the others are kept. Type a new name to begin an empty set."
        )
        super().__init__(
            parent,
            "Observer and sitting",
            advice,
            (label("Observer"), observer),
            (label("Sitting"), sitting),
            only_this,
        )
        self.observer, self.sitting, self.only_this = observer, sitting, only_this
        for choice, names in zip((observer, sitting), zip(current, *known, strict=True), strict=True):
            choice.addItems(list(dict.fromkeys(names)))
            choice.setCompleter(QCompleter(choice))  # an empty one, or typing "A" would pick "AB"

    def rater(self) -> Rater:
        return Rater(self.observer.currentText().strip(), self.sitting.currentText().strip())


class MergeDialog(_Form):
    def __init__(self, parent: QWidget, suggestion: str) -> None:
        apart, name = QRadioButton("Keep them under the observer"), QLineEdit(suggestion)
        together = QRadioButton("Keep the observer names that the copy has")
        advice = (
            "None of your points is changed. Under the copy's own names, points fill the gaps in your sets of "
            "those names, and a set that contradicts yours is kept beside it."
        )
        super().__init__(parent, "Merge a colleague's landmarks", advice, (apart, name), together)
        self.apart, self.name, self.together = apart, name, together
        apart.setChecked(True)
        apart.toggled.connect(name.setEnabled)

    def observer(self) -> str | None:
        return self.name.text() if self.apart.isChecked() else None

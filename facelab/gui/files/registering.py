"""Registering scans: fitting the template to each, and writing the meshes that correspond."""

from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QFormLayout, QVBoxLayout, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.formats.scans import READERS
from facelab.core.workflows.exchange.registration import Registration, mesh_files, register
from facelab.gui.document import Document
from facelab.gui.files.shared import dialog_buttons, file_filter
from facelab.gui.widgets import ask_folder, ask_open_paths, confirm, label

_OWN = "A mesh of your own…"


def register_dialog(document: Document, parent: QWidget) -> None:
    if not document.project.scans:
        document.tell("There is nothing to register yet. Import some scans first.")
        return
    dialog = RegisterDialog(document, parent)
    if dialog.exec():
        folder, ids, template = dialog.folder, dialog.scans.currentData(), dialog.own_template
        document.tasks.run(
            lambda progress: register(document.study, folder, ids, template=template, progress=progress),
            lambda result: _report(document, result),
            title="Fitting the template",
        )
    dialog.deleteLater()


def _report(document: Document, result: Registration) -> None:
    """Names the poor fits, and opens the first."""
    if details := [*result.failures, *(f"{each.name}: {each.problem}" for each in result.poor)]:
        advice = " Layers > Template in Annotate shows a fit; correcting a landmark mends it." * bool(result.poor)
        document.warn("\n".join([result.summary + advice, *details]))
        if result.poor and result.poor[0].scan_id in document.project:
            document.set_current(result.poor[0].scan_id)
    else:
        document.tell(result.summary)


class RegisterDialog(QDialog):
    def __init__(self, document: Document, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Register scans")
        self.setMinimumWidth(480)
        self._document = document
        self.folder: Path | None = None
        self.scans, self.template = QComboBox(), QComboBox()
        everything = [scan.id for scan in document.project.scans]
        self.scans.addItem(f"All ({len(everything):,})", everything)
        if len(document.selection) > 1:
            self.scans.addItem(f"Those selected in the browser ({len(document.selection):,})", list(document.selection))
        if current := document.current:
            self.scans.addItem(f"Only {current.name[:60]}", [current.id])
        self.write = QCheckBox("Write a PLY file for each scan, in its own frame and units")
        self.write.setChecked(True)
        self.write.toggled.connect(self.template.setEnabled)
        self.template.addItems(["FaceLab's", _OWN])
        self.template.activated.connect(self._choose_template)

        about = "Fits one template to every scan, so that each vertex is the same spot of skin on all of them."
        form = QFormLayout(verticalSpacing=10)
        form.addRow("Scans", self.scans)
        form.addRow("Meshes", self.write)
        form.addRow("Template", self.template)
        layout = QVBoxLayout(self)
        layout.addWidget(label(about, "muted", wrap=True))
        layout.addLayout(form)
        layout.addWidget(dialog_buttons(self, "Register")[0])

    @property
    def own_template(self) -> Path | None:
        return self.template.currentData() if self.write.isChecked() else None

    def accept(self) -> None:
        """Asks where to write, and stays open if that is cancelled."""
        self.folder = ask_folder(self, "A folder for the meshes") if self.write.isChecked() else None
        if self.write.isChecked() and not (self.folder and self._may_replace(self.folder)):
            return
        super().accept()

    def _may_replace(self, folder: Path) -> bool:
        study = self._document.study
        try:
            files = mesh_files(study, folder, study.scans(self.scans.currentData()))
        except FaceLabError:
            return True  # the job refuses it too, and says why
        clashes = sum(file.exists() for file in files.values())
        return not clashes or confirm(
            self, "Replace the files that are there?", f"Files of the same names: {clashes:,}.", "Replace"
        )

    def _choose_template(self, index: int) -> None:
        if index != self.template.count() - 1:
            return
        if chosen := ask_open_paths(self, "Your own template", file_filter("Meshes", READERS), several=False):
            self.template.insertItem(index, chosen[0].name, chosen[0])
        self.template.setCurrentIndex(index if chosen else 0)

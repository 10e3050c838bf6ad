"""Painting a region on one face, for all."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QDialogButtonBox, QSlider, QVBoxLayout, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.geometry.deviation import vertex_areas
from facelab.core.geometry.mesh import Mesh
from facelab.core.workflows.morphometry import regions as job
from facelab.gui import theme
from facelab.gui.document import Document
from facelab.gui.view.brush import Brush
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.loading import load_display
from facelab.gui.view.overlays import Surface
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import button, label, row

_LIFT = 0.6  # mm: keeps the paint in front of the skin


def paint_region(parent: QWidget, document: Document, scan_id: int | None) -> None:
    """Lets the user paint a region on a scan."""
    if scan_id is None:
        document.tell("Choose a scan to paint on first.")
        return
    with document.reporting():
        scan, fitted = document.tasks.wait_for(
            lambda _: (load_display(document, scan_id), document.study.scan(scan_id).template.mesh),
            "Fitting the template",
        )
        RegionDialog(parent, document, scan, fitted).ask()


class RegionDialog(QDialog):
    """`painted` marks vertices of the template, which is `fitted` to the scan. `name` is a region to change."""

    def __init__(self, parent: QWidget, document: Document, scan: DisplayScan, fitted: Mesh, name: str = "") -> None:
        super().__init__(parent)
        self.setWindowTitle("Paint a region")
        self._document, self._fitted, self._own = document, fitted, job.painted_regions(document.study)
        self._lifted = fitted.with_vertices(fitted.vertices + _LIFT * fitted.vertex_normals)
        self._areas = vertex_areas(fitted)
        self.saved: str | None = None
        self.painted = np.zeros(len(fitted.vertices), bool)
        self._strokes = [self.painted]

        self.view = ScanView()
        self.view.set_scan(scan)
        self.brush = Brush(self.view)
        self.brush.painted.connect(self._paint)
        self.brush.stroke_ended.connect(lambda: self._strokes.append(self.painted))
        self.name = QComboBox(editable=True, minimumContentsLength=16, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.name.addItems(list(self._own))
        self.name.setEditText(name if name in self._own else "")
        self.name.setToolTip("Type a new name, or choose one of your regions to change it")
        self.name.textActivated.connect(self._load)
        size = QSlider(Qt.Orientation.Horizontal)
        size.setRange(3, 30)
        size.setValue(int(self.brush.radius))
        size.setMaximumWidth(120)
        size.valueChanged.connect(lambda radius: setattr(self.brush, "radius", radius))
        self.erase, self.both_sides = QCheckBox("Erase"), QCheckBox("Both sides")
        self.erase.toggled.connect(lambda erasing: setattr(self.brush, "erasing", erasing))
        self._delete = button("Delete", self._remove, "Forget this region")
        self.name.editTextChanged.connect(lambda text: self._delete.setEnabled(text in self._own))
        self._delete.setEnabled(name in self._own)
        QShortcut(QKeySequence.StandardKey.Undo, self, self._undo)
        self.problem = label(kind="bad", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Save | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        hint = "Drag on the face to paint, with Ctrl to erase, and beside it to turn. The region carries to every scan."
        layout = QVBoxLayout(self)
        tools = label("  Brush"), size, self.erase, self.both_sides, None, button("Undo", self._undo), self._delete
        layout.addLayout(row(label("Name"), self.name, *tools))
        layout.addWidget(self.view, 1)
        layout.addWidget(label(hint, "muted", wrap=True))
        layout.addLayout(bottom := row(buttons))
        bottom.insertWidget(0, self.problem, 1)
        self.resize(760, 660)
        self._load(name)

    def ask(self) -> str | None:
        """Shows the dialog, and returns the region's name if it was saved."""
        self.exec()
        self.deleteLater()
        return self.saved

    def accept(self) -> None:
        study = self._document.study
        try:
            name = job.checked_name(study, self.name.currentText(), self.painted)
        except FaceLabError as error:
            self.problem.setText(str(error))
            return
        if self._document.edit(f"Paint {name}", lambda: job.save_region(study, name, self.painted)):
            self.saved = name
            super().accept()

    def _load(self, name: str) -> None:
        if name in self._own:
            self._strokes.append(self._own[name])
        self._draw(self._strokes[-1] if name in self._own else self.painted)

    def _paint(self, centres: np.ndarray, erasing: bool) -> None:
        under = self.brush.covers(centres, self._fitted.vertices)
        under = job.on_both_sides(under) if self.both_sides.isChecked() else under
        self._draw(self.painted & ~under if erasing else self.painted | under)

    def _undo(self) -> None:
        self._strokes = self._strokes[:-1] or self._strokes
        self._draw(self._strokes[-1])

    def _draw(self, painted: np.ndarray) -> None:
        self.painted = painted
        part = self._lifted.select(painted[self._lifted.faces].sum(1) >= 2)[0]
        self.view.set_overlay("region", Surface(part, theme.SKY, 0.6) if len(part.faces) else None)
        self.view.set_caption(f"{self._areas[painted].sum():,.0f} mm²")

    def _remove(self) -> None:
        name = self.name.currentText()
        if self._document.edit(f"Delete {name}", lambda: job.remove_region(self._document.study, name)):
            self.reject()

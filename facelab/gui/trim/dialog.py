"""The dialog that trims one scan. Each action is saved at once and is one undo step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QCheckBox, QDialog, QSlider, QToolBar, QVBoxLayout, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.geometry.mesh import Mesh
from facelab.core.progress import Progress
from facelab.core.workflows.trimming import trim, trim_vertices
from facelab.gui import theme
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.trim.view import SelectingView, Tool
from facelab.gui.view.display import DisplayScan
from facelab.gui.view.loading import load_display
from facelab.gui.view.overlays import Surface
from facelab.gui.widgets import button, label, row, set_kind, tooltip

_HINT = "Drag to trim away. The right button turns the scan. The original surface stays in the project."
_TOOLS = {
    Tool.LASSO: ("L", "mdi6.lasso", "Trim all inside an outline, however far back"),
    Tool.BRUSH: ("B", "mdi6.brush", "Trim the surface that you paint"),
}


@dataclass(frozen=True, eq=False)
class _Shown:
    """What is left, where its vertices stand in the whole surface, and what is trimmed away."""

    display: DisplayScan
    vertices: np.ndarray
    gone: Mesh


class TrimDialog(QDialog):
    def __init__(self, document: Document, scan_id: int, parent: QWidget) -> None:
        super().__init__(parent)
        self._document, self._scan = document, document.study.scan(scan_id)
        self._shown: _Shown | None = None
        self._steps_before = len(document.study.history.done)
        self.setWindowTitle(f"Trim {self._scan.name}")
        self.view, self.status = SelectingView(), label(_HINT, "muted", wrap=True)
        self.view.set_placeholder("Loading…")
        self.view.chosen.connect(self._trim_chosen)
        self.ghost = QCheckBox("Show what is trimmed")
        self.ghost.toggled.connect(self._draw_ghost)

        bar, tools = QToolBar(), QActionGroup(self)
        bar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        for tool, (key, icon, tip) in _TOOLS.items():
            command = Command(tool, partial(self._use, tool), key, icon, tip, checked=tool == Tool.LASSO)
            bar.addAction(tools.addAction(command.action(self)))
        self.size_slider = QSlider(Qt.Orientation.Horizontal)
        self.size_slider.setRange(4, 80)
        self.size_slider.setMaximumWidth(90)
        self.size_slider.setEnabled(False)
        self.size_slider.setValue(self.view.brush_radius)
        self.size_slider.setToolTip(tooltip("The brush's size"))
        self.size_slider.valueChanged.connect(partial(setattr, self.view, "brush_radius"))
        bar.addWidget(self.size_slider)
        bar.addSeparator()
        for command in (
            Command("Crop to the face", partial(self._trim, "Crop to the face", to_face=True), "C", "mdi6.crop"),
            Command("Keep the largest piece", partial(self._trim, "Keep the largest piece", largest_piece=True), "K"),
            Command("Put all back", partial(self._trim, "Put the whole scan back", reset=True)),
            Command("Undo", self._undo, "Ctrl+Z", "mdi6.undo"),
            Command("Redo", document.redo, "Ctrl+Shift+Z, Ctrl+Y", "mdi6.redo"),
        ):
            bar.addAction(command.action(self))
        layout = QVBoxLayout(self)
        layout.addWidget(bar)
        layout.addWidget(self.view, 1)
        layout.addLayout(footer := row(self.ghost, button("Done", self.accept, primary=True)))
        footer.insertWidget(0, self.status, 1)
        self.resize(parent.window().size() * 0.85)
        document.scans_changed.connect(self._load)
        self._load({scan_id})

    def _use(self, tool: Tool, chosen: bool) -> None:
        if chosen:
            self.view.tool = tool
            self.size_slider.setEnabled(tool == Tool.BRUSH)

    def _undo(self) -> None:
        """Only as far as this dialog's own steps go: the earlier ones cannot be seen from here."""
        if len(self._document.study.history.done) > self._steps_before:
            self._document.undo()

    def _trim(self, text: str, **how: bool) -> None:
        def work(progress: Progress) -> list[str]:
            batch = trim(self._document.study, [self._scan.id], progress=progress, **how)
            if batch.failures:
                raise FaceLabError(batch.failures[0])
            return batch.notes

        self._edit(text, work)

    def _trim_chosen(self, chosen: np.ndarray) -> None:
        if self._shown and chosen.any():
            vertices = self._shown.vertices[chosen]
            self._edit("Trim", lambda progress: trim_vertices(self._document.study, self._scan.id, vertices))

    def _edit(self, text: str, work: Callable[[Progress], list[str]]) -> None:
        def recorded(progress: Progress) -> list[str]:
            with self._document.study.history.step(text):
                return work(progress)

        try:  # one at a time, as each builds on the last
            self._say(" ".join(self._document.tasks.wait_for(recorded, text)))
        except FaceLabError as error:
            self._say(str(error))

    def _say(self, remark: str) -> None:
        self.status.setText(remark or _HINT)
        set_kind(self.status, "warning" if remark else "muted")

    def _load(self, scan_ids: set[int]) -> None:
        document, scan_id = self._document, self._scan.id

        def work(progress: Progress) -> _Shown:
            whole, trimmed = document.project.mesh(scan_id), document.project.trimmed(scan_id)
            return _Shown(load_display(document, scan_id), whole.select(~trimmed)[1], whole.select(trimmed)[0])

        if scan_id in scan_ids:
            document.tasks.run(work, self._show, key=TrimDialog)

    def _show(self, shown: _Shown) -> None:
        before, self._shown = self._shown, shown
        if before and before.display.frame is None and shown.display.frame is None:
            camera = self.view.camera  # with no face to go by, the view would be fitted anew after each stroke
            self.view.set_scan(shown.display)
            self.view.set_camera(camera)
        else:
            self.view.set_scan(shown.display)
        if before is None and shown.display.frame:
            self.view.set_camera(self.view.camera.zoomed(0.7, (0.5, 0.5), (1, 1)))  # room for what is around the face
        self._draw_ghost()

    def _draw_ghost(self) -> None:
        gone = self._shown.gone if self._shown and self.ghost.isChecked() else None
        self.view.set_overlay("trimmed", Surface(gone, theme.ORANGE, 0.3) if gone and len(gone.faces) else None)


def trim_dialog(document: Document, parent: QWidget) -> None:
    """Opens it on the current scan."""
    if document.current is None:
        document.tell("Import a scan first.")
        return
    dialog = TrimDialog(document, document.current.id, parent)
    dialog.exec()
    document.tasks.cancel(TrimDialog)
    dialog.deleteLater()

"""The Expressions workspace: the paper's figures 5 to 7, live."""

import math
import re
import time
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QActionGroup, QHideEvent, QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QTabWidget,
    QToolBar,
    QVBoxLayout,
    QWidget,
)

from facelab.core.expression.group import Origin
from facelab.core.landmarks.labels import MANUAL
from facelab.core.project.records import NEUTRAL
from facelab.core.workflows.expression.synthesis import write_synthesis
from facelab.gui import theme
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.expressions.faces import Colouring, Faces
from facelab.gui.expressions.sliders import BlendPanel
from facelab.gui.expressions.stages import EXPLANATIONS, Stage
from facelab.gui.expressions.studio import Studio
from facelab.gui.expressions.table import ControlTable
from facelab.gui.view.saving import save_picture
from facelab.gui.widgets import ask_save_path, button, label, row, set_kind, tooltip
from facelab.gui.workspace import Workspace

_ORIGINS = {
    Origin.OWN: "This project's control group",
    Origin.IMPORTED: "Imported control group",
    Origin.BUILT_IN: "Built-in expression library",
}
_VIEWPOINTS = {"Front": ("front", "F"), "Oblique": ("right oblique", "O"), "Side": ("right", "S")}
_CYCLE = 2.4  # seconds from neutral to the full expression and back
_PANEL_WIDTH = 290


class ExpressionsWorkspace(Workspace):
    gestures = (("Drag", "Turn all three faces"), ("Shift + drag", "Pan"), ("Wheel", "Zoom"))

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.studio = Studio(document, self, detecting=True)
        self.faces, self.panel, self.controls = Faces(self.studio), BlendPanel(), ControlTable(self.studio)
        self.explanation, self.caution = (
            label(EXPLANATIONS[Stage.RESULT], "muted", wrap=True),
            label("", "warning", wrap=True),
        )
        self.folds, self.comparison = label(), label(wrap=True)
        self.explanation.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 2)
        self.origin = QComboBox()
        self.origin.setToolTip(tooltip("Where the expressions come from"))
        self.origin.addItems(list(_ORIGINS.values()))  # the corner takes its width from these
        self.origin.setCurrentIndex(-1)
        self.colouring = QComboBox()
        self.colouring.setToolTip(tooltip("What the target's colours show"))
        self.colouring.addItems(list(Colouring))
        self.boundary = _ticked("Boundary", "Hold hair, neck and shoulders still")
        self.split = _ticked("Mouth split", "Let the lips part along the split points")
        self.outline = _ticked("Outline them", "Outline the triangles that have turned over")
        self.play = button("Play", self._play, "Go from neutral to the expression and back (Space)")
        self.play.setIcon(theme.icon("mdi6.play"))
        self.panel.buttons.insertWidget(0, self.play)
        # Several sliders may move at once; they are drawn together.
        self._redraw = QTimer(self, singleShot=True, interval=0)
        self._animation = QTimer(self, interval=30)
        self._started, self._peak = 0.0, 1.0

        self.pages = QTabWidget()
        self.pages.addTab(self._transfer_page(), "Transfer")
        self.pages.addTab(self.controls, "Control group")
        self.pages.setCornerWidget(self.origin)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 2, 6, 4)
        layout.addWidget(self.pages)

        self._redraw.timeout.connect(self._draw)
        self._animation.timeout.connect(self._animate)
        self.studio.group_changed.connect(self._show_group)
        self.studio.wearer_changed.connect(self._draw)
        self.panel.changed.connect(self._redraw.start)
        self.panel.source_changed.connect(lambda: self.studio.choose(self.panel.expression.currentText()))
        self.panel.intensity.bar.sliderPressed.connect(self._stop)
        self.faces.measured.connect(self._show_measurements)
        self.origin.textActivated.connect(self._choose_origin)
        for signal in (self.colouring.activated, self.boundary.toggled, self.split.toggled, self.outline.toggled):
            signal.connect(self._apply_options)

    def showEvent(self, event: QShowEvent) -> None:
        self.studio.set_active(True)
        if self.studio.controls:
            self._show_group()

    def hideEvent(self, event: QHideEvent) -> None:
        self.release()

    def release(self) -> None:
        self._stop()
        self.studio.set_active(False)
        self._redraw.stop()
        self.faces.pause.stop()

    def _transfer_page(self) -> QWidget:
        bar, stages = QToolBar(), QActionGroup(self)
        for stage in Stage:
            run = partial(self._set_stage, stage)
            command = Command(
                stage.title, run, str(stage.value), tip=EXPLANATIONS[stage], checked=stage == Stage.RESULT
            )
            bar.addAction(stages.addAction(self.add_command(command)))
        self.menu.addSeparator()
        viewpoints = QToolBar()
        for name, (viewpoint, key) in _VIEWPOINTS.items():
            viewpoints.addAction(self.add_command(Command(name, partial(self.faces.target.look_from, viewpoint), key)))
        self.add_command(Command("Play or stop", self._play, "Space"))
        self.menu.addSeparator()
        self.add_command(Command("Export the mesh…", self._export_mesh))
        self.add_command(Command("Save a picture…", self._save_picture))
        self.add_command(Command("Import a control group…", self.controls.import_group))
        self.add_command(Command("Export the control group…", self.controls.export_group))

        middle = QVBoxLayout()
        middle.addLayout(row(bar, None, viewpoints))
        middle.addWidget(self.faces, 1)
        middle.addWidget(self.explanation)
        side = QWidget()
        side.setFixedWidth(_PANEL_WIDTH)
        column = QVBoxLayout(side)
        column.setContentsMargins(4, 4, 0, 0)
        column.addWidget(self.caution)
        column.addWidget(self.panel, 1)
        column.addLayout(row(label("Colour"), self.colouring, None))
        column.addWidget(self.comparison)
        column.addLayout(row(self.boundary, self.split, None))
        column.addLayout(row(self.folds, None, self.outline))
        self._exports = (
            button("Export mesh…", self._export_mesh, "Save the deformed scan as PLY or OBJ, with its landmarks"),
            button("Save picture…", self._save_picture, "Save the large view at any resolution"),
        )
        column.addLayout(row(*self._exports))
        page = QWidget()
        layout = QHBoxLayout(page)
        layout.setContentsMargins(0, 2, 0, 0)
        layout.addLayout(middle, 1)
        layout.addWidget(side)
        return page

    def _show_group(self) -> None:
        controls = self.studio.controls
        assert controls is not None
        self.origin.clear()
        self.origin.addItems([_ORIGINS[origin] for origin in controls.origins])
        self.origin.setCurrentText(_ORIGINS[controls.group.origin])
        self.panel.show_group(controls.group, self.studio.expression)

    def _choose_origin(self, chosen: str) -> None:
        self.studio.origin = next(origin for origin, name in _ORIGINS.items() if name == chosen)
        self.studio.refresh()

    def _set_stage(self, stage: Stage, chosen: bool) -> None:
        if chosen:
            self.faces.stage = stage
            self.explanation.setText(EXPLANATIONS[stage])
            self._draw()

    def _apply_options(self) -> None:
        self.faces.colouring, self.faces.shows_folds = Colouring(self.colouring.currentText()), self.outline.isChecked()
        self.studio.boundary, self.studio.split = self.boundary.isChecked(), self.split.isChecked()
        self.studio.refresh()
        self._draw()

    def _draw(self) -> None:
        self.faces.show_source(self.panel.source)
        self.faces.draw(self.panel.blend)
        for widget in self._exports:
            widget.setEnabled(self.faces.motion is not None)
        if self.faces.motion is None:
            self._show_measurements(0, "")
        self.caution.setText(self._caution())
        self.caution.setVisible(bool(self.caution.text()))

    def _caution(self) -> str:
        controls, wearer = self.studio.controls, self.studio.wearer
        if controls and controls.problems:
            more = f" {len(controls.problems) - 1} more under Control group." * (len(controls.problems) > 1)
            return f"Left out: {controls.problems[0]}{more}"
        if wearer and wearer.scan.expression not in ("", NEUTRAL):
            return f"This scan is labelled {wearer.scan.expression}. Choose a neutral one in the browser."
        if wearer and (unreviewed := len(set(MANUAL) - set(wearer.scan.settled))):
            return f"Using {unreviewed} detected landmark{'s' * (unreviewed > 1)}, which you can review in Annotate."
        return ""

    def _show_measurements(self, folds: int, comparison: str) -> None:
        self.folds.setText(f"Folded triangles: {folds:,}")
        set_kind(self.folds, "warning" if folds else "muted")
        self.comparison.setText(comparison)
        self.comparison.setVisible(bool(comparison))

    def _play(self) -> None:
        if self._animation.isActive():
            self._stop()
            return
        self._started, self._peak = time.monotonic(), self.panel.intensity.value or 1.0
        self._animation.start()
        self.play.setText("Stop")
        self.play.setIcon(theme.icon("mdi6.stop"))

    def _stop(self) -> None:
        if self._animation.isActive():
            self._animation.stop()
            self.panel.intensity.set_value(self._peak)
            self.play.setText("Play")
            self.play.setIcon(theme.icon("mdi6.play"))

    def _animate(self) -> None:
        self.panel.intensity.set_value(
            self._peak * math.sin(math.pi * (time.monotonic() - self._started) / _CYCLE) ** 2
        )

    def _file_stem(self) -> str:
        assert self.studio.wearer is not None
        return re.sub(r"[^\w.-]+", "_", f"{self.studio.wearer.scan.name} wearing {self.studio.expression}")

    def _export_mesh(self) -> None:
        self._stop()
        self._draw()
        wearer, motion = self.studio.wearer, self.faces.motion
        if wearer is None or motion is None:
            return
        kinds = ["PLY (*.ply)", "OBJ with texture (*.obj)"][:: -1 if wearer.synthesizer.appearance.textures else 1]
        if path := ask_save_path(self, "Export the deformed scan", self._file_stem(), ";;".join(kinds)):
            table = path.with_name(f"{path.stem}_landmarks.csv")
            self.document.tasks.run(
                lambda _: write_synthesis(
                    self.document.study, wearer.scan, wearer.synthesizer.synthesize(motion), path, table
                ),
                lambda _: self.document.tell(f"Saved {path.name} and {table.name}"),
                title="Exporting",
            )

    def _save_picture(self) -> None:
        self._stop()
        save_picture(self.document, self.faces.neutral, self.faces.expressive, self.faces.target)


def _ticked(text: str, tip: str) -> QCheckBox:
    box = QCheckBox(text)
    box.setChecked(True)
    box.setToolTip(tooltip(tip))
    return box

"""The Expressions workspace: the paper's figures 5 to 7, live."""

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

from facelab.core.expression.blend import Blend
from facelab.core.expression.group import Origin
from facelab.core.landmarks.labels import MANUAL
from facelab.core.progress import Progress
from facelab.core.project.records import NEUTRAL
from facelab.core.workflows.expression.animation import strength_at
from facelab.gui import theme
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.expressions.errors import ErrorTable
from facelab.gui.expressions.exports import export_animation, export_mesh
from facelab.gui.expressions.faces import Colouring, Faces, RealView
from facelab.gui.expressions.session import ExpressionSession, Options
from facelab.gui.expressions.sliders import BlendPanel
from facelab.gui.expressions.stages import EXPLANATIONS, Stage
from facelab.gui.expressions.table import ControlTable
from facelab.gui.view.saving import save_visible_views
from facelab.gui.widgets import button, label, row, set_kind, tooltip
from facelab.gui.workspace import Workspace

_ORIGINS = {
    Origin.OWN: "This project's control group",
    Origin.IMPORTED: "Imported control group",
    Origin.BUILT_IN: "Built-in expression library",
}
_VIEWPOINTS = {"Front": ("front", "F"), "Oblique": ("right oblique", "O"), "Side": ("right", "S")}
_PANEL_WIDTH = 290


class ExpressionsWorkspace(Workspace):
    gestures = (("Drag", "Turn all the faces, or move the wipe's line"), ("Shift + drag", "Pan"), ("Wheel", "Zoom"))

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.session = ExpressionSession(document, self, detecting=True)
        self.faces, self.panel, self.controls = Faces(self.session), BlendPanel(), ControlTable(self.session)
        self.errors = ErrorTable(self.session)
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
        self.detail = _ticked("Detail", "Add lids, folds, cheeks and brows to the landmarks' splines")
        self.teeth = _ticked(
            "Invented teeth", "Show teeth, gums and a tongue of FaceLab's making. They are never measured"
        )
        self.export_teeth = QCheckBox("Export them")
        self.export_teeth.setToolTip(tooltip("Put the invented teeth in animations, and in a file beside a mesh"))
        self.real_view = QComboBox()
        self.real_view.addItems(list(RealView))
        self.real_view.setToolTip(tooltip("How the subject's real scan of this expression is shown"))
        self.fit = button("Fit", self._fit, "Set the sliders so that the face comes closest to the real scan")
        self.neutralise = button("Neutralise", lambda: None, "Take off the expression that this scan already has")
        self.neutralise.setCheckable(True)
        self.panel.buttons.addWidget(self.neutralise)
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
        self.pages.addTab(self.errors, "Transfer errors")
        self.pages.setCornerWidget(self.origin)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 2, 6, 4)
        layout.addWidget(self.pages)

        self._redraw.timeout.connect(self._draw)
        self._animation.timeout.connect(self._animate)
        self.session.group_changed.connect(self._show_group)
        self.session.model_changed.connect(self._draw)
        self.panel.changed.connect(self._redraw.start)
        self.panel.source_changed.connect(lambda: self.session.choose(self.panel.expression.currentText()))
        self.panel.intensity.bar.sliderPressed.connect(self._stop)
        self.faces.measured.connect(self._show_measurements)
        self.origin.textActivated.connect(self._choose_origin)
        self.errors.chosen.connect(self._show_row)
        switches = (self.boundary, self.split, self.detail, self.teeth, self.neutralise)
        for signal in (self.colouring.activated, self.real_view.activated, *(each.toggled for each in switches)):
            signal.connect(self._apply_options)

    def showEvent(self, event: QShowEvent) -> None:
        self.session.set_active(True)
        if self.session.controls:
            self._show_group()

    def hideEvent(self, event: QHideEvent) -> None:
        self.release()

    def release(self) -> None:
        self._stop()
        self.session.set_active(False)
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
        self.add_command(Command("Fit to the real scan", self._fit))
        self.add_command(Command("Neutralise", self.neutralise.toggle))
        self.menu.addSeparator()
        self.add_command(Command("Export the mesh…", self._export_mesh))
        self.add_command(Command("Export the animation…", self._export_animation))
        self.add_command(Command("Save picture…", self._save_picture))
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
        self._real_tools = QWidget()
        self._real_tools.setLayout(tools := row(label("Real scan"), self.real_view, None, self.fit))
        tools.setContentsMargins(0, 0, 0, 0)
        self._real_tools.hide()
        column.addWidget(self._real_tools)
        column.addWidget(self.comparison)
        column.addLayout(row(label("Colour"), self.colouring, None))
        column.addLayout(row(self.detail, self.boundary, self.split, None))
        column.addLayout(row(self.teeth, self.export_teeth, None))
        column.addWidget(self.folds)
        self._exports = (
            button("Export mesh…", self._export_mesh, "Save the deformed scan as PLY or OBJ, with its landmarks"),
            button("Export animation…", self._export_animation, "As glTF with morph targets, or an animated picture"),
            button("Save picture…", self._save_picture, "Save the views at any resolution"),
        )
        column.addLayout(row(*self._exports[:2]))
        column.addWidget(self._exports[2])
        page = QWidget()
        layout = QHBoxLayout(page)
        layout.setContentsMargins(0, 2, 0, 0)
        layout.addLayout(middle, 1)
        layout.addWidget(side)
        return page

    def _show_group(self) -> None:
        controls = self.session.controls
        assert controls is not None
        self.origin.clear()
        self.origin.addItems([_ORIGINS[origin] for origin in controls.origins])
        self.origin.setCurrentText(_ORIGINS[controls.group.origin])
        self.panel.show_group(controls.group, self.session.expression)

    def _choose_origin(self, chosen: str) -> None:
        self.session.origin = next(origin for origin, name in _ORIGINS.items() if name == chosen)
        self.session.refresh()

    def _set_stage(self, stage: Stage, chosen: bool) -> None:
        if chosen:
            self.faces.stage = stage
            self.explanation.setText(EXPLANATIONS[stage])
            self._draw()

    def _apply_options(self) -> None:
        self.faces.colouring, self.faces.teeth = Colouring(self.colouring.currentText()), self.teeth.isChecked()
        self.faces.real_view = RealView(self.real_view.currentText())
        switches = (self.boundary, self.split, self.detail, self.neutralise)
        self.session.options = options = Options(*(each.isChecked() for each in switches))
        for widget in (self.panel.expression, self.panel.subject, self.panel.tabs, self.split, self.detail):
            widget.setEnabled(not options.neutralising)
        self.panel.lids.setEnabled(options.detail and not options.neutralising)
        self.export_teeth.setEnabled(self.teeth.isChecked())
        self.session.refresh()
        self._draw()

    def _draw(self) -> None:
        self.faces.show_source(self.panel.source)
        self.faces.draw(self.panel.blend)
        self._real_tools.setVisible(self.faces.real_scan is not None)
        for widget in self._exports:
            widget.setEnabled(self.faces.motion is not None)
        if self.faces.motion is None:
            self._show_measurements(0, "")
        self.caution.setText(self._caution())
        self.caution.setVisible(bool(self.caution.text()))

    def _caution(self) -> str:
        target, left_out = self.session.target, self.session.controls.left_out if self.session.controls else []
        adding = not self.session.options.neutralising
        if left_out and adding:
            return f"Left out: {left_out[0]}" + f" {len(left_out) - 1} more under Control group." * (len(left_out) > 1)
        if target and adding and target.scan.expression not in ("", NEUTRAL):
            return f"This scan is labelled {target.scan.expression}. Choose a neutral one, or Neutralise it."
        if target and (unreviewed := len(set(MANUAL) - set(target.scan.settled))):
            return f"Using {unreviewed} detected landmark{'s' * (unreviewed > 1)}, which you can review in Annotate."
        return ""

    def _show_measurements(self, folds: int, comparison: str) -> None:
        self.folds.setText(f"Folded triangles: {folds:,}" + ", outlined" * bool(folds))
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
        self.panel.intensity.set_value(self._peak * strength_at(time.monotonic() - self._started))

    def _fit(self) -> None:
        self._stop()
        target, model, real = self.session.target, self.session.model, self.faces.real_scan
        if target and model and real:
            expression, group = self.panel.blend.expression, model.mixer.group

            def show(blend: Blend) -> None:
                same = self.session.model and self.session.model.mixer.group is group and self.faces.real_scan == real
                if same and self.panel.blend.expression == expression:
                    self.panel.show_blend(blend)

            def work(progress: Progress) -> Blend:
                return self.faces.compare(model, target.scan, real).fit(expression).blend

            self.document.tasks.run(work, show, title="Fitting", key=(self, "fit"))

    def _show_row(self, expression: str) -> None:
        self.pages.setCurrentIndex(0)
        self.neutralise.setChecked(False)
        self.session.choose(expression)
        self._show_group()

    def _export_mesh(self) -> None:
        self._stop()
        export_mesh(self, self.session, self.panel.blend, self._exports_teeth())

    def _export_animation(self) -> None:
        self._stop()
        export_animation(self, self.session, self.panel.blend, self._exports_teeth(), self.faces.target.camera.axes)

    def _exports_teeth(self) -> bool:
        return self.teeth.isChecked() and self.export_teeth.isChecked()

    def _save_picture(self) -> None:
        self._stop()
        save_visible_views(self.document, self.faces)


def _ticked(text: str, tip: str) -> QCheckBox:
    box = QCheckBox(text)
    box.setChecked(True)
    box.setToolTip(tooltip(tip))
    return box

"""Two linked 3D views of a fit, with its histogram, a profile section and a slider through its iterations."""

from dataclasses import dataclass, field, replace

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QSlider,
    QToolBar,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from facelab.core.geometry.transform import Transform
from facelab.core.workflows.recognition.overlays import MeasuredStage
from facelab.gui import theme
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.overlay.charts import Curve, Histogram, SectionChart
from facelab.gui.view.camera import VIEWPOINTS, Camera
from facelab.gui.view.display import DisplayScan, prepare_scan
from facelab.gui.view.overlays import Arrows, Lines, Markers, ScalarMap, Surface
from facelab.gui.view.saving import save_picture
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import label, row, tooltip

MAP_COLOURS, _SCORE_COLOURS = "RdBu_r", "YlOrBr"
_LAYERS = {
    "Wireframe": "The probe as a net over the model",
    "Distances": "Colour the model by its signed distance: red where the other surface lies further out",
    "Points": "The control points, coloured by their residuals; hollow where the other surface is missing",
    "Arrows": "The warping weights, or the landmarks' displacements",
    "Covered": "In purple, what was left out because something other than skin lies there in either scan",
    "Section": "Show on the face where the profile is cut",
}
_LONGEST_WEIGHT = 14.0  # mm on screen for the 95th percentile of the warping weights, which have no length
_LIFT = np.array([0, 0, 0.4])  # mm: keeps the mark of a cover in front of the skin
_VIEW_RADIUS = 86.0  # mm; the views are tall, so it is the face's width that must fit


@dataclass(frozen=True, eq=False)
class Side:
    """What one view shows. `name` says what the model is, and `figure` how far it lies from the probe.

    Making one prepares the model for drawing, which belongs on a worker thread.
    """

    name: str
    measured: MeasuredStage
    figure: str
    arrows: Arrows | None = None
    model: DisplayScan = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", prepare_scan(self.measured.stage.model, frame=Transform()))

    @classmethod
    def of(cls, name: str, measured: MeasuredStage) -> "Side":
        """With the stage's own distance and arrows."""
        stage, arrows = measured.stage, None
        if stage.arrows is not None:
            typical = max(np.percentile(np.linalg.norm(stage.arrows, axis=1), 95), 1e-12)
            arrows = Arrows(stage.points, stage.points + stage.arrows * (_LONGEST_WEIGHT / typical), theme.BLUE)
        if stage.scores:
            return cls(name, measured, f"{stage.distance:.3f} apart", arrows)
        distance = measured.deviation.rms if np.isnan(stage.distance) and measured.deviation else stage.distance
        return cls(name, measured, "" if _coincide(measured) else f"{distance:.2f} mm", arrows)

    def colours(self, limit: float, *, distances: bool) -> ScalarMap:
        """The signed distances up to `limit` mm; or, unless they are asked for, the method's own scores if any."""
        if (scores := self.measured.stage.scores) and not distances:
            return ScalarMap(scores.values, (0, scores.limit), scores.title, _SCORE_COLOURS)
        return ScalarMap(self.measured.distances, (-limit, limit), "mm", MAP_COLOURS)

    @property
    def cover(self) -> Surface | None:
        """The part of the model that was left out."""
        model = self.measured.stage.model
        part = model.select(self.measured.covered[model.faces].all(1))[0]
        return Surface(part.with_vertices(part.vertices + _LIFT), theme.PURPLE) if len(part.faces) else None


class OverlayPanel(QWidget):
    """The charts describe the right view. The owner may draw in the left one itself, by giving no `Side` for it."""

    def __init__(self, document: Document, *, probe_name: str, layers_on: tuple[str, ...]) -> None:
        super().__init__()
        self._document, self._probe_name = document, probe_name
        self.sides: tuple[Side | None, Side | None] = None, None
        self.left, self.right = ScanView(), ScanView()
        self.left.link(self.right)
        self.histogram, self.section = Histogram(), SectionChart()
        self.figures = label("", "muted", wrap=True)

        self.tools = QToolBar(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextOnly)
        self.layers: dict[str, QAction] = {}
        for name, tip in _LAYERS.items():
            self.layers[name] = Command(name, self._draw, tip=tip, checked=name in layers_on).action(self)
            self.tools.addAction(self.layers[name])
        self.tools.addSeparator()
        viewpoint = QComboBox()
        viewpoint.setToolTip("Where to look from; sides are the subject's")
        viewpoint.addItems([name.capitalize() for name in VIEWPOINTS])
        viewpoint.textActivated.connect(lambda name: self._look_from(name.lower()))
        self._look_from("front")
        self.tools.addWidget(viewpoint)
        save = Command("Save picture…", self._save_picture, icon="mdi6.camera-outline").action(self)
        self.tools.addAction(save)
        save_button = self.tools.widgetForAction(save)
        assert isinstance(save_button, QToolButton)
        save_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)  # its words do not fit 1366 pixels

        self.limit = QDoubleSpinBox(prefix="±", suffix=" mm", decimals=1, minimum=0.1, maximum=30, value=3)
        self.limit.setSingleStep(0.5)
        self.limit.setToolTip("The distance at which the colours end")
        self.limit.valueChanged.connect(self._draw)
        self.direction = QComboBox()
        self.direction.setToolTip("Cut from top to bottom, or from ear to ear")
        self.direction.addItems(["Vertical", "Horizontal"])
        self.direction.currentIndexChanged.connect(self._cut)
        self.level = QSlider(Qt.Orientation.Horizontal)
        self.level.setMinimum(-75)
        self.level.setMaximum(75)
        self.level.valueChanged.connect(self._cut)
        self.level.sliderPressed.connect(lambda: self.layers["Section"].setChecked(True))
        self.level.setToolTip("Where to cut, in mm from the nose tip")
        self._level_text = label("", "muted")
        self.section.setToolTip(tooltip("The surfaces where the plane cuts them. The grid's squares are 10 mm."))
        self.histogram.setToolTip(tooltip("The share of the face's area at each signed distance, in the right view"))

        charts = QWidget(minimumWidth=200, maximumWidth=230)
        column = QVBoxLayout(charts)
        column.setContentsMargins(4, 0, 0, 0)
        column.addLayout(row(label("Profile", "heading"), None, self.direction))
        column.addWidget(self.section, 1)
        column.addLayout(row(self.level, self._level_text))
        column.addLayout(row(label("Distances", "heading"), None, self.limit))
        column.addWidget(self.histogram)
        column.addWidget(self.figures)
        self.views = QVBoxLayout()
        self.views.addWidget(self.tools)
        self.views.addLayout(row(self.left, self.right), 1)
        whole = QHBoxLayout(self)
        whole.setContentsMargins(0, 0, 0, 0)
        whole.addLayout(self.views, 4)
        whole.addWidget(charts, 1)

    def show_sides(self, left: Side | None, right: Side) -> None:
        self.sides = left, right
        self.layers["Arrows"].setVisible(right.arrows is not None)
        self.layers["Covered"].setVisible(bool(right.measured.covered.any()))
        self._draw()

    def _look_from(self, viewpoint: str) -> None:
        self.left.set_camera(Camera(radius=_VIEW_RADIUS).facing(viewpoint))

    def _draw(self, *_: object) -> None:
        limit = self.limit.value()
        on = {name for name, action in self.layers.items() if action.isChecked()}
        for view, side in zip((self.left, self.right), self.sides, strict=True):
            if side is None:
                continue
            measured, scored = side.measured, side.measured.stage.scores is not None
            colours = side.colours(limit, distances="Distances" in on)
            view.set_scan(side.model)
            view.set_caption(": ".join(filter(None, (side.name, side.figure))))
            titled = colours if view is self.right else replace(colours, title="")
            view.set_scalars(titled if "Distances" in on or scored else None)
            # A net would hide a map of scores, and the probe itself needs none.
            wired = "Wireframe" in on and not _coincide(measured) and (not scored or "Distances" in on)
            view.set_overlay("probe", Surface(measured.wire, theme.BLUE, wireframe=True) if wired else None)
            view.set_overlay("points", _control_points(side, limit) if "Points" in on else None)
            view.set_overlay("arrows", side.arrows if "Arrows" in on else None)
            view.set_overlay("covered", side.cover if "Covered" in on else None)
            if view is self.right:
                self.histogram.show_map(side.colours(limit, distances=True), measured.areas)
                self.figures.setText(_figures(measured))
        self._cut()

    def _cut(self) -> None:
        left, right = self.sides
        if right is None:
            return
        axis, level = self.direction.currentIndex(), self.level.value()
        self._level_text.setText(f"{level:+d} mm")
        other = left.measured if left and left.measured is not right.measured and not _coincide(left.measured) else None
        curves = [(left.name, "#8b949e")] if left and other else []
        curves += [(right.name, theme.ORANGE), (self._probe_name, theme.SKY)]
        seen, area = ([0, 2], QRectF(-78, -95, 156, 105)) if axis else ([2, 1], QRectF(-100, -102, 105, 205))

        def show(cuts: list[np.ndarray]) -> None:
            named = zip(curves, cuts, strict=True)
            self.section.show_curves([Curve(name, colour, cut[..., seen]) for (name, colour), cut in named], area)
            marked = self.layers["Section"].isChecked()
            self.right.set_overlay("section", Lines(list(cuts[-2]), theme.ORANGE, 2) if marked else None)

        self._document.tasks.run(lambda progress: right.measured.sections(axis, level, other), show, key=self)

    def _save_picture(self) -> None:
        save_picture(self._document, self.left, self.right, name="overlay")


def _coincide(measured: MeasuredStage) -> bool:
    """Whether the model is the probe itself."""
    return measured.deviation is not None and measured.deviation.percentile_95 < 0.005


def _control_points(side: Side, limit: float) -> Markers:
    stage = side.measured.stage
    scale = replace(side.colours(limit, distances=False), values=stage.residuals)
    colours = ["#{:02x}{:02x}{:02x}".format(*rgb) for rgb in scale.rgb]
    return Markers(
        stage.points, colours, 4.0 if len(colours) <= 200 else 2.2, hollow=np.isnan(stage.residuals).tolist()
    )


def _figures(measured: MeasuredStage) -> str:
    if (deviation := measured.deviation) is None:
        return "The surfaces do not overlap."
    covered = measured.areas @ measured.covered / measured.areas.sum()
    return (
        "Between brow, chin and ears:\n"
        f"Mean {deviation.mean:+z.2f}, RMS {deviation.rms:.2f} mm\n95% within {deviation.percentile_95:.2f} mm\n"
        f"{deviation.covered:.0%} of the face compared" + (f"\n{covered:.0%} left out as covered" if covered else "")
    )

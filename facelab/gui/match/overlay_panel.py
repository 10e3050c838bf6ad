"""Two linked 3D views of a fit, with its histogram, a profile section and a slider through its iterations."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QHBoxLayout, QSlider, QToolBar, QVBoxLayout, QWidget

from facelab.core.geometry.deviation import Deviation, section
from facelab.gui import theme
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.match.charts import Curve, Histogram, SectionChart
from facelab.gui.match.sights import Pair, Sight
from facelab.gui.view.camera import VIEWPOINTS, Camera
from facelab.gui.view.overlays import Arrows, Lines, Markers, ScalarMap, Surface
from facelab.gui.view.saving import save_picture
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import label, row, tooltip

MAP_COLOURS = "RdBu_r"
_LAYERS = {
    "Wireframe": "The probe as a net over the model",
    "Distances": "Colour the model by its signed distance: red where the other surface lies further out",
    "Points": "The control points, coloured by their residuals; hollow where the other surface is missing",
    "Arrows": "The warping weights, or the landmarks' displacements",
    "Section": "Show on the face where the profile is cut",
}
_LONGEST_WEIGHT = 14.0  # mm on screen for the 95th percentile of the warping weights, which have no length
_VIEW_RADIUS = 86.0  # mm; the views are tall, so it is the face's width that must fit


@dataclass(frozen=True, eq=False)
class Side:
    """What one view shows. `name` says what the model is, and `figure` how far it lies from the probe."""

    name: str
    sight: Sight
    figure: str
    arrows: Arrows | None = None


def weight_arrows(pair: Pair) -> Arrows | None:
    if pair.overlay.arrows is None:
        return None
    starts, weights = pair.overlay.arrows.transpose(1, 0, 2)
    typical = max(np.percentile(np.linalg.norm(weights, axis=1), 95), 1e-12)
    return Arrows(starts, starts + weights * (_LONGEST_WEIGHT / typical))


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
        self.tools.addAction(Command("Save picture…", self._save_picture).action(self))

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
        self._draw()

    def _look_from(self, viewpoint: str) -> None:
        self.left.set_camera(Camera(radius=_VIEW_RADIUS).facing(viewpoint))

    def _draw(self, *_: object) -> None:
        limits = -self.limit.value(), self.limit.value()
        on = {name for name, action in self.layers.items() if action.isChecked()}
        for view, side in zip((self.left, self.right), self.sides, strict=True):
            if side is None:
                continue
            sight = side.sight
            scale = ScalarMap(sight.distances, limits, "mm" if view is self.right else "", MAP_COLOURS)
            view.set_scan(sight.model)
            view.set_caption(f"{side.name}: {side.figure}")
            view.set_scalars(scale if "Distances" in on else None)
            view.set_overlay("probe", Surface(sight.wire, theme.BLUE, wireframe=True) if "Wireframe" in on else None)
            view.set_overlay("points", _control_points(sight, limits) if "Points" in on else None)
            view.set_overlay("arrows", side.arrows if "Arrows" in on else None)
            if view is self.right:
                self.histogram.show_map(scale, sight.areas)
                self.figures.setText(_figures(sight.deviation))
        self._cut()

    def _cut(self) -> None:
        left, right = self.sides
        if right is None:
            return
        axis, level = self.direction.currentIndex(), self.level.value()
        self._level_text.setText(f"{level:+d} mm")
        surfaces = [
            (right.name, theme.ORANGE, right.sight.stage.model),
            (self._probe_name, theme.SKY, right.sight.probe),
        ]
        if left is not None and left.sight.stage is not right.sight.stage:
            # Each stage places the probe in its own way; the probe is what the two have in common.
            across, model = right.sight.stage.pose @ left.sight.stage.pose.inverse(), left.sight.stage.model
            surfaces.insert(0, (left.name, "#8b949e", model.with_vertices(across(model.vertices))))
        seen, area = ([0, 2], QRectF(-78, -95, 156, 105)) if axis else ([2, 1], QRectF(-100, -102, 105, 205))

        def show(cuts: list[np.ndarray]) -> None:
            named = zip(surfaces, cuts, strict=True)
            self.section.show_curves([Curve(name, colour, cut[..., seen]) for (name, colour, _), cut in named], area)
            marked = self.layers["Section"].isChecked()
            self.right.set_overlay("section", Lines(list(cuts[-2]), theme.ORANGE, 2) if marked else None)

        self._document.tasks.run(lambda progress: [section(mesh, axis, level) for *_, mesh in surfaces], show, key=self)

    def _save_picture(self) -> None:
        save_picture(self._document, self.left, self.right, name="overlay")


def _control_points(sight: Sight, limits: tuple[float, float]) -> Markers:
    residuals = sight.stage.residuals
    colours = ["#{:02x}{:02x}{:02x}".format(*rgb) for rgb in ScalarMap(residuals, limits, colours=MAP_COLOURS).rgb]
    radius = 4.0 if len(residuals) <= 200 else 2.2
    return Markers(sight.stage.points, colours, radius, hollow=np.isnan(residuals).tolist())


def _figures(deviation: Deviation | None) -> str:
    if deviation is None:
        return "The surfaces do not overlap."
    return (
        f"Mean {deviation.mean:+z.2f}, RMS {deviation.rms:.2f} mm\n95% within {deviation.percentile_95:.2f} mm\n"
        f"{deviation.covered:.0%} of the face covered"
    )

"""The sliders that make a blend."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QScrollArea, QSlider, QTabWidget, QVBoxLayout, QWidget

from facelab.core.expression.blend import LIMITS, MOST_MODES, Blend
from facelab.core.expression.group import ControlGroup, Motion
from facelab.gui.widgets import button, label, set_kind, tooltip

_NAME_WIDTH = 78


class Slider(QWidget):
    """A name, a slider in hundredths, and its value."""

    changed = Signal()

    def __init__(self, name: str, low: float, high: float, default: float, tip: str) -> None:
        super().__init__()
        self.name, self.default, self._tip = name, default, tip
        self.bar = QSlider(Qt.Orientation.Horizontal)
        self.bar.setRange(round(100 * low), round(100 * high))
        self.bar.setPageStep(25)
        self.bar.setSingleStep(5)
        self.bar.setAccessibleName(name)
        title, self._number = label(), label(kind="muted")
        self.title = title
        title.setFixedWidth(_NAME_WIDTH)
        self._number.setFixedWidth(self.fontMetrics().horizontalAdvance("-0.00"))
        self._number.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.warn("")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (title, self.bar, self._number):
            layout.addWidget(widget)
        self.set_value(default)
        self._moved()
        self.bar.valueChanged.connect(self._moved)

    @property
    def value(self) -> float:
        return self.bar.value() / 100

    def set_value(self, value: float) -> None:
        self.bar.setValue(round(100 * value))

    def warn(self, warning: str) -> None:
        """Marks the name and explains it in the tooltip; an empty warning takes the mark off."""
        name = "⚠ " * bool(warning) + self.name
        self.title.setText(self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, _NAME_WIDTH))
        set_kind(self.title, "warning" if warning else "")
        self.setToolTip(tooltip(warning or self._tip))

    def _moved(self) -> None:
        self._number.setText(f"{self.value:.2f}")
        self.changed.emit()


class SliderList(QScrollArea):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.sliders: list[Slider] = []

    def fill(self, sliders: Sequence[Slider], note: str) -> None:
        self.sliders = list(sliders)
        page = QWidget()
        layout = QVBoxLayout(page)
        layout.setContentsMargins(0, 6, 4, 0)
        layout.setSpacing(4)
        layout.addWidget(label(note, "muted", wrap=True))
        for slider in sliders:
            layout.addWidget(slider)
            slider.changed.connect(self.changed)
        layout.addStretch(1)
        self.setWidget(page)

    def values(self) -> list[float]:
        return [slider.value for slider in self.sliders]


class BlendPanel(QWidget):
    changed = Signal()
    source_changed = Signal()  # another expression or subject is to be shown

    def __init__(self) -> None:
        super().__init__()
        self._group: ControlGroup | None = None
        self._filled_for: object = None
        self.expression = QComboBox()
        self.expression.setToolTip(tooltip("The expression to put on the face"))
        self.subject = QComboBox()
        self.subject.setToolTip(tooltip("Take the expression from the whole group, or from one subject"))
        self.intensity = Slider(
            "Intensity", *LIMITS["intensity"], 1, "0 is the neutral face, 1 the control group's own strength"
        )
        self.lids = Slider("Lids", *LIMITS["lids"], 0, "-1 shuts the eyes, 1 opens them wide")
        self.weights, self.modes, self.others = SliderList(), SliderList(), SliderList()
        self.tabs = QTabWidget()
        for page, name in ((self.weights, "Subjects"), (self.modes, "Modes"), (self.others, "Blend")):
            self.tabs.addTab(page, name)
            page.changed.connect(self.changed)
        self.buttons = QHBoxLayout()
        self.buttons.addWidget(button("Reset", self.reset, "Back to the group's mean expression"))
        choices = QHBoxLayout()
        for box in (self.expression, self.subject):
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            choices.addWidget(box, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(choices)
        layout.addWidget(self.intensity)
        layout.addWidget(self.lids)
        layout.addLayout(self.buttons)
        layout.addWidget(self.tabs, 1)
        self.intensity.changed.connect(self.changed)
        self.lids.changed.connect(self.changed)
        self.expression.activated.connect(self._fill)
        self.subject.activated.connect(self._pick_subject)

    @property
    def blend(self) -> Blend:
        others = {slider.name: slider.value for slider in self.others.sliders}
        name = self.expression.currentText()
        return Blend(name, self.intensity.value, self.weights.values(), self.modes.values(), others, self.lids.value)

    @property
    def source(self) -> Motion | None:
        """The motion of the subject with the most weight."""
        weights = self.weights.values()
        return self._group.of(self.expression.currentText())[weights.index(max(weights))] if self._group else None

    def show_group(self, group: ControlGroup, expression: str) -> None:
        """The sliders keep their places if the expressions and subjects are still the same."""
        self._group = group
        self.expression.clear()
        self.expression.addItems(group.expressions)
        self.expression.setCurrentText(expression)
        self._fill()

    def show_blend(self, blend: Blend) -> None:
        """Sets the sliders to a fitted blend of the expression on show."""
        others = [blend.others[slider.name] for slider in self.others.sliders]
        sliders = [self.intensity, self.lids, *self.weights.sliders, *self.modes.sliders, *self.others.sliders]
        for slider, value in zip(
            sliders, [blend.intensity, blend.lids, *blend.weights, *blend.modes, *others], strict=True
        ):
            slider.set_value(value)
        self.subject.setCurrentIndex(0)

    def reset(self) -> None:
        for slider in (self.intensity, self.lids, *self.weights.sliders, *self.modes.sliders, *self.others.sliders):
            slider.set_value(slider.default)
        self.subject.setCurrentIndex(0)

    def _fill(self) -> None:
        assert self._group is not None
        chosen, expressions = self.expression.currentText(), self._group.expressions
        names = [motion.subject for motion in self._group.of(chosen)]
        if (chosen, expressions, names) != self._filled_for:
            self._filled_for = chosen, expressions, names
            self.subject.clear()
            self.subject.addItems(["All subjects", *names])
            weights = [Slider(name, 0, 1, 1, f"How much {name} counts") for name in names]
            self.weights.fill(weights, "Each subject's share in the expression")
            count = min(MOST_MODES, len(names) - 1)
            modes = [Slider(f"Mode {k + 1}", *LIMITS["modes"], 0, "In standard deviations") for k in range(count)]
            self.modes.fill(modes, "The main ways in which the subjects differ" if modes else "Modes need two subjects")
            others = [
                Slider(name, *LIMITS["others"], 0, f"How much {name} to add") for name in expressions if name != chosen
            ]
            self.others.fill(others, "Add other expressions" if others else "The group has no other expression")
        outliers = self._group.outliers()
        for slider, motion in zip(self.weights.sliders, self._group.of(chosen), strict=True):
            far = outliers.get(motion)
            slider.warn(
                f"Outlier: {motion.subject} moves {far:.1f} mm (RMS) from the group's usual way." if far else ""
            )
        self.source_changed.emit()
        self.changed.emit()

    def _pick_subject(self, index: int) -> None:
        for number, slider in enumerate(self.weights.sliders, 1):
            slider.set_value(index in (0, number))

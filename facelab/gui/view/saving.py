"""Save picture: the one dialog for every 3D view."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QSettings, Qt, QTimer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDoubleSpinBox,
    QFormLayout,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from facelab.gui.document import Document
from facelab.gui.files.shared import dialog_buttons
from facelab.gui.view.camera import VIEWPOINTS
from facelab.gui.view.overlays import Markers
from facelab.gui.view.picture import LARGEST_PICTURE, Background, Labels, Picture, PictureOptions
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import ask_save_path, label, row, tooltip

_PREVIEW = (520, 430)
_INCH = 25.4


def save_picture(document: Document, *views: ScanView, name: str = "picture") -> None:
    """Asks how the views should look and where they should go, and saves them as one picture."""
    views = tuple(view for view in views if not view.empty)
    if not views:
        document.tell("There is no 3D view to save here.")
        return
    dialog = PictureDialog(document, views)
    agreed = dialog.exec()
    picture, clear = dialog.picture(dialog.options), dialog.options.background == Background.CLEAR
    dialog.deleteLater()
    kinds = "PNG (*.png);;TIFF (*.tif)" + ";;JPEG (*.jpg)" * (not clear)
    if agreed and (path := ask_save_path(views[0], "Save picture", name, kinds)):
        with document.reporting():
            document.save_picture(picture.render(), path)


def save_visible_views(document: Document, within: QWidget) -> None:
    """As `save_picture`, for whichever 3D views are on show in a widget. Those that only illustrate are left out."""
    passive = Qt.WidgetAttribute.WA_TransparentForMouseEvents
    views = [view for view in within.findChildren(ScanView) if view.isVisible() and not view.testAttribute(passive)]
    save_picture(document, *sorted(views, key=lambda view: view.mapTo(within, view.rect().topLeft()).toTuple()))


class PictureDialog(QDialog):
    """The size and the look are remembered; what could name a person is not."""

    def __init__(self, document: Document, views: Sequence[ScanView]) -> None:
        super().__init__(views[0].window())
        self.setWindowTitle("Save picture")
        self._document, self._views = document, views
        settings, default = QSettings(), PictureOptions()
        self.which = QComboBox(minimumContentsLength=20)
        self.which.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.which.addItems(["All, side by side", *(view.caption or f"View {k}" for k, view in enumerate(views, 1))])
        areas = [view.width() * view.height() for view in views]
        if max(areas) > 1.5 * min(areas):
            self.which.setCurrentIndex(1 + areas.index(max(areas)))
        self.pixels = QSpinBox(suffix=" pixels", minimum=16, maximum=LARGEST_PICTURE, singleStep=100)
        self.pixels.setValue(int(str(settings.value("picture/width", default.width))))
        self.dpi = QSpinBox(suffix=" dpi", minimum=36, maximum=2400, singleStep=50)
        self.dpi.setValue(int(str(settings.value("picture/dpi", default.dpi))))
        self.millimetres = QDoubleSpinBox(suffix=" mm", decimals=1, minimum=1, maximum=9999)
        self.background, self.labels = QComboBox(), QComboBox()
        for box, name, choices in ((self.background, "background", Background), (self.labels, "labels", Labels)):
            box.addItems(list(choices))
            box.setCurrentText(str(settings.value(f"picture/{name}", "")))
        self.labels.setToolTip(tooltip("Numbers follow the scheme's order, and stand in for a missing abbreviation"))
        self.viewpoints = {name: QCheckBox(name.capitalize()) for name in VIEWPOINTS}
        self.scale_bar, self.colour_bar = QCheckBox("Scale bar"), QCheckBox("Colour bar")
        self.colour_bar.setChecked(True)
        self.scale_bar.setToolTip(tooltip("Takes the perspective out, so that the bar holds at every depth"))
        self.aids, self.titles = QCheckBox("Points and paths outside the scheme"), QCheckBox("The views' own captions")
        self.titles.setToolTip(tooltip("These may name a scan or a person"))
        self.caption = QLineEdit(placeholderText="None", maxLength=500)
        self.caption.setText(" ".join(dict.fromkeys(view.disclosure for view in views)).strip())
        self._preview = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self._preview.setFixedSize(*_PREVIEW)
        self._size = label(kind="muted")
        self._lay_out()

        self._refresh = QTimer(self, singleShot=True, interval=60)
        self._refresh.timeout.connect(self._show)
        for tick in self.findChildren(QCheckBox):
            tick.toggled.connect(lambda: self._refresh.start())
        for box in (self.which, self.background, self.labels):
            box.currentIndexChanged.connect(lambda: self._refresh.start())
        self.caption.textChanged.connect(lambda: self._refresh.start())
        self.pixels.valueChanged.connect(self._follow_pixels)
        self.millimetres.valueChanged.connect(self._follow_millimetres)
        self.dpi.valueChanged.connect(self._follow_millimetres)
        self.accepted.connect(self._remember)
        self.finished.connect(self._refresh.stop)
        self._follow_pixels()
        self._refresh.start()

    @property
    def options(self) -> PictureOptions:
        return PictureOptions(
            self.pixels.value(),
            self.dpi.value(),
            Background(self.background.currentText()),
            tuple(name for name, box in self.viewpoints.items() if box.isChecked()),
            self.scale_bar.isChecked(),
            self.colour_bar.isChecked(),
            Labels(self.labels.currentText()),
            self.aids.isChecked(),
            self.titles.isChecked(),
            self.caption.text().strip(),
        )

    def picture(self, options: PictureOptions) -> Picture:
        chosen = self.which.currentIndex()
        return Picture([self._views[chosen - 1]] if chosen else self._views, options, self._document.study.scheme)

    def _lay_out(self) -> None:
        viewpoints, form = QGridLayout(), QFormLayout()
        for index, box in enumerate(self.viewpoints.values()):
            viewpoints.addWidget(box, *divmod(index + (index > 0), 2))
        form.addRow("View", self.which)
        form.addRow("Width", row(self.pixels, self.millimetres))
        form.addRow("Resolution", self.dpi)
        form.addRow("Background", self.background)
        form.addRow("Standard views", viewpoints)
        form.addRow("Labels", self.labels)
        form.addRow("Show", row(self.scale_bar, self.colour_bar))
        form.addRow("", self.aids)
        form.addRow("", self.titles)
        form.addRow("Caption", self.caption)
        beside = QHBoxLayout()
        beside.addWidget(self._preview)
        beside.addLayout(form)
        layout = QVBoxLayout(self)
        layout.addLayout(beside)
        layout.addLayout(row(self._size, dialog_buttons(self, "Save…")[0]))
        markers = [each for view in self._views for each in view.drawn if isinstance(each, Markers)]
        form.setRowVisible(self.which, len(self._views) > 1)
        form.setRowVisible(self.labels, any(each.landmarks or any(each.labels) for each in markers))
        form.setRowVisible(self.aids, any(each.landmarks for each in markers))
        self.colour_bar.setVisible(any(view.colour_scale for view in self._views))

    def _follow_pixels(self) -> None:
        if not self.millimetres.hasFocus():
            self.millimetres.blockSignals(True)
            self.millimetres.setValue(self.pixels.value() / self.dpi.value() * _INCH)
            self.millimetres.blockSignals(False)
        self._show_size()

    def _follow_millimetres(self) -> None:
        self.pixels.blockSignals(True)
        self.pixels.setValue(round(self.millimetres.value() / _INCH * self.dpi.value()))
        self.pixels.blockSignals(False)
        self._show_size()

    def _show_size(self) -> None:
        width, height = self.picture(self.options).size
        mm = _INCH / self.dpi.value()
        self._size.setText(f"{width:,} × {height:,} pixels, {width * mm:.0f} × {height * mm:.0f} mm")

    def _show(self) -> None:
        (width, height), ratio = self.picture(self.options).size, self.devicePixelRatioF()
        fitting = max(1, int(ratio * min(_PREVIEW[0], _PREVIEW[1] * width / height)))
        preview = QPixmap.fromImage(self.picture(replace(self.options, width=fitting)).render())
        preview.setDevicePixelRatio(ratio)
        self._preview.setPixmap(preview)
        self._show_size()

    def _remember(self) -> None:
        for name in ("width", "dpi", "background", "labels"):
            QSettings().setValue(f"picture/{name}", str(getattr(self.options, name)))

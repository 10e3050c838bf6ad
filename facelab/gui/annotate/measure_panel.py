"""The measurements of the open scan, and defining more."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QVBoxLayout, QWidget

from facelab.core.errors import LandmarkError
from facelab.core.landmarks.derived import ALL_LABELS
from facelab.core.landmarks.measurements import Kind, Measurement, Reading
from facelab.core.progress import Progress
from facelab.core.workflows.annotation import measurements as jobs
from facelab.gui import theme
from facelab.gui.annotate.session import Session
from facelab.gui.rows import Rows
from facelab.gui.view.overlays import Lines
from facelab.gui.view.scan_view import ScanView
from facelab.gui.widgets import ask_save_path, button, label, row

_KINDS = {
    Kind.DISTANCE: ("Straight distance", ("From", "To")),
    Kind.SURFACE: ("Distance along the surface", ("From", "To")),
    Kind.ANGLE: ("Angle", ("From", "At", "To")),
    Kind.TO_LINE: ("Distance from a point to a line", ("Point", "Line from", "Line to")),
    Kind.TO_PLANE: ("Distance from a point to a plane", ("Point", "Plane through", "And", "And")),
    Kind.TO_MIDPLANE: ("Distance from a point to the midplane", ("Point",)),
}
_SIGNS = {
    Kind.TO_PLANE: "Positive on the side from which the plane's three points run anticlockwise.",
    Kind.TO_MIDPLANE: "Positive to the subject's left.",
}


class MeasurePanel(QWidget):
    def __init__(self, session: Session, view: ScanView) -> None:
        super().__init__()
        self._session, self._document, self._view = session, session.document, view
        self._readings: list[tuple[Measurement, Reading]] = []
        self.table = Rows("Measurement", "Value")
        self.note = label(kind="muted", wrap=True)
        self._remove = button("Remove", self._remove_chosen, "Forget a measurement that you defined")
        add = button("Add…", self._add, "Define a distance or an angle, for all scans")
        export = button("Export all…", self.export, "A table of every scan's measurements and attributes")
        report = button("PDF…", self.report, "One page with this scan's measurements")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 8, 6, 0)
        layout.addLayout(row(add, self._remove, None))
        layout.addWidget(self.table, 1)
        layout.addWidget(self.note)
        layout.addLayout(row(export, report, None))
        self.table.itemSelectionChanged.connect(self._illustrate)
        session.moved.connect(self._measure)
        self._document.setting_changed.connect(self._measure)

    def export(self) -> None:
        project = self._document.project
        if path := ask_save_path(self, "Export measurements", f"{project.path.stem} measurements.csv", "CSV (*.csv)"):
            self._document.tasks.run(
                lambda progress: jobs.export_measurements(self._document.study, path, progress=progress),
                lambda _: self._document.tell(f"Wrote {path.name}."),
                title="Exporting measurements",
            )

    def report(self) -> None:
        study, info = self._document.study, self._session.info

        def write(progress: Progress) -> None:
            from facelab.core.workflows.morphometry.reports import write_measurement_report

            assert info and path
            write_measurement_report(study, [info.id], path)

        if info and (
            path := ask_save_path(self, "Save the page", f"{Path(info.name).name} measurements.pdf", "PDF (*.pdf)")
        ):
            self._document.tasks.run(write, lambda _: self._document.tell(f"Wrote {path.name}."), title="Saving")

    def showEvent(self, event: QShowEvent) -> None:
        self._measure()

    def hideEvent(self, event: QHideEvent) -> None:
        self._view.set_overlay("measurement", None)

    def _measure(self) -> None:
        session = self._session
        if not self.isVisible() or session.dragged:
            return
        defined, landmarks, surface = jobs.project_measurements(self._document.study), session.shown, session.surface
        if surface is None or session.info is None:
            self._document.tasks.cancel("annotate.measure")
            self._show([(each, Reading(None)) for each in defined])
        else:
            scan = self._document.study.scan(session.info.id)
            self._document.tasks.run(
                lambda progress: list(zip(defined, jobs.take_readings(scan, defined, landmarks).values(), strict=True)),
                self._show,
                key="annotate.measure",
            )

    def _show(self, readings: list[tuple[Measurement, Reading]]) -> None:
        self._readings = readings
        rows = []
        for measurement, reading in readings:
            value = "–" if reading.value is None else measurement.text(reading.value) + " *" * bool(reading.note)
            rows.append((measurement.name, value))
        self.table.fill(rows, [_describe(*each) for each in readings])
        self._illustrate()

    def _illustrate(self) -> None:
        index, lines = self.table.chosen, None
        own = jobs.own_measurements(self._document.study)
        if index is None or index >= len(self._readings):
            self.note.setText("Click a row to see it on the scan. * marks a value with a caveat.")
            self._remove.setEnabled(False)
        else:
            measurement, reading = self._readings[index]
            self.note.setText(_describe(measurement, reading))
            self._remove.setEnabled(measurement in own)
            if reading.path is not None and self.isVisible():
                lines = Lines([reading.path], theme.YELLOW, 2.2, dashed=bool(reading.note), on_top=True)
        if self._session.info and not self._session.info.sized:
            self.note.setText(f"{self.note.text()} This file has no units, so lengths rest on a guess.")
        self._view.set_overlay("measurement", lines)

    def _add(self) -> None:
        labels = list(dict.fromkeys([*self._session.scheme.labels, *self._session.others, *ALL_LABELS]))
        dialog = MeasurementDialog(self, labels)
        if dialog.exec():
            measurement = dialog.measurement()
            self._document.edit(
                f"Add {measurement.name}", lambda: jobs.add_measurement(self._document.study, measurement)
            )
        dialog.deleteLater()

    def _remove_chosen(self) -> None:
        if (index := self.table.chosen) is not None:
            name = self._readings[index][0].name
            self._document.edit(f"Remove {name}", lambda: jobs.remove_measurement(self._document.study, name))


class MeasurementDialog(QDialog):
    def __init__(self, parent: QWidget, labels: Sequence[str]) -> None:
        super().__init__(parent)
        self.setWindowTitle("New measurement")
        self.name, self.kind = QLineEdit(placeholderText="Named after its points if left empty"), QComboBox()
        self.kind.addItems([name for name, _ in _KINDS.values()])
        self.points = [QComboBox() for _ in range(4)]
        self._captions = [label() for _ in self.points]
        self._sign, self.problem = label(kind="muted", wrap=True), label(kind="bad", wrap=True)
        self._form = QFormLayout(self)
        self._form.addRow("Name", self.name)
        self._form.addRow("Kind", self.kind)
        for index, (caption, choice) in enumerate(zip(self._captions, self.points, strict=True)):
            choice.addItems(labels)
            choice.setCurrentIndex(index)
            self._form.addRow(caption, choice)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self._form.addRow(self._sign)
        self._form.addRow(self.problem)
        self._form.addRow(buttons)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.kind.currentIndexChanged.connect(self._follow_kind)
        self._follow_kind()
        self.setMinimumWidth(380)

    def measurement(self) -> Measurement:
        kind = list(_KINDS)[self.kind.currentIndex()]
        points = tuple(choice.currentText() for choice in self.points[: kind.point_count])
        return Measurement(self.name.text().strip() or f"{kind} {' '.join(points)}", kind, points)

    def accept(self) -> None:
        try:
            self.measurement()
        except LandmarkError as error:
            self.problem.setText(str(error))
        else:
            super().accept()

    def _follow_kind(self) -> None:
        captions = list(_KINDS.values())[self.kind.currentIndex()][1]
        for caption, text in zip(self._captions, captions, strict=False):
            caption.setText(text)
        for index, choice in enumerate(self.points):
            self._form.setRowVisible(choice, index < len(captions))
        self._sign.setText(_SIGNS.get(list(_KINDS)[self.kind.currentIndex()], ""))


def _describe(measurement: Measurement, reading: Reading) -> str:
    caveat = f" It {reading.note}." if reading.note else ""
    sign = "Seen from the side; positive in front." if measurement.in_profile else _SIGNS.get(measurement.kind, "")
    return f"{_KINDS[measurement.kind][0]}: {', '.join(measurement.points)}. {sign}".rstrip() + caveat

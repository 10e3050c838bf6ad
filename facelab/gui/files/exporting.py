"""Exporting landmarks: the format, the scans, the groups and the units."""

from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QFormLayout, QGridLayout, QVBoxLayout, QWidget

from facelab.core.formats.landmark_files import WRITERS
from facelab.core.landmarks.labels import MANUAL
from facelab.core.project.records import ScanInfo
from facelab.core.workflows.exchange.exporting import EXTRA, GROUPS, SCHEME, Export, chosen_labels, export, file_stem
from facelab.gui.document import Document
from facelab.gui.files.shared import dialog_buttons
from facelab.gui.widgets import ask_folder, ask_save_path, confirm, label, set_kind

_GROUP_TITLES = {"mouth": "Mouth contour", "split": "Mouth split", EXTRA: "Any others"}
_FORMAT_SETTING = "export/format"


def export_dialog(document: Document, parent: QWidget) -> None:
    if not document.project.scans:
        document.tell("There are no landmarks to export yet. Import some scans first.")
        return
    dialog = ExportDialog(document, parent)
    if dialog.exec() and (target := dialog.target):
        kind, units, all_sets = dialog.format.currentData(), dialog.units.currentData(), dialog.all_sets.isChecked()
        ids, groups, slide = dialog.scans.currentData(), dialog.chosen_groups, dialog.slide.isChecked()
        QSettings().setValue(_FORMAT_SETTING, kind)

        def done(written: Export) -> None:
            if written.failures or written.notes:
                document.warn("\n".join([" ".join([written.summary, *written.notes]), *written.failures]))
            else:
                document.tell(written.summary)

        document.tasks.run(
            lambda progress: export(
                document.study,
                target,
                format=kind,
                scan_ids=ids,
                groups=groups,
                units=units,
                all_sets=all_sets,
                slide=slide,
                progress=progress,
            ),
            done,
            title="Exporting landmarks",
        )
    dialog.deleteLater()


class ExportDialog(QDialog):
    def __init__(self, document: Document, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export landmarks")
        self.setMinimumWidth(520)
        self._project = project = document.project
        self.target: Path | None = None
        self.format, self.scans, self.units = QComboBox(), QComboBox(), QComboBox()
        for kind, writer in WRITERS.items():
            self.format.addItem(f"{writer.title} (.{kind})", kind)
        self.format.setCurrentIndex(max(self.format.findData(QSettings().value(_FORMAT_SETTING)), 0))
        everything = [scan.id for scan in project.scans]
        self.scans.addItem(f"All ({len(everything):,})", everything)
        if 0 < len(marked := [scan.id for scan in project.scans if scan.settled or scan.proposed]) < len(everything):
            self.scans.addItem(f"Those with landmarks ({len(marked):,})", marked)
        if len(document.selection) > 1:
            self.scans.addItem(f"Those selected in the browser ({len(document.selection):,})", list(document.selection))
        if current := document.current:
            self.scans.addItem(f"Only {current.name[:60]}", [current.id])
        self.units.addItem("As in each scan's file, so that the points land on it", None)
        self.units.addItem("Millimetres", "mm")
        self.all_sets = QCheckBox("Every observer's and sitting's set, not only the one in use")
        self.slide = QCheckBox("Slide them along their curves and patches, to minimise bending energy")
        scheme = document.study.scheme
        self._clicked, self._semilandmarks = scheme.configuration, scheme.semilandmarks
        self.points = QComboBox()
        self.points.addItems(
            ["These groups:", f"Only the scheme's {len(self._clicked):,}, in the order they are clicked"]
        )
        # Whoever chose a scheme of their own wants its points, rather than the paper's.
        self.points.setCurrentIndex(set(self._clicked) != set(MANUAL))
        self.groups: dict[str, QCheckBox] = {}
        grid = QGridLayout()
        grid.setVerticalSpacing(6)
        for number, name in enumerate([*GROUPS, EXTRA]):
            count = f" ({len(GROUPS[name])})" if name in GROUPS else ""
            self.groups[name] = QCheckBox(_GROUP_TITLES.get(name, name.capitalize()) + count)
            self.groups[name].setChecked(True)
            self.groups[name].toggled.connect(self._refresh)
            grid.addWidget(self.groups[name], number // 3, number % 3)
        self._about, self.review = label(kind="muted", wrap=True), label(wrap=True)
        self._about.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        buttons, self._export = dialog_buttons(self, "Export…")

        form = QFormLayout(verticalSpacing=10)
        form.addRow("Format", self.format)
        form.addRow("Scans", self.scans)
        form.addRow("Units", self.units)
        form.addRow("Points", self.points)
        form.addRow("", grid)
        form.addRow("Semilandmarks", self.slide)
        form.setRowVisible(self.slide, bool(scheme.groups))
        form.addRow("Sets", self.all_sets)
        layout = QVBoxLayout(self)
        layout.addLayout(form)
        for widget in (self._about, self.review, buttons):
            layout.addWidget(widget)
        for box in (self.format, self.scans, self.units, self.points):
            box.currentIndexChanged.connect(self._refresh)
        self._refresh()

    @property
    def chosen_groups(self) -> list[str]:
        if self.points.currentIndex():
            return [SCHEME]
        return [name for name, box in self.groups.items() if box.isChecked()]

    def accept(self) -> None:
        """Asks where to write, and stays open if that is cancelled."""
        kind, scans = self.format.currentData(), self._chosen_scans()
        writer = WRITERS[kind]
        if writer.ending and (len(scans) > 1 or self.all_sets.isChecked()):
            self.target = folder = ask_folder(self, "A folder for the landmark files")
            # Such files are often the only copy of work done in another program.
            clashes = sum((folder / (file_stem(scan.name) + writer.ending)).exists() for scan in scans) if folder else 0
            if clashes and not confirm(
                self, "Replace the files that are there?", f"Files of the same names: {clashes:,}.", "Replace"
            ):
                return
        else:
            stem = file_stem(scans[0].name if len(scans) == 1 else self._project.path.stem)
            name = stem + (writer.ending or f"_landmarks.{kind}")
            self.target = ask_save_path(self, "Export landmarks", name, f"{writer.title} (*.{kind})")
        if self.target:
            super().accept()

    def _chosen_scans(self) -> list[ScanInfo]:
        return [self._project.info(scan_id) for scan_id in self.scans.currentData()]

    def _refresh(self) -> None:
        writer, scans, groups = WRITERS[self.format.currentData()], self._chosen_scans(), self.chosen_groups
        about = ["One file a scan." if writer.ending else "One file for all scans."]
        about += ["Tables of covariates, labels, left-right pairs and any sliders go beside it."] * bool(writer.tables)
        about += ["Estimated points are written as missing."] * (not writer.marks_estimates)
        if self.units.currentData() is None and len(units := sorted({scan.units for scan in scans})) > 1:
            about.append(
                f"These scans are in different units ({', '.join(units)}): choose millimetres to compare them."
            )
        self._about.setText(" ".join(about))
        wanted = set(chosen_labels([*MANUAL, *self._clicked], groups, self._clicked))
        unreviewed = [count for scan in scans if (count := len(wanted.intersection(scan.proposed)))]
        if unreviewed:
            where = f"{len(unreviewed):,} scan{'s' * (len(unreviewed) > 1)}"
            self.review.setText(
                f"Points proposed by the detector that nobody has reviewed: {sum(unreviewed):,}, on {where}."
            )
        else:
            self.review.setText("No point is waiting for review.")
        asked = wanted.intersection(self._clicked).difference(self._semilandmarks)
        if unplaced := sum(len(asked.difference(scan.settled, scan.proposed)) for scan in scans):
            self.review.setText(f"{self.review.text()} Points not placed yet, and so missing: {unplaced:,}.")
        set_kind(self.review, "warning" if unreviewed or unplaced else "muted")
        for box in self.groups.values():
            box.setEnabled(SCHEME not in groups)
        self._export.setEnabled(bool(groups))

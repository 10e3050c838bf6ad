"""Importing scans, after a look at the labels that their names and manifests give."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QHeaderView,
    QStackedWidget,
    QTableView,
    QVBoxLayout,
    QWidget,
)

from facelab.core.errors import FaceLabError
from facelab.core.formats.manifests import MANIFEST_SUFFIXES
from facelab.core.formats.reading import merged_notes
from facelab.core.formats.scans import READERS
from facelab.core.formats.units import MM_PER_UNIT
from facelab.core.progress import Progress
from facelab.core.project.records import NEUTRAL, Role, ScanInfo
from facelab.core.workflows.exchange.known import already_imported
from facelab.core.workflows.exchange.plan import Plan, plan_import
from facelab.gui.document import Document
from facelab.gui.files.camera import CameraRow
from facelab.gui.files.preview import COLUMNS, EDITABLE, PreviewModel
from facelab.gui.files.shared import Choices, dialog_buttons, file_filter, report, style_table
from facelab.gui.widgets import EmptyState, ask_folder, ask_open_paths, button, label, row, tooltip

if TYPE_CHECKING:  # the dialog opens before the detector is loaded
    from facelab.core.workflows.exchange.scans import Imported

_SHOWN_FAILURES = 3
_WIDTHS = {"subject": 130, "expression": 110, "role": 80, "units": 90, "landmarks": 170}


def import_dialog(document: Document, parent: QWidget, paths: Sequence[Path] | None = None) -> None:
    dialog = ImportDialog(document, parent)
    dialog.add(paths or ())
    accepted, plan = dialog.exec(), dialog.plan
    document.tasks.cancel(ImportDialog)
    dialog.deleteLater()

    def work(progress: Progress) -> "Imported":
        from facelab.core.workflows.exchange.scans import import_plan

        return import_plan(document.study, plan, progress)

    def done(batch: "Imported") -> None:
        if batch.done:
            document.set_current((batch.several_faces or batch.done)[0])
        report(document, f"Scans imported or updated: {len(batch.done):,}.", batch.failures, batch.notes)
        if len(batch.several_faces) == 1:  # for more, the remark says where to choose
            from facelab.gui.files.faces import choose_face_dialog

            choose_face_dialog(document, parent)

    if accepted:
        document.tasks.run(work, done, title="Importing scans")


class ImportDialog(QDialog):
    def __init__(self, document: Document, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import scans")
        self.setAcceptDrops(True)
        self._document = document
        self._unread: list[Path] = []
        self.plan = Plan()  # its entries are filled in on accepting
        self.model = PreviewModel()
        self.model.setParent(self)
        self.table = self._make_table()
        self._empty = EmptyState()
        self._pages = QStackedWidget()
        self._pages.addWidget(self._empty)
        self._pages.addWidget(self.table)

        self.field = QComboBox()
        self.field.addItems(EDITABLE)
        self.field.setCurrentText("role")
        self.value = QComboBox(minimumContentsLength=14)
        self._apply = button("", self._set_label, "Select rows first to change only those")
        self._remove = button("Leave out", self._leave_out, "Take the selected rows off the list (Del)")
        self.sidecars = QCheckBox("Import landmark files named like their scans")
        self.sidecars.setChecked(True)
        self.camera = CameraRow()
        self._summary, self.problems = label(kind="muted", wrap=True), label(kind="warning", wrap=True)
        buttons, self._import = dialog_buttons(self, "Import")

        layout = QVBoxLayout(self)
        adding = (
            button("Add files…", self._choose_files, "Scans or manifests"),
            button("Add a folder…", self._choose_folder),
        )
        layout.addLayout(
            row(*adding, self._remove, None, label("Set"), self.field, label("to"), self.value, self._apply)
        )
        layout.addWidget(self._pages, 1)
        layout.addWidget(self._summary)
        layout.addWidget(self.camera)
        layout.addWidget(self.problems)
        layout.addLayout(row(self.sidecars, None, buttons))
        self.resize(940, 560)

        self.field.currentTextChanged.connect(self._offer_values)
        self.sidecars.toggled.connect(self.model.use_sidecars)
        self.table.selectionModel().selectionChanged.connect(self._show_selection)
        self.model.dataChanged.connect(self._refresh)
        self._offer_values()
        self._refresh()

    def add(self, paths: Sequence[Path]) -> None:
        """Folders are searched off the GUI thread."""
        if not paths:
            return
        self._unread += paths
        unread, project = list(self._unread), self._document.project

        def work(progress: Progress) -> tuple[Plan, dict[Path, ScanInfo]]:
            plan = plan_import(unread)
            return plan, already_imported(project.scans, plan.entries)

        self._document.tasks.run(work, self._added, key=ImportDialog)
        self._refresh()

    def accept(self) -> None:
        """Stays open, saying why, if the intrinsics cannot be used."""
        self.plan.entries = self.model.chosen
        try:
            self.camera.calibrate(self.plan)
        except FaceLabError as error:
            self._show_problems([str(error)])
        else:
            super().accept()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.add([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])

    def _make_table(self) -> QTableView:
        table = QTableView()
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.setModel(self.model)
        style_table(table)
        for column, name in enumerate(COLUMNS):
            if name in _WIDTHS:
                table.horizontalHeader().setSectionResizeMode(column, QHeaderView.ResizeMode.Interactive)
                table.setColumnWidth(column, _WIDTHS[name])
            if name in EDITABLE[1:]:
                choices = Choices(table, lambda name=name: self._values(name), open_ended=name == "expression")  # type: ignore[misc]
                table.setItemDelegateForColumn(column, choices)
        QShortcut(QKeySequence.StandardKey.Delete, table, self._leave_out, context=Qt.ShortcutContext.WidgetShortcut)
        return table

    def _values(self, name: str) -> list[str]:
        if name == "role":
            return [role.value for role in Role]
        if name == "units":
            return ["", *MM_PER_UNIT]
        used = {self.model.label(entry, name) for entry in self.model.entries}
        return sorted(used | {"", NEUTRAL} if name == "expression" else used | {""})

    def _offer_values(self) -> None:
        self.value.setEditable(self.field.currentText() in ("subject", "expression"))
        self.value.clear()
        self.value.addItems(self._values(self.field.currentText()))
        self.value.setCurrentText(Role.GALLERY.value if self.field.currentText() == "role" else "")

    def _choose_files(self) -> None:
        self.add(
            ask_open_paths(self, "Scans to import", file_filter("Scans and manifests", [*READERS, *MANIFEST_SUFFIXES]))
        )

    def _choose_folder(self) -> None:
        if folder := ask_folder(self, "A folder of scans"):
            self.add([folder])

    def _added(self, found: tuple[Plan, dict[Path, ScanInfo]]) -> None:
        plan, present = found
        entries = {entry.path: entry for entry in self.model.entries}
        entries |= {each.path: each for each in plan.entries if each.path not in entries or each.labels}
        self._unread.clear()
        self.plan.failures += plan.failures
        self.plan.notes += plan.notes
        self.plan.inputs += plan.inputs
        self.model.present |= present
        self.model.set_entries(list(entries.values()))
        self._refresh()

    def _selected(self) -> set[int]:
        spans = self.table.selectionModel().selection()
        return {number for span in spans for number in range(span.top(), span.bottom() + 1)}  # type: ignore[attr-defined]

    def _set_label(self) -> None:
        rows = self._selected() or range(len(self.model.entries))
        self.model.set_label(rows, self.field.currentText(), self.value.currentText())

    def _leave_out(self) -> None:
        selected = self._selected()
        self.model.set_entries([entry for number, entry in enumerate(self.model.entries) if number not in selected])
        self._refresh()

    def _show_selection(self) -> None:
        count = len(self._selected())
        self._apply.setText(f"Apply to {count:,} selected" if count else "Apply to all")
        self._remove.setEnabled(count > 0)

    def _show_problems(self, problems: list[str]) -> None:
        more = len(problems) - _SHOWN_FAILURES
        self.problems.setText("\n".join(problems[:_SHOWN_FAILURES] + [f"…and {more:,} more."] * (more > 0)))
        self.problems.setToolTip(tooltip("\n".join(problems[:30])))
        self.problems.setVisible(bool(problems))

    def _refresh(self) -> None:
        entries = self.model.entries
        self._pages.setCurrentWidget(self.table if entries else self._empty)
        if self._unread:
            self._empty.say("Looking for scans…")
        else:
            formats = "OBJ, PLY, STL, GLB, OFF, VTK, VRML, XYZ, FRGC and Bosphorus files, and depth images"
            self._empty.say("Drop scans, folders or a manifest here", f"FaceLab reads {formats}.")
        subjects = len({self.model.label(entry, "subject") for entry in entries} - {""})
        again = sum(entry.path in self.model.present for entry in entries)
        counts = f"Scans: {len(entries):,}. Subjects: {subjects:,}." + f" Already in the project: {again:,}." * bool(
            again
        )
        advice = "Double-click a label to change it. Any in italics were inferred from names."
        self._summary.setText(f"{counts} {advice}" if entries else "")
        self._show_problems([*self.plan.failures, *merged_notes(self.plan.notes)])
        self.camera.show_for([entry.path for entry in entries])
        self.sidecars.setEnabled(any(entry.sidecar for entry in entries))
        self._apply.setEnabled(bool(entries))
        self._import.setEnabled(bool(entries) and not self._unread)
        self._show_selection()

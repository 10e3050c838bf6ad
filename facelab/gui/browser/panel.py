"""The browser: search, sort, choose, relabel and erase scans."""

from functools import partial

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, QPoint, Qt, Signal
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLineEdit, QListView, QMenu, QToolButton, QVBoxLayout, QWidget

from facelab.core.project.records import Role, ScanInfo
from facelab.core.workflows.projects import erase, plan_erasure
from facelab.core.workflows.trimming import trim
from facelab.gui.browser.labels_dialog import LabelsDialog
from facelab.gui.browser.model import ScanList
from facelab.gui.browser.row import ScanRow
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.files.shared import report
from facelab.gui.rewriting import run_alone
from facelab.gui.widgets import EmptyState, button, confirm, label, tooltip

_TRIMS = {"Crop to the face": "to_face", "Keep the largest piece": "largest_piece", "Put all back": "reset"}


class Browser(QWidget):
    import_requested = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._known: set[int] = set()
        self._finished: set[int] = set()
        self.scans = ScanList(document)
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setToolTip(tooltip("Find scans by name, subject, expression, role or attribute (Ctrl+F)"))
        self.search.setFocusPolicy(Qt.FocusPolicy.ClickFocus)  # stray focus here would swallow the one-key commands
        self.shown, self.sorting = QComboBox(), QComboBox()
        self.shown.setToolTip("Which scans to list")
        self.sorting.setToolTip("Their order")
        self.shown.addItems(list(self.scans.filters))
        self.sorting.addItems(list(self.scans.sortings))
        self.list = QListView(uniformItemSizes=True)
        self.list.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.list.setModel(self.scans)
        self.list.setItemDelegate(ScanRow(self.scans))
        self.list.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self._import = button("Import scans…", self.import_requested.emit, primary=True)
        self.empty = EmptyState(action=self._import)
        self.summary = label(kind="muted")
        self.summary.setToolTip(tooltip("Under each scan, blue counts finished landmarks and orange those to review."))

        top, choices = QHBoxLayout(), QHBoxLayout()
        top.setSpacing(2)
        top.addWidget(self.search)
        for command in (
            Command("Import scans", self.import_requested.emit, icon="mdi6.plus"),
            Command("Edit the selected scans' labels (F2)", self.edit_selected, icon="mdi6.pencil-outline"),
            Command("Trim away hair, a body or fragments (Ctrl+T)", self.trim_current, icon="mdi6.content-cut"),
        ):
            tool = QToolButton()
            tool.setDefaultAction(command.action(self))
            top.addWidget(tool)
        choices.addWidget(self.shown)
        choices.addWidget(self.sorting)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(8, 8, 2, 0)
        layout.addLayout(top)
        layout.addLayout(choices)
        for widget, stretch in ((self.list, 1), (self.empty, 1), (self.summary, 0)):
            layout.addWidget(widget, stretch)

        for signal in (self.search.textChanged, self.shown.activated, self.sorting.activated, self.scans.measured):
            signal.connect(self._arrange)
        self.search.returnPressed.connect(self._choose_first)
        self.list.selectionModel().currentChanged.connect(self._choose)
        self.list.selectionModel().selectionChanged.connect(self._note_selection)
        self.list.doubleClicked.connect(self.edit_selected)
        self.list.customContextMenuRequested.connect(self._show_menu)
        document.scans_changed.connect(self._follow_scans)
        document.current_changed.connect(self._follow_current)
        document.setting_changed.connect(self._follow_scheme)
        self._arrange()

    def edit_selected(self) -> None:
        if scans := self._selected():
            dialog = LabelsDialog(scans, self._document.project.scans, self)
            dialog.accepted.connect(lambda: self._document.edit_scans(dialog.changes(), "Edit labels"))
            dialog.finished.connect(dialog.deleteLater)
            dialog.open()

    def erase_selected(self) -> None:
        scans, study = self._selected(), self._document.study
        if not scans:
            return
        erasure = plan_erasure(study, [scan.id for scan in scans])
        question = f"Erase {scans[0].name if len(scans) == 1 else f'{len(scans)} scans'} for good?"
        consequence = (
            "The surface, texture and landmarks leave the project file, with all that was derived from them"
            + f", including {erasure.runs} of the stored runs" * bool(erasure.runs)
            + ". The person also leaves the imported control group" * bool(erasure.controls)
            + ". This cannot be undone. The original scan files are not touched."
        )
        if confirm(self, question, consequence, "Erase"):
            run_alone(self._document, self, "Erasing", partial(erase, study, erasure))

    def trim_current(self) -> None:
        from facelab.gui.trim.dialog import trim_dialog

        trim_dialog(self._document, self)

    def _trim(self, text: str, scan_ids: list[int], how: str) -> None:
        document = self._document
        document.edit_in_background(
            text,
            lambda progress: trim(document.study, scan_ids, progress=progress, **{how: True}),
            lambda batch: report(document, f"Scans done: {len(batch.done):,}.", batch.failures, batch.notes),
        )

    def _selected(self) -> list[ScanInfo]:
        project = self._document.project
        return [project.info(scan_id) for scan_id in self._document.selection if scan_id in project]

    def _show_menu(self, at: QPoint) -> None:
        if not (scans := self._selected()):
            return
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Edit labels…", self.edit_selected)
        roles = menu.addMenu("Role")
        for role in Role:
            changes = {scan.id: {"role": role} for scan in scans}
            roles.addAction(role.capitalize() or "None", partial(self._document.edit_scans, changes, "Set role"))
        subjects = {scan.subject for scan in scans} - {""}
        theirs = [scan.id for scan in self._document.project.scans if scan.subject in subjects]
        menu.addAction("Select the subject's listed scans", partial(self._select, theirs)).setEnabled(bool(theirs))
        menu.addSeparator()
        menu.addAction("Trim…", self.trim_current).setEnabled(len(scans) == 1)
        for text, how in _TRIMS.items():
            menu.addAction(text, partial(self._trim, text, [scan.id for scan in scans], how))
        menu.addSeparator()
        menu.addAction("Erase for good…", self.erase_selected)
        menu.popup(self.list.viewport().mapToGlobal(at))

    def _arrange(self) -> None:
        selection, scrolled = self._document.selection, self.list.verticalScrollBar().value()
        everyone = self._document.project.scans
        self.scans.arrange(self.search.text(), self.shown.currentText(), self.sorting.currentText())
        self._document.order = list(self.scans.ids)
        self._known = {scan.id for scan in everyone}
        self._finished = {scan.id for scan in everyone if self.scans.finished(scan)}
        self._select(selection)
        self._follow_current()
        self.list.verticalScrollBar().setValue(scrolled)
        if everyone:
            self.empty.say("No scan fits", "Change the search or the filter above.")
        else:
            self.empty.say("No scans yet", "Drop files or folders here, or")
        self._import.setVisible(not everyone)
        self.empty.setVisible(not self.scans.ids)
        self.list.setVisible(bool(self.scans.ids))
        self._summarise()

    def _summarise(self) -> None:
        shown, total = len(self.scans.ids), len(self._known)
        count = f"{total:,} scan{'s' * (total != 1)}" if shown == total else f"{shown:,} of {total:,} scans"
        self.summary.setText(f"{count}, {len(self._finished):,} finished" if total else "")

    def _follow_scans(self, changed: set[int]) -> None:
        project = self._document.project
        if any((scan_id in self._known) != (scan_id in project) for scan_id in changed):
            self._arrange()
            return
        # Rows stay where they are during edits, or a scan would leave the list under the hand that finishes it.
        self._finished -= changed
        self._finished |= {each for each in changed if each in project and self.scans.finished(project.info(each))}
        self.list.viewport().update()
        self._summarise()

    def _follow_scheme(self) -> None:
        self.scans.read_scheme()
        self._arrange()

    def _follow_current(self) -> None:
        if (row := self.scans.rows.get(self._document.current_id)) is None:  # type: ignore[arg-type]
            return
        index, chosen = self.scans.index(row), self.list.selectionModel()
        if chosen.currentIndex() != index:
            flag = QItemSelectionModel.SelectionFlag
            chosen.setCurrentIndex(index, flag.NoUpdate if chosen.isSelected(index) else flag.ClearAndSelect)

    def _select(self, ids: list[int]) -> None:
        selection = QItemSelection()
        rows = {self.scans.rows[scan_id] for scan_id in ids if scan_id in self.scans.rows}
        firsts, lasts = (
            sorted(row for row in rows if row - 1 not in rows),
            sorted(row for row in rows if row + 1 not in rows),
        )
        for first, last in zip(firsts, lasts, strict=True):  # whole runs: Qt is slow with thousands of ranges
            selection.select(self.scans.index(first), self.scans.index(last))
        self.list.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._note_selection()

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid() and (scan := self.scans.scan(index)):
            self._document.set_current(scan.id)

    def _choose_first(self) -> None:
        self.list.setCurrentIndex(self.scans.index(0))
        self.list.setFocus()

    def _note_selection(self) -> None:
        rows = sorted(index.row() for index in self.list.selectionModel().selectedIndexes())
        chosen = dict.fromkeys(self.scans.ids[row] for row in rows)
        earlier = [scan_id for scan_id in self._document.selection if scan_id in chosen]
        self._document.selection = list(dict.fromkeys(earlier) | chosen)
        self._document.selection_changed.emit()

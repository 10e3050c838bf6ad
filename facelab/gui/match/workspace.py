"""The Match workspace: three pages under one menu."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QTabWidget, QVBoxLayout

from facelab.core.formats.scans import READERS, scan_suffix
from facelab.core.project.records import Role
from facelab.core.workflows.recognition.gallery import scans_in_role
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.match.identify import IdentifyPage
from facelab.gui.match.runs import RunsPage
from facelab.gui.shape.compare import ComparePage
from facelab.gui.workspace import Workspace


class MatchWorkspace(Workspace):
    gestures = (
        ("Drop a scan file", "Identify it, without importing it"),
        ("Drag a view", "Turn both faces"),
        ("Ctrl+click two scans in the browser", "Choose the pair to compare"),
    )

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.identify, self.compare, self.runs = IdentifyPage(document), ComparePage(document), RunsPage(document)
        self.runs.opened.connect(self.show_pair)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.identify, "Identify")
        self.tabs.addTab(self.compare, "Compare two scans")
        self.tabs.addTab(self.runs, "Stored runs")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.tabs)
        for text, run, keys, icon in (
            ("Match this probe", self.identify.search, "M", "mdi6.account-search"),
            ("Match all probes", self.identify.match_all.click, "Ctrl+M", "mdi6.account-multiple-check"),
            ("Identify a file…", self.identify.choose_file, "", "mdi6.file-search-outline"),
            ("Identify a folder of frames…", self.identify.choose_folder, "", "mdi6.folder-search-outline"),
            ("Fuse the selected frames", self.identify.fuse_selection, "", "mdi6.layers-triple-outline"),
        ):
            self.add_command(Command(text, partial(self._on_identify_page, run), keys, icon))
        self.menu.addSeparator()
        self.add_command(Command("Compare two scans", lambda: self.tabs.setCurrentWidget(self.compare), "C"))
        self.add_command(Command("Stored runs", lambda: self.tabs.setCurrentWidget(self.runs), "R"))

    def take_dropped(self, paths: list[Path]) -> bool:
        """One scan dropped on the Identify page is searched for, if there is a gallery to search."""
        one_scan = len(paths) == 1 and paths[0].is_file() and scan_suffix(paths[0]) in READERS
        if taken := one_scan and self.identify.isVisible() and bool(scans_in_role(self.document.study, Role.GALLERY)):
            self.identify.identify_file(paths[0])
        return taken

    def show_pair(self, run_id: int, probe_id: int, gallery_id: int | None) -> None:
        self._on_identify_page(lambda: self.identify.show_pair(run_id, probe_id, gallery_id))

    def release(self) -> None:
        for page in (self.identify, self.compare, self.runs):
            page.release()

    def _on_identify_page(self, run: Callable[[], object]) -> None:
        self.tabs.setCurrentWidget(self.identify)
        run()

"""The Shape workspace: a page for each question."""

from functools import partial

from PySide6.QtWidgets import QTabWidget, QVBoxLayout

from facelab.core.workflows.morphometry.series import Pairing
from facelab.gui.commands import Command
from facelab.gui.document import Document
from facelab.gui.shape.compare import ComparePage
from facelab.gui.shape.components import ComponentsPage
from facelab.gui.shape.effects import EffectsPage
from facelab.gui.shape.regions import paint_region
from facelab.gui.shape.series import SeriesPage
from facelab.gui.shape.single import AsymmetryPage, ZScoresPage
from facelab.gui.widgets import tooltip
from facelab.gui.workspace import Workspace


class ShapeWorkspace(Workspace):
    gestures = (
        ("Drag in the scatter plot", "Morph the mean face"),
        ("Click a dot", "See its scan; double-click to annotate it"),
        ("Point at a colour map", "Read its value"),
        ("Ctrl+click two scans in the browser", "Choose the pair to compare"),
    )

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.components, self.effects = ComponentsPage(document), EffectsPage(document)
        self.z_scores, self.asymmetry = ZScoresPage(document), AsymmetryPage(document)
        self.compare, self.series = ComparePage(document), SeriesPage(document)
        self.series.opened.connect(self._show_pairing)
        self._pages = {
            self.components: ("Components", "The mean face, and the main ways in which faces differ from it"),
            self.effects: ("Groups", "Test the difference between groups, or the regression on a number"),
            self.z_scores: ("Z-scores", "One face against a reference group of your own"),
            self.asymmetry: ("Asymmetry", "One face against its mirror image"),
            self.compare: ("Before and after", "Distances and volumes between two scans"),
            self.series: ("All pairs", "Every subject's before and after, in one table"),
        }
        self.tabs = QTabWidget()
        for number, (page, (name, tip)) in enumerate(self._pages.items()):
            self.tabs.setTabToolTip(self.tabs.addTab(page, name), tooltip(tip))
            self.add_command(Command(name, partial(self.tabs.setCurrentWidget, page), f"Alt+{number + 1}", tip=tip))
        self.menu.addSeparator()
        self.add_command(
            Command("Paint a region…", lambda: paint_region(self, document, document.current_id), icon="mdi6.brush")
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.tabs)

    def release(self) -> None:
        for page in self._pages:
            page.release()

    def _show_pairing(self, pairing: Pairing) -> None:
        self.tabs.setCurrentWidget(self.compare)
        self.compare.show_pairing(pairing)

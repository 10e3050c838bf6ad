"""An open project on screen: the browser beside the workspaces."""

from importlib import import_module

from PySide6.QtCore import QByteArray, QSettings, Signal
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabBar, QVBoxLayout, QWidget

from facelab.gui import theme
from facelab.gui.browser.panel import Browser
from facelab.gui.document import Document
from facelab.gui.widgets import tooltip
from facelab.gui.workspace import WORKSPACES, Workspace


class ProjectView(QSplitter):
    workspace_changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.browser = Browser(document)
        self.built: dict[str, Workspace] = {}
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.tabs.setObjectName("workspaces")
        for number, (name, (icon, tip)) in enumerate(WORKSPACES.items()):
            self.tabs.addTab(theme.icon(icon), name)
            self.tabs.setTabToolTip(number, tooltip(f"{tip} (Ctrl+{number + 1})"))
        self._pages = QStackedWidget()
        right = QWidget()
        layout = QVBoxLayout(right)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.tabs)
        layout.addWidget(self._pages, 1)
        self.addWidget(self.browser)
        self.addWidget(right)
        self.setStretchFactor(1, 1)
        self.setCollapsible(1, False)
        self.setSizes([260, 1100])
        if isinstance(layout_before := QSettings().value("desk"), QByteArray):
            self.restoreState(layout_before)
        self.tabs.currentChanged.connect(lambda: self.show_workspace(self.current_name))
        document.point_requested.connect(lambda *point: self.show_workspace("Annotate").show_point(*point))
        document.pair_requested.connect(lambda *pair: self.show_workspace("Match").show_pair(*pair))

    @property
    def current_name(self) -> str:
        return list(WORKSPACES)[self.tabs.currentIndex()]

    def workspace(self, name: str) -> Workspace:
        """Built on first use: each brings heavy imports and 3D views."""
        if name not in self.built:
            module = import_module(f"facelab.gui.{name.lower()}.workspace")
            self.built[name] = getattr(module, f"{name}Workspace")(self.document)
            self.built[name].menu.setTitle(name)
            self._pages.addWidget(self.built[name])
        return self.built[name]

    def show_workspace(self, name: str) -> Workspace:
        workspace = self.workspace(name)
        self._pages.setCurrentWidget(workspace)
        self.tabs.setCurrentIndex(list(WORKSPACES).index(name))
        workspace.setFocus()
        self.workspace_changed.emit()
        return workspace

    def resume(self) -> None:
        """The project that was closed last opens where it was left; any other opens in Annotate."""
        settings, project, name = QSettings(), self.document.project, "Annotate"
        if settings.value("left/project") == str(project.path):
            scan_id = int(str(settings.value("left/scan")))
            if scan_id in project:
                self.document.set_current(scan_id)
                name = str(settings.value("left/workspace"))
        self.show_workspace(name)

    def release(self) -> None:
        settings, current = QSettings(), self.document.current
        settings.setValue("desk", self.saveState())
        settings.setValue("left/project", str(self.document.project.path))
        settings.setValue("left/workspace", self.current_name)
        settings.setValue("left/scan", current.id if current else -1)
        for workspace in self.built.values():
            workspace.release()

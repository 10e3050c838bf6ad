"""The menu bar."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from operator import methodcaller
from typing import TYPE_CHECKING

from PySide6.QtCore import QSettings
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMenu

from facelab.gui import help, theme
from facelab.gui.commands import Command
from facelab.gui.start import recent_projects
from facelab.gui.widgets import menu_text
from facelab.gui.workspace import WORKSPACES

if TYPE_CHECKING:
    from facelab.gui.project_view import ProjectView
    from facelab.gui.window import MainWindow


class Menus:
    def __init__(self, window: "MainWindow") -> None:
        self._window = window
        self._need_project: list[QAction] = []
        self._workspace_menu: QAction | None = None
        bar = window.menuBar()
        file, self._edit, view, self._help = (bar.addMenu(name) for name in ("&File", "&Edit", "&View", "&Help"))
        self.offers = self._fill_file(file)
        self._fill_edit()
        self._fill_view(view)
        self._add(self._help, Command("Keyboard and mouse", lambda: help.show_shortcuts(window), "F1, ?"))
        self._add(self._help, Command("Show the log", lambda: help.show_log(window)))
        self._add(self._help, Command("About FaceLab", lambda: help.show_about(window)))

    def refresh(self) -> None:
        """Follows the open project and the workspace on show."""
        project_view, bar = self._window.project_view, self._window.menuBar()
        for action in self._need_project:
            action.setEnabled(project_view is not None)
        history = project_view and project_view.document.study.history
        for action, verb, steps in (
            (self._undo, "Undo", history.done if history else []),
            (self._redo, "Redo", history.undone if history else []),
        ):
            action.setEnabled(bool(steps))
            action.setText(f"{verb} {menu_text(steps[-1].text)}" if steps else verb)
        workspace = project_view.built.get(project_view.current_name) if project_view else None
        wanted = workspace.menu.menuAction() if workspace and not workspace.menu.isEmpty() else None
        if wanted is not self._workspace_menu:
            if self._workspace_menu:
                bar.removeAction(self._workspace_menu)
            if wanted:
                bar.insertAction(self._help.menuAction(), wanted)
            self._workspace_menu = wanted

    def _add(self, menu: QMenu, command: Command, *, needs_project: bool = False) -> QAction:
        action = command.action(self._window)
        menu.addAction(action)
        if needs_project:
            self._need_project.append(action)
        return action

    def _fill_file(self, menu: QMenu) -> list[tuple[QAction, str]]:
        window = self._window
        add = partial(self._add, menu)
        add(Command("New project…", window.new_project, "Ctrl+N", "mdi6.file-plus-outline"))
        open_ = add(Command("Open a project…", window.choose_project, "Ctrl+O", "mdi6.folder-open-outline"))
        recent = menu.addMenu("Open recent")
        recent.aboutToShow.connect(lambda: self._fill_recent(recent))
        demo = add(Command("Try the demo", window.open_demo, icon="mdi6.play-circle-outline"))
        menu.addSeparator()
        import_ = add(Command("Import scans…", window.import_scans, "Ctrl+I", "mdi6.import"))
        add = partial(add, needs_project=True)
        add(Command("Import landmarks…", self._dialog("files.landmarks", "import_landmarks_dialog"), "Ctrl+Shift+I"))
        tip = "In a scan that shows several people"
        add(Command("Choose the face…", self._dialog("files.faces", "choose_face_dialog"), tip=tip))
        add(Command("Export landmarks…", self._dialog("files.exporting", "export_dialog"), "Ctrl+E", "mdi6.export"))
        tip = "Fit one template to every scan, and write meshes whose vertices correspond"
        add(Command("Register scans…", self._dialog("files.registering", "register_dialog"), "Ctrl+Shift+R", tip=tip))
        add(Command("Save picture…", self._dialog("view.saving", "save_visible_views"), "Ctrl+P", "mdi6.camera"))
        menu.addSeparator()
        add(Command("Save as…", window.save_as, "Ctrl+Shift+S", tip="Every edit is saved at once; this makes a copy"))
        add(Command("Compact the project", window.compact, tip="Free the space of deleted and cached data"))
        add(Command("Close project", window.close_project, "Ctrl+W"))
        self._add(menu, Command("Quit", window.close, "Ctrl+Q"))
        return [
            (demo, "A sample project to click around in"),
            (import_, "Files, folders or a manifest, into a new project"),
            (open_, "Carry on with a project's .h5 file"),
        ]

    def _fill_recent(self, menu: QMenu) -> None:
        menu.clear()
        for path in recent_projects():
            menu.addAction(str(path).replace("&", "&&"), partial(self._window.open_project, path))
        if menu.isEmpty():
            menu.addAction("None yet").setEnabled(False)

    def _fill_edit(self) -> None:
        undo, redo = (
            self._if_open(lambda view: view.document.undo()),
            self._if_open(lambda view: view.document.redo()),
        )
        self._undo = self._add(self._edit, Command("Undo", undo, "Ctrl+Z", "mdi6.undo"))
        self._redo = self._add(self._edit, Command("Redo", redo, "Ctrl+Shift+Z, Ctrl+Y", "mdi6.redo"))
        self._edit.addSeparator()
        add = partial(self._add, self._edit, needs_project=True)
        add(Command("Find a scan", self._if_open(lambda view: view.browser.search.setFocus()), "Ctrl+F"))
        add(Command("Edit selected scans…", self._if_open(lambda view: view.browser.edit_selected()), "F2"))
        add(Command("Trim the scan…", self._if_open(lambda view: view.browser.trim_current()), "Ctrl+T"))
        add(Command("Erase selected scans…", self._if_open(lambda view: view.browser.erase_selected())))

    def _fill_view(self, menu: QMenu) -> None:
        window = self._window
        for number, name in enumerate(WORKSPACES, 1):
            show = self._if_open(methodcaller("show_workspace", name))
            self._add(menu, Command(name, show, f"Ctrl+{number}"), needs_project=True)
        menu.addSeparator()
        themes, group = menu.addMenu("Theme"), QActionGroup(window)
        for choice, text in (("system", "As the system"), ("light", "Light"), ("dark", "Dark")):
            chosen = QSettings().value("theme", "system") == choice
            group.addAction(self._add(themes, Command(text, partial(_choose_theme, choice), checked=chosen)))

    def _if_open(self, run: Callable[["ProjectView"], object]) -> Callable[[], object]:
        return lambda: self._window.project_view and run(self._window.project_view)

    def _dialog(self, module: str, name: str) -> Callable[[], object]:
        """Imported when asked for, since the file formats and 3D views are slow to load."""
        return lambda: getattr(import_module(f"facelab.gui.{module}"), name)(self._window.document, self._window)


def _choose_theme(choice: str, chosen: bool) -> None:
    if chosen:
        QSettings().setValue("theme", choice)
        theme.apply(choice)

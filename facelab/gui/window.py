"""The main window: opens and closes projects, and shows what goes wrong."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QSettings, QSize, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QVBoxLayout, QWidget

from facelab.core.errors import FaceLabError, ProjectChangedError, ProjectError, SaveError
from facelab.core.progress import Progress
from facelab.gui.menus import Menus
from facelab.gui.notices import Banner, JobBar
from facelab.gui.start import StartScreen, remember_project
from facelab.gui.tasks import Tasks
from facelab.gui.widgets import ask_open_paths, ask_save_path, button, confirm, label

if TYPE_CHECKING:  # the start screen is on show before the core is imported
    from facelab.gui.document import Document
    from facelab.gui.project_view import ProjectView

PROJECT_FILES = "FaceLab project (*.h5)"
_FIRST_SIZE = QSize(1440, 900)
_FRAME = QSize(8, 40)  # what the desktop adds around a window
log = logging.getLogger("facelab")


class MainWindow(QMainWindow):
    error_raised = Signal(object)  # any thread may emit it

    def __init__(self) -> None:
        super().__init__()
        self.project_view: ProjectView | None = None
        self.tasks = Tasks(self)  # for work that belongs to no project
        self.menus = Menus(self)
        self.banner = Banner()
        self._try_again = button("Try again", self._save_again)
        self._reload = button("Reload…", self._reopen, "Open the file as it is now, without your unsaved changes")
        self.save_banner = Banner(self._try_again, self._reload, button("Save elsewhere…", self.save_as, primary=True))
        self.read_only_banner = Banner(button("Try editing again", self._reopen), button("Edit a copy…", self.save_as))
        self.start = StartScreen(self.menus.offers)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.start)
        centre = QWidget()
        layout = QVBoxLayout(centre)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        for widget in (self.save_banner, self.read_only_banner, self.banner):
            layout.addWidget(widget)
        layout.addWidget(self._pages, 1)
        self.setCentralWidget(centre)
        self._job_bar: JobBar | None = None
        self._saved_label = label(kind="muted")
        self.statusBar().addPermanentWidget(JobBar(self.tasks))
        self.statusBar().addPermanentWidget(self._saved_label)

        self.start.project_chosen.connect(self.open_project)
        self.error_raised.connect(self.show_error)
        self.tasks.failed.connect(self.show_error)
        self.setAcceptDrops(True)
        room = QGuiApplication.primaryScreen().availableSize() - _FRAME
        self.resize(_FIRST_SIZE.boundedTo(room))
        if isinstance(geometry := QSettings().value("geometry"), QByteArray):
            self.restoreGeometry(geometry)
        self._refresh()

    @property
    def document(self) -> "Document | None":
        return self.project_view.document if self.project_view else None

    def open_paths(self, paths: Sequence[Path]) -> None:
        """A project, scans or landmark files to import, or both."""
        from facelab.core.formats.landmark_files import landmark_suffix
        from facelab.core.project.file import is_hdf5

        projects = [path for path in paths if path.suffix.lower() == ".h5" or is_hdf5(path)]
        if projects and not self.open_project(projects[0]):
            return
        others = [path for path in paths if path not in projects]
        # A table is taken for a manifest, and one that holds landmarks is told where to go.
        if self.document and others and all(landmark_suffix(path) not in (None, ".csv", ".tsv") for path in others):
            from facelab.gui.files.landmarks import import_landmarks_dialog

            import_landmarks_dialog(self.document, self, others)
        elif others:
            self.import_scans(others)

    def open_project(self, path: Path, *, create: bool = False) -> bool:
        from facelab.core.study.study import Study
        from facelab.gui.document import Document
        from facelab.gui.project_view import ProjectView

        if self.document and self.document.project.path == path.resolve():
            return True

        def open_file(progress: Progress) -> tuple[Study, str]:
            try:
                return Study.open(path, write=True, create=create), ""
            except ProjectError as error:
                if create and not path.exists():
                    raise
                return Study.open(path, write=False), str(error)

        try:
            study, why_read_only = self.tasks.wait_for(open_file, f"Opening {path.name}")
        except FaceLabError as error:
            self.show_error(error)
            return False
        if not self.close_project():
            study.close()
            return False
        document = Document(study)
        document.failed.connect(self.show_error)
        document.warned.connect(self.banner.say)
        document.told.connect(self._tell)
        document.saved.connect(self._refresh)
        document.history_changed.connect(self.menus.refresh)
        self.project_view = ProjectView(document)
        document.setParent(self.project_view)
        self.project_view.workspace_changed.connect(self.menus.refresh)
        self.project_view.browser.import_requested.connect(self.import_scans)
        self._job_bar = JobBar(document.tasks)
        self.statusBar().insertPermanentWidget(0, self._job_bar)
        self._job_bar.hide()
        self.banner.hide()
        if why_read_only:
            self.read_only_banner.say(f"Read-only. {why_read_only}")
        remember_project(study.project.path)
        self._pages.addWidget(self.project_view)
        self._pages.setCurrentWidget(self.project_view)
        self._refresh()
        self.project_view.resume()
        return True

    def close_project(self) -> bool:
        """False if the user would rather keep it open."""
        if self.project_view is None:
            return True
        project_view, document = self.project_view, self.project_view.document
        if document.project.unsaved and not confirm(
            self, "Some changes could not be saved.", "Closing loses them. To keep them, save elsewhere first.", "Close"
        ):
            return False
        self.project_view = None
        document.tasks.close()
        project_view.release()
        document.close()
        for widget in (project_view, self._job_bar):
            assert widget is not None
            widget.hide()
            widget.deleteLater()
        self._pages.removeWidget(project_view)
        self.banner.hide()  # it spoke of that project
        self._refresh()
        return True

    def choose_project(self) -> None:
        for path in ask_open_paths(self, "Open a project", f"{PROJECT_FILES};;All files (*)", several=False):
            self.open_project(path)

    def new_project(self, name: str = "Untitled") -> bool:
        """Edits are saved as they are made, so the file is chosen first. Choosing an existing project opens it."""
        path = ask_save_path(self, "Where to keep the new project", f"{name}.h5", PROJECT_FILES, overwrites=False)
        return path is not None and self.open_project(path, create=True)

    def import_scans(self, paths: Sequence[Path] = ()) -> None:
        from facelab.gui.files.importing import import_dialog

        if self.document or self.new_project(paths[0].stem if paths else "Untitled"):
            assert self.document is not None
            import_dialog(self.document, self, list(paths) or None)

    def open_demo(self) -> None:
        def build(progress: Progress) -> Path:
            from facelab.core.workflows.demo import ready_demo

            return ready_demo(progress)

        self.tasks.run(build, self.open_project, title="Building the demo", key="demo")

    def save_as(self) -> None:
        assert self.document is not None
        project, outputs = self.document.project, self.document.study.outputs
        if path := ask_save_path(self, "Save the project as", f"{project.path.stem} copy.h5", PROJECT_FILES):
            self._rewrite("Saving the project", lambda progress: project.save_as(outputs.check(path), progress))

    def compact(self) -> None:
        assert self.document is not None
        self._rewrite("Compacting the project", self.document.project.compact)

    def _rewrite(self, title: str, work: Callable[[Progress], object]) -> None:
        from facelab.gui.rewriting import run_alone

        assert self.document is not None
        run_alone(self.document, self, title, work)
        remember_project(self.document.project.path)
        self._refresh()

    def show_error(self, error: BaseException) -> None:
        if isinstance(error, SaveError) and self.document and self.document.project.unsaved:
            self.save_banner.say(f"{error} Your changes are kept for as long as this window is open.")
            self._reload.setVisible(isinstance(error, ProjectChangedError))
            self._try_again.setVisible(not isinstance(error, ProjectChangedError))
        elif isinstance(error, FaceLabError):
            self.banner.say(str(error))
        else:
            log.error("Unexpected error", exc_info=error)
            self.banner.say(
                f"Something went wrong inside FaceLab ({type(error).__name__}). Your work is safe and you can go on."
                f"\n{error}\n\nHelp > Show the log has the details."
            )

    def closeEvent(self, event: QCloseEvent) -> None:
        event.setAccepted(self.close_project())
        if event.isAccepted():
            QSettings().setValue("geometry", self.saveGeometry())
            self.hide()
            self.tasks.close()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        event.acceptProposedAction()
        workspace = self.project_view.workspace(self.project_view.current_name) if self.project_view else None
        on_workspace = workspace and workspace.rect().contains(workspace.mapFrom(self, event.position().toPoint()))
        if not (workspace and on_workspace and paths[0].suffix.lower() != ".h5" and workspace.take_dropped(paths)):
            # Later, or the file manager that dropped them would hang while a dialog is open.
            QTimer.singleShot(0, self, lambda: self.open_paths(paths))

    def _tell(self, text: str) -> None:
        self.statusBar().showMessage(text, 8000)

    def _save_again(self) -> None:
        if self.document:
            with self.document.reporting():
                self.document.project.save()

    def _reopen(self) -> None:
        if self.document:
            path = self.document.project.path
            if self.close_project():
                self.open_project(path)

    def _refresh(self) -> None:
        project = self.document.project if self.document else None
        self.setWindowTitle(f"{project.path.stem} – FaceLab" if project else "FaceLab")
        if not (project and project.read_only):
            self.read_only_banner.hide()
        if project and project.save_error:
            self.show_error(project.save_error)
        else:
            self.save_banner.hide()
        state = (
            "Read-only" if project and project.read_only else "Not saved" if project and project.unsaved else "Saved"
        )
        self._saved_label.setText(state if project else "")
        self.menus.refresh()

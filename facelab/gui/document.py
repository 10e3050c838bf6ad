"""One open study as the window sees it: it announces every change, and knows which scans are on show."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from facelab.core.errors import FaceLabError, SaveError
from facelab.core.progress import Progress, silent
from facelab.core.project.edits import Change, Part
from facelab.core.project.records import ScanInfo
from facelab.core.study.history import Step
from facelab.core.study.study import Study
from facelab.core.workflows.annotation.quality import enrolment_notes
from facelab.gui.tasks import Task, Tasks

Result = TypeVar("Result")
_FEW_SCANS = 50  # an edit to more is made on a thread, so that the window goes on drawing


class Document(QObject):
    """Whoever changes the project, on whatever thread, the signals arrive on the GUI thread."""

    scans_changed = Signal(object)  # set of ids: added, removed, or with a new ScanInfo (landmark progress too)
    landmarks_changed = Signal(object)  # set of ids
    runs_changed = Signal()
    setting_changed = Signal(str)
    saved = Signal()  # a save was tried; `project.unsaved` tells if it failed
    history_changed = Signal()
    current_changed = Signal()
    selection_changed = Signal()
    point_requested = Signal(int, str)  # scan id, label
    pair_requested = Signal(int, int, int)  # run id, probe id, gallery id
    told = Signal(str)
    warned = Signal(str)
    failed = Signal(object)  # an exception
    _project_changed = Signal(object)

    def __init__(self, study: Study, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.study, self.project = study, study.project
        self.tasks = Tasks(self)
        self.order: list[int] = [scan.id for scan in self.project.scans]  # as the browser lists them
        self.selection: list[int] = []  # in the order they were chosen in the browser
        self.current_id: int | None = self.order[0] if self.order else None
        self.tasks.failed.connect(self.failed)
        self._project_changed.connect(self._announce)
        self.project.listeners.append(self._project_changed.emit)
        study.history.listeners.append(self.history_changed.emit)

    def close(self) -> None:
        self.tasks.close()
        self.project.listeners.clear()
        self.blockSignals(True)
        self.study.close()

    # The scan on show

    @property
    def current(self) -> ScanInfo | None:
        return (
            self.project.info(self.current_id)
            if self.current_id is not None and self.current_id in self.project
            else None
        )

    def set_current(self, scan_id: int | None) -> None:
        if scan_id != self.current_id:
            self.current_id = scan_id
            self.current_changed.emit()

    def neighbour(self, step: int = 1, wanted: Callable[[ScanInfo], bool] | None = None) -> int | None:
        """The next (1) or previous (-1) scan in the browser's order that is `wanted`, going round at the end."""
        order = [scan_id for scan_id in self.order[::step] if scan_id in self.project]
        if self.current_id in order:
            at = order.index(self.current_id)
            order = order[at + 1 :] + order[:at]
        return next((scan_id for scan_id in order if wanted is None or wanted(self.project.info(scan_id))), None)

    def show_point(self, scan_id: int, label: str) -> None:
        """Goes to a landmark in Annotate."""
        self.set_current(scan_id)
        self.point_requested.emit(scan_id, label)

    def show_pair(self, run_id: int, probe_id: int, gallery_id: int) -> None:
        """Goes to a pair's overlay in Match."""
        self.pair_requested.emit(run_id, probe_id, gallery_id)

    # Messages

    def tell(self, text: str) -> None:
        """A passing remark in the status bar."""
        self.told.emit(text)

    def warn(self, text: str) -> None:
        """A message that stays until dismissed. Lines after the first go under "Details"."""
        self.warned.emit(text)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shows a `FaceLabError` from the block to the user instead of raising it."""
        try:
            yield
        except FaceLabError as error:
            self.failed.emit(error)

    def save_picture(self, picture: QImage, path: Path) -> None:
        """In the background, and says how it went."""

        def save(progress: Progress) -> str:
            with self.study.outputs.file(path) as target:
                if not picture.save(str(target)):
                    raise FaceLabError(f"Could not write {path}. End its name in .png or .jpg.")
            return f"Saved {path.name}"

        self.tasks.run(save, self.tell, title="Saving the picture")

    # Edits: each is saved at once, and is one undo step

    def edit(self, step: Step | str, change: Callable[[], object], *, scans: int = 1) -> Step | None:
        """Makes any change to the project, touching so many `scans`, as a new step or as part of an earlier one.

        Returns the step, or None if the change was refused, which the user is then told.
        """
        step = Step(step) if isinstance(step, str) else step

        def recorded() -> None:
            with self.study.history.step(step), self.project.transaction():
                change()

        return step if self._attempt(recorded, step.text, scans) else None

    def edit_scans(self, changes: Mapping[int, Mapping[str, Any]], text: str) -> None:
        """Changes fields of `ScanInfo`, by scan id."""

        def change() -> None:
            for scan_id, fields in changes.items():
                self.project.update_scan(scan_id, **fields)

        self.edit(text, change, scans=len(changes))
        if given_roles := [scan_id for scan_id, fields in changes.items() if "role" in fields]:
            self.tasks.run(partial(enrolment_notes, self.study, given_roles), self._warn_of)

    def _warn_of(self, notes: list[str]) -> None:
        if notes:
            self.warn("\n".join(notes))

    def edit_in_background(
        self, text: str, work: Callable[[Progress], Result], done: Callable[[Result], object] | None = None
    ) -> Task:
        """Runs a job that changes the project. All it did, even if cancelled, is one undo step."""

        def recorded(progress: Progress) -> Result:
            with self.study.history.step(text):
                return work(progress)

        return self.tasks.run(recorded, done, title=text)

    def undo(self) -> None:
        self._travel(self.study.history.done, self.study.history.undo)

    def redo(self) -> None:
        self._travel(self.study.history.undone, self.study.history.redo)

    def _travel(self, steps: list[Step], move: Callable[[], None]) -> None:
        """A step that changed one scan's points goes to that scan, so that the user sees what happened."""
        for step in steps[-1:]:
            moved = self._attempt(move, step.text, len(step.scan_ids))
            if moved and len(step.scan_ids) == 1 and any(edit.part == Part.POINTS for edit in step.edits):
                self.set_current(min(step.scan_ids))

    def _attempt(self, change: Callable[[], object], title: str, scans: int) -> bool:
        def attempt(progress: Progress = silent) -> FaceLabError | None:
            try:
                change()
            except FaceLabError as error:
                return error
            return None

        error = self.tasks.wait_for(attempt, title) if scans > _FEW_SCANS else attempt()
        if error:
            self.failed.emit(error)
        return error is None or isinstance(error, SaveError)  # the project keeps an edit that it could not write

    def _announce(self, change: Change) -> None:
        if change.scans:
            self.order = [scan_id for scan_id in self.order if scan_id in self.project]
            if self.current is None:
                self.set_current(next((scan.id for scan in self.project.scans), None))
            self.scans_changed.emit(change.scans)
        if change.landmarks:
            self.landmarks_changed.emit(change.landmarks)
        if change.runs:
            self.runs_changed.emit()
        for name in change.settings:
            self.setting_changed.emit(name)
        self.saved.emit()

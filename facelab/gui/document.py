"""One open project as the window sees it: it announces every change, and owns the undo stack."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage, QUndoCommand, QUndoStack

from facelab.core.errors import FaceLabError, SaveError
from facelab.core.jobs.outputs import output_file
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.progress import Progress, silent
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Change, Project
from facelab.gui.loaded import LoadedScan, LoadedScans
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
    current_changed = Signal()
    selection_changed = Signal()
    point_requested = Signal(int, str)  # scan id, label
    pair_requested = Signal(int, int, int)  # run id, probe id, gallery id
    told = Signal(str)
    warned = Signal(str)
    failed = Signal(object)  # an exception
    _project_changed = Signal(object)

    def __init__(self, project: Project, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.project = project
        self.undo_stack = QUndoStack(self)
        self.tasks = Tasks(self)
        self.order: list[int] = [scan.id for scan in project.scans]  # as the browser lists them
        self.selection: list[int] = []  # as chosen in the browser
        self.current_id: int | None = self.order[0] if self.order else None
        self._loaded = LoadedScans(project)
        self.tasks.failed.connect(self.failed)
        self._project_changed.connect(self._announce)
        project.listeners.append(self._project_changed.emit)

    def close(self) -> None:
        self.tasks.close()
        self.project.listeners.clear()
        self.blockSignals(True)
        self.undo_stack.clear()
        self._loaded.clear()
        self.project.close()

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

    def load(self, scan_id: int) -> LoadedScan:
        """From memory if it was used lately. Call it inside a task; to prefetch, call it for `neighbour()`."""
        return self._loaded.get(scan_id)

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
            with output_file(path) as target:
                if not picture.save(str(target)):
                    raise FaceLabError(f"Could not write {path}. End its name in .png or .jpg.")
            return f"Saved {path.name}"

        self.tasks.run(save, self.tell, title="Saving the picture")

    # Edits: each is saved at once, and is one undo step

    def edit(
        self,
        text: str,
        apply: Callable[[], object],
        revert: Callable[[], object],
        *,
        applied: bool = False,
        scans: int = 1,
    ) -> None:
        """Any change to the project, touching so many `scans`. With `applied` it is only recorded, not made."""
        redo, undo = (partial(self._attempt, change, text if scans > _FEW_SCANS else "") for change in (apply, revert))
        if applied or redo():
            self.undo_stack.push(_Edit(text, redo, undo))

    def put_points(self, scan_id: int, rater: tuple[str, str], changes: Mapping[str, Landmark | None]) -> None:
        """For an edit to call. It leaves the set's other points as they are now: a job may have written them since."""
        self.project.save_landmarks(scan_id, self.project.landmarks(scan_id, *rater).updated(changes), use=False)

    def edit_scans(self, changes: Mapping[int, Mapping[str, Any]], text: str) -> None:
        """Changes fields of `ScanInfo`, by scan id."""
        before = {
            scan_id: {name: getattr(self.project.info(scan_id), name) for name in fields}
            for scan_id, fields in changes.items()
        }

        def put(values: Mapping[int, Mapping[str, Any]]) -> None:
            for scan_id, fields in values.items():
                self.project.update_scan(scan_id, **fields)

        if before != changes:
            self.edit(text, lambda: put(changes), lambda: put(before), scans=len(changes))

    def edit_setting(self, name: str, value: object, text: str) -> None:
        before = self.project.setting(name)
        self.edit(text, lambda: self.project.save_setting(name, value), lambda: self.project.save_setting(name, before))

    def edit_in_background(
        self,
        text: str,
        scan_ids: Collection[int],
        work: Callable[[Progress], Result],
        done: Callable[[Result], object] | None = None,
    ) -> Task:
        """Runs a job that changes these scans' landmark sets. All it did, even if cancelled, is one undo step."""
        edits: list[tuple[int, LandmarkSet, LandmarkSet]] = []

        def recorded(progress: Progress) -> Result:
            before = {scan_id: self.project.landmark_sets(scan_id) for scan_id in scan_ids}
            try:
                return work(progress)
            finally:
                for scan_id in filter(self.project.__contains__, scan_ids):
                    edits.extend(_differences(scan_id, before[scan_id], self.project.landmark_sets(scan_id)))

        def put(steps: Iterable[tuple[int, LandmarkSet, LandmarkSet]]) -> None:
            for scan_id, old, new in steps:
                labels = [each for each in {**old.points, **new.points} if old.points.get(each) != new.points.get(each)]
                self.put_points(scan_id, (new.observer, new.sitting), {each: new.points.get(each) for each in labels})
            if len(edits) == 1:
                self.set_current(edits[0][0])

        def record() -> None:
            if backward := [(scan_id, after, before) for scan_id, before, after in edits]:
                self.edit(text, lambda: put(edits), lambda: put(backward), applied=True, scans=len(edits))

        return self.tasks.run(recorded, done, title=text, ended=record)

    def _attempt(self, change: Callable[[], object], long_title: str) -> bool:
        def transact(progress: Progress = silent) -> FaceLabError | None:
            try:
                with self.project.transaction():
                    change()
            except FaceLabError as error:
                return error
            return None

        error = self.tasks.wait_for(transact, long_title) if long_title else transact()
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


class _Edit(QUndoCommand):
    def __init__(self, text: str, apply: Callable[[], object], revert: Callable[[], object]) -> None:
        super().__init__(text.replace("&", "&&"))
        self._apply, self._revert, self._pushed = apply, revert, False

    def redo(self) -> None:
        if self._pushed:  # the stack calls this on push, when the edit has been made already
            self._apply()
        self._pushed = True

    def undo(self) -> None:
        self._revert()


def _differences(
    scan_id: int, before: list[LandmarkSet], after: list[LandmarkSet]
) -> Iterator[tuple[int, LandmarkSet, LandmarkSet]]:
    old, new = ({(each.observer, each.sitting): each for each in sets} for sets in (before, after))
    for name in old | new:
        if old.get(name) != new.get(name):
            yield scan_id, old.get(name, LandmarkSet({}, *name)), new.get(name, LandmarkSet({}, *name))

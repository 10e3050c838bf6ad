"""Work off the GUI thread, with progress, cancelling, and no stale results."""

import gc
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from PySide6.QtCore import QCoreApplication, QEventLoop, QObject, Qt, QTimer, Signal

from facelab.core.errors import Cancelled
from facelab.core.progress import Progress
from facelab.gui import heap

Result = TypeVar("Result")
IDLE_MS = 1000  # after the last task, until free memory goes back to the system
_LONG_TASK = 0.05  # CPU seconds; it goes back at once after such a task, which may have made copies of a dense scan


@dataclass(eq=False)
class Task:
    work: Callable[[Progress], Any]
    done: Callable[[Any], object] | None
    failed: Callable[[Exception], object] | None
    ended: Callable[[], object] | None
    title: str
    key: Hashable
    status: tuple[str, int, int] = ("", 0, 0)  # the last progress it reported
    cancelled: bool = False
    thread: threading.Thread | None = field(default=None, repr=False)

    def cancel(self) -> None:
        self.cancelled = True

    def report(self, stage: str, done: int, total: int) -> None:
        if self.cancelled:
            raise Cancelled
        self.status = stage, done, total


class Tasks(QObject):
    changed = Signal()  # a task started or ended
    failed = Signal(object)  # the exception of a task with no handler of its own
    _finished = Signal(object, object, object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._tasks: list[Task] = []
        self._closed = False
        self._idle = QTimer(self, singleShot=True, interval=IDLE_MS)
        self._idle.timeout.connect(self._rest)
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    @property
    def titled(self) -> list[Task]:
        """The jobs that the user is shown, and can cancel."""
        return [task for task in self._tasks if task.title]

    def run(
        self,
        work: Callable[[Progress], Result],
        done: Callable[[Result], object] | None = None,
        *,
        title: str = "",
        key: Hashable = None,
        failed: Callable[[Exception], object] | None = None,
        ended: Callable[[], object] | None = None,
    ) -> Task:
        """Calls `work(progress)` on a thread, then on the GUI thread `done(result)` or `failed(error)`, then `ended()`.

        A cancelled task gets only `ended`. A task cancels the earlier ones with its `key` and starts once they
        have stopped, so a burst of requests costs at most two runs and only the last is delivered.
        """
        task = Task(work, done, failed, ended, title, key)
        if self._closed:
            return task
        if key is not None:
            self.cancel(key)
        self._tasks.append(task)
        self._start_waiting()
        self.changed.emit()
        return task

    def cancel(self, key: Hashable) -> None:
        for task in self._tasks:
            if task.key == key:
                task.cancel()

    def wait(self) -> None:
        """Keeps the window drawing, but deaf to input, until no task is left."""
        _draw_while(lambda: self.busy)

    def wait_for(self, work: Callable[[Progress], Result], title: str) -> Result:
        """As `wait`, for one piece of work, whose result it returns. Input is held back until then."""
        outcome: Future[Result] = Future()
        task = self.run(work, outcome.set_result, title=title, failed=outcome.set_exception)
        _draw_while(lambda: task in self._tasks)
        return outcome.result(timeout=0)

    def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        self.wait()

    def _start_waiting(self) -> None:
        taken = {task.key for task in self._tasks if task.thread and task.key is not None}
        for task in self._tasks:
            if task.thread is None and task.key not in taken:
                task.thread = threading.Thread(target=self._work, args=(task,), daemon=True)
                task.thread.start()
                if task.key is not None:
                    taken.add(task.key)

    def _rest(self) -> None:
        if not self.busy:
            heap.return_free_pages()

    def _work(self, task: Task) -> None:
        started = time.thread_time()
        try:
            task.report("", 0, 0)
            self._finished.emit(task, task.work(task.report), None)
        except Exception as error:
            self._finished.emit(task, None, error)
        if time.thread_time() - started > _LONG_TASK:
            heap.return_free_pages()

    def _deliver(self, task: Task, result: object, error: Exception | None) -> None:
        self._tasks.remove(task)
        self._idle.start()
        self._start_waiting()
        try:
            if task.cancelled or isinstance(error, Cancelled):
                return
            if error is not None:
                (task.failed or self.failed.emit)(error)
            elif task.done:
                task.done(result)
        finally:
            if task.ended and not self._closed:
                task.ended()
            self.changed.emit()


def _draw_while(waiting: Callable[[], bool]) -> None:
    while waiting():
        QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        time.sleep(0.002)


def collect_garbage_on_this_thread(owner: QObject) -> None:
    """Python's collector runs on whichever thread allocates, and freeing a widget or GL object there crashes."""
    gc.disable()
    timer = QTimer(owner, interval=500)
    timer.timeout.connect(_collect_due)
    timer.start()


def _collect_due() -> None:
    due = [count > limit for count, limit in zip(gc.get_count(), gc.get_threshold(), strict=True)]
    if due[0]:
        gc.collect(max(generation for generation in range(3) if due[generation]))

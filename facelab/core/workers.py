"""Worker processes for long batches of small scans, whose threads would spend half their time waiting for the GIL."""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from typing import Any, TypeVar

from facelab.core.progress import core_count

Result = TypeVar("Result")

FEWEST_ITEMS = 300  # a worker takes as long to start as a thread loses on about this many
_MOST_WORKERS = 8  # each takes 200 MB, and the project's file keeps up with no more
_allowed = False


def allow_workers() -> None:
    """For a program's entry point. A worker imports the main module again, which a user's script may not survive."""
    global _allowed
    _allowed = True
    os.environ["PYTHONSAFEPATH"] = "1"  # so that a worker imports nothing from the user's folder


class Workers:
    """`count` processes, which is none unless they are allowed and a batch of so many `items` repays them."""

    def __init__(self, items: int) -> None:
        worthwhile = _allowed and items >= FEWEST_ITEMS and core_count() > 1
        self.count = min(core_count(), _MOST_WORKERS) if worthwhile else 0
        self._pool: Executor | None = None
        self._starting = threading.Lock()

    @property
    def threads(self) -> int:
        """For `parallel_map`: enough that each worker has its next item waiting."""
        return max(core_count(), 2 * self.count)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self.count = 0  # threads of a batch that failed may still ask
        if self._pool:
            self._pool.shutdown()

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(*arguments)`, all of which can be pickled, in a worker if there is one that lives."""
        if running := self._submit(function, *arguments):
            with suppress(BrokenExecutor):
                return running.result()
        return function(*arguments)

    def _submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result] | None:
        """Starts the workers on first use, as a batch may find all that it needs in the cache."""
        with self._starting:
            if not self.count:
                return None
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            try:
                self._pool = self._pool or ProcessPoolExecutor(self.count, get_context("spawn"), _start)
                return self._pool.submit(function, *arguments)
            except (BrokenExecutor, OSError, NotImplementedError):  # one was killed, or the system has none to give
                self.count = 0
                return None


def _start() -> None:
    from multiprocessing import parent_process

    import numpy as np
    from threadpoolctl import threadpool_limits

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threadpool_limits(1)
    np.empty(16 << 20, np.uint8)  # once it has freed so much, glibc stops giving each scan's memory back to the system
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl+C
    threading.Thread(target=end_with_parent, daemon=True).start()


NO_WORKERS = Workers(0)

"""Progress, cancelling, and batches on all cores."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORKER = "facelab-batch"

Progress = Callable[[str, int, int], None]
"""Told the stage, the steps done and the steps in all. It cancels the job by raising `Cancelled`."""


def silent(stage: str, done: int, total: int) -> None:
    """The default `Progress`: reports nothing."""


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas(scipy_is_loaded: bool) -> ThreadpoolController:
    """Finds only what is loaded, so it must look again once SciPy has brought its own."""
    return ThreadpoolController().select(user_api="blas")


def parallel_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress = silent,
    stage: str = "",
    ahead: int = 0,
    load: Callable[[Item], Item] = lambda item: item,
) -> Iterator[Result]:
    """`work` on each item, in order. It runs on threads, so its hot loops must release the GIL.

    Only a few items run ahead of the consumer, which bounds memory and makes cancelling quick. A consumer that pauses,
    as to save, asks for more with `ahead`. Each item first goes through `load`, on the consumer's own thread.
    """
    if threading.current_thread().name.startswith(_WORKER):  # the batch around this one has the cores already
        yield from map(work, map(load, items))
        return
    if not items:
        return
    workers = core_count()
    waiting, limited = map(load, items), None
    running: deque[Future[Result]] = deque()
    with ExitStack() as limits, ThreadPoolExecutor(workers, _WORKER) as pool:
        try:
            for done in range(len(items)):
                progress(stage, done, len(items))
                blas = _blas("scipy.linalg.cython_blas" in sys.modules)
                if blas is not limited:  # its own threads would fight ours for the cores
                    limits.enter_context(blas.limit(limits=1))
                    limited = blas
                while len(running) < min(max(2 * workers, ahead), len(items) - done):
                    running.append(pool.submit(work, next(waiting)))
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()
    progress(stage, len(items), len(items))

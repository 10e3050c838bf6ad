"""Undo and redo. Whatever a block of code changes in the project can be made one step."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from facelab.core.project.edits import Change, Edit
from facelab.core.project.store import Project


@dataclass(eq=False)
class Step:
    """What the user knows as one action."""

    text: str
    edits: list[Edit] = field(default_factory=list)

    @property
    def scan_ids(self) -> set[int]:
        return {edit.scan_id for edit in self.edits if edit.scan_id is not None}


class History:
    """A step holds only what its own thread changed, and undoing it leaves alone what was changed again since.

    So a job may run in the background while the user goes on clicking, and neither's undo touches the other's work.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self.done: list[Step] = []
        self.undone: list[Step] = []
        self.listeners: list[Callable[[], None]] = []  # called, on any thread, when those lists change

    @contextmanager
    def step(self, step: Step | str) -> Iterator[Step]:
        """Records the block's edits under a text, even if it then fails. Given an earlier step, it adds to that."""
        recorded = Step(step) if isinstance(step, str) else step
        thread, is_new = threading.get_ident(), not recorded.edits

        def record(change: Change) -> None:
            if threading.get_ident() == thread:
                recorded.edits += change.edits

        self._project.listeners.append(record)
        try:
            yield recorded
        finally:
            self._project.listeners.remove(record)
            if is_new and recorded.edits:
                self.done.append(recorded)
                self.undone.clear()
                self._announce()

    def undo(self) -> None:
        if self.done:
            self._move(self.done, self.undone, [edit.reversed() for edit in reversed(self.done[-1].edits)])

    def redo(self) -> None:
        if self.undone:
            self._move(self.undone, self.done, self.undone[-1].edits)

    def clear(self) -> None:
        self.done, self.undone = [], []
        self._announce()

    def _move(self, source: list[Step], target: list[Step], edits: list[Edit]) -> None:
        step = source[-1]
        try:
            with self._project.transaction():
                for edit in edits:
                    self._project.apply(edit)
                # Inside the transaction: a change that cannot be saved is still made, and held in memory.
                source.remove(step)
                target.append(step)
        finally:
            self._announce()

    def _announce(self) -> None:
        for listener in list(self.listeners):
            listener()

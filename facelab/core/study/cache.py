"""The one cache of computed results, in memory and in the project.

A result is kept under a key of all that it was made from, with the code and the learned files that made it. So neither
an edit nor an upgrade can leave a stale one in use.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from facelab.core.digest import digest
from facelab.core.errors import ProjectError
from facelab.core.project.encoding import pack_arrays, unpack_arrays
from facelab.core.project.store import CacheSlot, Project
from facelab.core.resources import resource

Value = TypeVar("Value")
Arrays = Mapping[str, np.ndarray]

_KEPT_SCANS, _KEPT_TRIANGLES = 6, 4_500_000  # in memory: the scan on show, its neighbours, and those being worked on
_DENSE = 500_000  # triangles
# Results are saved in batches, as each save waits for the disk. A reader must reopen the file, so it waits longer.
_BYTES_A_SAVE, _SECONDS_A_SAVE = 8 << 20, 3.0
_BYTES_A_READERS_SAVE = 128 << 20


@cache
def code_version() -> str:
    """A hash of the core's source and of the learned files."""
    core = Path(__file__).parent.parent
    files = [*core.rglob("*.py"), *resource().rglob("*.npz"), *resource().rglob("*.json"), *resource().rglob("*.toml")]
    # Sorted by content and with one kind of line ending, so that one release has one version on every system.
    texts = (
        file.read_bytes() if file.suffix == ".npz" else file.read_bytes().replace(b"\r\n", b"\n") for file in files
    )
    return digest(sorted(map(digest, texts)))


@dataclass
class _Held:
    """What is in memory of one scan: by name, a lock, the key and the value."""

    triangles: int
    locks: dict[Hashable, threading.RLock] = field(default_factory=dict)
    values: dict[Hashable, tuple[Hashable, Any]] = field(default_factory=dict)


class Cache:
    """Safe to use from several threads. Storing in the project is a courtesy: it never fails or waits for a lock.

    With `borrows_lock`, a read-only project is opened for writing just while results are stored, if nobody else has it.
    Without a project, nothing is stored.
    """

    def __init__(self, project: Project | None, *, borrows_lock: bool = False) -> None:
        self._project, self._borrows_lock = project, borrows_lock
        self._lock = threading.Lock()
        self._held: OrderedDict[int, _Held] = OrderedDict()
        self._unsaved: dict[CacheSlot, bytes] = {}
        self._unsaved_bytes, self._unsaved_since = 0, 0.0
        self._made_among: set[int] = set()  # the project's scans when the first unsaved result was made

    def held(self, scan_id: int, triangles: int, name: Hashable, key: Hashable, build: Callable[[], Value]) -> Value:
        """`build()`, kept in memory while its scan is among the few last used and its `key` stays the same."""
        with self._lock:
            held = self._held.setdefault(scan_id, _Held(triangles))
            self._held.move_to_end(scan_id)
            while len(self._held) > _KEPT_SCANS or (
                len(self._held) > 2 and sum(each.triangles for each in self._held.values()) > _KEPT_TRIANGLES
            ):
                self._held.popitem(last=False)
            lock = held.locks.setdefault(name, threading.RLock())
        with lock:
            if (entry := held.values.get(name)) is None or entry[0] != key:
                entry = held.values[name] = key, build()
            return entry[1]

    def stored(self, slot: CacheSlot, inputs: object, compute: Callable[[], Arrays]) -> Arrays:
        """`compute()`, kept in the project for as long as its `inputs` (anything JSON can hold) stay the same."""
        if (found := self.find(slot, inputs)) is not None:
            return found
        self.put(slot, inputs, arrays := compute())
        return arrays

    def find(self, slot: CacheSlot, inputs: object) -> dict[str, np.ndarray] | None:
        """The arrays that were `put` there with these inputs. Damaged ones count as none."""
        if self._project is None:
            return None
        with suppress(ProjectError):
            if packed := self._unsaved.get(slot) or self._project.cached(slot):
                return unpack_arrays(digest(code_version(), inputs), packed)
        return None

    def put(self, slot: CacheSlot, inputs: object, arrays: Arrays) -> None:
        """Keeps arrays in place of the last in that slot."""
        if self._project is None:
            return
        packed = pack_arrays(digest(code_version(), inputs), arrays)
        with self._lock:
            if not self._unsaved:
                self._unsaved_since, self._made_among = time.monotonic(), {scan.id for scan in self._project.scans}
            self._unsaved[slot] = packed
            self._unsaved_bytes += len(packed)
        if self._project.read_only:
            due = self._unsaved_bytes > _BYTES_A_READERS_SAVE
        else:
            due = self._unsaved_bytes > _BYTES_A_SAVE or time.monotonic() > self._unsaved_since + _SECONDS_A_SAVE
        if due:
            self.save()

    def save(self) -> None:
        """Stores what is waiting, if the project can take it."""
        with self._lock:
            entries, among = self._unsaved, self._made_among
            self._unsaved, self._unsaved_bytes = {}, 0
        if not entries:
            return
        among |= {scan_id for _, scan_id in entries if scan_id is not None}
        with suppress(ProjectError), self._writer() as writer:
            # Any result may hold something of a scan that has been erased since.
            if all(scan_id in writer for scan_id in among):
                writer.save_cached(entries)

    def forget(self) -> None:
        """Frees what is in memory."""
        with self._lock:
            self._held.clear()

    def forget_of_dense(self, names: Iterable[Hashable], *, but: int | None) -> None:
        """Frees what is held under some names for the scans on which that takes much room, but for one scan."""
        with self._lock:
            dense = [held for scan_id, held in self._held.items() if scan_id != but and held.triangles > _DENSE]
        for held, name in product(dense, names):
            held.values.pop(name, None)

    @contextmanager
    def _writer(self) -> Iterator[Project]:
        assert self._project is not None
        if self._project.read_only and self._borrows_lock:
            with Project.open(self._project.path, wait=0) as writer:
                yield writer
        else:
            yield self._project

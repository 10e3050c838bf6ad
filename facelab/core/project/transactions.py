"""Opening a project, and changing it all or nothing, whatever else happens to its file."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar

import h5py

from facelab.core.errors import ProjectChangedError, ProjectError, SaveError
from facelab.core.progress import Progress, silent
from facelab.core.project import catalog
from facelab.core.project.compaction import copy_project
from facelab.core.project.edits import Change, Edit
from facelab.core.project.file import DAMAGE, ProjectFile
from facelab.core.project.records import RunInfo, ScanInfo

Value = TypeVar("Value")
_READ_ATTEMPTS = 50


class Transactions(ABC):
    """Safe to use from several threads.

    After a `SaveError` the change is still held in memory and visible; `save` tries again and `save_as` rescues it.
    A file that another program wrote over is never written to: the project then holds that file's content, with the
    edits made since opening done again on top, until `save_as` or `close`.
    """

    def __init__(self, file: ProjectFile) -> None:
        self._file = file
        self._lock = threading.RLock()
        self._change: Change | None = None
        self._scans: dict[int, ScanInfo] = {}  # read without the lock, so only ever in one step
        self._runs: dict[int, RunInfo] = {}
        self._edits: list[Edit] = []  # since opening
        self.listeners: list[Callable[[Change], None]] = []  # called on the thread that made the change

    @classmethod
    def open(
        cls, path: str | PathLike[str], *, create: bool = False, read_only: bool = False, wait: float = 1.0
    ) -> Self:
        """Opens a project file, or with `create` makes it if it is new.

        Raises `ProjectBusyError` if another program still has it after `wait` seconds; `read_only` works even then.
        """
        project = cls(ProjectFile(Path(path), create=create, read_only=read_only, wait=wait))
        try:
            project._read(project._load_lists)
        except BaseException:
            project.close()
            raise
        return project

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self._file.path

    @property
    def read_only(self) -> bool:
        return self._file.read_only

    @property
    def unsaved(self) -> bool:
        """Whether changes are held in memory because they could not be written."""
        return self.save_error is not None

    @property
    def save_error(self) -> SaveError | None:
        """Why they could not."""
        return self._file.save_error

    @contextmanager
    def transaction(self) -> Iterator[Change]:
        """Makes several changes as one, with one save. Other threads wait meanwhile, so compute outside it."""
        with self._lock:
            if self._change is not None:
                yield self._change
                return
            known = self._scans
            self._read(lambda root: None)  # follows the file, if another program wrote over it
            if known is not self._scans and not _have_same_ids(known, self._scans):
                raise self._file.changed()  # the caller's ids would put its change on the wrong scans
            with self._changing() as change:
                yield change
            self._edits += change.edits
            try:
                self._file.save()
            finally:
                self._announce(change)

    @abstractmethod
    def apply(self, edit: Edit, *, force: bool = False) -> None:
        """Makes an edit again."""

    def save(self) -> None:
        """Tries again to write changes whose save failed."""
        with self.transaction():
            pass

    def save_as(self, path: str | PathLike[str], progress: Progress = silent) -> None:
        """Writes everything, unsaved changes too, to a compact new file and carries on with that one."""
        self._rewrite(Path(path), (), {}, progress)

    def compact(self, progress: Progress = silent) -> None:
        """Frees the space of what was deleted, and of the cache."""
        self._rewrite(self.path, (), {}, progress)

    def runs_with(self, scan_ids: Collection[int]) -> list[RunInfo]:
        return [
            run
            for run in self._runs.values()
            if not set(scan_ids).isdisjoint((*run.probes, *run.gallery, *run.controls))
        ]

    @contextmanager
    def _changing(self) -> Iterator[Change]:
        """Makes changes in memory, all or none."""
        change = self._change = Change()
        before = dict(self._scans), self._runs
        try:
            with self._file.change():
                self._file.upgrade()
                yield change
                for page in {catalog.page_of(scan_id) for scan_id in change.scans}:
                    catalog.write_page(self._file.root["catalog"], page, self._scans)
        except BaseException:
            self._scans, self._runs = before
            raise
        finally:
            self._change = None

    def _record(self, edit: Edit) -> None:
        assert self._change is not None
        if edit.after:
            self._change.edits.append(edit)

    def _read(self, read: Callable[[h5py.File], Value]) -> Value:
        """Another program may write to the file meanwhile; the read is then done again, on what it wrote."""
        with self._lock:
            if self._file.closed:
                raise ProjectError(f"{self.path.name} is closed.")
            for _ in range(_READ_ATTEMPTS):
                try:
                    if self._is_outdated():
                        self._follow_file()
                    value = read(self._file.root)
                except (*DAMAGE, ProjectError) as error:
                    if self._is_outdated() and not isinstance(error, ProjectChangedError):
                        continue
                    if isinstance(error, ProjectError):
                        raise
                    raise self._file.damaged(error) from error
                if not self._is_outdated():
                    return value
            raise ProjectError(f"Another program keeps changing {self.path.name}. Try again when it has finished.")

    def _is_outdated(self) -> bool:
        # A transaction is finished on the old content; its save is then refused, and its edits are done again.
        return self._change is None and self._file.changed_elsewhere()

    def _follow_file(self) -> None:
        """Takes the content that another program left, with this one's edits on top, in memory only."""
        scans = self._scans
        self._file.reopen(detached=not self.read_only)
        self._load_lists(self._file.root)
        if self._edits:
            with self._changing():
                for edit in self._edits:
                    with suppress(ProjectError):  # such as a name that the other copy gave to another scan
                        self.apply(edit, force=True)
        self._announce_reload(scans)

    def _load_lists(self, root: h5py.File) -> None:
        self._scans = catalog.read_catalog(root["catalog"])
        if set(map(str, self._scans)) != set(root["scans"]):
            raise ValueError("its list of scans does not match the scans it holds")
        self._runs = {
            run.id: run for run in sorted(map(catalog.read_run_info, root["runs"].values()), key=lambda run: run.id)
        }

    def _announce_reload(self, before: Mapping[int, ScanInfo]) -> None:
        changed = {key for key in before.keys() | self._scans.keys() if before.get(key) != self._scans.get(key)}
        self._announce(Change(changed, changed & self._scans.keys(), set(self._file.root["settings"]), runs=True))

    def _rewrite(
        self, path: Path, without: Collection[int], settings: Mapping[str, object], progress: Progress
    ) -> None:
        with self._lock:
            before = self._read(lambda root: self._scans)
            dropped = {run.id for run in self.runs_with(without)}
            scans = {key: scan for key, scan in before.items() if key not in set(without)}
            runs = [key for key in self._runs if key not in dropped]
            self._file.rewrite(path, lambda new: copy_project(self._file.root, new, scans, runs, settings, progress))
            self._load_lists(self._file.root)
            self._announce_reload(before)

    def _announce(self, change: Change) -> None:
        for listener in list(self.listeners):
            listener(change)


def _have_same_ids(old: Mapping[int, ScanInfo], new: Mapping[int, ScanInfo]) -> bool:
    return all(scan.geometry_key == new.get(scan_id, scan).geometry_key for scan_id, scan in old.items())

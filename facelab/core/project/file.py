"""The project as a file: its format and version, one writer at a time, and changes that are all or nothing."""

import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import h5py

from facelab.core.errors import ProjectBusyError, ProjectError, SaveError
from facelab.core.project.encoding import read_text, write_text
from facelab.core.project.journal import JournaledFile

FORMAT = "facelab-project"
VERSION = 1
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
GROUPS = ("catalog", "scans", "runs", "settings", "derived")
DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError, MemoryError)
"""What h5py, and decoding what it returns, raise on a damaged file."""
_DRAFT_MEMORY = 1 << 26

Fill = Callable[[h5py.File], Iterator[None]]
"""Writes the content of a new file, yielding now and then so that what it has written can leave memory."""


def is_hdf5(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE


class ProjectFile:
    """An open project file; `root` is its HDF5 root. The caller keeps threads from using it at the same time."""

    def __init__(self, path: Path, *, create: bool, read_only: bool) -> None:
        self.path, self.read_only = path.resolve(), read_only
        new = create and (not self.path.exists() or (self.path.is_file() and self.path.stat().st_size == 0))
        if not new and not self.path.exists():
            raise ProjectError(f"There is no project at {path}. Import scans to make one.")
        try:
            if not new and not is_hdf5(self.path):
                raise ProjectError(f"{path.name} is not a FaceLab project: it is not an HDF5 file.")
            if new:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = None if read_only else _lock(self.path)
        except OSError as error:
            raise ProjectError(f"Cannot open {path}: {error.strerror}.") from error
        try:
            if new and not is_hdf5(self.path):  # unless another program made it just before we had the lock
                _write_new(self.path, _start_project)
            self._open()
        except BaseException:
            self._unlock()
            raise

    @property
    def unsaved(self) -> bool:
        """A change is held in memory because writing it failed."""
        return self._unsaved

    def changed_elsewhere(self) -> bool:
        return self.read_only and _stamp(self.path) != self._stamp

    def reopen(self) -> None:
        self._close_file()
        self._open()

    def close(self) -> None:
        self._close_file()
        self._unlock()

    def damaged(self, error: Exception) -> ProjectError:
        return ProjectError(f"{self.path.name} is damaged ({error}). It was left as it is; use a backup copy.")

    @contextmanager
    def change(self) -> Iterator[None]:
        """Undoes all writes to `root` if the block raises. Follow it with `save`."""
        self.require_writable()
        before = self._journal.pending()
        try:
            yield
            self.root.flush()
        except BaseException:
            self._close_file.detach()
            self.root.close()
            self._journal.restore(before)
            self._open_root()
            raise

    def require_writable(self) -> None:
        if self.read_only:
            raise ProjectError(f"{self.path.name} is open read-only, so it cannot be changed.")

    def save(self) -> None:
        # `unsaved` is read from other threads, so it must not be set while a save is merely under way.
        try:
            self._commit()
        except BaseException:
            self._unsaved = True
            raise
        self._unsaved = False

    def _commit(self) -> None:
        # Writes to a file that was deleted or replaced under us would succeed, and be lost.
        if _stamp(self.path)[0] != self._stamp[0]:
            raise SaveError(f"Could not save to {self.path}: the file was moved, replaced or deleted.")
        try:
            self._journal.commit()
        except OSError as error:
            raise SaveError(f"Could not save to {self.path}: {error.strerror}.") from error

    def rewrite(self, path: Path, fill: Fill) -> None:
        """Writes a new file through `fill`, then carries on with that one. `path` may be this file's own."""
        path = path.resolve()
        in_place = path == self.path
        if in_place:
            self.require_writable()
        try:
            lock = self._lock if in_place else _lock(path)
        except OSError as error:
            raise SaveError(f"Could not save to {path}: {error.strerror}.") from error
        try:
            _write_new(path, fill, self._close_file if in_place else None)
        except BaseException:
            if lock and not in_place:
                lock.release()
            if not self._close_file.alive:
                self._open()
            raise
        self._close_file()
        if not in_place:
            self._unlock()
        self.path, self._lock, self.read_only = path, lock, False
        self._open()

    def _open(self) -> None:
        self._stamp, self._unsaved = _stamp(self.path), False
        try:
            self._journal = JournaledFile(self.path, writable=not self.read_only)
        except OSError as error:
            raise ProjectError(f"Cannot open {self.path}: {error.strerror}.") from error
        try:
            self._open_root()
            self._check_format()
        except BaseException as error:
            if hasattr(self, "_close_file"):
                self._close_file()
            self._journal.close()
            if isinstance(error, DAMAGE):
                raise self.damaged(error) from error
            raise
        if not self.read_only:
            with suppress(OSError):  # reads are right without it, and the next save tries again
                _draft(self.path).unlink(missing_ok=True)
                self._journal.recover()

    def _open_root(self) -> None:
        self.root = h5py.File(self._journal, "r" if self.read_only else "r+", rdcc_nbytes=0)
        # HDF5 calls back into the journal when it closes, so it must close before the interpreter does.
        self._close_file = weakref.finalize(self, _close_both, self.root, self._journal)

    def _check_format(self) -> None:
        if "format" not in self.root.attrs or self.root.attrs.get_id("format").dtype.kind != "S":
            raise ProjectError(f"{self.path.name} is an HDF5 file, but not a FaceLab project.")
        if read_text(self.root, "format") != FORMAT:
            raise ProjectError(f"{self.path.name} is another program's HDF5 file, not a FaceLab project.")
        if (version := int(self.root.attrs["version"])) > VERSION:
            raise ProjectError(
                f"{self.path.name} was saved by a newer FaceLab (format version {version}; this one reads up to "
                f"{VERSION}). Upgrade FaceLab to open it."
            )

    def _unlock(self) -> None:
        if self._lock:
            self._lock.release()


def _start_project(root: h5py.File) -> Iterator[None]:
    write_text(root, "format", FORMAT)
    root.attrs.update(version=VERSION, next_scan_id=0, next_run_id=0)
    for name in GROUPS:
        root.create_group(name)
    yield


def _write_new(path: Path, fill: Fill, before_rename: Callable[[], object] | None = None) -> None:
    """Puts a whole new file at `path`, or leaves what is there."""
    draft = _draft(path)
    try:
        draft.write_bytes(b"")
        if path.exists():
            shutil.copymode(path, draft)
        # Through the journal, because HDF5 itself does not survive a failed write.
        with JournaledFile(draft, writable=True) as journal:
            with h5py.File(journal, "w") as root:
                for _ in fill(root):
                    if journal.pending_bytes > _DRAFT_MEMORY:
                        journal.commit()
            journal.commit()
        if before_rename:
            before_rename()  # Windows cannot replace an open file
        draft.replace(path)
        if os.name == "posix":
            folder = os.open(path.parent, os.O_RDONLY)
            with suppress(OSError):  # some network drives cannot sync a folder
                os.fsync(folder)
            os.close(folder)
    except OSError as error:
        raise SaveError(f"Could not save to {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def _lock(path: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), thread_local=False)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ProjectBusyError(
            f"{path.name} is being changed by another FaceLab window or command. Close that one first; "
            "until then the project can only be read."
        ) from None
    return lock


def _stamp(path: Path) -> tuple[int, int, int]:
    try:
        status = path.stat()
    except OSError:
        return -1, 0, 0
    return status.st_ino, status.st_size, status.st_mtime_ns


def _close_both(root: h5py.File, journal: JournaledFile) -> None:
    root.close()
    journal.close()

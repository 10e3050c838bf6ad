"""The project as a file: its format and version, one writer at a time, and changes that are all or nothing."""

import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from facelab.core.errors import ProjectChangedError, ProjectError, SaveError
from facelab.core.project.encoding import read_text, write_text
from facelab.core.project.journal import JournaledFile
from facelab.core.project.lock import WriteLock

FORMAT = "facelab-project"
VERSION = 2
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
GROUPS = ("catalog", "scans", "runs", "settings")
DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError, MemoryError)
"""What h5py, and decoding what it returns, raise on a damaged file."""
_HDF5_VERSIONS = ("v108", "latest")  # from 1.8 on, a small group is a third of the reads and writes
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

    _journal: JournaledFile
    _close_file: weakref.finalize

    def __init__(self, path: Path, *, create: bool, read_only: bool, wait: float) -> None:
        self.path, self.read_only, self.closed = path.resolve(), read_only, False
        self.save_error: SaveError | None = None  # why changes are held in memory only
        new = create and (not self.path.exists() or (self.path.is_file() and self.path.stat().st_size == 0))
        if not new and not self.path.exists():
            raise ProjectError(f"There is no project at {path}. Import scans to make one.")
        try:
            if not new and not is_hdf5(self.path):
                raise ProjectError(f"{path.name} is not a FaceLab project: it is not an HDF5 file.")
            if new:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = None if read_only else WriteLock(self.path, wait)
        except OSError as error:
            raise ProjectError(f"Cannot open {path}: {error.strerror}.") from error
        try:
            if new and not is_hdf5(self.path):  # unless another program made it just before we had the lock
                _write_new(self.path, _start_project)
            self._open()
        except BaseException:
            self._unlock()
            raise

    def changed_elsewhere(self) -> bool:
        """Whether what was read from the file may be out of date, so that it must be opened again.

        A writer whose file was only moved, deleted or replaced by another still has the old one whole.
        """
        if self._journal.closed:
            return not self.closed
        if self.read_only:
            return _stamp(self.path) != self._stamp
        return _stamp(self._journal.fileno()) != self._stamp

    def reopen(self, *, detached: bool = False) -> None:
        """Drops all that is unsaved. Once `detached`, changes stay in memory and the file is never written to."""
        self._close_file()
        try:
            self._open(detached=detached)
        except ProjectError as error:
            if detached:  # most likely a copy that is still arriving
                raise self.changed() from error
            raise

    def close(self) -> None:
        self.closed = True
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

    def upgrade(self) -> None:
        """Marks the file as of this format version. Each version so far only adds to the one before."""
        if self.root.attrs["version"] != VERSION:
            self.root.attrs.modify("version", VERSION)

    def require_writable(self) -> None:
        if self.read_only:
            raise ProjectError(f"{self.path.name} is open read-only, so it cannot be changed.")

    def save(self) -> None:
        # `save_error` is read from other threads, so it must not be set while a save is merely under way.
        try:
            self._commit()
        except SaveError as error:
            self.save_error = error
            raise
        self.save_error = None

    def save_or_drop(self) -> None:
        """As `save`, for writes that may be lost: if they cannot be saved, it is as if they were never made."""
        try:
            self._commit()
        except SaveError:
            if self._is_in_place():
                self.reopen()

    def _is_in_place(self) -> bool:
        return not self._detached and _stamp(self.path) == self._stamp

    def _commit(self) -> None:
        self._require_unchanged()
        try:
            self._journal.commit()
        except OSError as error:
            raise SaveError(f"Could not save to {self.path}: {error.strerror}.") from error
        finally:
            self._stamp = _stamp(self._journal.fileno())

    def _require_unchanged(self) -> None:
        """Our writes would destroy another's content, and those to a deleted file would be lost."""
        if not self.path.exists():
            raise SaveError(f"Could not save to {self.path}: the file was moved or deleted.")
        if not self._is_in_place():
            raise self.changed()

    def changed(self) -> SaveError:
        return ProjectChangedError(
            f"{self.path.name} was changed or replaced by another program while it was open, as happens in a shared "
            "folder. Nothing was written to it."
        )

    def rewrite(self, path: Path, fill: Fill) -> None:
        """Writes a new file through `fill`, then carries on with that one. `path` may be this file's own."""
        path = path.resolve()
        in_place = path == self.path
        if in_place:
            self.require_writable()
            self._require_unchanged()
        try:
            lock = self._lock if in_place else WriteLock(path)
        except OSError as error:
            raise SaveError(f"Could not save to {path}: {error.strerror}.") from error
        try:
            _write_new(path, fill, self._make_way if in_place else None)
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

    def _make_way(self) -> None:
        self._require_unchanged()  # a rewrite takes long enough for it to have changed again
        self._close_file()

    def _open(self, *, detached: bool = False) -> None:
        self._detached = detached
        self.save_error = self.changed() if detached else None
        writable = not (self.read_only or detached)
        self._stamp = _stamp(self.path)
        try:
            self._journal = JournaledFile(self.path, writable=writable)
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
        if writable:
            with suppress(OSError):  # reads are right without it, and the next save tries again
                _draft(self.path).unlink(missing_ok=True)
                self._journal.recover()
            self._stamp = _stamp(self._journal.fileno())

    def _open_root(self) -> None:
        self.root = h5py.File(self._journal, "r" if self.read_only else "r+", rdcc_nbytes=0, libver=_HDF5_VERSIONS)
        self.cached: dict[str, set[str]] = {}  # the members of those groups of the cache that were looked in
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
    write_text(root.id, "format", FORMAT)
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
        in_use = os.name == "nt" and isinstance(error, PermissionError) and path.exists()
        advice = " If another window or program has it open, close that first." * in_use
        raise SaveError(f"Could not save to {path}: {error.strerror or error}.{advice}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def _stamp(file: Path | int) -> tuple[int, int, int]:
    """What changes when a file, given by its path or descriptor, is written to or replaced."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return -1, 0, 0
    return status.st_ino, status.st_size, status.st_mtime_ns


def _close_both(root: h5py.File, journal: JournaledFile) -> None:
    root.close()
    journal.close()

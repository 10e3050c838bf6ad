"""The lock that keeps a second writer out of a project.

It is not `filelock`, which refuses a lock file that another user left, and fails on network folders that cannot lock.
"""

import errno
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from facelab.core.errors import ProjectBusyError

_HELD = (errno.EAGAIN, errno.EACCES)
_POLL = 0.02  # seconds


class WriteLock:
    """Held from its making until `release`, or until the program ends, however it ends.

    Where the file system has no locks it keeps nobody out. The project is safe even so, since no writer saves to a
    file that has changed under it.
    """

    def __init__(self, project: Path, wait: float = 0.0) -> None:
        """Raises `ProjectBusyError` if another program still holds it after `wait` seconds."""
        self._file = os.fdopen(_open_for_everyone(project.with_name(f".{project.name}.lock")), "rb", buffering=0)
        deadline = time.monotonic() + wait
        while _is_held_elsewhere(self._file.fileno()):
            if time.monotonic() >= deadline:
                self.release()
                raise ProjectBusyError(
                    f"{project.name} is being changed by another FaceLab window or command. Close that one first; "
                    "until then the project can only be read."
                )
            time.sleep(_POLL)

    def release(self) -> None:
        self._file.close()


def _open_for_everyone(path: Path) -> int:
    """The file is empty, and the project's own permissions say who may write."""
    flags = getattr(os, "O_NOFOLLOW", 0)
    try:
        descriptor = os.open(path, flags | os.O_RDWR | os.O_CREAT | os.O_EXCL)
    except OSError:
        if not path.exists():
            raise
        return os.open(path, flags | (os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY))
    with suppress(OSError):  # some network folders have no permissions to set
        path.chmod(0o666)
    return descriptor


def _is_held_elsewhere(descriptor: int) -> bool:
    """Takes the lock if it is free."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno in _HELD
    return False

"""The decorator of hot loops: numba's, releasing the GIL, and cached on disk where that is possible.

A loop that calls an array's `sum`, `min` or the like makes numba import SciPy when it is loaded, which takes 0.15 s.
Those that `identify` runs do not.
"""

import os
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

listeners: list[Callable[[], None]] = []
"""Called before a loop is compiled, which takes seconds."""
_MAKING = threading.RLock()


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Use it as `@compiled`, or with options of `numba.njit` as `@compiled(fastmath=True)`."""
    return partial(compiled, **options) if function is None else _Loop(function, options)


def all_compiled() -> bool:
    """Whether `facelab compile` has run since this copy of FaceLab was installed or last changed."""
    return _mark().exists()


def mark_all_compiled() -> None:
    with suppress(OSError):
        _mark().parent.mkdir(parents=True, exist_ok=True)
        _mark().touch()


def _mark() -> Path:
    """Named after what numba's cache depends on: the Python, and the source files' places and times."""
    from platformdirs import user_cache_path

    sources = sorted((str(file), file.stat().st_mtime_ns) for file in Path(__file__).parent.rglob("*.py"))
    state = repr((sys.version, os.environ.get("NUMBA_CACHE_DIR"), sources))
    return user_cache_path("FaceLab", appauthor=False) / "compiled" / f"all-{zlib.crc32(state.encode()):08x}"


class _Loop:
    """Imports numba on first use, since that takes longer than a command such as `info` does.

    Other loops can call it, as it passes numba's questions on to the real function.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, object]) -> None:
        if getattr(sys, "frozen", False):
            # A bundle's code knows its file by a relative path, so numba would cache it anew for each working folder.
            file = Path(__file__).parents[2] / function.__code__.co_filename
            function.__code__ = function.__code__.replace(co_filename=str(file))
        self._function, self._options = function, options
        self._dispatcher: Any = None
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._dispatcher or self._make())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dispatcher or self._make(), name)

    def _callees(self) -> list["_Loop"]:
        named = map(self._function.__globals__.get, self._function.__code__.co_names)
        return [each for each in named if isinstance(each, _Loop) and each is not self]

    def _make(self) -> Any:
        from numba import njit

        with _MAKING:
            if self._dispatcher is None:
                dispatcher = njit(**{"nogil": True} | self._options)(self._function)
                # With nowhere to cache, or no room there, it is compiled at each start instead of failing.
                with suppress(RuntimeError):
                    dispatcher.enable_caching()
                    cache = dispatcher._cache
                    # Numba would not notice a change to a loop of another file, whose code is copied into this one's.
                    cache._cache_file._source_stamp = [
                        each._cache._cache_file._source_stamp for each in (dispatcher, *self._callees())
                    ]
                    cache.load_overload = partial(_load, cache)
                    cache.save_overload = partial(_unless_full, cache.save_overload)
                self._dispatcher = dispatcher
        return self._dispatcher


def _load(cache: Any, signature: object, context: Any) -> Any:
    """As the cache's `load_overload`, which would first import all of numba's compiler and take 0.2 s for it."""
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    with suppress(OSError):
        if (loaded := cache._load_overload(signature, context)) is not None:
            return loaded
    for listener in listeners:
        listener()
    return None


def _unless_full(save: Callable[..., None], *arguments: object) -> None:
    with suppress(OSError):
        save(*arguments)

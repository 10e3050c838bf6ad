"""The decorator of hot loops: numba's, releasing the GIL, and cached on disk where that is possible."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial, update_wrapper
from typing import Any

_MAKING = threading.Lock()


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Use it as `@compiled`, or with options of `numba.njit` as `@compiled(fastmath=True)`."""
    return partial(compiled, **options) if function is None else _Loop(function, options)


class _Loop:
    """Imports numba on first use, since that takes longer than a command such as `info` does.

    Other loops can call it, as it passes numba's questions on to the real function.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, object]) -> None:
        self._function, self._options = function, options
        self._dispatcher: Any = None
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._dispatcher or self._make())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dispatcher or self._make(), name)

    def _make(self) -> Any:
        from numba import njit

        with _MAKING:
            if self._dispatcher is None:
                dispatcher = njit(nogil=True, **self._options)(self._function)
                # With nowhere to cache, or no room there, it is compiled at each start instead of failing.
                with suppress(RuntimeError):
                    dispatcher.enable_caching()
                    dispatcher._cache.save_overload = partial(_unless_full, dispatcher._cache.save_overload)
                self._dispatcher = dispatcher
        return self._dispatcher


def _unless_full(save: Callable[..., None], *arguments: object) -> None:
    with suppress(OSError):
        save(*arguments)

"""Keeping glibc from holding on to memory that the window has freed. Other systems' allocators are left alone."""

import ctypes
import sys

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_ARENA_MAX = -8


def share_among_threads() -> None:
    """By default each task's thread has a heap of its own, and cannot use what another freed: 300 MB with dense scans.

    Call it before any thread starts.
    """
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def return_free_pages() -> None:
    """Gives the system the gaps between what is in use. Using them again costs time, so it is for idle moments."""
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(ctypes.c_size_t(0))

"""Keeping glibc from holding on to memory that the window has freed. Other systems' allocators are left alone."""

import ctypes
import sys

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def set_up() -> None:
    """By default each task's thread has a heap of its own, and cannot use what another freed: 300 MB with dense scans.

    And a dense scan's arrays would lie in the heap, and leave gaps there. Call it before any thread starts.
    """
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)  # larger blocks go back to the system as they are freed
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)  # which glibc would otherwise raise along with that


def return_free_pages() -> None:
    """Gives the system the gaps between what is in use. Using them again costs time, so it is for the end of work."""
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(ctypes.c_size_t(0))

"""Settings of the Python process that suit a daemon with a large heap and many threads."""

import ctypes
import gc
import os

_M_ARENA_MAX = -8  # from glibc's malloc.h
# Reports replace objects all the time, and leave no cycles. At the default of 700, the collector
# walks through every new host state several times for nothing.
_ALLOCATIONS_PER_COLLECTION = 20_000


def before_threads() -> None:
    """Have all threads share one heap, where the C library is glibc.

    Only one runs Python at a time, so a heap each saves no waiting. It only keeps one thread from
    using the memory that another has freed, and that the processor still has in its cache.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt and "MALLOC_ARENA_MAX" not in os.environ:
        mallopt(_M_ARENA_MAX, 1)


def after_loading() -> None:
    """What was loaded stays, so the collector need not walk through it again and again."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, *gc.get_threshold()[1:])

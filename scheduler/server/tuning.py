"""Settings of the Python process that suit a daemon with a large heap and many threads."""

import ctypes
import gc
import os

_M_ARENA_MAX = -8  # This is the value in glibc's malloc.h.
# A full collection stops every call while it walks through the fleet, and finds next to nothing:
# the cycles that kombu leaves for each message are young. Python's own figure is 10.
_COLLECTIONS_PER_FULL_ONE = 200


def before_threads() -> None:
    """Have all threads share one heap, where the C library is glibc.

    Only one thread runs Python at a time, so separate heaps save no waiting. They only keep a
    thread from using memory that another has freed, and that the processor still has in its cache.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt and "MALLOC_ARENA_MAX" not in os.environ:
        mallopt(_M_ARENA_MAX, 1)


def after_loading() -> None:
    """What was loaded stays, so the collector need not walk through it again and again."""
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], _COLLECTIONS_PER_FULL_ONE)

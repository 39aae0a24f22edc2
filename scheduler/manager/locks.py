"""Waiting for a lock, but only for as long as a caller can be expected to wait."""

import contextlib
import threading
from collections.abc import Iterator

from scheduler.model import limits
from scheduler.model.errors import Unavailable


@contextlib.contextmanager
def hold_or_refuse(lock: threading.Lock, what_is_busy: str) -> Iterator[None]:
    if not lock.acquire(timeout=limits.WAIT_SECONDS):
        raise Unavailable(f"the scheduler is overloaded: {what_is_busy} is busy with other calls")
    try:
        yield
    finally:
        lock.release()

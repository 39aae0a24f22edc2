"""Slow work, done on a copy of the state while the replica's lock is free for other calls."""

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from scheduler.common import concurrency
from scheduler.manager.locks import hold_or_refuse

T = TypeVar("T")

# A placement gives up the interpreter's lock again and again. Beside slow work it then waits this
# long each time to get it back. Python's own 5 ms is better when there is no such work.
_SWITCH_SECONDS = 0.0002
_USUAL_SWITCH_SECONDS = sys.getswitchinterval()


class _QuickSwitching:
    """Has Python switch threads often, for as long as any thread is inside ``with``."""

    def __init__(self) -> None:
        self._inside = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            sys.setswitchinterval(_SWITCH_SECONDS)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                sys.setswitchinterval(_USUAL_SWITCH_SECONDS)


_quick_switching = _QuickSwitching()


class Worker:
    """Does one piece of work at a time, so that it takes one core and bounded memory.

    The work runs on its caller's thread, or under eventlet on a native one.
    """

    def __init__(self, name: str) -> None:
        self._name = name  # A caller who waited too long is told that this was busy.
        self._busy = threading.Lock()

    def run(self, work: Callable[[], T], *, may_be_native: bool = True) -> T:
        """Work that might log, lock or use a socket is not safe on eventlet's native threads."""
        with hold_or_refuse(self._busy, self._name), _quick_switching:
            return concurrency.run_native(work) if may_be_native else work()

    def run_if_idle(self, work: Callable[[], object]) -> None:
        """Do work that is not worth waiting for, unless other work is under way."""
        if self._busy.acquire(blocking=False):
            try:
                with _quick_switching:
                    concurrency.run_native(work)
            finally:
                self._busy.release()

"""Lets calls go before reports, for which nobody is waiting.

NumPy, the database and sockets each let go of the interpreter many times in a call. Each time, a
thread with a report would keep it for milliseconds.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

# Under a steady stream of calls, reports must still get through.
_LONGEST_WAIT = 0.03


class ReportGate:
    """A call is made inside ``with``."""

    def __init__(self) -> None:
        self._calls = 0
        self._changed = threading.Condition()
        self._slow_work = threading.Lock()

    def __enter__(self) -> None:
        with self._changed:
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._calls -= 1
            if not self._calls:
                self._changed.notify_all()

    @contextlib.contextmanager
    def behind_calls(self) -> Iterator[None]:
        """For slow work in Python. One thread does it at a time, in the gaps between calls.

        Threads that wait for the interpreter keep waking up to ask for it. In a backlog of reports
        that costs more than the reports do, whereas waiting for this lock is free.
        """
        deadline = time.monotonic() + _LONGEST_WAIT
        with self._slow_work:
            self._give_way(deadline)
            yield
        self._give_way(deadline)

    def _give_way(self, deadline: float) -> None:
        if self._calls and (left := deadline - time.monotonic()) > 0:
            with self._changed:
                self._changed.wait_for(lambda: not self._calls, left)

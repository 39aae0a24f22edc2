"""Gives calls priority over reports, because nobody is waiting for a report.

During one call, NumPy, the database and sockets release Python's global interpreter lock many
times. Each time, a thread that is parsing a report would take it and keep it for milliseconds.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

# Under a steady stream of calls, reports must still get through.
_LONGEST_WAIT = 0.03


class ReportGate:
    """A call runs inside ``with gate``, and a report inside ``with gate.behind_calls()``."""

    def __init__(self) -> None:
        self._calls = 0
        self._changed = threading.Condition()
        self._parsing = threading.Lock()

    def __enter__(self) -> None:
        with self._changed:
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._calls -= 1
            if not self._calls:
                self._changed.notify_all()

    @property
    def has_calls(self) -> bool:
        return self._calls > 0

    @contextlib.contextmanager
    def behind_calls(self) -> Iterator[None]:
        """Let one thread at a time parse a report, in the gaps between calls.

        Threads that wait for the interpreter keep waking up to ask for it. In a backlog of reports
        that costs more than the parsing does, whereas waiting for an ordinary lock costs nothing.
        """
        deadline = time.monotonic() + _LONGEST_WAIT
        with self._parsing:
            self.wait_for_calls(deadline)
            yield
        self.wait_for_calls(deadline)

    def wait_for_calls(self, deadline: float) -> None:
        """Wait for a gap between calls, or until this time on the monotonic clock."""
        if not self._calls:
            return
        left = deadline - time.monotonic()
        if left > 0:
            with self._changed:
                self._changed.wait_for(lambda: not self._calls, left)

"""Bounds how much of a scheduler's time visitors can take."""

import functools
import math
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from scheduler.client import Unreachable
from scheduler.model.errors import BilletError

P = ParamSpec("P")
T = TypeVar("T")

# A budget saves up at most this many seconds, so that a few pages in a row are not refused.
SAVED_SECONDS = 5.0
_WAIT_SECONDS = 5


class Busy(BilletError):
    """A call was not sent, because visitors have had their share of the scheduler for now."""

    def __init__(self, what: str, seconds: float) -> None:
        self.retry_after = math.ceil(seconds)
        super().__init__(
            f"{what} are rationed, so that they cannot slow placements; "
            f"try again in {self.retry_after} s"
        )


class TimeBudget:
    """Lets calls through one at a time, for ``share`` of the time.

    Each is charged for as long as its answer takes, which is more than the scheduler spends on it.
    At most ``places`` calls are under way or waiting, so they cannot take all the server's workers.
    """

    def __init__(
        self, what: str, share: float, places: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._what, self._share, self._clock = what, share, clock
        self._places = threading.Semaphore(places)
        self._turn = threading.Lock()
        self._balance, self._balanced_at = SAVED_SECONDS, clock()

    def limit(self, call: Callable[P, T]) -> Callable[P, T]:
        """The same call, which raises Busy in place of going over the budget."""

        @functools.wraps(call)
        def limited(*args: P.args, **kwargs: P.kwargs) -> T:
            if not self._places.acquire(blocking=False):
                raise Busy(self._what, 1)
            try:
                return self._in_turn(lambda: call(*args, **kwargs))
            finally:
                self._places.release()

        return limited

    def _in_turn(self, call: Callable[[], T]) -> T:
        if not self._turn.acquire(timeout=_WAIT_SECONDS):
            raise Busy(self._what, _WAIT_SECONDS)
        try:
            return self._charged(call)
        finally:
            self._turn.release()

    def _charged(self, call: Callable[[], T]) -> T:
        began = self._clock()
        earned = (began - self._balanced_at) * self._share
        self._balance, self._balanced_at = min(self._balance + earned, SAVED_SECONDS), began
        if self._balance < 0:
            raise Busy(self._what, -self._balance / self._share)
        most = math.inf
        try:
            return call()
        except Unreachable:
            # Waiting out an outage must not keep visitors away for minutes after it.
            most = self._balance
            raise
        finally:
            spent = self._clock() - began
            self._balance += spent * self._share - min(spent, most)
            self._balanced_at = began + spent

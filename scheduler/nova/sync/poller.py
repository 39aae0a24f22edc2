"""Work that repeats in the background, and that a request can hurry and wait for."""

import logging
import threading
import time
from collections.abc import Callable

from scheduler.model.errors import BilletError
from scheduler.model.text import printable

LOG = logging.getLogger(__name__)


class Poller:
    """Runs ``work`` again ``interval`` seconds after it ends. Rounds never overlap.

    A ``gentle`` one also rests for as long as its last round ``took``.
    """

    def __init__(
        self, doing: str, work: Callable[[], None], interval: float, gentle: bool = False
    ) -> None:
        self.took = 0.0
        self._gentle = gentle
        self._doing = doing
        self._work = work
        self._interval = interval
        self._changed = threading.Condition()
        self._begun = self._ended = self._wanted = 0
        self._stopping = False
        self._trouble: str | None = None

    def start(self) -> None:
        # A daemon, so that an API that hangs cannot hold up the scheduler's exit.
        threading.Thread(target=self._run, name=self._doing, daemon=True).start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()

    def wake(self) -> None:
        """Ask for a round that begins after now. Callers that ask together share it."""
        with self._changed:
            self._wanted = self._begun + 1
            self._changed.notify_all()

    def wait(self, timeout: float) -> None:
        """Wait for the rounds asked for so far to end, well or badly."""
        with self._changed:
            wanted = self._wanted
            self._changed.wait_for(lambda: self._stopping or self._ended >= wanted, timeout)

    def _run(self) -> None:
        while True:
            with self._changed:
                if self._stopping:
                    return
                self._begun += 1
            began = time.monotonic()
            self._attempt()
            self.took = time.monotonic() - began
            rest = max(self._interval, self.took) if self._gentle else self._interval
            with self._changed:
                self._ended += 1
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._stopping or self._wanted > self._begun, rest)

    def _attempt(self) -> None:
        failure = None
        try:
            self._work()
        except Exception as error:
            failure = error
        before, self._trouble = self._trouble, printable(failure) if failure else None
        if self._trouble == before or self._stopping:
            return
        if failure:
            fault = None if isinstance(failure, BilletError) else failure
            LOG.warning("%s failed: %s", self._doing, self._trouble, exc_info=fault)
        else:
            LOG.info("%s works again", self._doing)

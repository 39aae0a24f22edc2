"""Work that repeats in the background, on native threads or on eventlet's."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

from scheduler.common import concurrency
from scheduler.common.conf_check import safe_message
from scheduler.model.errors import BilletError

LOG = logging.getLogger(__name__)

# A failure that lasts is logged again this often, so that a rotated log still shows it.
_REMINDER_SECONDS = 300


class FailureLog:
    """Logs a repeated job's failure when it begins, changes or ends, and not at every attempt.

    ``job`` is the subject of the messages, such as "Reading Nova". ``heading`` replaces the usual
    "Reading Nova failed".
    """

    def __init__(self, job: str, level: int = logging.WARNING, heading: str | None = None) -> None:
        self._job = job
        self._level = level
        self._heading = heading or f"{job} failed"
        self._last_message: str | None = None
        self._remind_at = 0.0

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Run one attempt at the job. Its exception is logged and goes no further."""
        try:
            yield
        except Exception as error:
            self.failed(error)
        else:
            self.succeeded()

    def failed(self, error: Exception) -> None:
        message = safe_message(error)
        if cure := getattr(error, "cure", ""):
            message = f"{message}. {cure}"
        if message == self._last_message and time.monotonic() < self._remind_at:
            return
        # Only an error that may be a bug needs its traceback.
        traceback = None if isinstance(error, BilletError | OSError) else error
        LOG.log(self._level, "%s: %s", self._heading, message, exc_info=traceback)
        self._last_message = message
        self._remind_at = time.monotonic() + _REMINDER_SECONDS

    def succeeded(self) -> None:
        if self._last_message is not None:
            LOG.info("%s works again", self._job)
        self._last_message = None


class BackgroundLoop:
    """Runs ``work`` in rounds that never overlap. A round that fails does not end the loop.

    The first round begins at once. ``pause`` is the number of seconds between the end of a round
    and the start of the next, or a function that gives it. With None, only ``wake`` starts the
    next round. ``job`` names the thread, and is the subject of the messages in the log.
    """

    def __init__(
        self,
        job: str,
        work: Callable[[], None],
        pause: float | Callable[[], float] | None,
        log_level: int = logging.WARNING,
    ) -> None:
        self.last_duration = 0.0  # The seconds that the last round took.
        self._work = work
        self._pause = pause
        self._failures = FailureLog(job, log_level)
        # It is a daemon thread, so that work that hangs cannot hold up the program's exit.
        self._thread = threading.Thread(target=self.run, name=job, daemon=True)
        self._changed = threading.Condition()
        self._rounds_begun = self._rounds_ended = self._rounds_wanted = 0
        self._stopping = False

    def start(self) -> None:
        """Run the loop on a thread of its own."""
        self._thread.start()

    def run(self) -> None:
        """Run the loop on the calling thread, until it is stopped."""
        while self._begin_round():
            self._do_round()
            pause = self._pause() if callable(self._pause) else self._pause
            with self._changed:
                self._rounds_ended += 1
                self._changed.notify_all()
                self._changed.wait_for(self._is_woken, pause)

    def stop(self) -> None:
        """Begin no more rounds. This does not wait for a round that is under way."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()

    def join(self, timeout: float | None = None) -> None:
        """After ``stop``, wait for the round that is under way."""
        if self._thread.is_alive():
            concurrency.join(self._thread, timeout)

    def wake(self) -> None:
        """Ask for a round that begins after now. Callers that ask together share that round."""
        with self._changed:
            self._rounds_wanted = self._rounds_begun + 1
            self._changed.notify_all()

    def wait(self, timeout: float | None) -> None:
        """Wait until the rounds that ``wake`` has asked for have ended, well or badly."""
        with self._changed:
            wanted = self._rounds_wanted
            self._changed.wait_for(lambda: self._stopping or self._rounds_ended >= wanted, timeout)

    def _begin_round(self) -> bool:
        with self._changed:
            self._rounds_begun += 1
            return not self._stopping

    def _do_round(self) -> None:
        began = time.monotonic()
        try:
            self._work()
        except Exception as error:
            if not self._stopping:  # Stopping may have closed what the work was using.
                self._failures.failed(error)
        else:
            self._failures.succeeded()
        self.last_duration = time.monotonic() - began

    def _is_woken(self) -> bool:
        return self._stopping or self._rounds_wanted > self._rounds_begun

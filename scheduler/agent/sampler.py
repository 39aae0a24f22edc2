"""Takes readings from a source that may fail, be slow or never answer."""

import datetime
import threading
import time
from collections.abc import Callable

from scheduler.agent.feed import Feed, Reading
from scheduler.model.errors import BilletError

# A read may hang for good on a mount that has since been replaced, so a new one is tried beside
# it. Threads cannot be killed, so each try waits longer than the last, and there are only a few.
MOST_HUNG = 4
_BACKOFF = 4


class NoReading(BilletError):
    """The source gave nothing that is fit to send."""


class _Attempt(threading.Thread):
    def __init__(self, feed: Feed, began: float, on_late_end: Callable[[], None]) -> None:
        super().__init__(name=f"read {feed.host}", daemon=True)
        self._feed = feed
        self._on_late_end = on_late_end
        self.began = began
        self.abandoned = False
        self.outcome: Reading | BaseException | None = None

    def run(self) -> None:
        feed = self._feed
        timestamp = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="microseconds")
        try:
            self.outcome = Reading(
                feed.service_name, feed.host, feed.cluster_name, timestamp, feed.read()
            )
        except BaseException as error:  # A plug-in may even call sys.exit().
            self.outcome = error
        if self.abandoned:
            self._on_late_end()


class Sampler:
    """Reads a feed on a thread of its own, so that a read that hangs can be abandoned.

    ``on_recovery`` is called when an abandoned read ends after all.
    """

    def __init__(self, feed: Feed, on_recovery: Callable[[], None]) -> None:
        self._feed = feed
        self._on_recovery = on_recovery
        self._hung: list[_Attempt] = []
        self._hung_in_a_row = 0

    def take(self, patience: float) -> Reading:
        """Return a reading made within ``patience`` seconds, or raise why there is none."""
        self._check_hung(patience)
        attempt = _Attempt(self._feed, time.monotonic(), self._on_recovery)
        attempt.start()
        attempt.join(patience)
        if attempt.outcome is None:
            attempt.abandoned = True
            self._hung.append(attempt)
            self._hung_in_a_row += 1
            raise self._too_slow(patience)
        self._hung_in_a_row = 0
        if isinstance(attempt.outcome, Reading):
            return attempt.outcome
        if isinstance(attempt.outcome, Exception):
            raise attempt.outcome
        raise NoReading(f"the source raised {attempt.outcome!r}")

    def _check_hung(self, patience: float) -> None:
        still_hung = [attempt for attempt in self._hung if attempt.outcome is None]
        if len(still_hung) < len(self._hung):
            self._hung_in_a_row = 0
        self._hung = still_hung
        if self._hung_in_a_row:
            waited = time.monotonic() - still_hung[-1].began
            if len(still_hung) >= MOST_HUNG or waited < patience * _BACKOFF**self._hung_in_a_row:
                raise self._too_slow(patience)

    @staticmethod
    def _too_slow(patience: float) -> NoReading:
        return NoReading(
            f"no answer within {patience:g} seconds; if that is usual, raise report_interval"
        )

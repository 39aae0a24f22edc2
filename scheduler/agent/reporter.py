"""One feed's loop: read, send, wait. Feeds share nothing, so one that fails stops no other."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from scheduler.agent.feed import Feed, Observer, Reading
from scheduler.agent.parts import Splitter, without_oversized_lists
from scheduler.agent.sampler import NoReading, Sampler
from scheduler.common.background import BackgroundLoop, FailureLog
from scheduler.model.errors import BilletError

# A reading is stale after two intervals, but is always given this long.
LEAST_PATIENCE = 5.0


class Reporter:
    """Reports one feed at each interval, and when asked.

    ``cast`` sends one report's arguments, and must raise rather than wait for a broker.
    """

    def __init__(
        self, feed: Feed, cast: Callable[[dict[str, Any]], None], interval: Callable[[], float]
    ) -> None:
        self._feed = feed
        self._cast = cast
        self._interval = interval
        self._next_report_at = 0.0
        self._stopped = False
        self._sampler = Sampler(feed, on_recovery=self.report_now)
        self._splitter = Splitter(feed.service_name)
        self._observers = [_ObserverLoop(feed.host, observer) for observer in feed.observers]
        self._loop = BackgroundLoop(
            f"Reporting {feed.host}", self._report, self._until_next_report, logging.ERROR
        )

    def start(self) -> None:
        for observer in self._observers:
            observer.start()
        self._loop.start()

    def report_now(self) -> None:
        """Ask for a new reading. Any number of requests during one reading cause one more."""
        self._loop.wake()

    def stop(self) -> None:
        self._stopped = True
        self._loop.stop()
        for observer in self._observers:
            observer.stop()

    def _until_next_report(self) -> float:
        return max(0.0, self._next_report_at - time.monotonic())

    def _report(self) -> None:
        interval = self._interval()
        self._next_report_at = time.monotonic() + interval
        timeout = max(2 * interval, LEAST_PATIENCE)
        stale_at = time.monotonic() + timeout
        reading = self._sampler.take(timeout)
        for observer in self._observers:
            observer.offer(reading)

        capabilities = {**reading.capabilities, "report_interval": interval}
        if self._feed.availability_zone:
            capabilities["availability_zone"] = self._feed.availability_zone
        for part in self._splitter.split(capabilities):
            if reading.service_name == "volume":
                part = without_oversized_lists(reading.host, part)
            arguments = {
                "service_name": reading.service_name,
                "host": reading.host,
                "capabilities": part,
                "timestamp": reading.timestamp,
                "cluster_name": reading.cluster_name,
            }
            try:
                self._send(arguments, stale_at)
            except BilletError:
                # A pooled connection that outlived a broker restart fails once.
                self._send(arguments, stale_at)

    def _send(self, arguments: dict[str, Any], stale_at: float) -> None:
        if time.monotonic() > stale_at:
            raise NoReading("the reading went stale before it could be sent")
        if not self._stopped:
            self._cast(arguments)


class _ObserverLoop(BackgroundLoop):
    """Hands an observer the newest reading, whenever it is done with the one before."""

    def __init__(self, host: str, observer: Observer) -> None:
        job = f"Passing on the readings of {host}"
        super().__init__(job, self._pass_on, pause=None)
        self._observer = observer
        # A round may find no reading, and that must not count as the end of a failure.
        self._observer_failures = FailureLog(job, logging.ERROR)
        self._newest: deque[Reading] = deque(maxlen=1)

    def offer(self, reading: Reading) -> None:
        self._newest.append(reading)
        self.wake()

    def _pass_on(self) -> None:
        if self._newest:
            with self._observer_failures.attempt():
                self._observer(self._newest.pop())

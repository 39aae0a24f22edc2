"""One feed's loop: read, send, wait. Feeds share nothing, so each goes down alone."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from scheduler.agent.feed import Feed, Observer, Reading
from scheduler.agent.parts import Splitter, without_oversized_lists
from scheduler.agent.sampler import NoReading, Sampler
from scheduler.common.conf_check import safe_message
from scheduler.model.errors import BilletError

LOG = logging.getLogger(__name__)

# A reading is stale after two intervals, but is always given this long.
LEAST_PATIENCE = 5.0
_REMINDER_SECONDS = 300


class Reporter:
    """``cast`` sends one report's arguments, and must raise rather than wait for a broker."""

    def __init__(
        self, feed: Feed, cast: Callable[[dict[str, Any]], None], interval: Callable[[], float]
    ) -> None:
        self._feed = feed
        self._cast = cast
        self._interval = interval
        self._wake = threading.Event()
        self._stopped = False
        self._sampler = Sampler(feed, on_recovery=self.report_now)
        self._splitter = Splitter(feed.service_name)
        self._relays = [_Relay(feed.host, observer) for observer in feed.observers]
        self._trouble = _Trouble(f"Reporting {feed.host}")

    def start(self) -> None:
        for relay in self._relays:
            relay.start()
        threading.Thread(target=self._run, name=f"report {self._feed.host}", daemon=True).start()

    def report_now(self) -> None:
        """Ask for a new reading. Any number of requests during one reading cause one more."""
        self._wake.set()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()
        for relay in self._relays:
            relay.stop()

    def _run(self) -> None:
        while not self._stopped:
            began = time.monotonic()
            interval = self._interval()
            self._trouble.attempt(self._report, interval)
            self._wake.wait(max(0.0, began + interval - time.monotonic()))
            self._wake.clear()

    def _report(self, interval: float) -> None:
        patience = max(2 * interval, LEAST_PATIENCE)
        stale_at = time.monotonic() + patience
        reading = self._sampler.take(patience)
        for relay in self._relays:
            relay.offer(reading)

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


class _Relay(threading.Thread):
    """Hands an observer the newest reading, whenever it is done with the one before."""

    def __init__(self, host: str, observer: Observer) -> None:
        super().__init__(name=f"observe {host}", daemon=True)
        self._observer = observer
        self._trouble = _Trouble(f"Passing on the readings of {host}")
        self._changed = threading.Condition()
        self._newest: Reading | None = None
        self._finished = False

    def offer(self, reading: Reading) -> None:
        with self._changed:
            self._newest = reading
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._finished = True
            self._changed.notify()

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._finished)
                if self._finished:
                    return
                reading, self._newest = self._newest, None
            self._trouble.attempt(self._observer, reading)


class _Trouble:
    """Logs a recurring job's failure when it begins, changes or ends, not at every interval."""

    def __init__(self, job: str) -> None:
        self._job = job
        self._message: str | None = None
        self._remind_at = 0.0

    def attempt(self, action: Callable[[Any], None], argument: Any) -> None:
        try:
            action(argument)
        except Exception as error:
            failure = error
        else:
            if self._message:
                LOG.info("%s works again", self._job)
            self._message = None
            return
        message = safe_message(failure)
        if message != self._message or time.monotonic() > self._remind_at:
            trace = None if isinstance(failure, BilletError | OSError) else failure
            LOG.error("%s failed: %s", self._job, message, exc_info=trace)
            self._message, self._remind_at = message, time.monotonic() + _REMINDER_SECONDS

"""What the views read: the latest reading of the whole fleet, and the scheduler for the rest."""

import functools
import threading
import time

from scheduler.client import SchedulerClient, Unavailable
from scheduler.common.conf_check import safe_message
from scheduler.web.reader import ReadOnlyClient
from scheduler.web.reading import FleetReading

_FIRST_READING_SECONDS = 10


class Sources:
    """No visitor makes it read the whole fleet. The service calls ``refresh`` at its own pace."""

    def __init__(self, client: SchedulerClient, share: float) -> None:
        self.client = ReadOnlyClient(client, share)
        self.latest: FleetReading | None = None
        self.reading_seconds = 0.0  # How long that took to read.
        self.failure: str | None = None  # Why there is no later one.
        self._read = functools.partial(FleetReading, client)
        self._tried = threading.Event()

    @property
    def fleet(self) -> FleetReading:
        self._tried.wait(_FIRST_READING_SECONDS)
        if self.latest is None:
            raise Unavailable(self.failure or "no scheduler has answered yet")
        return self.latest

    def refresh(self) -> None:
        began = time.monotonic()
        try:
            self.latest = self._read()
        except Exception as error:
            self.failure = safe_message(error)
            raise
        else:
            self.failure, self.reading_seconds = None, time.monotonic() - began
        finally:
            self._tried.set()

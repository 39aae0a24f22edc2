"""What the views read: the latest reading of the whole fleet, and the scheduler for the rest."""

import functools
import threading
import time

from scheduler.client import SchedulerClient, Unavailable, Unreachable
from scheduler.common.conf_check import safe_message
from scheduler.web.reader import ReadOnlyClient
from scheduler.web.reading import FleetReading

_FIRST_READING_SECONDS = 10


class Sources:
    """No visitor makes it read the whole fleet. The service calls ``refresh`` at its own pace."""

    def __init__(self, client: SchedulerClient, share: float) -> None:
        self._client = ReadOnlyClient(client, share)
        self.latest: FleetReading | None = None
        self.reading_seconds = 0.0  # How long that took to read.
        self.failure: str | None = None  # Why there is no later one.
        self._unreachable = False
        self._read = functools.partial(FleetReading, client)
        self._tried = threading.Event()

    @property
    def client(self) -> ReadOnlyClient:
        """In an outage this fails at once, so that visitors do not each wait for a timeout."""
        if self._unreachable:
            raise Unavailable(self.failure)
        return self._client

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
            self.failure, self._unreachable = safe_message(error), isinstance(error, Unreachable)
            raise
        else:
            self._unreachable, self.failure = False, None
            self.reading_seconds = time.monotonic() - began
        finally:
            self._tried.set()

"""Which servers have changed. Deleting an allocation leaves no other sign, in Placement or Nova.

Nova asks every cell for this listing, and waits a minute for one whose database hangs. So after a
failure the listing is made in a loop of its own, which waits that long, until it is quick again.
"""

import datetime
import threading
import time

from scheduler.common.background import BackgroundLoop
from scheduler.common.faults import HealthCheck
from scheduler.model.errors import Unavailable
from scheduler.nova.apis import Nova, is_about_credentials

# Nova's machines disagree a little about the time, and it marks a server before it frees it.
_OVERLAP = datetime.timedelta(seconds=10)
_PROBLEM = "Nova is slow to list its changed servers, so the room of deleted ones is seen late"
_CURE = "See nova-api's log. It waits for the database of every cell."


class ChangedServers:
    def __init__(self, nova: Nova, timeout: float, check: HealthCheck) -> None:
        # On Nova's clock, the time up to which changes have been handed out.
        self.since: datetime.datetime | None = None
        self._nova = nova
        self._timeout = timeout
        self._check = check
        self._lock = threading.Lock()
        self._is_slow = False
        self._now: datetime.datetime | None = None  # This is when ``read`` was last called.
        # The servers that the loop has listed, and the time up to which they are complete.
        self._listed: tuple[set[str], datetime.datetime] | None = None
        self.loop = BackgroundLoop("Listing Nova's changed servers", self._list_patiently, None)

    def read(self, now: datetime.datetime) -> set[str]:
        """The servers changed since the last call. While Nova is slow, a later call gives them."""
        with self._lock:
            self._now, listed, self._listed = now, self._listed, None
            changed, self.since = listed or (set(), self.since or now)
            since, is_slow = self.since, self._is_slow
        if not is_slow:
            try:
                changed |= self._nova.changed_servers(since - _OVERLAP)
            except Unavailable as error:
                if is_about_credentials(error):
                    raise
                self._is_slow = True
                self._check.fail(_PROBLEM, _CURE)
            else:
                self.since = now
                self._check.clear()
                return changed
        self.loop.wake()
        return changed

    def _list_patiently(self) -> None:
        with self._lock:
            since, now = self.since, self._now
        if not (self._is_slow and since and now):
            return
        began = time.monotonic()
        changed = self._nova.changed_servers(since - _OVERLAP, wait_for_cells=True)
        with self._lock:
            self._listed = changed, now
            self._is_slow = time.monotonic() - began >= self._timeout

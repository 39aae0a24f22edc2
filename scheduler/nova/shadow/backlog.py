"""The requests that have been heard and not yet judged."""

import dataclasses
import datetime
import threading
import time
from collections.abc import Collection

from scheduler.model import shadow
from scheduler.model.journal import Document
from scheduler.nova.translate.request import RequestSpec

MOST_WAITING = 2000  # A further request is not kept, and is later found to have been missed.


@dataclasses.dataclass(eq=False)
class HeardRequest:
    spec: RequestSpec
    with_alternates: bool
    asked: datetime.datetime  # nova-api took the request at this time, by its own clock.
    record: Document
    heard_at: float = dataclasses.field(default_factory=time.monotonic)
    ask_at: float = 0  # Nova is not asked about it again before this.

    # The rest is learnt from Nova. A move has a migration, which gives its source.
    migration: str | None = None
    source: str | None = None
    # The real nodes, by name. There are none for a refusal, and this is None until that is known.
    hosts: list[str] | None = None
    # This is false if the request failed without a host, but perhaps not in the scheduler.
    certain: bool = True
    # This is true if nova-scheduler chose hosts, and their nova-computes turned the servers away.
    turned_away: bool = False
    # After a refused move, what the server holds on these providers is what it held before.
    kept_on: Collection[str] = ()
    known_at: float = 0

    @classmethod
    def of(
        cls, spec: RequestSpec, with_alternates: bool, request_id: str | None, asked: str | None
    ) -> "HeardRequest":
        now = datetime.datetime.now(datetime.timezone.utc)
        operation = "rebuild" if spec.is_rebuild else "boot" if spec.is_boot else "move"
        record = shadow.new_request(now, operation, spec.servers, request_id)
        if operation == "boot":
            record["id"] = min(spec.servers)  # If it was taken for missed, this replaces that.
        return cls(
            spec, with_alternates, shadow.parse_time(asked, "time") if asked else now, record
        )

    @property
    def is_boot(self) -> bool:
        return self.spec.is_boot and not self.spec.is_rebuild

    @property
    def needs_parts(self) -> bool:
        """Whether it takes NUMA cells or PCI devices, for which only nova-compute can vouch."""
        return (self.spec.fits_numa or self.spec.fits_pci) and not self.spec.is_rebuild


class RequestBacklog:
    """Requests in the order in which they were heard. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[HeardRequest] = []
        # For each server, these are the requests that may give it an allocation.
        self._by_server: dict[str, list[HeardRequest]] = {}

    def add(self, request: HeardRequest) -> None:
        """Keep a request, in place of any earlier call that was made for it.

        A live migration calls again each time that the chosen host fails the conductor's checks.
        """
        for earlier in self.requests_for(request.spec.servers[0]):
            if earlier.record["request_id"] == request.record["request_id"] is not None:
                self.remove(earlier)
        with self._lock:
            if len(self._requests) >= MOST_WAITING:
                return
            self._requests.append(request)
            if not request.spec.is_rebuild:
                for server in request.spec.servers:
                    self._by_server[server] = [*self._by_server.get(server, ()), request]

    def remove(self, request: HeardRequest) -> None:
        with self._lock:
            if request in self._requests:
                self._requests.remove(request)
            for server in request.spec.servers:
                others = [each for each in self._by_server.get(server, ()) if each is not request]
                if others:
                    self._by_server[server] = others
                else:
                    self._by_server.pop(server, None)

    def requests(self) -> list[HeardRequest]:
        with self._lock:
            return list(self._requests)

    def requests_for(self, server: str) -> list[HeardRequest]:
        """The waiting requests that boot or move a server."""
        return self._by_server.get(server, [])

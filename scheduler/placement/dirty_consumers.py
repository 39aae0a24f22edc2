"""The consumers whose claims have changed, and whose allocations may not have followed yet."""

import contextlib
import logging
import time
from collections.abc import Collection

from scheduler.model.claim import HELD, Claim
from scheduler.model.errors import Unavailable
from scheduler.model.text import printable
from scheduler.placement.allocator import Allocator
from scheduler.placement.candidate_cache import CandidateCache
from scheduler.placement.claim_allocations import locations, needs_allocation
from scheduler.rest.placement_client import Placement, Refused

LOG = logging.getLogger(__name__)

SECONDS = 20  # A flush stops after this long, and leaves the rest to the next.


class DirtyConsumers:
    def __init__(
        self, placement: Placement, candidate_cache: CandidateCache, allocator: Allocator
    ) -> None:
        self._placement = placement
        self._candidate_cache = candidate_cache
        self._allocator = allocator
        self._dirty_since: dict[str, float] = {}
        # These dirty consumers may hold more than they should, so a request that finds no room
        # waits for them. It does not wait for the others, which after a start are all the
        # confirmed claims in the ledger.
        self.freeing: set[str] = set()

    def watch(self, before: Claim | None, after: Claim | None) -> None:
        """The manager calls this, under its lock, for each claim that any scheduler changes."""
        if before is None and after is not None and after.state == HELD:
            return  # The call that made the claim allocates for it, or takes it back.
        if before and after and locations(before) == locations(after):
            return
        for claim in (before, after):
            if claim and needs_allocation(claim, self._candidate_cache.sharing):
                self._add(claim.consumer, frees=before is not None)

    def sync_now(self, consumers: Collection[str]) -> None:
        """Make these consumers' allocations what the ledger says, or in an outage later."""
        for consumer in consumers:
            self._add(consumer, frees=True)
        with contextlib.suppress(Unavailable):
            self.flush(consumers)

    def _add(self, consumer: str, *, frees: bool) -> None:
        self._dirty_since[consumer] = time.monotonic()
        if frees:
            self.freeing.add(consumer)

    def flush(self, consumers: Collection[str] | None = None, *, older_than: float = 0) -> None:
        """Sync those of ``consumers``, or of all, that have been dirty for ``older_than`` seconds.

        A write that Placement refuses is left to the reconciler.
        """
        now = time.monotonic()
        if consumers is None:
            consumers = self._dirty_since
        for consumer in list(consumers):  # Other threads change the collection meanwhile.
            since = self._dirty_since.get(consumer)
            if since is None or since > now - older_than:
                continue
            if time.monotonic() > now + SECONDS:
                return
            self._placement.fail_if_down()
            try:
                self._allocator.sync(consumer)
            except Refused as refusal:
                LOG.warning("Cannot allocate for %s: %s", printable(consumer), refusal)
            # If the claim changed again during the write, the consumer stays dirty.
            if self._dirty_since.get(consumer) == since:
                self.freeing.discard(consumer)
                self._dirty_since.pop(consumer, None)

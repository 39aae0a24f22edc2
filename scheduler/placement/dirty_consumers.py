"""Consumers whose claims have changed, until their allocations are known to have followed."""

import contextlib
import logging
import time
from collections.abc import Collection

from scheduler.model.claim import HELD, Claim
from scheduler.model.errors import Unavailable
from scheduler.model.text import printable
from scheduler.placement import claim_allocations
from scheduler.placement.allocator import Allocator
from scheduler.placement.candidate_cache import CandidateCache
from scheduler.rest.placement_client import Placement, Refused

LOG = logging.getLogger(__name__)

SECONDS = 20  # what is left after that waits for the next flush


class DirtyConsumers:
    def __init__(
        self, placement: Placement, candidate_cache: CandidateCache, allocator: Allocator
    ) -> None:
        self._placement = placement
        self._candidate_cache = candidate_cache
        self._allocator = allocator
        self._since: dict[str, float] = {}
        # Those that may hold more than they should, and so stand in another request's way. The
        # rest can be many: every confirmed claim is checked when the ledger is loaded.
        self.freeing: set[str] = set()

    def watch(self, before: Claim | None, after: Claim | None) -> None:
        """Runs under the manager's lock, for every scheduler's changes."""
        if before is None and after is not None and after.state == HELD:
            return  # The call that made it writes its allocation, or takes it back.
        if (
            before
            and after
            and claim_allocations.locations(before) == claim_allocations.locations(after)
        ):
            return
        for claim in (before, after):
            if claim and claim_allocations.needs_allocation(claim, self._candidate_cache.sharing):
                self._add(claim.consumer, frees=before is not None)

    def sync_now(self, consumers: Collection[str]) -> None:
        """Make these consumers' allocations what the ledger says: now, or when that can be done."""
        for consumer in consumers:
            self._add(consumer, frees=True)
        with contextlib.suppress(Unavailable):
            self.flush(consumers)

    def _add(self, consumer: str, *, frees: bool) -> None:
        self._since[consumer] = time.monotonic()
        if frees:
            self.freeing.add(consumer)

    def flush(self, consumers: Collection[str] | None = None, *, older_than: float = 0) -> None:
        """Write what is due. What Placement refuses is left to the reconciler."""
        now = time.monotonic()
        for consumer in list(self._since if consumers is None else consumers):
            since = self._since.get(consumer)
            if since is None or since > now - older_than:
                continue
            if time.monotonic() > now + SECONDS:
                return
            self._placement.fail_if_down()
            try:
                self._allocator.sync(consumer)
            except Refused as refusal:
                LOG.warning("Cannot allocate for %s: %s", printable(consumer), refusal)
            if self._since.get(consumer) == since:
                self.freeing.discard(consumer)
                self._since.pop(consumer, None)

"""Finds where Placement's allocations differ from the ledger, and makes them follow the ledger.

No request lists all allocations. So a pass goes through a cache of each provider's allocations to
find the consumers that may differ, and then reads only those from Placement.
"""

import logging
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from scheduler.model.claim import Claim
from scheduler.model.text import counted, printable
from scheduler.placement import claim_allocations
from scheduler.placement.allocator import Allocator
from scheduler.placement.candidate_cache import CandidateCache
from scheduler.placement.claim_allocations import (
    covers,
    describe,
    known_shared_providers,
    locations,
    needs_allocation,
)
from scheduler.placement.ledger_view import LedgerView
from scheduler.rest import names
from scheduler.rest.placement_client import Allocations, ConsumerState, Placement, Refused
from scheduler.rest.provider_cache import ProviderCache
from scheduler.rest.provider_readers import AllocationsReader

LOG = logging.getLogger(__name__)

# Deleting an allocation may raise no generation, so a pass rereads this many unchanged providers.
REREADS = 50
# Each stage of a pass stops after this long, which keeps an audit within a caller's timeout.
SECONDS = 10


class Difference(NamedTuple):
    """A consumer whose allocation does not match its claim, or who has no claim."""

    uuid: str
    claim: Claim | None
    wanted: Allocations
    held: ConsumerState


class Reconciler:
    def __init__(
        self,
        placement: Placement,
        ledger_view: LedgerView,
        candidate_cache: CandidateCache,
        allocator: Allocator,
    ) -> None:
        self._placement = placement
        self._ledger_view = ledger_view
        self._candidate_cache = candidate_cache
        self._allocator = allocator
        self._providers = ProviderCache(AllocationsReader(placement))
        self._lock = threading.Lock()
        # These consumers are other services'. The values are what they held when that was read.
        self._foreign: dict[str, Allocations] = {}
        self._differed_last_pass: dict[str, Claim] = {}
        # Placement refused to repair these consumers. They go last, and are not logged again.
        self._refused: set[str] = set()

    def repair(self, generations: Mapping[str, int]) -> None:
        """Make one pass. ``generations`` lists every provider in Placement.

        A claim is repaired only if it differs in two passes, so that a call under way can finish.
        """
        with self._lock:
            differences = self._compare(generations, REREADS)
        differed_before = self._differed_last_pass
        self._differed_last_pass = {d.uuid: d.claim for d in differences if d.claim}
        self._refused &= self._differed_last_pass.keys()
        deadline = time.monotonic() + SECONDS
        deleted = set()
        for uuid, claim, _, held in sorted(differences, key=lambda d: d.uuid in self._refused):
            if time.monotonic() > deadline:
                break
            if claim is None:
                was_deleted = self._delete_orphan(uuid, held)
                if was_deleted:
                    deleted.add(uuid)
            elif differed_before.get(uuid) == claim and not self._allocator.is_foreign(held):
                self._repair_claim(uuid, claim)
        if deleted:
            # A consumer that was claimed again during the pass may have lost its new allocation.
            claims = self._claims()
            for uuid in deleted & claims.keys():
                self._repair_claim(uuid, claims[uuid])

    def audit(self) -> list[dict[str, Any]]:
        """The findings for ``billet audit``. An audit repairs nothing."""
        generations = self._placement.generations()
        with self._lock:
            # If the thread before this one found Placement down, this one need not time out too.
            self._placement.fail_if_down()
            findings = [self._finding(d) for d in self._compare(generations, len(generations))]
            unread = len(self._providers.unread)
        nodes = self._candidate_cache.tracked("baremetal") - self._ledger_view.retired()
        findings += [
            finding(f"node {node} has no provider in Placement, so it is not offered", host=node)
            for node in sorted(nodes - generations.keys())
        ]
        if unread:
            findings.append(finding(f"{counted(unread, 'provider')} could not be read in time"))
        return findings

    def _delete_orphan(self, uuid: str, held: ConsumerState) -> bool:
        """Delete an allocation that has no claim. Returns False if it has changed since its read.

        A consumer that is deleted and created again starts its generations afresh, so the
        generation alone would not show the change. The consumer is therefore read once more.
        """
        if self._placement.read_consumer(uuid) != held:
            return False
        deleted = self._allocator.delete(uuid, held)
        if deleted:
            LOG.info("Deleted the allocation of %s, which has no claim", uuid)
        return deleted

    def _repair_claim(self, uuid: str, claim: Claim) -> None:
        try:
            self._allocator.sync(claim.consumer)
            LOG.info("Repaired the allocation of %s", printable(claim.consumer))
        except Refused as refusal:
            if uuid not in self._refused:
                LOG.warning("Cannot allocate for %s: %s", printable(claim.consumer), refusal)
            self._refused.add(uuid)

    def _compare(self, generations: Mapping[str, int], rereads: int) -> list[Difference]:
        cached = self._refresh_providers(generations, rereads)
        self._foreign = {u: held for u, held in self._foreign.items() if cached.get(u) == held}
        consumers = self._read_consumers(self._differing_in_cache(cached), cached)
        if not consumers:
            return []
        # A new claim is committed before its allocation is written. The ledger is read after
        # Placement, so that such an allocation is not taken for an orphan.
        claims = self._claims()
        differences = []
        for uuid, held in consumers.items():
            claim = claims.get(uuid)
            wanted = self._wanted(claim, held.allocations)
            foreign = self._allocator.is_foreign(held)
            if not _matches(claim, wanted, held.allocations, foreign=foreign):
                differences.append(Difference(uuid, claim, wanted, held))
        return differences

    def _refresh_providers(
        self, generations: Mapping[str, int], rereads: int
    ) -> dict[str, Allocations]:
        """What each consumer holds on the providers where Billet may have allocations."""
        # A pool that is no longer published may still have allocations, so every pool counts.
        pools = map(names.pool, self._ledger_view.hosts("volume"))
        ours = self._ledger_view.hosts("baremetal").union(
            pools, self._candidate_cache.sharing, self._ledger_view.claimed_hosts()
        )
        listed = {uuid: generation for uuid, generation in generations.items() if uuid in ours}
        self._providers.refresh(listed, self._providers.unchanged(listed)[:rereads], SECONDS)
        return self._providers.by_consumer()

    def _differing_in_cache(self, cached: Mapping[str, Allocations]) -> list[str]:
        """The consumers whose cached allocations do not match the ledger."""
        claims = self._claims()
        differing = []
        for uuid in claims.keys() | cached.keys():
            claim, held = claims.get(uuid), cached.get(uuid, {})
            wanted = self._wanted(claim, held)
            matches = _matches(claim, wanted, held, foreign=uuid in self._foreign)
            if not matches and self._providers.has_read(wanted):
                differing.append(uuid)
        # Consumers with claims go first. The others may be many, because each consumer of another
        # service is among them until it has been read once.
        return sorted(differing, key=lambda uuid: (uuid in self._refused, uuid not in claims))

    def _read_consumers(
        self, uuids: Iterable[str], cached: Mapping[str, Allocations]
    ) -> dict[str, ConsumerState]:
        """Read as many of these consumers as time allows."""
        deadline = time.monotonic() + SECONDS
        consumers = {}
        for uuid in uuids:
            if time.monotonic() > deadline:
                break
            held = consumers[uuid] = self._placement.read_consumer(uuid)
            in_cache = cached.get(uuid, {})
            self._providers.invalidate(in_cache.keys() - held.allocations.keys())
            if self._allocator.is_foreign(held):
                self._foreign[uuid] = in_cache
        return consumers

    def _claims(self) -> dict[str, Claim]:
        """The claims that need an allocation, by their consumer's UUID in Placement."""
        sharing = self._candidate_cache.sharing
        claims = self._ledger_view.all_claims()
        return {names.consumer(c.consumer): c for c in claims if needs_allocation(c, sharing)}

    def _wanted(self, claim: Claim | None, held: Allocations) -> Allocations:
        if claim is None:
            return {}
        providers = known_shared_providers(claim, held)
        return claim_allocations.wanted(locations(claim), providers, self._candidate_cache.sharing)

    def _finding(self, difference: Difference) -> dict[str, Any]:
        uuid, claim, wanted, held = difference
        has = describe(held.allocations)
        if claim is None:
            return finding(f"Billet's allocation for {uuid} has no claim: {has}", uuid)
        needs = describe(wanted)
        if not _has_shared_providers(claim, held.allocations):
            needs += " and its shared resources"
        whose = "another service's allocation" if self._allocator.is_foreign(held) else "Placement"
        message = f"{claim.consumer} claims {needs}, but {whose} has {has} for it"
        return finding(message, claim.consumer, claim.host)


def _matches(claim: Claim | None, wanted: Allocations, held: Allocations, *, foreign: bool) -> bool:
    if foreign:
        # An adopted server may have its allocation from whoever started it, and that may be larger.
        return covers(held, wanted)
    return held == wanted and _has_shared_providers(claim, held)


def _has_shared_providers(claim: Claim | None, held: Allocations) -> bool:
    """Whether a sharing provider is known for each of the claim's shared resources."""
    if claim is None:
        return True
    return known_shared_providers(claim, held).keys() >= claim.item.shared_resources.keys()


def finding(message: str, consumer: str | None = None, host: str | None = None) -> dict[str, Any]:
    return {
        "type": "placement",
        "consumer": consumer,
        "host": host,
        "message": message,
        "move": None,
    }

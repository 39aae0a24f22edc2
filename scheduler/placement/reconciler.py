"""Finding where Placement differs from the ledger, and mending it. The ledger is the model."""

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
from scheduler.placement.ledger_view import LedgerView
from scheduler.rest import names
from scheduler.rest.placement_client import Allocations, ConsumerState, Placement, Refused
from scheduler.rest.provider_cache import ProviderCache
from scheduler.rest.provider_readers import AllocationsReader

LOG = logging.getLogger(__name__)

REREADS = 50  # unchanged providers in each pass
SECONDS = 10  # for each stage of a pass, which keeps an audit within a caller's timeout


class Difference(NamedTuple):
    uuid: str  # the consumer's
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
        # Other services' consumers, and what they held when that was established.
        self._foreign: dict[str, Allocations] = {}
        # The claims that differed in the last pass, and those that could not be mended.
        self._differed: dict[str, Claim] = {}
        self._stuck: set[str] = set()

    def heal(self, generations: Mapping[str, int]) -> None:
        """One pass. A claim must differ in two, so that calls under way are left to finish."""
        with self._lock:
            differences = self._compare(generations, REREADS)
        earlier, self._differed = self._differed, {d.uuid: d.claim for d in differences if d.claim}
        self._stuck &= self._differed.keys()
        deadline = time.monotonic() + SECONDS
        deleted = set()
        for uuid, claim, _, held in sorted(differences, key=lambda d: d.uuid in self._stuck):
            if time.monotonic() > deadline:
                break
            if claim is None:
                # A consumer that is deleted and made again starts its generations afresh, so they
                # do not protect it. Look at Placement just before, and at the ledger after.
                if self._placement.read_consumer(uuid) != held:
                    continue
                was_deleted = self._allocator.delete(uuid, held)
                if was_deleted:
                    LOG.info("Deleted the allocation of %s, which has no claim", uuid)
                    deleted.add(uuid)
            elif earlier.get(uuid) == claim and not self._allocator.is_foreign(held):
                self._mend(uuid, claim)
        claims = self._claims() if deleted else {}
        for uuid in deleted & claims.keys():
            self._mend(uuid, claims[uuid])

    def audit(self) -> list[dict[str, Any]]:
        generations = self._placement.generations()
        with self._lock:
            self._placement.fail_if_down()  # Those who queued here need not time out in turn.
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

    def _mend(self, uuid: str, claim: Claim) -> None:
        try:
            self._allocator.sync(claim.consumer)
            LOG.info("Mended the allocation of %s", printable(claim.consumer))
        except Refused as refusal:
            if uuid not in self._stuck:
                LOG.warning("Cannot allocate for %s: %s", printable(claim.consumer), refusal)
            self._stuck.add(uuid)

    def _compare(self, generations: Mapping[str, int], rereads: int) -> list[Difference]:
        pools = map(names.pool, self._ledger_view.hosts("volume"))  # perhaps published no longer
        ours = self._ledger_view.hosts("baremetal").union(
            pools, self._candidate_cache.sharing, self._ledger_view.claimed_hosts()
        )
        listed = {uuid: generation for uuid, generation in generations.items() if uuid in ours}
        self._providers.refresh(listed, self._providers.unchanged(listed)[:rereads], SECONDS)
        cached = self._providers.by_consumer()
        self._foreign = {u: was for u, was in self._foreign.items() if cached.get(u) == was}
        read = self._read(self._suspects(cached), cached)

        # Only now is the ledger read for good: a claim is committed before its allocation.
        claims = self._claims() if read else {}
        differences = []
        for uuid, held in read.items():
            claim = claims.get(uuid)
            wanted = self._wanted(claim, held.allocations)
            if self._allocator.is_foreign(held):
                # An adopted server may have its allocation from whoever started it.
                if claim_allocations.covers(held.allocations, wanted):
                    continue
            elif held.allocations == wanted and self._has_shared_providers(claim, held.allocations):
                continue
            differences.append(Difference(uuid, claim, wanted, held))
        return differences

    def _suspects(self, cached: Mapping[str, Allocations]) -> list[str]:
        claims = self._claims()
        dirty = []
        for uuid in claims.keys() | cached.keys():
            claim, held = claims.get(uuid), cached.get(uuid, {})
            wanted = self._wanted(claim, held)
            if uuid in self._foreign:
                agrees = claim_allocations.covers(held, wanted)
            else:
                agrees = held == wanted and self._has_shared_providers(claim, held)
            if not agrees and self._providers.has_read(wanted):
                dirty.append(uuid)
        # Claims first: until they are known, other services' consumers may be many.
        return sorted(dirty, key=lambda uuid: (uuid in self._stuck, uuid not in claims))

    def _read(
        self, dirty: Iterable[str], cached: Mapping[str, Allocations]
    ) -> dict[str, ConsumerState]:
        deadline = time.monotonic() + SECONDS
        read = {}
        for uuid in dirty:
            if time.monotonic() > deadline:
                break
            held = read[uuid] = self._placement.read_consumer(uuid)
            seen = cached.get(uuid, {})
            self._providers.invalidate(seen.keys() - held.allocations.keys())
            if self._allocator.is_foreign(held):
                self._foreign[uuid] = seen
        return read

    def _claims(self) -> dict[str, Claim]:
        sharing = self._candidate_cache.sharing
        tracked = (
            c
            for c in self._ledger_view.all_claims()
            if claim_allocations.needs_allocation(c, sharing)
        )
        return {names.consumer(claim.consumer): claim for claim in tracked}

    def _wanted(self, claim: Claim | None, held: Allocations) -> Allocations:
        if claim is None:
            return {}
        shared_providers = claim_allocations.known_shared_providers(claim, held)
        return claim_allocations.wanted(
            claim_allocations.locations(claim), shared_providers, self._candidate_cache.sharing
        )

    def _has_shared_providers(self, claim: Claim | None, held: Allocations) -> bool:
        return (
            not claim
            or claim_allocations.known_shared_providers(claim, held).keys()
            >= claim.item.shared_resources.keys()
        )

    def _finding(self, difference: Difference) -> dict[str, Any]:
        uuid, claim, wanted, held = difference
        has = claim_allocations.describe(held.allocations)
        if claim is None:
            return finding(f"Billet's allocation for {uuid} has no claim: {has}", uuid)
        needs = claim_allocations.describe(wanted)
        if not self._has_shared_providers(claim, held.allocations):
            needs += " and its shared resources"
        whose = "another service's allocation" if self._allocator.is_foreign(held) else "Placement"
        message = f"{claim.consumer} claims {needs}, but {whose} has {has} for it"
        return finding(message, claim.consumer, claim.host)


def finding(message: str, consumer: str | None = None, host: str | None = None) -> dict[str, Any]:
    return {
        "type": "placement",
        "consumer": consumer,
        "host": host,
        "message": message,
        "move": None,
    }

"""Placement's answers to "who has room for this?", remembered and kept fresh."""

import dataclasses
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from scheduler.model.request import Item
from scheduler.placement import claim_allocations
from scheduler.placement.ledger_view import LedgerView
from scheduler.rest import names
from scheduler.rest.placement_client import Placement, PlacementDown, Provider, Refused

# Callers choose the questions, so only so many are kept, and only while they are being asked.
MOST_QUERIES = 64
UNUSED_SECONDS = 600

SHARING = "lenders"


class CandidateQuery(NamedTuple):
    subject: str  # a kind of host, or LENDERS
    resources: tuple[tuple[str, int], ...]
    traits: tuple[str, ...] = ()

    @classmethod
    def for_hosts(cls, item: Item) -> "CandidateQuery":
        traits = item.traits if item.kind == "baremetal" else ()
        return cls(item.kind, tuple(sorted(item.resources.items())), tuple(sorted(traits)))

    @classmethod
    def for_sharing_providers(cls, resource_class: str, amount: int) -> "CandidateQuery":
        return cls(SHARING, ((resource_class, amount),))

    @property
    def amounts(self) -> str:
        return ",".join(f"{name}:{amount}" for name, amount in self.resources)


class QueryResult(NamedTuple):
    # Hosts that cannot have it. One that Billet learns of later is tried, and its allocation tells.
    without: frozenset[str]
    # For LENDERS: each sharing provider with room, and the providers that it lends to.
    shares_with: Mapping[str, frozenset[str]]


@dataclasses.dataclass
class _Slot:
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    used_at: float = 0
    asked_at: float = 0
    answer: QueryResult | None = None


class CandidateCache:
    def __init__(self, placement: Placement, ledger_view: LedgerView) -> None:
        self._placement = placement
        self._ledger_view = ledger_view
        self._lock = threading.Lock()
        self._slots: dict[CandidateQuery, _Slot] = {}  # least recently used first
        self.sharing: Mapping[str, Provider] = {}
        self.knows_sharing = False
        self._has_pools = False

    def list_sharing(self) -> None:
        """Learn which providers share, and so which pools are published.

        Until Placement first answers, they are those on which the ledger's claims have allocations.
        """
        try:
            self._set_sharing(self._placement.providers(required=names.SHARING_TRAIT))
        except (PlacementDown, Refused):
            if not self.knows_sharing:
                used = claim_allocations.sharing_in_use(self._ledger_view.all_claims())
                if not self.knows_sharing:  # Another thread may have had an answer meanwhile.
                    self._set_sharing([Provider(uuid, uuid, 0) for uuid in used])
            raise

    def _set_sharing(self, found: list[Provider]) -> None:
        self.sharing = {provider.uuid: provider for provider in found}
        self._has_pools = any(p.uuid in (p.name, names.pool(p.name)) for p in found)
        self.knows_sharing = True

    def applies_to(self, subject: str) -> bool:
        """Whether Placement can have a say about a kind of host, or about LENDERS."""
        return self._has_pools if subject == "volume" else subject != "compute"

    def get(self, query: CandidateQuery, since: float | None = None) -> QueryResult:
        """The remembered answer, unless it was asked for before ``since`` on the steady clock."""
        with self._lock:
            slot = self._slots[query] = self._slots.pop(query, _Slot())
            slot.used_at = time.monotonic()
            if len(self._slots) > MOST_QUERIES:
                del self._slots[next(iter(self._slots))]
        if since is None and slot.answer:
            return slot.answer
        return self._ask_once(query, slot, since or 0)

    def refresh(self) -> None:
        now = time.monotonic()
        with self._lock:
            self._slots = {q: s for q, s in self._slots.items() if now - s.used_at < UNUSED_SECONDS}
            slots = list(self._slots.items())
        for query, slot in slots:
            self._ask_once(query, slot, now)

    def tracked(self, kind: str) -> frozenset[str]:
        hosts = self._ledger_view.hosts(kind)
        return frozenset(
            host for host in hosts if claim_allocations.provider_of(host, kind, self.sharing)
        )

    def needing_placement(self, subject: str) -> frozenset[str]:
        return self._ledger_view.hosts("baremetal") if subject == SHARING else self.tracked(subject)

    def shares_with(self, provider: str) -> frozenset[str]:
        """The providers that have an aggregate in common with a sharing provider."""
        aggregates, _ = self._placement.read(provider, "aggregates")
        if not aggregates:
            return frozenset()
        found = self._placement.providers(member_of="in:" + ",".join(aggregates))
        return frozenset(provider.uuid for provider in found)

    def _ask_once(self, query: CandidateQuery, slot: _Slot, since: float) -> QueryResult:
        """Callers that arrive together share one request."""
        with slot.lock:
            if slot.answer is None or slot.asked_at < since:
                self._placement.fail_if_down()
                asked_at = time.monotonic()
                answer = self._ask(query)
                # The engine keeps its mask for as long as the set is the same object.
                slot.answer = slot.answer if answer == slot.answer else answer
                slot.asked_at = asked_at
            assert slot.answer
            return slot.answer

    def _ask(self, query: CandidateQuery) -> QueryResult:
        if query.subject == "baremetal":
            free = self._with_room(query, query.traits)
            # Claimed nodes are left to the ledger, which knows at once when they are released.
            return QueryResult(
                self.tracked("baremetal") - free - self._ledger_view.claimed_hosts(), {}
            )
        sharing = self._with_room(query, (names.SHARING_TRAIT,))
        if query.subject == "volume":
            pools = self.tracked("volume")
            return QueryResult(
                frozenset(pool for pool in pools if names.pool(pool) not in sharing), {}
            )
        shares_with = {provider: self.shares_with(provider) for provider in sorted(sharing)}
        return QueryResult(
            self._ledger_view.hosts("baremetal").difference(*shares_with.values()), shares_with
        )

    def _with_room(self, query: CandidateQuery, traits: tuple[str, ...]) -> set[str]:
        # A name that Placement has never heard of is an error, even in a question. It says
        # nothing of such a trait, which the scheduler's own filter checks; no one has such a class.
        found = self._providers(query, traits)
        if found is None and traits:
            known = set(self._placement.request("GET", "/traits")["traits"])
            found = self._providers(query, tuple(t for t in traits if t.lstrip("!") in known))
        return {provider.uuid for provider in found or ()}

    def _providers(self, query: CandidateQuery, traits: tuple[str, ...]) -> list[Provider] | None:
        try:
            return self._placement.providers(resources=query.amounts, required=",".join(traits))
        except Refused as refusal:
            if refusal.status != 400:
                raise
            return None

"""A cache of which providers have room for what, so that a selection need not ask Placement."""

import dataclasses
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

import cachetools

from scheduler.model.request import Item
from scheduler.placement.claim_allocations import provider_of, sharing_in_use
from scheduler.placement.ledger_view import LedgerView
from scheduler.rest import names
from scheduler.rest.placement_client import Placement, PlacementDown, Provider, Refused

# Callers decide what is queried, and each cached query costs a request at every refresh. So the
# cache keeps only so many, and only while they are in use.
MOST_QUERIES = 64
UNUSED_SECONDS = 600

SHARING = "sharing"  # This is the subject of a query for sharing providers.


class CandidateQuery(NamedTuple):
    """Asks which providers have room for these resources, and have these traits."""

    subject: str  # The subject is a kind of host, or SHARING.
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
        """The resources, as Placement's ``resources`` parameter spells them."""
        return ",".join(f"{name}:{amount}" for name, amount in self.resources)


class QueryResult(NamedTuple):
    # These hosts cannot have the resources. A host that Billet learns of after the query is not
    # among them: it may be picked, and Placement then accepts or refuses the allocation.
    excluded: frozenset[str]
    # For SHARING, this maps each sharing provider with room to the providers that it shares with.
    shares_with: Mapping[str, frozenset[str]]


@dataclasses.dataclass
class _CachedQuery:
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    asked_at: float = 0
    result: QueryResult | None = None


class CandidateCache:
    """The results of recent queries, and the list of sharing providers. It is thread-safe."""

    def __init__(self, placement: Placement, ledger_view: LedgerView) -> None:
        self._placement = placement
        self._ledger_view = ledger_view
        self._lock = threading.Lock()
        self._queries: cachetools.TTLCache[CandidateQuery, _CachedQuery] = cachetools.TTLCache(
            MOST_QUERIES, UNUSED_SECONDS
        )
        self.sharing: Mapping[str, Provider] = {}  # The sharing providers, by UUID.
        self.knows_sharing = False
        self._has_pools = False

    def list_sharing(self) -> None:
        """Read which providers share, and so learn which pools are published.

        If Placement has never answered, the providers on which the ledger's claims have
        allocations stand in for the list. The error is raised all the same.
        """
        try:
            self._set_sharing(self._placement.providers(required=names.SHARING_TRAIT))
        except (PlacementDown, Refused):
            if not self.knows_sharing:
                used = sharing_in_use(self._ledger_view.all_claims())
                if not self.knows_sharing:  # Another thread may have had an answer meanwhile.
                    self._set_sharing([Provider(uuid, uuid, 0) for uuid in used])
            raise

    def _set_sharing(self, providers: list[Provider]) -> None:
        self.sharing = {provider.uuid: provider for provider in providers}
        # A pool's provider has the pool's name, or its own UUID if that name is too long.
        self._has_pools = any(p.uuid in (p.name, names.pool(p.name)) for p in providers)
        self.knows_sharing = True

    def applies_to(self, subject: str) -> bool:
        """Whether Placement can have a say about a kind of host, or about SHARING."""
        if subject == "volume":
            return self._has_pools
        return subject != "compute"

    def get(self, query: CandidateQuery, since: float | None = None) -> QueryResult:
        """The cached result, or a new one if it dates from before ``since``, a monotonic time."""
        with self._lock:
            cached = self._queries.get(query) or _CachedQuery()
            self._queries[query] = cached  # Storing it again restarts its time to live.
        if since is None and cached.result:
            return cached.result
        return self._renew(query, cached, since or 0)

    def refresh(self) -> None:
        """Repeat each cached query."""
        now = time.monotonic()
        with self._lock:
            in_use = {query: self._queries.get(query) for query in list(self._queries)}
        for query, cached in in_use.items():
            if cached:  # A query may expire between being listed and being looked up.
                self._renew(query, cached, now)

    def tracked(self, kind: str) -> frozenset[str]:
        """The hosts of this kind whose claims need an allocation on the host's own provider."""
        hosts = self._ledger_view.hosts(kind)
        return frozenset(host for host in hosts if provider_of(host, kind, self.sharing))

    def needing_placement(self, subject: str) -> frozenset[str]:
        """The hosts that cannot serve a query with this subject while Placement is down."""
        if subject == SHARING:
            return self._ledger_view.hosts("baremetal")
        return self.tracked(subject)

    def shares_with(self, sharing_provider: str) -> frozenset[str]:
        """Read which providers have an aggregate in common with a sharing provider."""
        aggregates, _ = self._placement.read(sharing_provider, "aggregates")
        if not aggregates:
            return frozenset()
        found = self._placement.providers(member_of="in:" + ",".join(aggregates))
        return frozenset(provider.uuid for provider in found)

    def _renew(self, query: CandidateQuery, cached: _CachedQuery, since: float) -> QueryResult:
        """Ask Placement, unless another thread has asked since ``since``."""
        with cached.lock:
            if cached.result is not None and cached.asked_at >= since:
                return cached.result
            self._placement.fail_if_down()
            asked_at = time.monotonic()
            result = self._ask(query)
            if result == cached.result:
                # The engine reuses its mask for as long as it is given the same set object.
                result = cached.result
            cached.result, cached.asked_at = result, asked_at
            return result

    def _ask(self, query: CandidateQuery) -> QueryResult:
        if query.subject == "baremetal":
            free = self._with_room(query, query.traits)
            # Claimed nodes are left to the ledger, which knows at once when they are released.
            excluded = self.tracked("baremetal") - free - self._ledger_view.claimed_hosts()
            return QueryResult(excluded, {})
        with_room = self._with_room(query, (names.SHARING_TRAIT,))
        if query.subject == "volume":
            full = (pool for pool in self.tracked("volume") if names.pool(pool) not in with_room)
            return QueryResult(frozenset(full), {})
        shares_with = {provider: self.shares_with(provider) for provider in sorted(with_room)}
        excluded = self._ledger_view.hosts("baremetal").difference(*shares_with.values())
        return QueryResult(excluded, shares_with)

    def _with_room(self, query: CandidateQuery, traits: tuple[str, ...]) -> set[str]:
        """The providers that have these traits, and room for the query's resources.

        Placement refuses a query that has a trait or class it does not know. Such a trait is left
        out, because the scheduler's own filter checks it. Such a class means that none has room.
        """
        found = self._providers(query, traits)
        if found is None and traits:
            known = set(self._placement.request("GET", "/traits")["traits"])
            found = self._providers(query, tuple(t for t in traits if t.lstrip("!") in known))
        if found is None:
            return set()
        return {provider.uuid for provider in found}

    def _providers(self, query: CandidateQuery, traits: tuple[str, ...]) -> list[Provider] | None:
        """Placement's listing, or None if it does not know one of the names."""
        try:
            return self._placement.providers(resources=query.amounts, required=",".join(traits))
        except Refused as refusal:
            if refusal.status != 400:
                raise
            return None

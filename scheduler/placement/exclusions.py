"""The hosts that Placement rules out for one call, and what to do when that leaves none."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from scheduler.engine.context import Exclude
from scheduler.model.errors import NotReady, NoValidHost
from scheduler.model.host import Exclusion, Supply
from scheduler.model.request import Item, Request
from scheduler.placement.candidate_cache import SHARING, CandidateCache, CandidateQuery
from scheduler.placement.sharing_allocator import SharingAllocator
from scheduler.rest import names
from scheduler.rest.placement_client import Placement, PlacementDown, Refused

T = TypeVar("T")


def no_exclusions(item: Item) -> Sequence[Exclusion]:
    """Rule out no host. Unlike None, this lets the manager give a claim shared resources."""
    return ()


def rules_out(exclude: Exclude, item: Item, host: str) -> bool:
    return any(host in exclusion.hosts for exclusion in exclude(item))


def by_consumer(exclusions: Mapping[str, Exclude]) -> Exclude:
    """One ``exclude`` function for a call in which each consumer has exclusions of its own."""

    def exclude(item: Item) -> Sequence[Exclusion]:
        own = dict.fromkeys(exclusions[name] for name in item.consumers if name in exclusions)
        return [exclusion for each in own for exclusion in each(item)]

    return exclude


def item_queries(item: Item) -> list[CandidateQuery]:
    """A query for the item's host, and one for each of its shared resources."""
    queries = [CandidateQuery.for_hosts(item)]
    for name, amount in item.shared_resources.items():
        queries.append(CandidateQuery.for_sharing_providers(name, amount))
    return queries


def request_queries(request: Request) -> list[CandidateQuery]:
    return [query for item in request.items for query in item_queries(item)]


class Exclusions:
    """The ``exclude`` function that one call gives the manager. It grows as attempts fail.

    ``catch_up`` does Billet's own overdue writes, for lack of which a free host can look taken.
    ``current_host`` is where a moving claim already is. It is not ruled out for lack of room,
    because the claim's own allocation may be what fills it.
    """

    def __init__(
        self,
        placement: Placement,
        candidate_cache: CandidateCache,
        queries: Iterable[CandidateQuery],
        catch_up: Callable[[], None],
        current_host: str | None = None,
    ) -> None:
        self._placement = placement
        self._candidate_cache = candidate_cache
        self._queries = set(queries)
        self._catch_up = catch_up
        self._current_host = current_host
        self._renewed = False
        # A host is excluded by a query's result, by a refused allocation, or by ``add``.
        self._by_query: dict[CandidateQuery, Exclusion] = {}
        self._refused: frozenset[str] = frozenset()
        self._added: list[tuple[CandidateQuery | None, Exclusion]] = []
        self._supplies: dict[CandidateQuery, list[Supply]] | None = None
        self.outage: PlacementDown | None = None  # It is set once the call finds Placement down.
        self._load(since=None)

    def __call__(self, item: Item) -> Sequence[Exclusion]:
        queries = item_queries(item)
        found = [self._by_query[query] for query in queries if query in self._by_query]
        found += [added for query, added in self._added if query is None or query in queries]
        found.append(Exclusion(self._refused, "was refused by Placement"))
        found = [exclusion for exclusion in found if exclusion.hosts]
        if self._supplies and not self.outage:
            supplies = (supply for query in queries for supply in self._supplies.get(query, ()))
            found += [Exclusion(frozenset(), "", supply) for supply in supplies]
        return found

    @property
    def excludes_any(self) -> bool:
        return bool(self._refused or self._added or any(e.hosts for e in self._by_query.values()))

    def add(self, hosts: Iterable[str], reason: str, query: CandidateQuery | None = None) -> None:
        """Rule out hosts for the items that make ``query``, or with no query for every item."""
        self._added.append((query, Exclusion(frozenset(hosts), reason)))

    @property
    def can_count_room(self) -> bool:
        """Whether the call draws on sharing providers, and has not yet read their room."""
        return self._supplies is None and any(q.subject != "baremetal" for q in self._queries)

    def count_room(self) -> None:
        """Tell the search what each sharing provider has left, so that it can divide a batch."""
        self._supplies = {}
        read_room = functools.cache(self._placement.room)
        try:
            for query in self._queries:
                hosts = self._served(query)
                for name, amount in query.resources if hosts else ():
                    room = {provider: read_room(provider).get(name, 0) for provider in hosts}
                    self._supplies.setdefault(query, []).append(Supply(name, amount, room, hosts))
        except PlacementDown as outage:
            self.add_outage(outage)
        except Refused:
            pass  # A provider has just been deleted. Later attempts rule out its hosts.

    def add_shortages(self, sharing_allocator: SharingAllocator) -> None:
        """Rule out the hosts whose sharing providers have run out."""
        for query, hosts in sharing_allocator.hosts_without_room().items():
            self.add(hosts, f"has sharing providers that run out of {query.amounts}", query)

    def add_refused(self, hosts: Iterable[str]) -> None:
        """Rule out hosts on which Placement refused an allocation.

        One refusal may be a lost race. A second means that the cache is stale, so it is renewed.
        """
        refused_before = bool(self._refused)
        self._refused = self._refused.union(hosts)
        if refused_before:
            self._load(since=time.monotonic())

    def add_outage(self, outage: PlacementDown) -> None:
        """Rule out every host that needs Placement. The rest can still be used."""
        self.outage = outage
        subjects = {query.subject for query in self._queries}
        hosts = {subject: self._candidate_cache.needing_placement(subject) for subject in subjects}
        reason = "needs Placement, which is unavailable"
        self._by_query = {q: self._except_current(hosts[q.subject], reason) for q in self._queries}

    @property
    def can_renew(self) -> bool:
        """Whether new results from Placement could bring a host back. A call renews only once."""
        return self.excludes_any and not self._renewed and not self.outage

    def renew(self) -> None:
        """Replace the cached results with new ones, if that can help."""
        if not self.can_renew:
            return
        self._renewed = True
        self._refused = frozenset()
        self._load(since=None, catch_up=True)

    def decide(self, attempt: Callable[[Exclude], T], preview: Callable[[Exclude], object]) -> T:
        """Run ``attempt`` with these exclusions, but let no stale exclusion cause a refusal.

        A preview comes first, so that the history of decisions shows only final refusals.
        """
        if self.excludes_any and _refuses(preview, self):
            if _refuses(preview, no_exclusions):
                # Placement is not the reason for the refusal, so the call does not wait for it.
                return attempt(no_exclusions if self.outage else self)
            self.renew()
            if self.outage and _refuses(preview, self):
                raise self.outage
        try:
            return attempt(self)
        except NoValidHost:
            # Since the preview, another call may have taken the last host that is not excluded.
            outage_may_be_why = self.outage and self.excludes_any
            if not (self.can_renew or outage_may_be_why):
                raise
        self.renew()
        return self.decide(attempt, preview)

    def _load(self, since: float | None, *, catch_up: bool = False) -> None:
        """Get a result for each query that is newer than ``since``, or than the catching up."""
        if not self._queries:
            return
        try:
            self._placement.fail_if_down()
            if catch_up:
                self._catch_up()
                since = time.monotonic()
            self._by_query = {query: self._exclusion(query, since) for query in self._queries}
        except PlacementDown as outage:
            self.add_outage(outage)

    def _served(self, query: CandidateQuery) -> Mapping[str, frozenset[str]]:
        """The sharing providers that could serve a query, each with the hosts that it serves."""
        if query.subject == SHARING:
            return self._candidate_cache.get(query).shares_with
        pools = self._candidate_cache.tracked("volume") if query.subject == "volume" else ()
        return {names.pool(pool): frozenset([pool]) for pool in pools}

    def _exclusion(self, query: CandidateQuery, since: float | None) -> Exclusion:
        hosts = self._candidate_cache.get(query, since).excluded
        if query.subject == SHARING:
            return Exclusion(hosts, f"has no sharing provider with room for {query.amounts}")
        reason = f"is not offered by Placement for {query.amounts}"
        if query.traits:
            reason += f" with {','.join(query.traits)}"
        return self._except_current(hosts, reason)

    def _except_current(self, hosts: frozenset[str], reason: str) -> Exclusion:
        if self._current_host in hosts:
            hosts = hosts - {self._current_host}
        return Exclusion(hosts, reason)


def _refuses(preview: Callable[[Exclude], object], exclude: Exclude) -> bool:
    try:
        preview(exclude)
    except (NoValidHost, NotReady):
        return True
    return False

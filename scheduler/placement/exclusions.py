"""The hosts that Placement rules out for one call, and what to do when that leaves none."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from scheduler.engine.context import Exclude
from scheduler.model.errors import NotReady, NoValidHost
from scheduler.model.host import Exclusion
from scheduler.model.request import Item
from scheduler.placement.candidate_cache import SHARING, CandidateCache, CandidateQuery
from scheduler.placement.sharing_allocator import SharingAllocator
from scheduler.rest.placement_client import Placement, PlacementDown

T = TypeVar("T")


def no_exclusions(item: Item) -> Sequence[Exclusion]:
    return ()


def queries(item: Item) -> list[CandidateQuery]:
    shared = item.shared_resources.items()
    return [
        CandidateQuery.for_hosts(item),
        *(CandidateQuery.for_sharing_providers(name, amount) for name, amount in shared),
    ]


class Exclusions:
    """It is the manager's ``exclude``. ``spare`` is a host that the claim has already.

    ``catch_up`` does Billet's own overdue writes, which could be what stands in the way.
    """

    def __init__(
        self,
        placement: Placement,
        candidate_cache: CandidateCache,
        asked: Iterable[CandidateQuery],
        catch_up: Callable[[], None],
        spare: str | None = None,
    ) -> None:
        self._placement = placement
        self._candidate_cache = candidate_cache
        self._queries = set(asked)
        self._catch_up = catch_up
        self._spare = spare
        self._asked_again = False
        self._answers: dict[CandidateQuery, Exclusion] = {}
        self._taken: frozenset[str] = frozenset()
        self._bans: list[tuple[CandidateQuery | None, Exclusion]] = []
        self.outage: PlacementDown | None = None
        self._ask(since=None)

    def __call__(self, item: Item) -> Sequence[Exclusion]:
        own = queries(item)
        found = [self._answers[query] for query in own if query in self._answers]
        found += [ban for query, ban in self._bans if query is None or query in own]
        found.append(Exclusion(self._taken, "was refused by Placement"))
        return [exclusion for exclusion in found if exclusion.hosts]

    @property
    def excludes_any(self) -> bool:
        return bool(self._taken or self._bans or any(e.hosts for e in self._answers.values()))

    def ban(self, hosts: Iterable[str], reason: str, query: CandidateQuery | None = None) -> None:
        """Rule out hosts, for the items that ask ``query`` or for all."""
        self._bans.append((query, Exclusion(frozenset(hosts), reason)))

    def exclude_hosts_without_room(self, sharing_allocator: SharingAllocator) -> bool:
        """Rule out the hosts whose lenders ran dry. False if none did."""
        hosts_without_room = sharing_allocator.hosts_without_room()
        for query, hosts in hosts_without_room.items():
            reason = f"has sharing providers that run out of {query.amounts}"
            self.ban(hosts, reason, query)
        return bool(hosts_without_room)

    def taken(self, hosts: Iterable[str]) -> None:
        """Placement refused these hosts. A second surprise means that its answers are stale."""
        stale = bool(self._taken)
        self._taken = self._taken.union(hosts)
        if stale:
            self._ask(since=time.monotonic())

    def ask_again(self) -> bool:
        """Replace remembered answers with new ones, once. False if that cannot help."""
        if self._asked_again or self.outage or not self.excludes_any:
            return False
        self._asked_again = True
        self._taken = frozenset()
        self._ask(since=None, after=self._catch_up)
        return True

    def decide(self, attempt: Callable[[Exclude], T], preview: Callable[[Exclude], object]) -> T:
        """Run ``attempt``, refusing only on fresh answers.

        It is rehearsed first, so that the history shows no refusal that was not the last word.
        """
        if self.excludes_any and _refuses(preview, self):
            if _refuses(
                preview, no_exclusions
            ):  # Placement is not the reason, so do not wait for it.
                return attempt(no_exclusions if self.outage else self)
            self.ask_again()
            if self.outage and _refuses(preview, self):
                raise self.outage
        try:
            return attempt(self)
        except NoValidHost:
            # Another call took the last host that the remembered answers allow.
            if not (self.ask_again() or (self.outage and self.excludes_any)):
                raise
        return self.decide(attempt, preview)

    def _ask(self, since: float | None, after: Callable[[], None] | None = None) -> None:
        if not self._queries:
            return
        try:
            self._placement.fail_if_down()
            if after:
                after()
                since = time.monotonic()
            self._answers = {query: self._answer(query, since) for query in self._queries}
        except PlacementDown as outage:
            self.without_placement(outage)

    def without_placement(self, outage: PlacementDown) -> None:
        """Rule out every host that needs Placement. The rest can still be used."""
        self.outage = outage
        subjects = {query.subject for query in self._queries}
        needy = {subject: self._candidate_cache.needing_placement(subject) for subject in subjects}
        reason = "needs Placement, which is unavailable"
        self._answers = {q: self._exclusion(needy[q.subject], reason) for q in self._queries}

    def _answer(self, query: CandidateQuery, since: float | None) -> Exclusion:
        if query.subject == SHARING:
            reason = f"has no sharing provider with room for {query.amounts}"
            return Exclusion(self._candidate_cache.get(query, since).without, reason)
        traits = f" with {','.join(query.traits)}" if query.traits else ""
        reason = f"is not offered by Placement for {query.amounts}{traits}"
        return self._exclusion(self._candidate_cache.get(query, since).without, reason)

    def _exclusion(self, hosts: frozenset[str], reason: str) -> Exclusion:
        return Exclusion(hosts - {self._spare} if self._spare in hosts else hosts, reason)


def _refuses(preview: Callable[[Exclude], object], exclude: Exclude) -> bool:
    try:
        preview(exclude)
    except (NoValidHost, NotReady):
        return True
    return False

"""Choosing the sharing providers from which claims take their ``shared_resources``."""

from collections.abc import Callable, Mapping

from scheduler.model.request import Item
from scheduler.placement.candidate_cache import CandidateQuery
from scheduler.placement.claim_allocations import SharedProviders

Reach = Mapping[str, frozenset[str]]


class SharingAllocator:
    """Hands out what sharing providers have left, to the claims of one request in turn."""

    def __init__(
        self,
        shares_with: Callable[[CandidateQuery], Reach],
        read_room: Callable[[str], dict[str, int]],
    ) -> None:
        self._shares_with = shares_with
        self._read_room = read_room
        self._room: dict[str, dict[str, int]] = {}
        self._served: set[str] = set()
        self._failed: dict[CandidateQuery, set[str]] = {}

    def choose(self, host: str, item: Item, kept: SharedProviders) -> dict[str, str]:
        """``kept``, plus the roomiest lender in reach for each other class, where there is one."""
        chosen = dict(kept)
        for name, amount in item.shared_resources.items():
            if name in chosen:
                continue
            query = CandidateQuery.for_sharing_providers(name, amount)
            near = (
                provider for provider, hosts in self._shares_with(query).items() if host in hosts
            )
            room = {provider: self._left(provider).get(name, 0) for provider in near}
            best = max(room, key=room.__getitem__, default=None)
            if best is None or room[best] < amount:
                self._failed.setdefault(query, set()).add(host)
            else:
                self._room[best][name] -= amount
                chosen[name] = best
        if chosen.keys() >= item.shared_resources.keys():
            self._served.add(host)
        return chosen

    def hosts_without_room(self) -> dict[CandidateQuery, set[str]]:
        """Where ``choose`` found no lender: those hosts, and all that would fare no better."""
        return {query: hosts | self._spent(query) for query, hosts in self._failed.items()}

    def _spent(self, query: CandidateQuery) -> set[str]:
        ((name, amount),) = query.resources
        spent: set[str] = set()
        hopeful = set(self._served)
        for provider, hosts in self._shares_with(query).items():
            empty = provider in self._room and self._room[provider].get(name, 0) < amount
            (spent if empty else hopeful).update(hosts)
        return spent - hopeful

    def _left(self, provider: str) -> dict[str, int]:
        if provider not in self._room:
            self._room[provider] = self._read_room(provider)
        return self._room[provider]

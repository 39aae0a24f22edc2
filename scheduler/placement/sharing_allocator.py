"""Choosing the sharing providers from which claims take their ``shared_resources``."""

from collections.abc import Callable, Mapping

from scheduler.model.request import Item
from scheduler.placement.candidate_cache import Query
from scheduler.placement.holdings import Lenders

Reach = Mapping[str, frozenset[str]]


class SharingAllocator:
    """Hands out what sharing providers have left, to the claims of one request in turn."""

    def __init__(
        self, reach: Callable[[Query], Reach], read_room: Callable[[str], dict[str, int]]
    ) -> None:
        self._reach = reach
        self._read_room = read_room
        self._room: dict[str, dict[str, int]] = {}
        self._served: set[str] = set()
        self._failed: dict[Query, set[str]] = {}

    def choose(self, host: str, item: Item, kept: Lenders) -> dict[str, str]:
        """``kept``, plus the roomiest lender in reach for each other class, where there is one."""
        chosen = dict(kept)
        for name, amount in item.shared_resources.items():
            if name in chosen:
                continue
            query = Query.for_lenders(name, amount)
            near = (lender for lender, hosts in self._reach(query).items() if host in hosts)
            room = {lender: self._left(lender).get(name, 0) for lender in near}
            best = max(room, key=room.__getitem__, default=None)
            if best is None or room[best] < amount:
                self._failed.setdefault(query, set()).add(host)
            else:
                self._room[best][name] -= amount
                chosen[name] = best
        if chosen.keys() >= item.shared_resources.keys():
            self._served.add(host)
        return chosen

    def dead_ends(self) -> dict[Query, set[str]]:
        """Where ``choose`` found no lender: those hosts, and all that would fare no better."""
        return {query: hosts | self._spent(query) for query, hosts in self._failed.items()}

    def _spent(self, query: Query) -> set[str]:
        ((name, amount),) = query.resources
        spent: set[str] = set()
        hopeful = set(self._served)
        for lender, hosts in self._reach(query).items():
            empty = lender in self._room and self._room[lender].get(name, 0) < amount
            (spent if empty else hopeful).update(hosts)
        return spent - hopeful

    def _left(self, lender: str) -> dict[str, int]:
        if lender not in self._room:
            self._room[lender] = self._read_room(lender)
        return self._room[lender]

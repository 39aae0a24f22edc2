"""Chooses the sharing providers from which claims take their ``shared_resources``."""

from collections.abc import Callable, Mapping, Sequence

from scheduler.engine.parts.sharing import Draw, divide
from scheduler.model.request import Item
from scheduler.placement.candidate_cache import CandidateQuery
from scheduler.placement.claim_allocations import SharedProviders
from scheduler.rest import names


class SharingAllocator:
    """Divides what sharing providers have left among the claims of one request. It writes nothing.

    ``shares_with`` gives the sharing providers with room for a query, each with the hosts that it
    shares with. ``read_room`` gives a provider's free amounts, by class.
    """

    def __init__(
        self,
        shares_with: Callable[[CandidateQuery], Mapping[str, frozenset[str]]],
        read_room: Callable[[str], dict[str, int]],
    ) -> None:
        self._shares_with = shares_with
        self._read_room = read_room
        self._room: dict[str, dict[str, int]] = {}  # This is what the choices so far leave free.
        self._satisfied: set[str] = set()
        self._unsatisfied: dict[CandidateQuery, set[str]] = {}

    def choose(self, host: str, item: Item, kept: SharedProviders) -> dict[str, str]:
        """A sharing provider for each class: the one in ``kept``, or the one with the most room.

        A class is left out if no provider that shares with the host has enough of it.
        """
        chosen = dict(kept)
        for name, amount in item.shared_resources.items():
            if name in chosen:
                continue
            query = CandidateQuery.for_sharing_providers(name, amount)
            room = {each: self._room_on(each).get(name, 0) for each in self._reaching(host, query)}
            best = max(room, key=room.__getitem__, default=None)
            if best is None or room[best] < amount:
                self._unsatisfied.setdefault(query, set()).add(host)
            else:
                self._room[best][name] -= amount
                chosen[name] = best
        if chosen.keys() >= item.shared_resources.keys():
            self._satisfied.add(host)
        return chosen

    def choose_together(
        self, wanted: Sequence[tuple[str, Item, SharedProviders]]
    ) -> list[dict[str, str]]:
        """As ``choose`` for each in turn, but with a division that serves them all, if one does."""
        chosen = [dict(kept) for _, _, kept in wanted]
        draws, owners = [], []
        for (host, item, kept), providers in zip(wanted, chosen, strict=True):
            for name, amount in item.shared_resources.items():
                if name not in kept:
                    query = CandidateQuery.for_sharing_providers(name, amount)
                    draws.append(Draw(name, amount, tuple(self._reaching(host, query))))
                    owners.append(providers)
        room = {(p, name): self._room_on(p).get(name, 0) for name, _, each in draws for p in each}
        # The batch's volumes on published pools take from the same room.
        for host, item, _ in wanted:
            for name, amount in item.resources.items() if item.kind == "volume" else ():
                if (names.pool(host), name) in room:
                    room[names.pool(host), name] -= amount
        found = divide(draws, room)
        if found is None:
            return [self.choose(*each) for each in wanted]
        for draw, owner, provider in zip(draws, owners, found, strict=True):
            owner[draw.resource_class] = provider
            self._room[provider][draw.resource_class] -= draw.amount
        return chosen

    @property
    def ran_out(self) -> bool:
        """Whether ``choose`` has had to leave out a class."""
        return bool(self._unsatisfied)

    def hosts_without_room(self) -> dict[CandidateQuery, set[str]]:
        """The hosts for which ``choose`` found no provider, and all that would do no better."""
        return {
            query: hosts | self._with_only_full_providers(query)
            for query, hosts in self._unsatisfied.items()
        }

    def _with_only_full_providers(self, query: CandidateQuery) -> set[str]:
        """The hosts whose every provider is full, except those that have had their share."""
        ((name, amount),) = query.resources
        with_full: set[str] = set()
        with_room: set[str] = set()
        for provider, hosts in self._shares_with(query).items():
            if provider in self._room and self._room[provider].get(name, 0) < amount:
                with_full.update(hosts)
            else:
                with_room.update(hosts)
        return with_full - with_room - self._satisfied

    def _reaching(self, host: str, query: CandidateQuery) -> list[str]:
        return [provider for provider, hosts in self._shares_with(query).items() if host in hosts]

    def _room_on(self, provider: str) -> dict[str, int]:
        if provider not in self._room:
            self._room[provider] = self._read_room(provider)
        return self._room[provider]

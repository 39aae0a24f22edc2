"""``same_host`` and ``different_host`` hints between the consumers of one request."""

from collections.abc import Callable, Collection, Mapping, Sequence

from scheduler.engine.arrays import Mask, both
from scheduler.engine.filters.hints import named
from scheduler.engine.fleet.view import Hosts
from scheduler.model import limits
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item


class BatchHints:
    """The hint filters see only consumers that have hosts. This class checks the other hints."""

    def __init__(
        self,
        batch: Collection[str],
        items: Sequence[Item],
        hosts_of: Callable[[str], Sequence[str]],
    ) -> None:
        # For each consumer, those that it must not share a host with. Each pair is in both ways.
        self.apart: dict[str, set[str]] = {}
        # A consumer must be with one of these consumers, or on one of these hosts.
        self.together: dict[str, tuple[list[str], frozenset[str]]] = {}
        self._pairs = 0
        for item in items:
            if item.hints:
                self._add_different_host(batch, item)
                self._add_same_host(batch, item, hosts_of)

    def __bool__(self) -> bool:
        return bool(self.apart or self.together)

    def consumers(self) -> set[str]:
        wanted = (other for others, _ in self.together.values() for other in others)
        return {*self.apart, *self.together, *wanted}

    def mutually_apart(self) -> list[set[str]]:
        """Divide the consumers in ``apart`` into sets, in which no two may share a host."""
        found, left = [], set(self.apart)
        for first in self.apart:
            if first not in left:
                continue
            members, eligible = {first}, self.apart[first] & left
            for consumer in sorted(eligible):
                if consumer in eligible:
                    members.add(consumer)
                    eligible &= self.apart[consumer]
            left -= members
            found.append(members)
        return found

    def mask(self, hosts: Hosts, consumer: str, placed: Mapping[str, str]) -> Mask | None:
        """Where a consumer may go, given the picks so far."""
        mask = None
        if consumer in self.apart:
            mask = ~named(hosts, map(placed.__getitem__, placed.keys() & self.apart[consumer]))
        if consumer in self.together:
            others, known = self.together[consumer]
            if all(other in placed for other in others):
                mask = both(mask, named(hosts, [*known, *(placed[other] for other in others)]))
        return mask

    def hold(self, placed: Mapping[str, str]) -> bool:
        """Whether a whole plan keeps every hint."""
        on_host: dict[str, set[str]] = {}
        for consumer in self.apart:
            on_host.setdefault(placed[consumer], set()).add(consumer)
        return all(
            others.isdisjoint(on_host[placed[consumer]]) for consumer, others in self.apart.items()
        ) and all(
            placed[consumer] in known or any(placed[consumer] == placed[c] for c in others)
            for consumer, (others, known) in self.together.items()
        )

    def _add_different_host(self, batch: Collection[str], item: Item) -> None:
        others = {other for other in item.hints.get("different_host", ()) if other in batch}
        self._pairs += len(others) * len(item.consumers)
        if self._pairs > limits.HINTED_PAIRS:
            raise NoValidHost(
                "search_limit",
                f"has different_host hints between over {limits.HINTED_PAIRS} pairs of its own "
                "consumers; use an anti-affinity group",
            )
        if not others:
            return
        for consumers, partners in ((item.consumers, others), (others, item.consumers)):
            for consumer in consumers:
                apart = self.apart.setdefault(consumer, set())
                apart.update(partners)
                apart.discard(consumer)
                if not apart:
                    del self.apart[consumer]

    def _add_same_host(
        self, batch: Collection[str], item: Item, hosts_of: Callable[[str], Sequence[str]]
    ) -> None:
        wanted = set(item.hints.get("same_host", ()))
        in_batch = sorted(other for other in wanted if other in batch)
        if in_batch:
            known = frozenset(host for c in wanted if c not in batch for host in hosts_of(c))
            for consumer in item.consumers:
                others = [other for other in in_batch if other != consumer]
                # SameHostFilter serves a lone consumer that names none of the batch but itself.
                if others or (len(item.consumers) > 1 and len(wanted) > 1):
                    self.together[consumer] = others, known


NO_HINTS = BatchHints((), (), lambda _: ())

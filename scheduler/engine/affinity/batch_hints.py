"""``same_host`` and ``different_host`` hints between the consumers of one request."""

from collections.abc import Mapping, Sequence

from scheduler.engine.arrays import Mask, both
from scheduler.engine.context import Context
from scheduler.engine.filters.hints import hosts_of, named
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item


class BatchHints:
    def __init__(self, context: Context, items: Sequence[Item]) -> None:
        self.apart: dict[str, set[str]] = {}  # both ways round
        # A consumer must be with one of these consumers, or on one of these hosts.
        self.together: dict[str, tuple[list[str], frozenset[str]]] = {}
        for item in items:
            if item.hints:
                self._tie(context, item)

    def __bool__(self) -> bool:
        return bool(self.apart or self.together)

    def consumers(self) -> set[str]:
        wanted = (other for others, _ in self.together.values() for other in others)
        return {*self.apart, *self.together, *wanted}

    def mask(self, hosts: Hosts, consumer: str, placed: Mapping[str, str]) -> Mask | None:
        """Where a consumer may go, given the picks so far."""
        mask = None
        if consumer in self.apart:
            mask = ~named(hosts, (placed[c] for c in self.apart[consumer] if c in placed))
        if consumer in self.together:
            others, known = self.together[consumer]
            if all(other in placed for other in others):
                mask = both(mask, named(hosts, [*known, *(placed[other] for other in others)]))
        return mask

    def hold(self, placed: Mapping[str, str]) -> bool:
        """Whether a whole plan keeps every tie."""
        return all(
            placed[consumer] != placed[other]
            for consumer, others in self.apart.items()
            for other in others
        ) and all(
            placed[consumer] in known or any(placed[consumer] == placed[c] for c in others)
            for consumer, (others, known) in self.together.items()
        )

    def _tie(self, context: Context, item: Item) -> None:
        for other in item.hints.get("different_host", ()):
            if other in context.batch:
                for consumer in item.consumers:
                    if consumer != other:
                        self.apart.setdefault(consumer, set()).add(other)
                        self.apart.setdefault(other, set()).add(consumer)
        wanted = set(item.hints.get("same_host", ()))
        in_batch = sorted(other for other in wanted if other in context.batch)
        if in_batch:
            known = frozenset(hosts_of(context.hosts(item.kind), wanted))
            for consumer in item.consumers:
                others = [other for other in in_batch if other != consumer]
                # SameHostFilter serves a lone consumer that names none of the batch but itself.
                if others or (len(item.consumers) > 1 and len(wanted) > 1):
                    self.together[consumer] = others, known

"""The providers that a compute node draws on besides its own: its children, and sharing ones."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from scheduler.rest.provider_cache import CachedProvider


class RelatedProvider(NamedTuple):
    uuid: str
    name: str  # Billet's reports and claims go by this.
    parent: str | None  # It is None for a sharing provider.
    member_of: tuple[str, ...]  # Only the aggregates through which something is shared are known.
    provider: CachedProvider


class ProviderTree(NamedTuple):
    """A compute node's provider, the providers below it, and those that share with any of them."""

    root: CachedProvider
    member_of: tuple[str, ...] = ()
    children: tuple[RelatedProvider, ...] = ()
    sharing: tuple[RelatedProvider, ...] = ()

    @property
    def related(self) -> tuple[RelatedProvider, ...]:
        return self.children + self.sharing

    def consumers(self) -> Collection[str]:
        """The consumers that are on the node. A sharing provider has those of other nodes too."""
        if not self.children:
            return self.root.allocations.keys()
        return set(self.root.allocations).union(*(c.provider.allocations for c in self.children))

    def totals(self) -> Mapping[str, dict[str, int]]:
        """What each of those consumers holds, added up over all of these providers."""
        if not self.related:
            return self.root.allocations
        return {consumer: self.held_by(consumer) for consumer in self.consumers()}

    def held_by(self, consumer: str) -> dict[str, int]:
        providers = [self.root, *(each.provider for each in self.related)]
        return added_up(provider.allocations.get(consumer, {}) for provider in providers)


def added_up(amounts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for each in amounts:
        total.update(each)
    return dict(total)

"""A copy of Placement's resource providers, kept current with few requests.

Placement has no request that lists every allocation, so providers are read one at a time. A
provider is read when it is new, when its generation has changed, and when the caller asks. Callers
must ask now and then, because deleting an allocation does not change its provider's generation.
"""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from scheduler.model.journal import Document
from scheduler.rest.placement_client import Allocations


class CachedProvider(NamedTuple):
    """What Placement had for one resource provider when it was last read."""

    generation: int
    inventories: Mapping[str, Document]
    traits: Sequence[str]
    allocations: Mapping[str, dict[str, int]]  # The keys are consumers.
    inferred: bool = False  # The inventories were deduced from other answers, and not read.


class ProviderReader(Protocol):
    def read(
        self, generations: Mapping[str, int], cached: Mapping[str, CachedProvider]
    ) -> Iterator[tuple[str, CachedProvider | None]]:
        """Yield each provider of ``generations`` in order, or None for one that was deleted."""


class ProviderCache:
    """The cache is not thread-safe."""

    def __init__(self, reader: ProviderReader) -> None:
        self._reader = reader
        self._invalid: set[str] = set()
        # The provider that was read longest ago comes first.
        self.providers: dict[str, CachedProvider] = {}
        # These providers are new, changed or invalid, and the last refresh did not get to them.
        self.unread: set[str] = set()

    def refresh(
        self, generations: Mapping[str, int], reread: Iterable[str] = (), seconds: float = math.inf
    ) -> None:
        """Bring the cache up to a listing of providers, and drop those that are not in it.

        Changed providers are read first, then new ones, then those in ``reread``, for as long as
        ``seconds`` allows. What was read before an error is kept.
        """
        deadline = time.monotonic() + seconds
        self.providers = {uuid: old for uuid, old in self.providers.items() if uuid in generations}
        self._invalid &= self.providers.keys()
        changed = [uuid for uuid in self.providers if not self._is_current(uuid, generations)]
        new = [uuid for uuid in generations if uuid not in self.providers]
        self.unread = {*changed, *new}
        due = {uuid: generations[uuid] for uuid in (*changed, *new, *reread) if uuid in generations}
        for uuid, provider in self._reader.read(due, self.providers):
            self.providers.pop(uuid, None)
            if provider is not None:
                self.providers[uuid] = provider
            self._invalid.discard(uuid)
            self.unread.discard(uuid)
            if time.monotonic() > deadline:
                break

    def invalidate(self, providers: Iterable[str]) -> None:
        """Have the next refresh read these providers, whatever their generations."""
        self._invalid.update(providers)

    def unchanged(self, generations: Mapping[str, int]) -> list[str]:
        """The providers that a refresh would not read by itself, the longest unread first."""
        return [uuid for uuid in self.providers if self._is_current(uuid, generations)]

    def has_read(self, providers: Collection[str]) -> bool:
        return self.unread.isdisjoint(providers)

    def by_consumer(self) -> dict[str, Allocations]:
        """What each consumer holds on the cached providers."""
        held: dict[str, Allocations] = {}
        for uuid, provider in self.providers.items():
            for consumer, amounts in provider.allocations.items():
                held.setdefault(consumer, {})[uuid] = amounts
        return held

    def _is_current(self, uuid: str, generations: Mapping[str, int]) -> bool:
        same_generation = self.providers[uuid].generation == generations.get(uuid)
        return same_generation and uuid not in self._invalid

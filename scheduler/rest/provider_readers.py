"""The two ways to fill a ``ProviderCache``: with allocations alone, or with whole providers."""

import functools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from scheduler.rest.placement_client import Placement, Refused, amounts
from scheduler.rest.provider_cache import CachedProvider
from scheduler.rest.provider_overview import ProviderOverview, read_overview

_THREADS = 4
# From this many new providers, an overview takes fewer requests than it saves.
_OVERVIEW_FROM = 100
_ONE_UNIT = {"total": 1, "reserved": 0}


class AllocationsReader:
    """Reads each provider's allocations in one request. Its inventories and traits stay empty."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement

    def read(
        self, generations: Mapping[str, int], cached: Mapping[str, CachedProvider]
    ) -> Iterator[tuple[str, CachedProvider | None]]:
        for uuid in generations:
            yield uuid, _unless_deleted(self._read_one, uuid)

    def _read_one(self, uuid: str) -> CachedProvider:
        listed, generation = self._placement.read(uuid, "allocations")
        return CachedProvider(generation, {}, (), amounts(listed))


class WholeProviderReader:
    """Reads inventories, traits and allocations, which takes up to three requests a provider.

    A provider is stored under the generation that was listed before those requests. If it changes
    between them, the next refresh therefore reads it again.
    """

    def __init__(self, placement: Placement) -> None:
        self._placement = placement

    def read(
        self, generations: Mapping[str, int], cached: Mapping[str, CachedProvider]
    ) -> Iterator[tuple[str, CachedProvider | None]]:
        new = generations.keys() - cached.keys()
        with ThreadPoolExecutor(_THREADS) as pool:
            overview = None
            if len(new) >= _OVERVIEW_FROM:
                overview = read_overview(self._placement, new, pool)

            def read_one(uuid: str) -> CachedProvider:
                if overview and uuid in new:
                    return self._complete(uuid, generations[uuid], overview)
                return self._read_changes(uuid, generations[uuid], cached.get(uuid))

            providers = pool.map(functools.partial(_unless_deleted, read_one), generations)
            yield from zip(generations, providers, strict=True)

    def _read_changes(
        self, uuid: str, generation: int, old: CachedProvider | None
    ) -> CachedProvider:
        allocations = amounts(self._part(uuid, "allocations"))
        if old and old.generation == generation:
            # An inferred inventory will do while the node stays taken. Once the node is freed,
            # only the real inventory says whether it is reserved.
            inventory_will_do = not old.inferred or allocations == old.allocations
            if inventory_will_do:
                return old._replace(allocations=allocations)
        inventories, traits = self._part(uuid, "inventories"), self._part(uuid, "traits")
        return CachedProvider(generation, inventories, sorted(traits), allocations)

    def _complete(self, uuid: str, generation: int, overview: ProviderOverview) -> CachedProvider:
        """Read only what the overview leaves open. For an Ironic node, that is who holds it."""
        traits = overview.traits[uuid]
        if name := overview.free_nodes.get(uuid):
            return CachedProvider(generation, {name: _ONE_UNIT}, traits, {})
        allocations = amounts(self._part(uuid, "allocations"))
        match [entry for held in allocations.values() for entry in held.items()]:
            case [(name, 1)] if name.startswith("CUSTOM_") and uuid not in overview.with_room:
                inventories = {name: _ONE_UNIT}
                return CachedProvider(generation, inventories, traits, allocations, inferred=True)
        return CachedProvider(generation, self._part(uuid, "inventories"), traits, allocations)

    def _part(self, uuid: str, part: str) -> Any:
        return self._placement.read(uuid, part)[0]


def _unless_deleted(read: Callable[[str], CachedProvider], uuid: str) -> CachedProvider | None:
    try:
        return read(uuid)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return None

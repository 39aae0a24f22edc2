"""What a host has left of its parts. Nothing here has a name that differs from host to host."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from scheduler.model.host import HostState, Offer
from scheduler.model.parts.host import NumaCell, ProviderInventory, ResourceProvider, Tags
from scheduler.model.parts.taken import CellShare, PartsTaken, ProviderShare

# The room in a class that only one provider of a host has. The host's totals already tell whether
# that has enough, and leaving it out lets far more hosts be in the same state.
PLENTY = 2**62
_NUMBERED_STATES = 32_768
_numbers = itertools.count(1)


class Room(NamedTuple):
    resource_class: str
    free: int
    min_unit: int
    max_unit: int
    step_size: int


class FreeProvider(NamedTuple):
    parent: int | None  # its position among the host's providers
    traits: frozenset[str]
    member_of: frozenset[str]
    rooms: tuple[Room, ...]


class FreePool(NamedTuple):
    free: int
    numa_cell: int | None
    provider: int | None
    tags: Tags


class FreeParts(NamedTuple):
    providers: tuple[FreeProvider, ...]
    # The names of the sharing providers. Their room is not one host's, so it is kept apart. Their
    # positions follow those of the host's own providers.
    sharing: tuple[str, ...] = ()
    cells: tuple[NumaCell, ...] = ()
    cpu_allocation_ratio: float = 1.0
    ram_allocation_ratio: float = 1.0
    pools: tuple[FreePool, ...] = ()


class Share(NamedTuple):
    group: str
    provider: int
    resources: tuple[tuple[str, int], ...]


class Fit(NamedTuple):
    """``PartsTaken``, with positions in place of the names of providers and pools."""

    shares: tuple[Share, ...] = ()
    cells: tuple[CellShare, ...] = ()
    pci: tuple[tuple[int, int], ...] = ()


@functools.lru_cache(maxsize=_NUMBERED_STATES)
def number_of(free: FreeParts) -> int:
    """A number that no other state ever has. Equal states nearly always get the same one."""
    return next(_numbers)


def as_reported(host: HostState) -> FreeParts:
    parts = host.parts
    if parts is None:
        return without_parts(host.offers, host.traits)
    positions = provider_positions(host)
    everywhere = (*parts.providers, *parts.sharing)
    holders = Counter(each.resource_class for p in everywhere for each in p.inventories)
    providers = tuple(
        FreeProvider(
            positions.get(provider.parent or ""),
            provider.traits,
            provider.member_of,
            tuple(
                room_in(each, PLENTY if holders[each.resource_class] == 1 else None)
                for each in provider.inventories
            ),
        )
        for provider in parts.providers
    )
    pools = tuple(
        FreePool(p.total - (p.used or 0), p.numa_cell, positions.get(p.provider or ""), p.tags)
        for p in parts.pools
    )
    sharing = tuple(provider.name for provider in parts.sharing)
    ratios = parts.cpu_allocation_ratio, parts.ram_allocation_ratio
    return FreeParts(providers, sharing, parts.cells, *ratios, pools)


def without_parts(offers: Iterable[Offer], traits: frozenset[str]) -> FreeParts:
    """A host that reports no parts is one provider."""
    rooms = tuple(Room(name, PLENTY, least, most, step) for name, least, most, step, _ in offers)
    return FreeParts((FreeProvider(None, traits, frozenset(), rooms),))


def room_in(inventory: ProviderInventory, free: int | None = None) -> Room:
    if free is None:
        free = inventory.capacity - (inventory.used or 0)
    units = inventory.min_unit, inventory.max_unit, inventory.step_size
    return Room(inventory.resource_class, free, *units)


def sharing_provider(provider: ResourceProvider, rooms: Iterable[Room]) -> FreeProvider:
    return FreeProvider(None, provider.traits, provider.member_of, tuple(rooms))


def less(free: FreeParts, fit: Fit, sign: int = 1) -> FreeParts:
    """What is left after a fit. With a sign of -1, the fit is given back instead."""
    providers, cells, pools = list(free.providers), free.cells, list(free.pools)
    for _, position, resources in fit.shares:
        if position < len(providers):
            providers[position] = provider_less(providers[position], resources, sign)
    for share in fit.cells:
        cells = tuple(_cell_less(c, share, sign) if c.id == share.id else c for c in cells)
    for position, count in fit.pci:
        left, *rest = pools[position]
        pools[position] = FreePool._make((left - sign * count, *rest))
    ratios = free.cpu_allocation_ratio, free.ram_allocation_ratio
    return FreeParts(tuple(providers), free.sharing, cells, *ratios, tuple(pools))


def provider_less(
    provider: FreeProvider, resources: Iterable[tuple[str, int]], sign: int = 1
) -> FreeProvider:
    amounts = dict(resources)
    if all(room.free == PLENTY or room.resource_class not in amounts for room in provider.rooms):
        return provider
    rooms = tuple(
        room._replace(free=room.free - sign * amounts[room.resource_class])
        if room.free != PLENTY and room.resource_class in amounts
        else room
        for room in provider.rooms
    )
    return provider._replace(rooms=rooms)


def named(fit: Fit, host: HostState) -> PartsTaken:
    providers = list(provider_positions(host))
    pools = host.parts.pools if host.parts else ()
    return PartsTaken(
        tuple(sorted(ProviderShare(group, providers[at], each) for group, at, each in fit.shares)),
        fit.cells,
        tuple(sorted((pools[position].name, count) for position, count in fit.pci)),
    )


def positioned(taken: PartsTaken, host: HostState) -> Fit:
    """The reverse of ``named``. What the host no longer reports is left out."""
    providers = provider_positions(host)
    pools = {pool.name: at for at, pool in enumerate(host.parts.pools if host.parts else ())}
    return Fit(
        tuple(Share(g, providers[p], each) for g, p, each in taken.providers if p in providers),
        taken.numa_cells,
        tuple((pools[name], count) for name, count in taken.pci if name in pools),
    )


def provider_positions(host: HostState) -> dict[str, int]:
    if host.parts is None:
        return {host.name: 0}
    return {p.name: at for at, p in enumerate((*host.parts.providers, *host.parts.sharing))}


def _cell_less(cell: NumaCell, share: CellShare, sign: int) -> NumaCell:
    pages = tuple(
        each._replace(used=max(each.used + sign * (share.memory_mb * 1024 // each.size_kb), 0))
        if each.size_kb == share.page_size_kb
        else each
        for each in cell.pages
    )
    return cell._replace(
        memory_used_mb=max(cell.memory_used_mb + sign * share.memory_mb, 0),
        shared_cpus_used=max(cell.shared_cpus_used + sign * share.shared_cpus, 0),
        free_threads=(_pinned if sign > 0 else _unpinned)(cell, share.dedicated_cpus),
        pages=pages,
    )


def _pinned(cell: NumaCell, count: int) -> tuple[int, ...]:
    """A host pins whole cores while it has enough. No other choice leaves less for later guests."""
    free = cell.free_threads
    for position, threads in enumerate(free):
        if count <= 0:
            return free[position:]
        if count < threads:
            return tuple(sorted((*free[position + 1 :], threads - count), reverse=True))
        count -= threads
    return ()


def _unpinned(cell: NumaCell, count: int) -> tuple[int, ...]:
    count = min(count, cell.dedicated_cpus - sum(cell.free_threads))
    cores, rest = divmod(count, cell.threads_per_core)
    freed = [cell.threads_per_core] * cores + [rest] * bool(rest)
    return tuple(sorted((*cell.free_threads, *freed), reverse=True))

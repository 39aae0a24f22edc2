"""What one hypervisor has of its parts, and what is left of them."""

from collections.abc import Mapping

from scheduler.engine.parts.free import PLENTY, FreeProvider
from scheduler.engine.parts.view import PartsView
from scheduler.model.host import HostState
from scheduler.model.journal import Document
from scheduler.model.parts.host import HostParts, NumaCell, ResourceProvider


def host_parts(view: PartsView, host: HostState, free_in_all: Mapping[str, float]) -> Document:
    """``free_in_all`` has what the whole host has left of each class."""
    parts, free = host.parts, view.use(host.name).free
    assert parts
    providers = zip(
        (*parts.providers, *parts.sharing),
        (*free.providers, *view.sharing(free.sharing)),
        strict=True,
    )
    return {
        "numa_cells": [_cell(cell, parts) for cell in free.cells],
        "pci_pools": [
            {
                "name": pool.name,
                "numa_cell": pool.numa_cell,
                "provider": pool.provider,
                "tags": dict(pool.tags),
                "free": left.free,
                "total": pool.total,
            }
            for pool, left in zip(parts.pools, free.pools, strict=True)
        ],
        "providers": [_provider(provider, left, free_in_all) for provider, left in providers][1:],
    }


def _cell(cell: NumaCell, parts: HostParts) -> Document:
    total = {
        "dedicated_cpus": cell.dedicated_cpus,
        "shared_cpus": int(cell.shared_cpus * parts.cpu_allocation_ratio),
        "memory_mb": cell.memory_mb,
    }
    free = {
        "dedicated_cpus": sum(cell.free_threads),
        "shared_cpus": total["shared_cpus"] - cell.shared_cpus_used,
        "memory_mb": cell.memory_mb - cell.memory_used_mb,
    }
    for pages in cell.pages[1:]:
        key = f"pages_of_{pages.size_kb}_kb"
        total[key], free[key] = pages.total - pages.reserved, pages.free_kb // pages.size_kb
    return {
        "id": cell.id,
        "socket": cell.socket,
        "physnets": sorted(cell.physnets),
        "tunneled": cell.tunneled,
        "free": free,
        "total": total,
    }


def _provider(
    provider: ResourceProvider, left: FreeProvider, free_in_all: Mapping[str, float]
) -> Document:
    rooms = ((room.resource_class, room.free) for room in left.rooms)
    return {
        "name": provider.name,
        "parent": provider.parent,
        "traits": sorted(provider.traits),
        "free": {name: int(free_in_all[name]) if free == PLENTY else free for name, free in rooms},
        "total": {each.resource_class: each.capacity for each in provider.inventories},
    }

"""The parts in a hypervisor's report. docs/parts.md describes the fields."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.parts.host import (
    HostParts,
    NumaCell,
    PagePool,
    PciPool,
    ProviderInventory,
    ResourceProvider,
)
from scheduler.model.parts.request import each_of, page_size_kb, tags
from scheduler.model.reports import common, inventories
from scheduler.model.text import quoted

SHARING_KEY = "sharing_providers"
# A host with none of these keys has no parts.
KEYS = frozenset(["providers", "member_of", "numa_cells", "pci_pools"])
_CELL_USAGE = ("memory_used_mb", "shared_cpus_used", "free_threads")

# By aggregate, the sharing providers that are in it.
Sharing = Mapping[str, list[ResourceProvider]]


def parse_sharing(value: object, field: str) -> Sharing:
    """The sharing providers of a whole report."""
    providers = each_of(value, field, _provider, limits.HOSTS_PER_REPORT)
    fields.distinct([provider.name for provider in providers], f"{field}[].name")
    by_aggregate: dict[str, list[ResourceProvider]] = {}
    for provider in providers:
        for aggregate in provider.member_of:
            by_aggregate.setdefault(aggregate, []).append(provider)
    return by_aggregate


def parse(host: dict[str, Any], sharing: Sharing) -> HostParts:
    tree = _tree(host)
    aggregates = {aggregate for provider in tree for aggregate in provider.member_of}
    reached = {each.name: each for name in aggregates for each in sharing.get(name, ())}
    shared = tuple(reached[name] for name in sorted(reached))
    if len(shared) > limits.PROVIDERS:
        raise InvalidRequest(f"the host has over {limits.PROVIDERS} sharing providers")
    fields.distinct([provider.name for provider in (*tree, *shared)], "providers[].name")
    listed = host.get("numa_cells") or []
    cells = each_of(listed, "numa_cells", _cell, limits.NUMA_CELLS)
    fields.distinct([str(cell.id) for cell in cells], "numa_cells[].id")
    ratios = {each.resource_class: each.allocation_ratio for each in tree[0].inventories}
    return HostParts(
        tree,
        shared,
        frozenset(each.resource_class for p in (*tree[1:], *shared) for each in p.inventories),
        cells,
        any(map(_shows_usage, listed)),
        _ratio(host, "cpu_allocation_ratio", ratios.get("VCPU", 1.0)),
        _ratio(host, "ram_allocation_ratio", ratios.get("MEMORY_MB", 1.0)),
        _merged(each_of(host.get("pci_pools") or [], "pci_pools", _pool, limits.PCI_POOLS)),
        _consumers(host, "parts_include"),
        _consumers(host, "parts_include_resized") or frozenset(),
    )


def written(parts: HostParts) -> dict[str, Any]:
    """The fields of a host's entry that ``parse`` would read as these parts."""
    root, *children = parts.providers
    return {
        "inventories": written_provider(root)["inventories"],
        "member_of": sorted(root.member_of),
        "providers": [written_provider(child) for child in children],
        "numa_cells": [_written_cell(cell, parts.cells_show_usage) for cell in parts.cells],
        "cpu_allocation_ratio": parts.cpu_allocation_ratio,
        "ram_allocation_ratio": parts.ram_allocation_ratio,
        "pci_pools": [pool._asdict() | {"tags": dict(pool.tags)} for pool in parts.pools],
        "parts_include": None if parts.includes is None else sorted(parts.includes),
        "parts_include_resized": sorted(parts.includes_resized),
    }


def written_provider(provider: ResourceProvider) -> dict[str, Any]:
    return {
        "name": provider.name,
        "parent": provider.parent,
        "inventories": {
            each.resource_class: dict(zip(each._fields[1:], each[1:], strict=True))
            for each in provider.inventories
        },
        "traits": sorted(provider.traits),
        "member_of": sorted(provider.member_of),
        "consumers": None if provider.consumers is None else sorted(provider.consumers),
    }


def _tree(host: dict[str, Any]) -> tuple[ResourceProvider, ...]:
    """The host's own provider, and then each of the others after its parent."""
    root = _provider({**host, "parent": None, "consumers": None}, "")
    listed = each_of(host.get("providers") or [], "providers", _provider, limits.PROVIDERS)
    fields.distinct([root.name, *(provider.name for provider in listed)], "providers[].name")
    children: dict[str, list[ResourceProvider]] = {}
    for provider in listed:
        parent = provider.parent or root.name
        children.setdefault(parent, []).append(provider._replace(parent=parent))
    tree = [root]
    for provider in tree:
        tree += children.pop(provider.name, ())
    if children:
        raise InvalidRequest(f"providers has a parent, {quoted(min(children))}, outside the tree")
    return tuple(tree)


def _provider(value: object, field: str) -> ResourceProvider:
    entry = _entry(value, field)
    prefix = field and f"{field}."
    given = fields.mapping(
        entry.get("inventories") or {}, f"{prefix}inventories", inventories.parse
    )
    return ResourceProvider(
        fields.name(entry.get("name"), f"{prefix}name"),
        fields.optional(fields.name, entry.get("parent"), f"{prefix}parent"),
        tuple(
            ProviderInventory(name, *figures[:3], figures.used if units[3] else None, *units[:3])
            for name, (figures, units) in sorted(given.items())
        ),
        common.traits(entry),
        frozenset(fields.names(entry.get("member_of") or [], f"{prefix}member_of")),
        common.consumers(entry),
    )


def _cell(value: object, field: str) -> NumaCell:
    entry = _entry(value, field)
    whole = functools.partial(inventories.whole, entry, field)
    cpus = whole("dedicated_cpus", 0, 0, limits.CPUS_PER_CELL)
    threads = whole("threads_per_core", 1, 1, limits.CPUS_PER_CELL)
    free = entry.get("free_threads")
    if free is None:
        free = [threads] * (cpus // threads) + [cpus % threads]
    for count in fields.listing(free, f"{field}.free_threads", limits.CPUS_PER_CELL + 1):
        if type(count) is not int or not 0 <= count <= threads:
            fields.whole(count, f"each of {field}.free_threads", 0, threads)
    if sum(free) > cpus:
        raise InvalidRequest(f"{field}.free_threads add up to more than its {cpus} dedicated_cpus")
    pages = each_of(entry.get("pages") or [], f"{field}.pages", _pages, limits.PAGE_SIZES)
    fields.distinct([str(each.size_kb) for each in pages], f"{field}.pages[].size_kb")
    return NumaCell(
        whole("id", None, 0),
        None if entry.get("socket") is None else whole("socket", None, 0),
        whole("memory_mb", None, 0),
        whole("memory_used_mb", 0, 0),
        whole("shared_cpus", 0, 0),
        whole("shared_cpus_used", 0, 0),
        cpus,
        threads,
        tuple(sorted(filter(None, free), reverse=True)),
        common.flag(entry, "cpus_overlap"),
        tuple(sorted(pages)),
        frozenset(fields.names(entry.get("physnets") or [], f"{field}.physnets")),
        common.flag(entry, "tunneled"),
    )


def _pages(value: object, field: str) -> PagePool:
    entry = _entry(value, field)
    whole = functools.partial(inventories.whole, entry, field)
    size = page_size_kb(entry.get("size_kb"), f"{field}.size_kb")
    return PagePool(size, whole("total", None, 0), whole("reserved", 0, 0), whole("used", 0, 0))


def _shows_usage(cell: dict[str, Any]) -> bool:
    figures = [*map(cell.get, _CELL_USAGE), *(p.get("used") for p in cell.get("pages") or ())]
    return any(figure is not None for figure in figures)


def _written_cell(cell: NumaCell, shows_usage: bool) -> dict[str, Any]:
    entry = cell._asdict() | {
        "free_threads": list(cell.free_threads),
        "pages": [each._asdict() | ({} if shows_usage else {"used": None}) for each in cell.pages],
        "physnets": sorted(cell.physnets),
    }
    return entry if shows_usage else entry | dict.fromkeys(_CELL_USAGE)


def _pool(value: object, field: str) -> PciPool:
    entry = _entry(value, field)
    whole = functools.partial(inventories.whole, entry, field)
    used, cell = (None if entry.get(k) is None else whole(k, 0, 0) for k in ("used", "numa_cell"))
    given = tags(entry.get("tags") or {}, f"{field}.tags")
    set_tags = tuple((key, text) for key, text in given if text is not None)
    return PciPool(
        fields.optional(fields.name, entry.get("name"), f"{field}.name")
        or _pool_name(set_tags, cell, entry.get("provider")),
        whole("total", None, 0),
        used,
        cell,
        fields.optional(fields.name, entry.get("provider"), f"{field}.provider"),
        set_tags,
    )


def _pool_name(set_tags: tuple[tuple[str, str], ...], cell: int | None, provider: object) -> str:
    """A name that stays the same from one report to the next, whichever other pools there are."""
    digest = hashlib.sha256(ascii((set_tags, cell, provider)).encode()).hexdigest()[:10]
    model = [text[:32] for key, text in reversed(set_tags) if key in ("vendor_id", "product_id")]
    return ":".join([*model, digest])


def _merged(pools: Iterable[PciPool]) -> tuple[PciPool, ...]:
    """Pools that differ in nothing but their figures are one pool."""
    by_name: dict[str, PciPool] = {}
    for pool in pools:
        first = by_name.get(pool.name)
        if first and first[3:] != pool[3:]:
            raise InvalidRequest(f"pci_pools[].name repeats {quoted(pool.name)}")
        if first:
            used = None if first.used is None else first.used + (pool.used or 0)
            pool = first._replace(total=first.total + pool.total, used=used)
        by_name[pool.name] = pool
    return tuple(by_name.values())


def _ratio(host: dict[str, Any], key: str, default: float) -> float:
    return default if host.get(key) is None else inventories.ratio(host[key], key)


def _consumers(host: dict[str, Any], key: str) -> frozenset[str] | None:
    if host.get(key) is None:
        return None
    return frozenset(fields.names(host[key], key, limits.CONSUMERS_PER_HOST))


def _entry(value: object, field: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise fields.wrong(field, "a mapping", value)
    return value

"""The NUMA cells and PCI pools in a compute node's row, as a hypervisor's report has them."""

import functools
import json
import logging
from collections.abc import Callable, Mapping

from scheduler.model import limits
from scheduler.model.journal import Document
from scheduler.nova.records import ComputeNode
from scheduler.nova.translate import wire

LOG = logging.getLogger(__name__)

_KNOWN_MAJOR_VERSION = "1."
_Translator = Callable[[Document], list[Document]]


def report_fields(row: ComputeNode, provider_names: Mapping[str, str]) -> Document:
    """The fields for the row's parts. The lists in them are shared, and must not be changed."""
    translated = _cache_of(row.uuid)
    cells = translated(row.numa_topology, _numa_cells)
    pools = translated(row.pci_stats, _pci_pools)
    if not (cells or pools):
        return {}
    return {
        "numa_cells": cells,
        "cpu_allocation_ratio": row.cpu_allocation_ratio or None,
        "ram_allocation_ratio": row.ram_allocation_ratio or None,
        "pci_pools": [pool | {"provider": provider_names.get(pool["provider"])} for pool in pools],
        "parts_include": sorted(row.servers.counted),
        "parts_include_resized": sorted(row.servers.resized),
    }


@functools.lru_cache(maxsize=limits.HOSTS_PER_REPORT)
def _cache_of(node: str) -> Callable[[str | None, _Translator], list[Document]]:
    """Every round reports every node, so each remembers the translation of its two columns."""
    return functools.lru_cache(maxsize=2)(_translated)


def _translated(text: str | None, translate: _Translator) -> list[Document]:
    """A column that cannot be read gives no parts, and its host still takes plain servers."""
    if not text:
        return []
    try:
        stored = json.loads(text)
        if not stored:
            return []
        version = stored["nova_object.version"]
        if not version.startswith(_KNOWN_MAJOR_VERSION):
            raise ValueError(f"version {version} is unknown")
        return translate(wire.plain(stored))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        LOG.warning("Cannot read a compute node's NUMA topology or PCI pools: %r", error)
        return []


def _numa_cells(topology: Document) -> list[Document]:
    return [_numa_cell(cell) for cell in topology["cells"]]


def _numa_cell(cell: Document) -> Document:
    shared, dedicated = set(cell["cpuset"]), set(cell.get("pcpuset") or ())
    free = dedicated.difference(cell.get("pinned_cpus") or ())
    cores = cell.get("siblings") or ()
    networks = cell.get("network_metadata") or {}
    return {
        "id": cell["id"],
        "socket": cell.get("socket"),
        "memory_mb": cell["memory"],
        "memory_used_mb": cell.get("memory_usage") or 0,
        "shared_cpus": len(shared),
        "shared_cpus_used": cell.get("cpu_usage") or 0,
        "dedicated_cpus": len(dedicated),
        "threads_per_core": max([1, *map(len, cores)]),
        "free_threads": [len(free.intersection(core)) for core in cores],
        "cpus_overlap": shared == dedicated,
        "pages": [
            {key: pages.get(key) or 0 for key in ("size_kb", "total", "reserved", "used")}
            for pages in cell.get("mempages") or ()
        ],
        "physnets": sorted(networks.get("physnets") or ()),
        "tunneled": bool(networks.get("tunneled")),
    }


def _pci_pools(stats: Document) -> list[Document]:
    # Nova takes devices from the pools with the fewest tags first.
    pools = sorted(stats["objects"], key=lambda pool: len(pool.get("tags") or ()))
    return [_pci_pool(pool) for pool in pools]


def _pci_pool(pool: Document) -> Document:
    """Nova counts only a pool's free devices."""
    tags = dict(pool.get("tags") or {})
    provider = tags.pop("rp_uuid", None)
    return {
        "total": pool["count"],
        "used": 0,
        "numa_cell": pool.get("numa_node"),
        "provider": provider,
        "tags": tags | {"vendor_id": pool["vendor_id"], "product_id": pool["product_id"]},
    }

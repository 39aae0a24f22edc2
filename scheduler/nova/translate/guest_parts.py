"""A request's NUMA topology, PCI requests and request groups, as the ``parts`` of an item."""

from collections.abc import Collection

from scheduler.model.journal import Document
from scheduler.model.topology import is_true
from scheduler.nova.translate.request_groups import ResourceGroup

_PAGE_SIZES = {-1: "small", -2: "large", -3: "any"}
# Placement matches these keys of a spec, or nova-compute does. No pool has them.
_NOT_TAGS = ("resource_class", "traits", "rp_uuids")


def numa(topology: Document, network_metadata: Document | None) -> Document:
    """A moving server's cells still have the ids and pins of its source, which are left out."""
    cells = topology["cells"]
    networks = network_metadata or {}
    listed = [_guest_cell(cell) for cell in cells]
    is_pinned = any(cell["dedicated_cpus"] for cell in listed)
    return {
        "numa_cells": listed,
        "thread_policy": cells[0].get("cpu_thread_policy") or "prefer",
        "isolate_emulator": is_pinned and topology.get("emulator_threads_policy") == "isolate",
        "physnets": sorted(networks.get("physnets") or ()),
        "tunneled": bool(networks.get("tunneled")),
    }


def pci(requests: list[Document], group_names: Collection[str]) -> list[Document]:
    return [_pci_request(request, group_names) for request in requests if request["count"]]


def alias_groups(request: Document, group_names: Collection[str]) -> list[str]:
    """The groups that ``pci_in_placement`` has made for a PCI request, one for each device."""
    names = [f"{request.get('request_id')}-{number}" for number in range(request["count"])]
    return names if all(name in group_names for name in names) else []


def needs_remote_managed(requests: list[Document]) -> bool:
    """Whether a port, and not an alias, asks for a device that a DPU manages."""
    specs = (spec for each in requests if not each.get("alias_name") for spec in each["spec"])
    return any(is_true(spec.get("remote_managed")) for spec in specs)


def group(asked: ResourceGroup) -> Document:
    return {"resources": asked.resources, "traits": sorted(asked.traits)}


def _guest_cell(cell: Document) -> Document:
    shared, dedicated = len(cell.get("cpuset") or ()), len(cell.get("pcpuset") or ())
    if cell.get("cpu_policy") == "dedicated" and not dedicated:  # It is from before mixed guests.
        shared, dedicated = 0, shared
    found = {"memory_mb": cell["memory"], "dedicated_cpus": dedicated, "shared_cpus": shared}
    if size := cell.get("pagesize"):
        found["page_size"] = _PAGE_SIZES.get(size, size)
    return found


def _pci_request(request: Document, group_names: Collection[str]) -> Document:
    return {
        "specs": [
            {key: value for key, value in spec.items() if key not in _NOT_TAGS}
            for spec in request["spec"]
        ],
        "devices": request["count"],
        "numa_policy": request.get("numa_policy") or "legacy",
        "groups": alias_groups(request, group_names),
    }

"""Nova's versioned objects and exceptions, as they travel in its RPC."""

import json
from typing import Any

from scheduler.model.journal import Document
from scheduler.nova.fleet import ServerDestination

# Nova writes allocations at this version of Placement's API. Later ones need a consumer type.
ALLOCATION_VERSION = "1.36"


class NovaRefusal(Exception):
    """A refusal. Its one argument becomes the server's fault, which the tenant reads."""


# oslo.messaging sends an exception's module and name. By these the conductor finds its own
# NoValidHost, and it takes anything else for a RemoteError.
NovaRefusal.__module__ = "nova.exception"
NovaRefusal.__name__ = NovaRefusal.__qualname__ = "NoValidHost"


def plain(value: Any) -> Any:
    """The fields of a versioned object as a dict, and so on for the objects within it."""
    if isinstance(value, dict):
        fields = value.get("nova_object.data") if "nova_object.version" in value else value
        if isinstance(fields, dict):
            return {key: plain(entry) for key, entry in fields.items()}
    return [plain(entry) for entry in value] if isinstance(value, list) else value


def selection(destination: ServerDestination, cell: str, numa_limits: Document | None) -> Document:
    """A ``Selection``, with the allocation that the conductor writes if it is an alternate."""
    node, allocations, mappings = destination
    allocation = {
        "allocations": {uuid: {"resources": amounts} for uuid, amounts in allocations.items()},
        "mappings": mappings,
    }
    limits = {**dict.fromkeys(("vcpu", "disk_gb", "memory_mb")), "numa_topology": numa_limits}
    fields = {
        "compute_node_uuid": node.uuid,
        "service_host": node.service,
        "nodename": node.name,
        "cell_uuid": cell,
        "availability_zone": node.zone,
        "limits": _versioned("SchedulerLimits", "1.0", limits),
        "allocation_request": json.dumps(allocation),
        "allocation_request_version": ALLOCATION_VERSION,
    }
    return _versioned("Selection", "1.1", fields)


def numa_limits(cpu_ratio: float, ram_ratio: float, network_metadata: Document | None) -> Document:
    """Without these, nova-compute heeds neither a cell's overcommit nor its networks."""
    fields: Document = {"cpu_allocation_ratio": cpu_ratio, "ram_allocation_ratio": ram_ratio}
    if network_metadata:
        fields["network_metadata"] = _versioned("NetworkMetadata", "1.0", network_metadata)
    return _versioned("NUMATopologyLimits", "1.1", fields)


def _versioned(name: str, version: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "nova_object.name": name,
        "nova_object.namespace": "nova",
        "nova_object.version": version,
        "nova_object.data": fields,
        "nova_object.changes": sorted(fields),
    }

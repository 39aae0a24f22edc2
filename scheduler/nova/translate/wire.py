"""Nova's versioned objects and exceptions, as they travel in its RPC."""

import json
from collections.abc import Mapping
from typing import Any

from scheduler.nova.fleet import Node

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


def selection(node: Node, cell: str, resources: Mapping[str, int]) -> dict[str, Any]:
    """A ``Selection``, with the allocation that the conductor writes if it is an alternate."""
    allocation = {
        "allocations": {node.uuid: {"resources": dict(resources)}},
        "mappings": {"": [node.uuid]},
    }
    no_limits = dict.fromkeys(("numa_topology", "vcpu", "disk_gb", "memory_mb"))
    fields = {
        "compute_node_uuid": node.uuid,
        "service_host": node.service,
        "nodename": node.name,
        "cell_uuid": cell,
        "availability_zone": node.zone,
        "limits": _versioned("SchedulerLimits", "1.0", no_limits),
        "allocation_request": json.dumps(allocation),
        "allocation_request_version": ALLOCATION_VERSION,
    }
    return _versioned("Selection", "1.1", fields)


def _versioned(name: str, version: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "nova_object.name": name,
        "nova_object.namespace": "nova",
        "nova_object.version": version,
        "nova_object.data": fields,
        "nova_object.changes": sorted(fields),
    }

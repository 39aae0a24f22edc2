"""Nova's nodes as the reports that Billet's agents send."""

from collections import Counter
from collections.abc import Mapping

from scheduler.model.journal import Document
from scheduler.nova.fleet import Node, NovaFleet
from scheduler.nova.translate import attributes


def reports(fleet: NovaFleet, evacuated: Mapping[str, set[str]]) -> dict[str, Document]:
    """The capabilities to report, by service name.

    ``evacuated`` has, by node, the servers that left their allocation there when they were
    evacuated. The allocation takes up room, but the server no longer counts there in its groups.
    """
    hosts, nodes = [], []
    for node in fleet.nodes.values():
        entry = {
            "traits": list(node.provider.traits),
            "availability_zone": node.zone,
            "down": not node.in_service,
            **attributes.report_fields(node),
            "consumers": sorted(node.provider.allocations.keys() - evacuated.get(node.name, ())),
        }
        if node.kind == "compute":
            hosts.append(entry | _hypervisor_fields(node))
        else:
            nodes.append(entry | _ironic_fields(node))
    # A bare metal agent reads Ironic itself, so its report of a node overrides this one.
    return {"compute": {"hosts": hosts}, "baremetal": {"nodes": nodes, "fallback": True}}


def _hypervisor_fields(node: Node) -> Document:
    used: Counter[str] = Counter()
    for resources in node.provider.allocations.values():
        used.update(resources)
    inventories = node.provider.inventories
    return {
        "name": node.name,
        "inventories": {name: {**entry, "used": used[name]} for name, entry in inventories.items()},
    }


def _ironic_fields(node: Node) -> Document:
    state = "unavailable" if node.reserved else "available"
    return {
        "uuid": node.name,
        "resource_class": min(node.provider.inventories).removeprefix("CUSTOM_"),
        "provision_state": "active" if node.provider.allocations else state,
    }

"""What the scheduler chose on a node, as the allocations and limits that Nova expects."""

from scheduler.model.journal import Document
from scheduler.nova.fleet import Node, ServerDestination, StaleHosts
from scheduler.nova.translate import wire
from scheduler.nova.translate.request import RequestSpec


def destination(spec: RequestSpec, node: Node, parts_taken: Document | None) -> ServerDestination:
    """``parts_taken`` is from a selection. Without it, the node's own provider gives everything."""
    if not (parts_taken and parts_taken["allocations"]):
        mappings = {group: [node.uuid] for group in spec.resource_request.mapped_groups}
        return ServerDestination(node, {node.uuid: spec.resources}, mappings)
    uuids = {name: uuid for uuid, name in node.provider_names.items()}
    mappings = parts_taken["mappings"]
    if any(name not in uuids for names in mappings.values() for name in names):
        raise StaleHosts({node.name}, "one of its providers is gone")
    return ServerDestination(
        node,
        {uuids[name]: amounts for name, amounts in parts_taken["allocations"].items()},
        {group: [uuids[name] for name in names] for group, names in mappings.items()},
    )


def numa_limits(spec: RequestSpec, node: Node) -> Document | None:
    """The limits under which the guest was fitted, for nova-compute to fit it under again."""
    if not (spec.fits_numa and node.row):
        return None
    inventories = node.provider.inventories

    def ratio(own: float | None, resource_class: str) -> float:
        return float(own or inventories.get(resource_class, {}).get("allocation_ratio", 1.0))

    cpu_ratio = ratio(node.row.cpu_allocation_ratio, "VCPU")
    ram_ratio = ratio(node.row.ram_allocation_ratio, "MEMORY_MB")
    return wire.numa_limits(cpu_ratio, ram_ratio, spec.network_metadata)

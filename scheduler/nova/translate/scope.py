"""The hosts that Nova confines a request to, as ``force_hosts`` or ``ignore_hosts``.

Nova names service hosts, cells and its own aggregates. Billet's hints name nodes.
"""

from collections.abc import Callable, Collection, Iterable, Iterator

from scheduler.model.errors import NoValidHost
from scheduler.model.topology import ZONE_KEY
from scheduler.nova.fleet import Node, NovaFleet
from scheduler.nova.records import HostAggregate
from scheduler.nova.translate.request import RequestSpec

Condition = Callable[[Node], bool]


def conditions(spec: RequestSpec, fleet: NovaFleet) -> Iterator[Condition]:
    """What Nova requires of a node, apart from the cell that it names."""
    ignored = {host.lower() for host in spec.listed("ignore_hosts")}
    forced = {host.lower() for host in spec.listed("force_hosts")}
    forced_nodes = spec.listed("force_nodes")
    host, node_name = spec.destination.get("host"), spec.destination.get("node")
    if ignored:
        yield lambda node: node.service.lower() not in ignored
    if forced:
        yield lambda node: node.service.lower() in forced
    if forced_nodes:
        yield lambda node: node.name in forced_nodes
    if host:
        yield lambda node: node.service == host
    if node_name:
        yield lambda node: node.name == node_name

    # A disabled cell's servers can still move within it.
    if fleet.disabled_cells and (not spec.cell or spec.destination.get("allow_cross_cell_move")):
        yield lambda node: node.cell not in fleet.disabled_cells

    by_uuid = {aggregate.uuid: aggregate for aggregate in fleet.aggregates}
    for choice in spec.destination.get("aggregates") or ():
        yield within(by_uuid[uuid] for uuid in choice.split(",") if uuid in by_uuid)
    if forbidden := spec.destination.get("forbidden_aggregates"):
        inside = within(by_uuid[uuid] for uuid in forbidden if uuid in by_uuid)
        yield lambda node: not inside(node)


def hints(
    fleet: NovaFleet, kind: str, required: Collection[Condition], unusable: Collection[str]
) -> dict[str, list[str]]:
    """The allowed nodes as whichever of the two hints is shorter. Raises if no node is left."""
    if not required:
        return {"ignore_hosts": sorted(unusable)}
    names = {node.name for node in fleet.nodes.values() if node.kind == kind}
    allowed = {
        name
        for name in names.difference(unusable)
        if all(condition(fleet.nodes[name]) for condition in required)
    }
    if not allowed:
        raise NoValidHost(
            "no_match", "no host is left by the hosts, cell and aggregates that Nova asks for"
        )
    ignored = names.union(unusable) - allowed
    if len(ignored) < len(allowed):
        return {"ignore_hosts": sorted(ignored)}
    return {"force_hosts": sorted(allowed)}


def in_aggregates_of_zone(fleet: NovaFleet, zone: str) -> Condition:
    return within(each for each in fleet.aggregates if each.metadata.get(ZONE_KEY) == zone)


def within(aggregates: Iterable[HostAggregate]) -> Condition:
    nodes, whole_services = set[str](), set[str]()
    for aggregate in aggregates:
        nodes |= aggregate.nodes
        whole_services |= aggregate.whole_services
    return lambda node: node.uuid in nodes or node.service in whole_services

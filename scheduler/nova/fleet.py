"""Nova's compute nodes as one round of ``sync`` read them, each with its resource provider."""

import fnmatch
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from scheduler.model.journal import Document
from scheduler.model.topology import ZONE_KEY
from scheduler.nova import releases
from scheduler.nova.records import ComputeNode, HostAggregate
from scheduler.rest.provider_cache import CachedProvider

KINDS = ("compute", "baremetal")
DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"


class Node(NamedTuple):
    """A hypervisor or an Ironic node. ``name`` is its name in Nova, Placement and Billet alike."""

    uuid: str
    name: str
    service: str  # This is the host of its nova-compute, which may have many nodes.
    kind: str
    cell: str | None  # It is known from the cell's database, or from [nova] cells.
    zone: str
    in_service: bool
    capabilities: Document
    provider: CachedProvider
    unfenced: bool = False  # The node is in an aggregate that Billet could not copy whole.
    row: ComputeNode | None = None  # It is None without access to the cell's database.

    @property
    def reserved(self) -> bool:
        """Whether Placement has nothing to give, as for an Ironic node that is being cleaned."""
        return all(held["reserved"] >= held["total"] for held in self.provider.inventories.values())


class AgentHosts(NamedTuple):
    """The hosts of one kind that Billet knows from its own agents, and not from Nova."""

    usable: frozenset[str] = frozenset()
    unusable: frozenset[str] = frozenset()  # Nova lacks these, or would not build on them.


class StaleHosts(Exception):
    """These hosts have changed since they were last read, and cannot take the servers."""

    def __init__(self, hosts: set[str], reason: str) -> None:
        super().__init__(reason)
        self.hosts = hosts


class NovaFleet:
    """The nodes that Nova can build on. It does not change once it is made."""

    def __init__(
        self,
        nodes: Iterable[Node],
        aggregates: Sequence[HostAggregate] = (),
        nested_classes: frozenset[str] = frozenset(),
    ) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.by_uuid = {node.uuid: node for node in self.nodes.values()}
        self.aggregates = aggregates
        self.by_service: dict[str, list[Node]] = defaultdict(list)
        # For each consumer, these are the nodes on which it has allocations.
        self.hosts_by_consumer: dict[str, list[str]] = {}
        self._classes: dict[str, set[str]] = {kind: set() for kind in KINDS}
        for node in self.nodes.values():
            self.by_service[node.service].append(node)
            self._classes[node.kind].update(node.provider.inventories)
            for consumer in node.provider.allocations:
                self.hosts_by_consumer.setdefault(consumer, []).append(node.name)
        self.has_rows = any(node.row for node in self.nodes.values())
        self.knows_cells = any(node.cell for node in self.nodes.values())
        # Only child providers have these classes, such as VGPU.
        self.nested_classes = nested_classes.difference(*self._classes.values())

    @functools.cached_property
    def unreported_traits(self) -> set[str]:
        """The traits that a request must not imply, because every host is too old for them."""
        return releases.unreported_traits(
            {t for n in self.nodes.values() for t in n.provider.traits}
        )

    @functools.cached_property
    def zones(self) -> set[str]:
        """The zones that have an aggregate."""
        return {each.metadata[ZONE_KEY] for each in self.aggregates if each.metadata.get(ZONE_KEY)}

    def with_unfenced(self, unfenced: Collection[str]) -> "NovaFleet":
        """A copy with these nodes out of service, since what may run on them is not known."""
        if not unfenced:
            return self
        closed = [self.nodes[name]._replace(in_service=False, unfenced=True) for name in unfenced]
        # Of two nodes with one name, the later one is kept.
        return NovaFleet([*self.nodes.values(), *closed], self.aggregates, self.nested_classes)

    def kind_for(self, resources: Mapping[str, int]) -> str:
        """Nova does not say whether a flavor is for bare metal. Its resource classes do."""
        if resources.keys() <= self._classes["baremetal"]:
            return "baremetal"
        if resources.keys() & self._classes["compute"]:
            return "compute"
        return "baremetal" if all(name.startswith("CUSTOM_") for name in resources) else "compute"


def assemble(
    hypervisors: Iterable[Document],
    providers: Mapping[str, CachedProvider],
    aggregates: Sequence[HostAggregate],
    cells: Mapping[str, str],
    default_zone: str,
    rows: Mapping[str, ComputeNode] | None = None,
) -> list[Node]:
    """Join Nova's hypervisors to their providers. Those with no inventory yet are left out."""
    zone_of_service: dict[str, str] = {}
    zone_of_node: dict[str, str] = {}
    for aggregate in aggregates:
        if zone := aggregate.metadata.get(ZONE_KEY):
            zone_of_service |= dict.fromkeys(aggregate.whole_services, zone)
            zone_of_node |= dict.fromkeys(aggregate.nodes, zone)
    nodes = []
    for hypervisor in hypervisors:
        provider = providers.get(hypervisor["id"])
        if provider is None or not provider.inventories:
            continue
        service = hypervisor["service"]["host"]
        row = rows.get(hypervisor["id"]) if rows else None
        cell = row.cell if row else cell_of(service, cells)
        node = Node(
            uuid=hypervisor["id"],
            name=hypervisor["hypervisor_hostname"],
            service=service,
            kind="baremetal" if hypervisor["hypervisor_type"] == "ironic" else "compute",
            cell=cell,
            zone=zone_of_node.get(hypervisor["id"]) or zone_of_service.get(service, default_zone),
            in_service=(hypervisor["state"], hypervisor["status"]) == ("up", "enabled")
            and DISABLED_TRAIT not in provider.traits
            and (cell is not None or not cells),
            capabilities=_capabilities(hypervisor, provider.traits),
            provider=provider,
            row=row,
        )
        nodes.append(node)
    return nodes


def cell_of(service: str, cells: Mapping[str, str]) -> str | None:
    return next((cell for glob, cell in cells.items() if fnmatch.fnmatchcase(service, glob)), None)


def _capabilities(hypervisor: Document, traits: Sequence[str]) -> Document:
    return {
        "host": hypervisor["service"]["host"],
        "hypervisor_hostname": hypervisor["hypervisor_hostname"],
        "hypervisor_type": hypervisor["hypervisor_type"],
        "hypervisor_version": hypervisor["hypervisor_version"],
        "cpu_info": hypervisor.get("cpu_info") or {},
        "hw_architecture": releases.guest_architectures(hypervisor, traits),
        "img_hv_type": releases.image_types(hypervisor, traits),
    }

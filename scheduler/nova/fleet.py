"""Nova's compute nodes as one round of ``sync`` read them, each with its resource provider."""

import fnmatch
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from scheduler.model.journal import Document
from scheduler.model.topology import ZONE_KEY
from scheduler.nova import releases
from scheduler.nova.provider_trees import ProviderTree, added_up
from scheduler.nova.records import ComputeNode, HostAggregate
from scheduler.rest.placement_client import Allocations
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
    tree: ProviderTree
    unfenced: bool = False  # The node is in an aggregate that Billet could not copy whole.
    row: ComputeNode | None = None  # It is None without access to the cell's database.
    disabled: bool = False  # An operator has disabled its nova-compute.
    alive: bool = True  # Its nova-compute is up.

    @property
    def provider(self) -> CachedProvider:
        return self.tree.root

    @property
    def own_providers(self) -> set[str]:
        """The UUIDs of its provider and of those below it."""
        return {self.uuid, *(child.uuid for child in self.tree.children)}

    @property
    def all_providers(self) -> set[str]:
        """The UUIDs of every provider that it can draw on."""
        return {self.uuid, *(each.uuid for each in self.tree.related)}

    @property
    def provider_names(self) -> dict[str, str]:
        """By UUID, the name that each of those providers has in Billet."""
        return {self.uuid: self.name} | {each.uuid: each.name for each in self.tree.related}

    @property
    def pins_vcpus(self) -> bool:
        """Whether any CPUs that it pins count as VCPU, because it has no ``cpu_dedicated_set``."""
        return self.kind == "compute" and "PCPU" not in self.provider.inventories

    @property
    def reserved(self) -> bool:
        """Whether Placement has nothing to give, as for an Ironic node that is being cleaned."""
        return all(held["reserved"] >= held["total"] for held in self.provider.inventories.values())


class ServerDestination(NamedTuple):
    """A node for one server, and what the server would take there. Providers go by their UUIDs."""

    node: Node
    allocations: Allocations
    mappings: Mapping[str, Sequence[str]]  # For each request group, the providers that serve it.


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
        disabled_cells: Collection[str] = (),
        has_rows: bool = False,
    ) -> None:
        self.has_rows = has_rows  # Some cell's database has been read, even if it has no node yet.
        self.disabled_cells = disabled_cells
        self.nodes = {node.name: node for node in nodes}
        # The keys are the UUIDs of the nodes' providers, and of the providers below those.
        self.by_uuid = {uuid: node for node in self.nodes.values() for uuid in node.own_providers}
        self.aggregates = aggregates
        self.by_service: dict[str, list[Node]] = defaultdict(list)
        # For each consumer, these are the nodes on which it has allocations.
        self.hosts_by_consumer: dict[str, list[str]] = {}
        self._classes: dict[str, set[str]] = {kind: set() for kind in KINDS}
        self.nested_traits: set[str] = set()  # Some child or sharing provider has each of these.
        for node in self.nodes.values():
            self.by_service[node.service].append(node)
            self._classes[node.kind].update(node.provider.inventories)
            for each in node.tree.related:
                self._classes[node.kind].update(each.provider.inventories)
                self.nested_traits.update(each.provider.traits)
            for consumer in node.tree.consumers():
                self.hosts_by_consumer.setdefault(consumer, []).append(node.name)
        self.knows_cells = any(node.cell for node in self.nodes.values())

    @functools.cached_property
    def unreported_traits(self) -> set[str]:
        """The traits that a request must not imply, because every host is too old for them."""
        return releases.unreported_traits(
            {t for n in self.nodes.values() for t in n.provider.traits}
        )

    @functools.cached_property
    def marks_own_providers(self) -> bool:
        """Whether every nova-compute is new enough to tell its providers from other services'."""
        return all(releases.OWNER_TRAIT in node.provider.traits for node in self.nodes.values())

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
        nodes = [*self.nodes.values(), *closed]
        return NovaFleet(nodes, self.aggregates, self.disabled_cells, self.has_rows)

    def by_host(self, allocations: Allocations) -> dict[str, dict[str, int]]:
        """One consumer's allocations, added up for each node that it is on.

        What an evacuated server has of a provider that both its nodes share counts for each.
        """
        nodes = {node.name: node for node in map(self.by_uuid.get, allocations) if node}
        return {
            name: added_up(allocations[uuid] for uuid in node.all_providers & allocations.keys())
            for name, node in nodes.items()
        }

    def offers(self, resource_class: str) -> bool:
        return any(resource_class in classes for classes in self._classes.values())

    def kind_for(self, resources: Mapping[str, int]) -> str:
        """Nova does not say whether a flavor is for bare metal. Its resource classes do."""
        if resources.keys() <= self._classes["baremetal"]:
            return "baremetal"
        if resources.keys() & self._classes["compute"]:
            return "compute"
        return "baremetal" if all(name.startswith("CUSTOM_") for name in resources) else "compute"


def assemble(
    hypervisors: Iterable[Document],
    trees: Mapping[str, ProviderTree],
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
        tree = trees.get(hypervisor["id"])
        if tree is None or not tree.root.inventories:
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
            and DISABLED_TRAIT not in tree.root.traits
            and (cell is not None or not cells),
            capabilities=_capabilities(hypervisor, tree.root.traits),
            tree=tree,
            row=row,
            disabled=hypervisor["status"] == "disabled" or DISABLED_TRAIT in tree.root.traits,
            alive=hypervisor["state"] == "up",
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

"""A host (a pool, a node or a hypervisor) as its agent last reported it."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.model.parts.host import HostParts
from scheduler.model.topology import Aggregate

# The docstring of scheduler.engine.kinds says how to add a kind.
KINDS = ("volume", "baremetal", "compute")
DISK_GB = "DISK_GB"

NODE_CONDITIONS = ("maintenance", "cleaning", "error", "unavailable")
_CLEANING_STATES = frozenset(["deleting", "cleaning", "clean wait", "clean hold"])
# Nova's front end reports the last of these, since Placement does not say why a node is reserved.
_UNAVAILABLE_STATES = frozenset(
    ["enroll", "verifying", "manageable", "inspecting", "inspect wait", "adopting", "unavailable"]
)


class Offer(NamedTuple):
    """A resource class that a host has, and the amounts that one consumer may take of it."""

    resource_class: str
    min_unit: int
    max_unit: int
    step_size: int
    # Whether the host's figures show what is in use. If not, usage is the sum of claims.
    shows_usage: bool


class PoolFigures(NamedTuple):
    """A pool's capacity in GB, before claims are subtracted.

    ``*_room`` is the free space that weighers compare, or NaN if the pool's size is not known.
    ``*_fit`` is the size of the largest volume that fits. No decision reads the last two.
    """

    thick_room: float
    thick_fit: float
    thin_room: float
    thin_fit: float
    allocated: float
    total: float
    # What is physically in use, or None if that is not known.
    written: float | None = None
    # For a thin pool, the most that may be promised: its usable size times its ratio.
    thin_limit: float | None = None


class NodeFigures(NamedTuple):
    resource_class: str  # as Ironic spells it
    provision_state: str
    power_state: str | None
    maintenance: bool

    @property
    def obstacle(self) -> str | None:
        """Why nothing can be deployed on the node, in words that follow its name."""
        if self.maintenance:
            return "is in maintenance"
        if self.provision_state != "available":
            return f"is in state {self.provision_state}"
        if self.power_state == "error":
            return "is in power state error"
        return None


class Inventory(NamedTuple):
    total: int
    reserved: int
    allocation_ratio: float
    used: int

    @property
    def capacity(self) -> int:
        return int((self.total - self.reserved) * self.allocation_ratio)


class Supply(NamedTuple):
    """Providers outside the fleet, from one of which each consumer of an item takes an amount."""

    resource_class: str
    amount: int
    # By provider, what it has left, and the hosts that it serves.
    room: Mapping[str, int]
    hosts: Mapping[str, frozenset[str]]


class Exclusion(NamedTuple):
    """Hosts that something outside the scheduler, such as Placement, rules out for an item."""

    hosts: frozenset[str]
    # The reason, in words that follow a host's name.
    reason: str
    # What the hosts that are not ruled out must divide between them, if that is known.
    supply: Supply | None = None


@dataclasses.dataclass(slots=True)
class HostState:
    """A host. Plug-ins read it; they must not change it."""

    name: str
    kind: str
    offers: tuple[Offer, ...]
    # This is PoolFigures, NodeFigures, or for a hypervisor an Inventory by resource class.
    figures: Any
    capabilities: Mapping[str, Any]
    traits: frozenset[str] = frozenset()
    availability_zone: str | None = None
    # The consumers on the host, or None if the report does not list them.
    consumers: frozenset[str] | None = None
    # Whether the agent says that the host is down.
    down: bool = False
    # Why the agent has disabled the host, if it has.
    disabled_reason: str | None = None
    # A node's name, where ``name`` is its UUID.
    node_name: str | None = None
    # The aggregates that the agent wants the node in, as pairs of a level and a name.
    filed_under: tuple[tuple[str, str], ...] = ()

    # These four come from the scheduler, not the report. ``free`` and ``num_consumers`` are set
    # only on the copies that per-host plug-ins are given.
    aggregates: tuple[Aggregate, ...] = ()
    enabled: bool = True
    free: Mapping[str, float] | None = None
    num_consumers: int = 0

    # For a cluster's pool, the member that reported it.
    cluster_member: str | None = None
    # For a hypervisor or node, the builds that its agent says have failed in a row.
    failed_builds: int = 0
    # For a hypervisor, its NUMA cells, devices and providers. ``figures`` has their totals.
    parts: HostParts | None = None
    # For a node, Ironic's fields of these names. With a fault, Ironic itself began the maintenance.
    fault: str | None = None
    maintenance_reason: str | None = None
    last_error: str | None = None
    # Two states of a host that have the same one differ only in their figures.
    fingerprint: int | None = dataclasses.field(default=None, compare=False, repr=False)

    @property
    def condition(self) -> str | None:
        """What keeps a node out of service, if anything: one of ``NODE_CONDITIONS``."""
        if self.kind != "baremetal":
            return None
        node: NodeFigures = self.figures
        state = node.provision_state
        if node.maintenance:
            return "error" if self.fault else "maintenance"
        if state == "error" or state.endswith(" failed") or node.power_state == "error":
            return "error"
        if state in _CLEANING_STATES:
            return "cleaning"
        return "unavailable" if state in _UNAVAILABLE_STATES else None

    @property
    def zone(self) -> str | None:
        """The host's zone: that of an aggregate if one has a zone, or else the reported one."""
        for aggregate in self.aggregates:
            if aggregate.zone:
                return aggregate.zone
        return self.availability_zone

    @property
    def label(self) -> str:
        """The name that a person knows it by."""
        return self.node_name or self.name


_host_fields = operator.attrgetter(*(field.name for field in dataclasses.fields(HostState)))


def copy_host(host: HostState) -> HostState:
    """A copy to edit. A host is never edited once it is in the fleet, since snapshots share it."""
    return HostState(*_host_fields(host))  # This is much faster than dataclasses.replace.

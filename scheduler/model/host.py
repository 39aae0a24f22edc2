"""One thing that can be chosen, as its agent last reported it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.model.topology import Aggregate

KINDS = ("volume", "baremetal", "compute")
DISK_GB = "DISK_GB"


class Offer(NamedTuple):
    """A resource class that a host has, and the amounts that one consumer may take of it."""

    resource_class: str
    min_unit: int
    max_unit: int
    step_size: int
    # Whether the host's figures show what is in use. If not, usage is the sum of claims.
    shows_usage: bool


class PoolFigures(NamedTuple):
    """GB before claims. ``*_room`` is weighed, and NaN if unsized; ``*_fit`` is the most taken."""

    thick_room: float
    thick_fit: float
    thin_room: float
    thin_fit: float
    allocated: float
    total: float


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


class Exclusion(NamedTuple):
    """Hosts that something outside the scheduler, such as Placement, rules out for an item."""

    hosts: frozenset[str]
    reason: str  # follows a host's name


@dataclasses.dataclass(slots=True)
class HostState:
    """A host. Plug-ins read it; they must not change it."""

    name: str
    kind: str
    offers: tuple[Offer, ...]
    # PoolFigures, NodeFigures, or for a hypervisor a mapping of classes to Inventory.
    figures: Any
    capabilities: Mapping[str, Any]
    traits: frozenset[str] = frozenset()
    availability_zone: str | None = None
    # Who lives there, or None if the report does not say.
    consumers: frozenset[str] | None = None
    # Its agent says that it is out of order.
    down: bool = False
    # Why its agent has taken it out of service, if it has.
    disabled_reason: str | None = None
    # The name of a node that goes by its UUID.
    node_name: str | None = None
    # (level, aggregate) pairs that its agent wants it kept in.
    filed_under: tuple[tuple[str, str], ...] = ()

    # The scheduler's own knowledge. The last two are set on the copies given to per-host plug-ins.
    aggregates: tuple[Aggregate, ...] = ()
    enabled: bool = True
    free: Mapping[str, float] | None = None
    num_consumers: int = 0

    # For a cluster's pool, the member that reported it.
    cluster_member: str | None = None

    @property
    def zone(self) -> str | None:
        """The zone that counts: an aggregate's, or else the reported one."""
        for aggregate in self.aggregates:
            if aggregate.zone:
                return aggregate.zone
        return self.availability_zone

    @property
    def label(self) -> str:
        """The name that a person knows it by."""
        return self.node_name or self.name

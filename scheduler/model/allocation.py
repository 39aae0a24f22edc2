"""What one consumer takes from the fleet."""

from typing import NamedTuple

from scheduler.model.request import Item
from scheduler.model.reservation import Slot


class HostPart(NamedTuple):
    """An amount taken from something inside a host, such as a child provider or a NUMA cell."""

    provider: str
    resource_class: str
    amount: int


class Allocation(NamedTuple):
    """A host, and the parts of it that are taken. The item has the resources and the groups."""

    host: str
    item: Item
    # Pools, nodes and hypervisors are not divided, so their allocations have no parts.
    parts: tuple[HostPart, ...] = ()
    # The slot of a reservation that the consumer takes, if any.
    slot: Slot | None = None

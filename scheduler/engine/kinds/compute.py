"""Hypervisors. They may have any resource classes, which are counted as Placement counts them."""

from collections.abc import Mapping

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds.base import Kind, Limit, format_room
from scheduler.model.host import HostState
from scheduler.model.request import Item


def room(hosts: Hosts, resource_class: str) -> Floats:
    """What each host has left of a resource class, after claims."""
    return hosts.column(("room", resource_class)) - hosts.charged(resource_class)


class ComputeKind(Kind):
    noun = "host"

    def store(self, table: HostTable, row: int, host: HostState) -> None:
        for key, column in table.columns.items():
            if isinstance(key, tuple) and key[0] == "room":
                column[row] = 0
        for name, inventory in host.figures.items():
            table.writable(("room", name))[row] = inventory.capacity - inventory.used

    def limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        return [Limit(name, demand, room(hosts, name)) for name, demand in item.resources.items()]

    def free_column(self, hosts: Hosts, resource_class: str) -> Floats:
        return room(hosts, resource_class)

    def total(self, host: HostState) -> Mapping[str, float]:
        return {name: inventory.capacity for name, inventory in host.figures.items()}

    def describe(self, item: Item, count: int) -> str:
        size = ", ".join(f"{demand} {name}" for name, demand in item.resources.items())
        return size if count == 1 else f"{count} servers of {size}"

    def why_no_room(self, host: Hosts, item: Item) -> str:
        short = [limit for limit in self.limits(host, item) if limit.room[0] < limit.demand]
        return "has " + ", ".join(f"{format_room(left[0])} {name}" for name, _, left in short)

    def match(self, item: Item) -> str:
        return "matching host"

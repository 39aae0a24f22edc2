"""Bare metal nodes. One consumer takes a whole node, whatever its resource class."""

from collections.abc import Mapping

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.table import CONSUMERS, HostTable
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds.base import Kind, Limit
from scheduler.model.host import HostState, NodeFigures
from scheduler.model.request import Item
from scheduler.model.text import counted

# This column is 1 if the latest report shows the node free.
IDLE = "idle"
# This column is 1 from the release of a confirmed claim until a later report shows the node free.
RELEASED = "released"


def _room(hosts: Hosts) -> Floats:
    return hosts.column(IDLE) - hosts.column(RELEASED) - hosts.consumers


class BareMetalKind(Kind):
    noun = "node"
    exclusive = True

    def store(self, table: HostTable, row: int, host: HostState) -> None:
        table.writable(IDLE)[row] = not (host.figures.obstacle or host.consumers)

    def limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        return [Limit(CONSUMERS, 1, _room(hosts))]

    def free_column(self, hosts: Hosts, resource_class: str) -> Floats:
        return _room(hosts).clip(min=0)

    def total(self, host: HostState) -> Mapping[str, float]:
        return {host.offers[0].resource_class: 1}

    def describe(self, item: Item, count: int) -> str:
        if list(item.resources.values()) != [1]:
            parts = ", ".join(f"{amount} {name}" for name, amount in item.resources.items())
            return f"{counted(count, 'node')} with {parts}"
        return counted(count, self.match(item))

    def why_no_room(self, host: Hosts, item: Item) -> str:
        figures: NodeFigures = host.first.figures
        if host.consumers[0]:
            return "is claimed" if host.claims[0] else "is reserved"
        if figures.obstacle:
            return figures.obstacle
        if host.first.consumers:
            return "has an instance"
        return "was just released, and no report has shown it free since"

    def match(self, item: Item) -> str:
        name = next(iter(item.resources))
        if name.startswith("CUSTOM_"):
            name = name.removeprefix("CUSTOM_").lower()
        return f"{name} node"

"""What the engine needs to know about a kind of host."""

import abc
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.engine.arrays import Floats, Rows
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import HostState
from scheduler.model.request import Item


class Limit(NamedTuple):
    """Each consumer takes ``demand`` of a resource, of which each host has ``room`` left."""

    resource: str
    demand: int
    room: Floats


class Kind(abc.ABC):
    """The rules of one kind. An argument ``host`` of type ``Hosts`` is a view of one host."""

    # What messages call a host of this kind, such as "pool".
    noun: str
    # Whether a host takes only one consumer.
    exclusive = False

    @abc.abstractmethod
    def store(self, table: HostTable, row: int, host: HostState) -> None:
        """Write a host's reported figures into the table's columns, for ``limits`` to read."""

    def store_all(self, table: HostTable, rows: Rows, hosts: Sequence[HostState]) -> None:
        """The same for many hosts, whose resource classes are as they were."""
        for row, host in zip(rows.tolist(), hosts, strict=True):
            self.store(table, row, host)

    @abc.abstractmethod
    def limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        """The room that hosts have for an item, after claims."""

    @abc.abstractmethod
    def free_column(self, hosts: Hosts, resource_class: str) -> Floats:
        """What each host that has a resource class has left of it, or infinity if not known."""

    def free(self, host: Hosts) -> dict[str, float]:
        """What one host has left of each resource class."""
        return {name: int(self.free_column(host, name).item()) for name in self.total(host.first)}

    @abc.abstractmethod
    def total(self, host: HostState) -> Mapping[str, float]:
        """What one host has in all of each resource class."""

    @abc.abstractmethod
    def describe(self, item: Item, count: int) -> str:
        """What ``count`` consumers need, in words that follow "needs" in a refusal."""

    @abc.abstractmethod
    def why_no_room(self, host: Hosts, item: Item) -> str:
        """Why one host has no room, in words that follow its name."""

    def match(self, item: Item) -> str:
        """What a refusal calls a host that suits the item, such as "gold node"."""
        return self.noun


def format_room(value: float) -> str:
    """Room as messages show it: never below 0, and with at most two decimals."""
    return f"{max(value, 0):.2f}".rstrip("0").rstrip(".")

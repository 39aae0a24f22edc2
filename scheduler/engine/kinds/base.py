"""What the engine needs to know about a kind of host."""

import abc
from collections.abc import Mapping
from typing import NamedTuple

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import HostState
from scheduler.model.request import Item


class Limit(NamedTuple):
    """Each consumer takes ``demand`` of something, and each host has ``room`` for so much."""

    resource: str
    demand: int
    room: Floats


class Kind(abc.ABC):
    noun: str
    # A host takes one consumer at most.
    exclusive = False

    @abc.abstractmethod
    def store(self, table: HostTable, row: int, host: HostState) -> None:
        """Write a host's reported figures into its row."""

    @abc.abstractmethod
    def limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        """The room that hosts have for an item, after claims."""

    @abc.abstractmethod
    def free(self, host: Hosts) -> dict[str, float]:
        """What one host has left of each class. Infinite if it does not know."""

    @abc.abstractmethod
    def total(self, host: HostState) -> Mapping[str, float]:
        """What one host has of each class."""

    @abc.abstractmethod
    def describe(self, item: Item, count: int) -> str:
        """What ``count`` consumers need, to follow the word "needs"."""

    @abc.abstractmethod
    def lack(self, host: Hosts, item: Item) -> str:
        """Why one host has no room, to follow its name."""

    def match(self, item: Item) -> str:
        """What to call a host that matches an item."""
        return self.noun


def amount(value: float) -> str:
    return f"{max(value, 0):.2f}".rstrip("0").rstrip(".")

"""A request and the hosts that could serve it, copied out of the fleet."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.affinity.domains import DomainSet
from scheduler.engine.arrays import Floats, Rows
from scheduler.model.topology import Group


class Overload(NamedTuple):
    """Picks that a per-host filter would not allow together, in any order."""

    # By host and item index. There are several hosts only if they share capacity.
    counts: Mapping[tuple[str, int], int]


class Demand(NamedTuple):
    """One item. Its arrays have a row for every host of its kind."""

    kind: str
    consumers: tuple[str, ...]
    slots: Floats
    limits: dict[str, tuple[int, Floats]]
    resources: Collection[str]  # the limits that pools which share capacity draw on together
    score: Floats  # 0 to 1 from the weighers, plus whole steps from soft policies


class GroupConstraint(NamedTuple):
    """One group's policy over some of the items."""

    group: Group
    demands: list[int]
    counts: Mapping[str, int]  # members already in each domain
    # By kind, each host's code and each code's cell. None where the domains are hosts.
    domain_sets: dict[str, tuple[Rows, dict[int, DomainSet]]] | None


class HostSet(NamedTuple):
    """The hosts of one kind."""

    names: list[str]
    exclusive: bool
    # Pools with the same number above 0 draw on the same capacity.
    shared: Floats
    overloaded: Rows  # hosts that an overload names


@dataclasses.dataclass(frozen=True)
class Problem:
    demands: list[Demand]
    constraints: list[GroupConstraint]
    host_sets: dict[str, HostSet]
    batch_hints: BatchHints
    seconds: float
    overloads: Sequence[Overload]
    # A plan is at hand, and only one that puts soft-affinity groups in fewer domains is of use.
    compact: bool = False

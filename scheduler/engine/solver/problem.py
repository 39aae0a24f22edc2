"""The solver's input: a request and the hosts that could serve it, copied out of the fleet."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.affinity.domains import DomainSet
from scheduler.engine.arrays import Floats, Rows
from scheduler.engine.parts.sharing import SharedNeed
from scheduler.model.topology import Group


class Overload(NamedTuple):
    """Picks that a per-host filter would not allow together, in any order."""

    # The number of picks, by host name and item index. Only hosts that share capacity appear
    # together.
    counts: Mapping[tuple[str, int], int]


class Demand(NamedTuple):
    """What one item needs. Each array has a row for every host of the item's kind."""

    kind: str
    consumers: tuple[str, ...]
    # How many of the item's consumers each host could take, if it took nothing else.
    slots: Floats
    # By resource, the amount that one consumer takes and the room that each host has.
    limits: dict[str, tuple[int, Floats]]
    # The keys of ``limits`` that are resource classes. Pools that share capacity share only these.
    resources: Collection[str]
    # The weighers give each host from 0 to 1. Soft policies add steps that outweigh the weighers.
    score: Floats
    shared_needs: Sequence[SharedNeed] = ()


class GroupConstraint(NamedTuple):
    """One group's policy over some of the items."""

    group: Group
    # The indexes in ``Problem.demands`` of the items that join the group.
    demands: list[int]
    # The number of members that each domain already has.
    counts: Mapping[str, int]
    # By kind, a code for each host and the domains that each code stands for. This is None if the
    # group's domains are hosts.
    domain_sets: dict[str, tuple[Rows, dict[int, DomainSet]]] | None


class HostSet(NamedTuple):
    """The hosts of one kind."""

    names: list[str]
    # Whether a host takes only one consumer.
    exclusive: bool
    # Pools with the same number above 0 draw on the same capacity.
    shared: Floats
    # The hosts that some ``Overload`` names.
    overloaded: Rows


@dataclasses.dataclass(frozen=True)
class Problem:
    demands: list[Demand]
    constraints: list[GroupConstraint]
    host_sets: dict[str, HostSet]
    batch_hints: BatchHints
    seconds: float
    overloads: Sequence[Overload]
    # If true, the planner has a plan, and wants one with soft-affinity groups in fewer domains.
    compact: bool = False

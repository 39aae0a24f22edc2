"""A request and the hosts that could serve it, copied out of the fleet."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.batch_hints import Ties
from scheduler.engine.affinity.domains import AggregateDomains, Cell
from scheduler.engine.affinity.policies import Affinity, AntiAffinity, GroupPolicy, SoftPolicy
from scheduler.engine.arrays import Floats, Rows
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning.bounds import shared_sets
from scheduler.engine.planning.feasibility import Need, Survey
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
    merit: Floats  # 0 to 1 from the weighers, plus whole steps from soft policies


class Rule(NamedTuple):
    """One group's policy over some of the items."""

    group: Group
    demands: list[int]
    counts: Mapping[str, int]  # members already in each domain
    # By kind, each host's code and each code's cell. None where the domains are hosts.
    cells: dict[str, tuple[Rows, dict[int, Cell]]] | None


class Stock(NamedTuple):
    """The hosts of one kind."""

    names: list[str]
    exclusive: bool
    # Pools with the same number above 0 draw on the same capacity.
    shared: Floats
    overloaded: Rows  # hosts that an overload names


@dataclasses.dataclass(frozen=True)
class Problem:
    demands: list[Demand]
    rules: list[Rule]
    stocks: dict[str, Stock]
    ties: Ties
    seconds: float
    overloads: Sequence[Overload]
    # A plan is at hand, and only one that puts soft-affinity groups in fewer domains is of use.
    compact: bool = False


def copy_problem(
    survey: Survey, ties: Ties, overloads: Sequence[Overload] = (), compact: bool = False
) -> Problem:
    tables = survey.scene.fleet.tables
    demands = [_demand(need) for need in survey.needs()]
    rules = [
        _rule(policy, indexes, {demands[index].kind for index in indexes})
        for policy, indexes in survey.groups()
        if _binds_picks(policy, compact)
    ]
    kinds = {demand.kind for demand in demands}
    stocks = {kind: _stock(tables[kind], overloads) for kind in kinds}
    return Problem(
        demands, rules, stocks, ties, survey.scene.policy.search_seconds, overloads, compact
    )


def _binds_picks(policy: GroupPolicy, compact: bool) -> bool:
    """Whether picks affect each other. Otherwise the slots and merits already say it all."""
    return not policy.members if isinstance(policy, Affinity) else policy.group.apart or compact


def _demand(need: Need) -> Demand:
    shortlist = need.shortlist
    merit = np.zeros(len(shortlist.hosts))
    weighing = shortlist.scores.over(need.slots > 0)
    order = weighing.order()
    if order is not None and order.max() > order.min():
        merit[weighing.rows] = (order - order.min()) / (order.max() - order.min())
    # One step of a soft policy must be worth more than the weights of the whole request.
    for policy in shortlist.policies:
        rank = policy.rank(need.item.kind)
        if rank is not None:
            merit += np.maximum(rank, -10_000) * (len(shortlist.hosts.scene.batch) + 1)
    shortlist.drop_columns()
    item = need.item
    return Demand(item.kind, item.consumers, need.slots.copy(), need.limits, item.resources, merit)


def _rule(policy: GroupPolicy, indexes: list[int], kinds: set[str]) -> Rule:
    cells = None
    if isinstance(policy.domains, AggregateDomains):
        categories = {kind: policy.domains.cells(kind) for kind in kinds}
        cells = {kind: (found.codes, found.values()) for kind, found in categories.items()}
    counts = dict(policy.counts) if isinstance(policy, AntiAffinity | SoftPolicy) else {}
    return Rule(policy.group, indexes, counts, cells)


def _stock(table: HostTable, overloads: Sequence[Overload]) -> Stock:
    names = [host.name for host in table.states]
    named = {host for overload in overloads for host, _ in overload.counts}
    overloaded = np.array([table.rows[host] for host in named if host in table.rows], np.intp)
    return Stock(names, KIND_RULES[table.kind].exclusive, shared_sets(table), overloaded)

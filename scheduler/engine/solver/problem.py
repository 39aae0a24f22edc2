"""A request and the hosts that could serve it, copied out of the fleet."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.arrays import Floats, Rows
from scheduler.engine.domains import AggregateDomains, Cell
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.policies import Affinity, AntiAffinity, GroupPolicy
from scheduler.engine.survey import Need, Survey
from scheduler.engine.table import HostTable
from scheduler.engine.ties import Ties
from scheduler.model.topology import Aggregate, Group


class Overload(NamedTuple):
    """Picks that a per-host filter would not allow on one host together."""

    host: str
    counts: Mapping[int, int]  # by item index


class Demand(NamedTuple):
    """One item. Its arrays have a row for every host of its kind."""

    kind: str
    consumers: tuple[str, ...]
    slots: Floats
    limits: dict[str, tuple[int, Floats]]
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


def copy_problem(survey: Survey, ties: Ties, overloads: Sequence[Overload] = ()) -> Problem:
    tables = survey.scene.fleet.tables
    demands = [_demand(need) for need in survey.needs()]
    rules = [
        _rule(policy, indexes, {demands[index].kind for index in indexes})
        for policy, indexes in survey.groups()
        if _binds_picks(policy)
    ]
    kinds = {demand.kind for demand in demands}
    stocks = {kind: _stock(tables[kind], overloads) for kind in kinds}
    return Problem(demands, rules, stocks, ties, survey.scene.policy.search_seconds, overloads)


def shared_sets(table: HostTable) -> Floats | float:
    numbers: dict[str, int] = {}

    def number(aggregates: tuple[Aggregate, ...]) -> float:
        names = [aggregate.name for aggregate in aggregates if aggregate.shares_capacity]
        return float(numbers.setdefault(names[0], len(numbers) + 1)) if names else 0.0

    return table.membership.numbers("shared", number) if table.kind == "volume" else 0.0


def _binds_picks(policy: GroupPolicy) -> bool:
    """Whether picks affect each other. Otherwise the slots and merits already say it all."""
    return not policy.members if isinstance(policy, Affinity) else policy.group.apart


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
    return Demand(need.item.kind, need.item.consumers, need.slots.copy(), need.limits, merit)


def _rule(policy: GroupPolicy, indexes: list[int], kinds: set[str]) -> Rule:
    cells = None
    if isinstance(policy.domains, AggregateDomains):
        categories = {kind: policy.domains.cells(kind) for kind in kinds}
        cells = {kind: (found.codes, found.values()) for kind, found in categories.items()}
    counts = dict(policy.counts) if isinstance(policy, AntiAffinity) else {}
    return Rule(policy.group, indexes, counts, cells)


def _stock(table: HostTable, overloads: Sequence[Overload]) -> Stock:
    names = [host.name for host in table.states]
    shared = np.zeros(len(names)) + shared_sets(table)
    overloaded = np.array([table.rows[o.host] for o in overloads if o.host in table.rows], np.intp)
    return Stock(names, KIND_RULES[table.kind].exclusive, shared, overloaded)

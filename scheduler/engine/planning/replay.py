"""Checks a proposal against the fleet as it is now, with the filters that judge any pick."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.affinity.policies import Affinity
from scheduler.engine.filters.base import LimitFilter
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.planning.feasibility import Feasibility
from scheduler.engine.planning.plan import Pick, Plan, weighed_hosts
from scheduler.engine.solver.problem import Overload


class Rejection(NamedTuple):
    """With overloads, by a filter that the solver cannot model. Without, the fleet has changed."""

    overloads: list[Overload]


class _Proposed(NamedTuple):
    """One pick of a proposal."""

    item: int  # its index
    consumer: str
    host: str
    row: int


def replay(
    feasibility: Feasibility, batch_hints: BatchHints, hosts: Mapping[str, str]
) -> Plan | Rejection:
    """The plan, if every pick passes in some order. This uses the survey up."""
    plan = _as_first_picks(feasibility, hosts)
    if plan is None or not batch_hints.hold(hosts):
        return Rejection([])
    fleet = feasibility.context.fleet
    picks = [
        _Proposed(index, consumer, hosts[consumer], fleet.tables[item.kind].rows[hosts[consumer]])
        for index, item in enumerate(feasibility.items)
        for consumer in item.consumers
    ]
    picks.sort(key=lambda pick: (_room_seen(feasibility, pick.item, pick.row), pick.item))
    _anchor_new_groups(feasibility, hosts)
    # The picks that bear on each other, by their host or the first of the pools that share.
    related: dict[str, list[_Proposed]] = defaultdict(list)
    refused: dict[str, None] = {}
    previous = None
    for pick in picks:
        candidates = feasibility.need(pick.item).candidates
        if previous and previous is not candidates:
            previous.drop_columns()
        previous = candidates
        key = min([pick.host, *fleet.siblings(pick.host)])
        related[key].append(pick)
        objection = candidates.objection(pick.row)
        if objection and not isinstance(objection, LimitFilter):
            refused[key] = None
        elif objection:
            return Rejection([])
        if not candidates.passing()[pick.row]:
            return Rejection([])
        feasibility.draft.take(pick.consumer, candidates.item, pick.row)
    overloads = [found for key in refused if (found := _overload(feasibility, related[key]))]
    return Rejection(overloads) if overloads else plan


def _overload(feasibility: Feasibility, picks: list[_Proposed]) -> Overload | None:
    """The shortest run of these picks that passes in no order; None if they all pass in one."""
    for pick in picks:
        feasibility.draft.remove(pick.consumer, feasibility.items[pick.item])
    if _pass_in_some_order(feasibility, picks):
        return None
    count = bisect.bisect_left(
        range(len(picks)),
        True,
        key=lambda count: not _pass_in_some_order(feasibility, picks[:count]),
    )
    return Overload(Counter((pick.host, pick.item) for pick in picks[:count]))


def _pass_in_some_order(feasibility: Feasibility, picks: list[_Proposed]) -> bool:
    """Works backwards: the last pick is any that passes beside all the others."""
    draft = feasibility.draft
    alike: dict[tuple[int, int], list[str]] = defaultdict(list)
    for pick in picks:
        draft.take(pick.consumer, feasibility.items[pick.item], pick.row)
        alike[pick.item, pick.row].append(pick.consumer)
    left, before = len(picks), None
    while left and left != before:
        before = left
        for (index, row), consumers in reversed(alike.items()):
            while consumers:
                draft.remove(consumers[-1], feasibility.items[index])
                if feasibility.need(index).candidates.objection(row):
                    draft.take(consumers[-1], feasibility.items[index], row)
                    break
                consumers.pop()
                left -= 1
    for (index, _), consumers in alike.items():
        for consumer in consumers:
            draft.remove(consumer, feasibility.items[index])
    return not left


def _as_first_picks(feasibility: Feasibility, hosts: Mapping[str, str]) -> Plan | None:
    """Each pick with its standing before any other pick; None if one no longer passes even then."""
    plan = {}
    for need in feasibility.needs():
        candidates = need.candidates
        filter_counts, weighing = candidates.filter_counts(), candidates.weigh()
        for consumer in need.item.consumers:
            row = candidates.hosts.table.rows.get(hosts.get(consumer, ""), -1)
            position = int(np.searchsorted(weighing.rows, row))
            if position == len(weighing.rows) or weighing.rows[position] != row:
                return None
            plan[consumer] = Pick(
                hosts[consumer], filter_counts, weighed_hosts(candidates, weighing, [position])
            )
        candidates.drop_columns()
    return plan


def _room_seen(feasibility: Feasibility, index: int, row: int) -> float:
    """Picks go tightest first: thick volumes before thin ones, as the solver assumed."""
    limits = feasibility.need(index).limits
    rooms = [room.item(row) for resource, (_, room) in limits.items() if resource != CONSUMERS]
    return float(min(rooms, default=0))


def _anchor_new_groups(feasibility: Feasibility, hosts: Mapping[str, str]) -> None:
    """A new affinity group's domains are those of its best-connected host, picked first or not."""
    for policy, indexes in feasibility.groups():
        if isinstance(policy, Affinity) and not policy.members:
            chosen = (hosts[c] for index in indexes for c in feasibility.items[index].consumers)
            policy.count([max(chosen, key=lambda host: len(policy.domains.of(host)))])

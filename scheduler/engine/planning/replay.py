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
from scheduler.engine.planning.proposed_parts import with_parts
from scheduler.engine.solver.problem import Overload
from scheduler.model.allocation import Allocation


class Rejection(NamedTuple):
    """With overloads, by a filter that the solver cannot model. Without, the fleet has changed."""

    overloads: list[Overload]


class _Proposed(NamedTuple):
    """One pick of a proposal."""

    item: int  # its index
    consumer: str
    allocation: Allocation
    row: int

    @property
    def host(self) -> str:
        return self.allocation.host


def replay(
    feasibility: Feasibility, batch_hints: BatchHints, hosts: Mapping[str, str]
) -> Plan | Rejection:
    """The plan, if every pick passes in some order. This changes the feasibility's draft."""
    plan = _as_first_picks(feasibility, hosts)
    if plan is None or not batch_hints.hold(hosts):
        return Rejection([])
    fleet = feasibility.context.fleet
    picks = [
        _Proposed(
            index,
            consumer,
            plan[consumer].allocation,
            fleet.tables[item.kind].rows[hosts[consumer]],
        )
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
        feasibility.draft.add(pick.consumer, pick.allocation)
    overloads = [found for key in refused if (found := _overload(feasibility, related[key]))]
    outcome = overloads or with_parts(feasibility, plan)
    return Rejection(outcome) if isinstance(outcome, list) else outcome


def _overload(feasibility: Feasibility, picks: list[_Proposed]) -> Overload | None:
    """The shortest run of these picks that passes in no order; None if they all pass in one."""
    for pick in picks:
        feasibility.draft.remove(pick.consumer)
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
    alike: dict[tuple[int, int], list[_Proposed]] = defaultdict(list)  # by item and row
    for pick in picks:
        draft.add(pick.consumer, pick.allocation)
        alike[pick.item, pick.row].append(pick)
    left, before = len(picks), None
    while left and left != before:
        before = left
        for remaining in reversed(alike.values()):
            while remaining:
                last = remaining[-1]
                draft.remove(last.consumer)
                if feasibility.need(last.item).candidates.objection(last.row):
                    draft.add(last.consumer, last.allocation)
                    break
                remaining.pop()
                left -= 1
    for remaining in alike.values():
        for pick in remaining:
            draft.remove(pick.consumer)
    return not left


def _as_first_picks(feasibility: Feasibility, hosts: Mapping[str, str]) -> Plan | None:
    """Each pick with its weight before any other pick; None if one no longer passes even then."""
    plan = {}
    for need in feasibility.needs():
        candidates = need.candidates
        filter_counts, ranking = candidates.filter_counts(), candidates.rank()
        for consumer in need.item.consumers:
            row = candidates.hosts.table.rows.get(hosts.get(consumer, ""), -1)
            position = int(np.searchsorted(ranking.rows, row))
            if position == len(ranking.rows) or ranking.rows[position] != row:
                return None
            plan[consumer] = Pick(
                candidates.allocation(row),
                filter_counts,
                weighed_hosts(candidates, ranking, [position]),
            )
        candidates.drop_columns()
    return plan


def _room_seen(feasibility: Feasibility, index: int, row: int) -> float:
    """The solver assumes that the pick which sees least room goes first: thick before thin."""
    limits = feasibility.need(index).limits
    rooms = [room.item(row) for resource, (_, room) in limits.items() if resource != CONSUMERS]
    return float(min(rooms, default=0))


def _anchor_new_groups(feasibility: Feasibility, hosts: Mapping[str, str]) -> None:
    """A new affinity group's domains are those of its best-connected host, picked first or not."""
    for policy, indexes in feasibility.groups():
        if isinstance(policy, Affinity) and not policy.members:
            chosen = (hosts[c] for index in indexes for c in feasibility.items[index].consumers)
            policy.count([max(chosen, key=lambda host: len(policy.domains.of(host)))])

"""Checks a proposal against the fleet as it is now, with the filters that judge any pick."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.batch_hints import Ties
from scheduler.engine.affinity.policies import Affinity
from scheduler.engine.filters.base import LimitFilter
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.planning.feasibility import Survey
from scheduler.engine.planning.plan import Pick, Plan, standings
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


def replay(survey: Survey, ties: Ties, hosts: Mapping[str, str]) -> Plan | Rejection:
    """The plan, if every pick passes in some order. This uses the survey up."""
    plan = _as_first_picks(survey, hosts)
    if plan is None or not ties.hold(hosts):
        return Rejection([])
    fleet = survey.scene.fleet
    picks = [
        _Proposed(index, consumer, hosts[consumer], fleet.tables[item.kind].rows[hosts[consumer]])
        for index, item in enumerate(survey.items)
        for consumer in item.consumers
    ]
    picks.sort(key=lambda pick: (_room_seen(survey, pick.item, pick.row), pick.item))
    _anchor_new_groups(survey, hosts)
    # The picks that bear on each other, by their host or the first of the pools that share.
    related: dict[str, list[_Proposed]] = defaultdict(list)
    refused: dict[str, None] = {}
    previous = None
    for pick in picks:
        shortlist = survey.need(pick.item).shortlist
        if previous and previous is not shortlist:
            previous.drop_columns()
        previous = shortlist
        key = min([pick.host, *fleet.siblings(pick.host)])
        related[key].append(pick)
        objection = shortlist.objection(pick.row)
        if objection and not isinstance(objection, LimitFilter):
            refused[key] = None
        elif objection:
            return Rejection([])
        if not shortlist.passing()[pick.row]:
            return Rejection([])
        survey.draft.take(pick.consumer, shortlist.item, pick.row)
    overloads = [found for key in refused if (found := _overload(survey, related[key]))]
    return Rejection(overloads) if overloads else plan


def _overload(survey: Survey, picks: list[_Proposed]) -> Overload | None:
    """The shortest run of these picks that passes in no order; None if they all pass in one."""
    for pick in picks:
        survey.draft.remove(pick.consumer, survey.items[pick.item])
    if _pass_in_some_order(survey, picks):
        return None
    count = bisect.bisect_left(
        range(len(picks)), True, key=lambda count: not _pass_in_some_order(survey, picks[:count])
    )
    return Overload(Counter((pick.host, pick.item) for pick in picks[:count]))


def _pass_in_some_order(survey: Survey, picks: list[_Proposed]) -> bool:
    """Works backwards: the last pick is any that passes beside all the others."""
    draft = survey.draft
    alike: dict[tuple[int, int], list[str]] = defaultdict(list)
    for pick in picks:
        draft.take(pick.consumer, survey.items[pick.item], pick.row)
        alike[pick.item, pick.row].append(pick.consumer)
    left, before = len(picks), None
    while left and left != before:
        before = left
        for (index, row), consumers in reversed(alike.items()):
            while consumers:
                draft.remove(consumers[-1], survey.items[index])
                if survey.need(index).shortlist.objection(row):
                    draft.take(consumers[-1], survey.items[index], row)
                    break
                consumers.pop()
                left -= 1
    for (index, _), consumers in alike.items():
        for consumer in consumers:
            draft.remove(consumer, survey.items[index])
    return not left


def _as_first_picks(survey: Survey, hosts: Mapping[str, str]) -> Plan | None:
    """Each pick with its standing before any other pick; None if one no longer passes even then."""
    plan = {}
    for need in survey.needs():
        shortlist = need.shortlist
        tally, weighing = shortlist.tally(), shortlist.weigh()
        for consumer in need.item.consumers:
            row = shortlist.hosts.table.rows.get(hosts.get(consumer, ""), -1)
            position = int(np.searchsorted(weighing.rows, row))
            if position == len(weighing.rows) or weighing.rows[position] != row:
                return None
            plan[consumer] = Pick(
                hosts[consumer], tally, standings(shortlist, weighing, [position])
            )
        shortlist.drop_columns()
    return plan


def _room_seen(survey: Survey, index: int, row: int) -> float:
    """Picks go tightest first: thick volumes before thin ones, as the solver assumed."""
    limits = survey.need(index).limits
    rooms = [room.item(row) for resource, (_, room) in limits.items() if resource != CONSUMERS]
    return float(min(rooms, default=0))


def _anchor_new_groups(survey: Survey, hosts: Mapping[str, str]) -> None:
    """A new affinity group's domains are those of its best-connected host, picked first or not."""
    for policy, indexes in survey.groups():
        if isinstance(policy, Affinity) and not policy.members:
            chosen = (hosts[c] for index in indexes for c in survey.items[index].consumers)
            policy.count([max(chosen, key=lambda host: len(policy.domains.of(host)))])

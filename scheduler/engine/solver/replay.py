"""Checks a proposal against the fleet as it is now, with the filters that judge any pick."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scheduler.engine.filters.base import LimitFilter
from scheduler.engine.plan import Pick, Plan, standings
from scheduler.engine.policies import Affinity
from scheduler.engine.solver.problem import Overload
from scheduler.engine.survey import Survey
from scheduler.engine.table import CONSUMERS
from scheduler.engine.ties import Ties


class Rejection(NamedTuple):
    """With overloads, by a filter that the solver cannot model. Without, the fleet has changed."""

    overloads: list[Overload]


def replay(survey: Survey, ties: Ties, hosts: Mapping[str, str]) -> Plan | Rejection:
    """The plan, if every pick passes. This uses the survey up."""
    plan = _as_first_picks(survey, hosts)
    if plan is None or not ties.hold(hosts):
        return Rejection([])
    picks = [
        (_room_seen(survey, index, row), index, consumer, row)
        for index, item in enumerate(survey.items)
        for consumer in item.consumers
        for row in [survey.scene.fleet.tables[item.kind].rows[hosts[consumer]]]
    ]
    _anchor_new_groups(survey, hosts)
    taken: dict[str, Counter[int]] = defaultdict(Counter)
    overloads: dict[str, Overload] = {}
    previous = None
    for _, index, consumer, row in sorted(picks, key=lambda pick: pick[:2]):
        shortlist, host = survey.need(index).shortlist, hosts[consumer]
        if previous and previous is not shortlist:
            previous.drop_columns()
        previous = shortlist
        taken[host][index] += 1
        objection = shortlist.objection(row)
        if objection and not isinstance(objection, LimitFilter):
            overloads.setdefault(host, Overload(host, dict(taken[host])))
        elif objection or not shortlist.passing()[row]:
            return Rejection([])
        survey.draft.take(consumer, shortlist.item, row)
    return Rejection(list(overloads.values())) if overloads else plan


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

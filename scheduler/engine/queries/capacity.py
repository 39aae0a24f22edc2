"""How many copies of a request fit at once, in the whole fleet and in each zone or rack."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from scheduler.engine.affinity.batch_hints import NO_HINTS, BatchHints
from scheduler.engine.affinity.domains import AggregateDomains
from scheduler.engine.arrays import Rows, only
from scheduler.engine.context import Context
from scheduler.engine.filters.zone import zones
from scheduler.engine.planning import bounds, greedy
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.feasibility import Feasibility, Need
from scheduler.engine.planning.shared_room import is_countable
from scheduler.engine.planning.solver_input import copy_problem
from scheduler.engine.solver.model import most_copies
from scheduler.engine.solver.problem import Problem
from scheduler.model.errors import InvalidRequest
from scheduler.model.request import Item

# The number of copies, or None for no limit, and whether one more is sure not to fit.
Count = tuple[int | None, bool]
# Parts of the fleet by name, each as its rows of every kind. None is the whole fleet.
Parts = dict[str | None, dict[str, Rows] | None]

MOST_SEARCHED = 1_000_000
# Where only placing copies one by one can count them, about this many consumers are tried.
MOST_TRIED = 2000


def parts_of(context: Context, kinds: set[str], by: str | None) -> Parts:
    parts: Parts = {None: None}
    if by == "zone":
        found = {kind: zones(context.fleet.tables[kind]) for kind in kinds}
        codes = {kind: {z: c for c, z in found[kind].values().items() if z} for kind in kinds}
        for zone in sorted({zone for by_zone in codes.values() for zone in by_zone}):
            parts[zone] = {
                k: np.flatnonzero(found[k].codes == codes[k].get(zone, -1)) for k in kinds
            }
    elif by is not None:
        domains = AggregateDomains(context.fleet, by)
        for name in sorted(a.name for a in context.fleet.aggregates.values() if a.level == by):
            parts[name] = {kind: domains.rows(kind, name) for kind in kinds}
    return parts


def needs_trying(feasibility: Feasibility) -> bool:
    """Whether some filter cannot be counted with, so that copies must be placed one by one."""
    if not all(need.candidates.countable for need in feasibility.needs()):
        return True
    # Room in parts is counted for each item alone, and without regard to some sharing providers.
    with_parts = [need.item for need in feasibility.needs() if need.candidates.parts]
    return len(with_parts) > 1 or not all(is_countable(feasibility.base, i) for i in with_parts)


def measure(base: Draft, items: Sequence[Item], parts: Parts) -> Callable[[], list[Count]]:
    """Copy what is needed. The function returned does the slow part, and reads only the copy."""
    base = base.fork(dataclasses.replace(base.context, counting=True))
    feasibility, batch_hints = (
        Feasibility(base, items),
        BatchHints(base.context.batch, items, base.hosts_of),
    )
    if batch_hints:
        raise InvalidRequest("request.items[].hints cannot name the request's own consumers here")
    if not feasibility.affordable:
        raise InvalidRequest("request.items is too long to count against this many hosts")
    if needs_trying(feasibility):
        tried = [_by_trying(base, items, part, MOST_TRIED // len(parts)) for part in parts.values()]
        return lambda: tried
    problem = copy_problem(feasibility, batch_hints)
    hard = [constraint for constraint in problem.constraints if not constraint.group.soft]
    problem = dataclasses.replace(problem, constraints=hard)
    simple = len(items) == 1 and not hard and bounds.independent(feasibility.need(0))
    sure = not any(_in_doubt(need) for need in feasibility.needs())

    def finish() -> list[Count]:
        counts = (
            _count(_within(problem, part, problem.seconds / len(parts) if part else None), simple)
            for part in parts.values()
        )
        return [(count, exact and sure) for count, exact in counts]

    return finish


def _in_doubt(need: Need) -> bool:
    return need.candidates.parts is not None and need.candidates.parts.in_doubt


def _within(problem: Problem, part: dict[str, Rows] | None, seconds: float | None) -> Problem:
    if part is None or seconds is None:
        return problem
    demands = [
        demand._replace(slots=np.where(only(len(demand.slots), part[demand.kind]), demand.slots, 0))
        for demand in problem.demands
    ]
    return dataclasses.replace(problem, demands=demands, seconds=max(seconds, 0.05))


def _count(problem: Problem, simple: bool) -> Count:
    bound = min(demand.slots.sum() / len(demand.consumers) for demand in problem.demands)
    if simple or bound < 1:
        return None if bound == math.inf else int(bound), True
    count, proven = most_copies(problem, int(min(bound, MOST_SEARCHED)))
    return count, proven and count < MOST_SEARCHED


def _by_trying(
    base: Draft, items: Sequence[Item], part: dict[str, Rows] | None, most: int
) -> Count:
    """Per-host filters answer only for the next pick, so place copies until one does not fit."""
    copies = max(most, 50) // sum(len(item.consumers) for item in items) + 1
    if len(items) == 1:
        count = copies * len(items[0].consumers)
        repeated = [items[0]._replace(consumers=tuple(f"\0{n}" for n in range(count)))]
    else:
        repeated = [
            item._replace(consumers=tuple(f"\0{copy} {c}" for c in item.consumers))
            for copy in range(min(copies, 50))
            for item in items
        ]
    tables = base.context.fleet.tables
    within = {kind: only(len(tables[kind]), rows) for kind, rows in (part or {}).items()}
    batch = {consumer for item in repeated for consumer in item.consumers}
    start = base.fork(dataclasses.replace(base.context, batch=batch, within=within or None))
    placed = len(greedy.fill(start.fork(), repeated, NO_HINTS))
    each = sum(len(item.consumers) for item in items)
    if placed == len(batch) or len(items) > 1 or items[0].groups:
        return placed // each, False
    # On pools that share capacity, another order of picks may fit more.
    need = Feasibility(start, repeated).need(0)
    if not is_countable(start, items[0]):
        return placed // each, False
    most_room = bounds.room_for(need.candidates, need.candidates.open)
    if bounds.independent(need) and not need.candidates.parts:
        return placed // each, True
    return placed // each, most_room < (placed // each + 1) * each and not _in_doubt(need)

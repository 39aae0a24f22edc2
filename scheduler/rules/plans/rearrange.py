"""Consolidates the hosts of one kind, or balances them."""

from collections import Counter

import numpy as np

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.queries.fullness import Fullness
from scheduler.rules.plans.direct import (
    Unit,
    best_host,
    destinations_but,
    direct_step,
    likeness,
    units_of,
)
from scheduler.rules.plans.layout import Layout, Step

# Fullness that differs by less than this is the same but for rounding.
_ROUNDING = 1e-9
# The estimated microseconds that measuring fullness takes: at all, and for each host.
_MEASURING = 100
_MEASURING_HOST = 0.02


def consolidate(start: Layout, kind: str) -> Layout:
    """Empty as many hosts as can be found.

    Where moves are scarce, the hosts with the fewest claims should go first. Where room is scarce,
    the smallest should. Both orders are tried.
    """
    table, fullness = start.fleet.tables[kind], Fullness(start.fleet.tables[kind])
    size = sum((t / max(t.max(), 1) for t in fullness.totals.values()), np.zeros(len(table)))
    used = fullness.of(start.draft) * size
    counts = {name: len(start.claimed[name]) for name in table.rows if name in start.claimed}
    hosts = [name for name in counts if all(map(start.may_move, start.claimed[name]))]
    awaited = {claim.moving_to for claim in start.state.claims.values()}
    # A host with a reservation's slot would not be empty, even once its claims had gone.
    hosts = [name for name in hosts if name not in awaited and not start.fleet.slots.on(name)]
    rows = table.rows
    by_claims = sorted(hosts, key=lambda h: (counts[h], used[rows[h]], size[rows[h]], h))
    by_size = sorted(hosts, key=lambda h: (size[rows[h]], counts[h], used[rows[h]], h))
    in_use = ~start.all_but(kind, counts)
    spare = float((size - used)[in_use].sum())

    plans = []
    for order in [by_claims] if by_claims == by_size else [by_claims, by_size]:
        # These hosts are likely to be emptied, so they take claims only where no other can.
        likely, room, moves = [], spare + _ROUNDING, 0
        for host in order:
            room, moves = room - size[rows[host]], moves + counts[host]
            if room < 0 or moves > start.max_moves:
                break
            likely.append(host)
        plans.append(_empty_in_turn(start, kind, order, in_use, start.all_but(kind, likely)))
    return max(plans, key=lambda layout: (empty_hosts(layout, kind), -layout.moves))


def _empty_in_turn(
    layout: Layout, kind: str, order: list[str], in_use: Mask, preferred: Mask
) -> Layout:
    in_use, anywhere = in_use.copy(), destinations_but(layout, ())
    rows = layout.fleet.tables[kind].rows
    receivers: set[str] = set()
    for host in order:
        consumers = layout.unmoved_on(host)
        if layout.budget.exhausted:
            break
        if host in receivers or not layout.has_moves_for(len(consumers)):
            continue
        in_use[rows[host]] = False
        choices = [{**anywhere, kind: mask} for mask in (in_use & preferred, in_use)]
        trial = layout.fork()
        for unit in units_of(trial, set(consumers)):
            if unit[0] in trial.moved:
                continue
            step = direct_step(trial, unit, choices[0]) or direct_step(trial, unit, choices[1])
            if step is None:
                in_use[rows[host]] = True
                break
            trial.take(step)
        else:
            receivers.update(h for step in trial.steps[len(layout.steps) :] for h in step.values())
            layout = trial
    return layout


def empty_hosts(layout: Layout, kind: str) -> int:
    """How many hosts of a kind have no claim and no slot of a reservation."""
    return int(np.count_nonzero(layout.draft.hosts(kind).consumers <= 0))


def balance(start: Layout, kind: str) -> Layout:
    """Relieve the fullest host, again and again, by a step that leaves every host less full."""
    layout, fullness = start.fork(), Fullness(start.fleet.tables[kind])
    may_give = ~layout.all_but(kind, layout.claimed)
    # A host that has been relieved takes nothing, so no move waits for the room that another frees.
    may_take = np.ones(len(may_give), bool)
    while may_give.any() and layout.has_moves_for(1) and not layout.budget.exhausted:
        now = fullness.of(layout.draft)
        row = int(np.where(may_give, now, -np.inf).argmax())
        could_take, may_take[row] = may_take[row], False
        step = _best_relief(layout, kind, row, fullness, now, may_take)
        if step is None:
            may_give[row], may_take[row] = False, could_take
        else:
            layout.take(step)
    return layout


def _best_relief(
    layout: Layout, kind: str, row: int, fullness: Fullness, now: Floats, may_take: Mask
) -> Step | None:
    """The step after which the fullest of the hosts that it concerns is least full."""
    rows = layout.fleet.tables[kind].rows
    consumers = {c for c in layout.unmoved_on(layout.name_of(kind, row)) if layout.may_move(c)}
    alone = [(consumer,) for consumer in sorted(consumers)]
    tied = [unit for unit in units_of(layout, consumers) if len(unit) > 1]
    best, lowest = None, now[row] - _ROUNDING
    for unit in {likeness(layout, unit): unit for unit in [*alone, *tied]}.values():
        step = _toward_emptier(layout, unit, fullness, lowest, may_take)
        if step is None or step.keys() & layout.moved.keys():
            continue
        trial = layout.fork()
        trial.take(step)
        concerned = [row, *(rows[host] for host in step.values() if host in rows)]
        highest = fullness.of(trial.draft)[concerned].max()
        if highest < lowest:
            best, lowest = step, highest - _ROUNDING
    return best


def _toward_emptier(
    layout: Layout, unit: Unit, fullness: Fullness, below: float, may_take: Mask
) -> Step | None:
    item, amounts = layout.item(unit[0]), Counter[str]()
    for consumer in unit:
        amounts.update(layout.item(consumer).resources)
    after = fullness.of(layout.draft, amounts)
    within = may_take & (after < below)
    layout.budget.spend(_MEASURING + len(after) * _MEASURING_HOST)
    if not within.any():
        return None
    if len(unit) == 1:
        row = best_host(layout.candidates(item), within, after)
        if row is not None:
            return {unit[0]: layout.name_of(item.kind, row)}
    return direct_step(layout, unit, {**destinations_but(layout, ()), item.kind: within})

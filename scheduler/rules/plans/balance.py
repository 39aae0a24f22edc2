"""Evens out the hosts of one kind, by relieving the fullest again and again."""

from collections import Counter

import numpy as np

from scheduler.engine.arrays import Mask, only
from scheduler.engine.queries.fullness import ROUNDING, Fullness
from scheduler.rules.plans.direct import (
    Unit,
    best_host,
    destinations_but,
    direct_step,
    likeness,
    units_of,
)
from scheduler.rules.plans.layout import Layout, Step

# The estimated microseconds that measuring fullness takes: at all, and for each host.
_MEASURING = 100
_MEASURING_HOST = 0.02
# The most hosts that give up a claim on trial, so as to take a larger one from the fullest.
_HOSTS_TRIED = 8


def balance(start: Layout, kind: str) -> Layout:
    """Each change leaves every host that it concerns less full than the one that it relieves."""
    layout, fullness = start.fork(), Fullness(start.fleet.tables[kind])
    may_give = ~layout.all_but(kind, layout.claimed)
    while may_give.any() and layout.has_moves_for(1) and not layout.budget.exhausted:
        now = fullness.of(layout.draft)
        row = int(np.where(may_give, now, -np.inf).argmax())
        others = ~only(len(now), [row])
        if step := _best_relief(layout, kind, row, fullness, now[row], others):
            layout.take(step)
        elif now[row] == now.max() and (after := _in_two_steps(layout, kind, row, fullness)):
            layout = after
        else:
            may_give[row] = False
    return layout


def _in_two_steps(layout: Layout, kind: str, row: int, fullness: Fullness) -> Layout | None:
    """Relieve a host after another has made way, by giving a claim to a third or to that host."""
    now = fullness.of(layout.draft)
    below, relieved = now[row] - ROUNDING, only(len(now), [row])
    for other in np.argsort(now, kind="stable")[:_HOSTS_TRIED].tolist():
        taker = only(len(now), [other])
        for unit in _units_on(layout, kind, other) if now[other] < below else ():
            for within, limit in (~taker & ~relieved, below), (relieved, np.inf):
                first = _toward_emptier(layout, unit, fullness, limit, within)
                if first is None or not layout.has_moves_for(len(first) + 1):
                    continue
                trial = layout.fork()
                trial.take(first)
                if second := _best_relief(trial, kind, row, fullness, now[row], taker):
                    trial.take(second)
                    after = fullness.of(trial.draft)
                    if (after[after > now] < below).all():
                        return trial
    return None


def _units_on(layout: Layout, kind: str, row: int) -> list[Unit]:
    """A host's claims that may move, alone and with those tied to them. Of alike ones, one."""
    consumers = {c for c in layout.unmoved_on(layout.name_of(kind, row)) if layout.may_move(c)}
    alone = [(consumer,) for consumer in sorted(consumers)]
    tied = [unit for unit in units_of(layout, consumers) if len(unit) > 1]
    return list({likeness(layout, unit): unit for unit in [*alone, *tied]}.values())


def _best_relief(
    layout: Layout, kind: str, row: int, fullness: Fullness, level: float, may_take: Mask
) -> Step | None:
    """The step after which the fullest of the hosts that it concerns is least full.

    None is given unless they would all be less full than ``level``.
    """
    rows = layout.fleet.tables[kind].rows
    best, lowest = None, level - ROUNDING
    for unit in _units_on(layout, kind, row):
        step = _toward_emptier(layout, unit, fullness, lowest, may_take)
        if step is None:
            continue
        trial = layout.fork()
        trial.take(step)
        concerned = [row, *(rows[host] for host in step.values() if host in rows)]
        highest = fullness.of(trial.draft)[concerned].max()
        if highest < lowest:
            best, lowest = step, highest - ROUNDING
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
    if not within.any() or layout.budget.exhausted:
        return None
    if len(unit) == 1:
        row = best_host(layout.candidates(item), within, after)
        if row is not None:
            return {unit[0]: layout.name_of(item.kind, row)}
    step = direct_step(layout, unit, {**destinations_but(layout, ()), item.kind: within})
    return None if step is None or step.keys() & layout.moved.keys() else step

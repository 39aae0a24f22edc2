"""Empties as many hosts of one kind as it can.

1. Hosts are emptied one at a time, into those that are in use. Where moves are scarce, the hosts
   with the fewest claims should go first. Where room is scarce, the smallest should. Both orders
   are tried, and the second also with large empty hosts brought into use.
2. On a small fleet, sets of one host more than that are drained on trial, while some set can be.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from scheduler.engine.arrays import Mask
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.queries.fullness import ROUNDING, Fullness
from scheduler.model import limits
from scheduler.model.request import Item
from scheduler.rules.plans.direct import destinations_but, direct_step, units_of
from scheduler.rules.plans.drain import Drain
from scheduler.rules.plans.layout import Budget, Layout

# For each size of set: how many are looked at in each order, and how many are drained on trial.
_SETS_SEEN = 500
_SETS_TRIED = 20


class Consolidation:
    def __init__(self, start: Layout, kind: str) -> None:
        self._start, self._kind = start, kind
        table, fullness = start.fleet.tables[kind], Fullness(start.fleet.tables[kind])
        self._rows, self._classes = table.rows, list(fullness.totals)
        shares = (total / max(total.max(), 1) for total in fullness.totals.values())
        self._size = size = sum(shares, np.zeros(len(table)))
        self._used = used = fullness.of(start.draft) * size
        self._in_use = start.draft.hosts(kind).consumers > 0
        awaited = {claim.moving_to for claim in start.state.claims.values()}
        # By host that could end up empty, its number of claims. A reservation's slot would stay.
        self._claims = claims = {
            name: len(start.claimed.get(name, ()))
            for name in table.rows
            if name not in awaited
            and not start.fleet.slots.on(name)
            and all(map(start.may_move, start.claimed.get(name, ())))
        }
        rows = table.rows
        self._by_claims = sorted(claims, key=lambda h: (claims[h], used[rows[h]], size[rows[h]], h))
        self._by_size = sorted(claims, key=lambda h: (size[rows[h]], claims[h], used[rows[h]], h))

    def plan(self) -> Layout:
        plans = [self._empty_in_turn(self._by_claims, self._in_use)]
        if self._by_size != self._by_claims:
            plans.append(self._empty_in_turn(self._by_size, self._in_use))
        if (large := self._largest_hosts() & ~self._in_use).any():
            plans.append(self._empty_in_turn(self._by_size, self._in_use | large))
        best = max([self._start, *plans], key=lambda p: (p.empty_hosts(self._kind), -p.moves))
        return self._improve(best) if len(self._rows) <= limits.PLAN_EXACT_FLEET else best

    def _largest_hosts(self) -> Mask:
        """The fewest hosts in service that are together as large as all that is in use."""
        fleet, now = self._start.fleet, self._start.draft.context.now
        largest, left = np.zeros(len(self._rows), bool), self._used[self._in_use].sum()
        for row in np.lexsort((~self._in_use, -self._size)).tolist():
            host = fleet.tables[self._kind].states[row]
            if left > ROUNDING and host.enabled and fleet.is_up(host.name, now):
                largest[row], left = True, left - self._size[row]
        return largest

    def _empty_in_turn(self, order: Sequence[str], takers: Mask) -> Layout:
        layout, kind, rows = self._start, self._kind, self._rows
        order = [host for host in order if self._claims[host]]
        # The hosts that are likely to be emptied take claims only where no other can.
        preferred = layout.all_but(kind, self._likely_emptied(order, takers))
        takers, anywhere = takers.copy(), destinations_but(layout, ())
        receivers: set[str] = set()
        for host in order:
            consumers = layout.unmoved_on(host)
            if layout.budget.exhausted:
                break
            if host in receivers or not layout.has_moves_for(len(consumers)):
                continue
            takers[rows[host]] = False
            choices = [{**anywhere, kind: mask} for mask in (takers & preferred, takers)]
            trial = layout.fork()
            for unit in units_of(trial, set(consumers)):
                if unit[0] in trial.moved:
                    continue
                step = direct_step(trial, unit, choices[0]) or direct_step(trial, unit, choices[1])
                if step is None:
                    takers[rows[host]] = True
                    break
                trial.take(step)
            else:
                receivers.update(h for s in trial.steps[len(layout.steps) :] for h in s.values())
                layout = trial
        return layout

    def _likely_emptied(self, order: Sequence[str], takers: Mask) -> Iterator[str]:
        room, moves = float((self._size - self._used)[takers].sum()) + ROUNDING, 0
        for host in order:
            room, moves = room - self._size[self._rows[host]], moves + self._claims[host]
            if room < 0 or moves > self._start.max_moves:
                return
            yield host

    def _improve(self, best: Layout) -> Layout:
        start = self._start.fork()
        start.budget = Budget(limits.PLAN_IMPROVING_SECONDS * 1e6, solver_runs=0)
        while True:
            goal = best.empty_hosts(self._kind) + 1
            for hosts in itertools.islice(self._sets_with_room_elsewhere(goal), _SETS_TRIED):
                if start.budget.exhausted:
                    return best
                drained = Drain(start, hosts).plan(exhaustive=False)
                if drained.empty_hosts(self._kind) >= goal:
                    best = drained
                    break
            else:
                return best

    def _sets_with_room_elsewhere(self, count: int) -> Iterator[frozenset[str]]:
        """Sets of so many hosts, whose claims would fit on the others if amounts could be split."""
        start, kind = self._start, self._kind
        everything = Item(kind, dict.fromkeys(self._classes, 1))
        limits_now = KIND_RULES[kind].limits(start.draft.hosts(kind), everything)
        rooms = {name: np.maximum(room, 0) for name, _, room in limits_now}
        in_orders = (itertools.combinations(o, count) for o in (self._by_claims, self._by_size))
        pairs = itertools.islice(zip(*in_orders, strict=True), _SETS_SEEN)
        for hosts in dict.fromkeys(frozenset(each) for pair in pairs for each in pair):
            leaving = [start.state.claims[c] for host in hosts for c in start.claimed.get(host, ())]
            others = start.all_but(kind, hosts)
            if start.has_moves_for(len(leaving)) and all(
                sum(claim.item.resources.get(name, 0) for claim in leaving) <= room[others].sum()
                for name, room in rooms.items()
            ):
                yield hosts

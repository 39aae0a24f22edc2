"""A problem as an integer program: one variable for how many of a unit go to a lot."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.domains import Cell
from scheduler.engine.planning.bounds import cells_within
from scheduler.engine.solver.host_classes import Lot, form_lots, split_units
from scheduler.engine.solver.problem import Problem, Rule
from scheduler.engine.solver.program import Program

# Soft anti-affinity tells apart this many members in one domain; more than that all cost the same.
_CROWDING_STEPS = 32


class Proposal(NamedTuple):
    hosts: dict[str, str] | None  # by consumer
    # Without hosts: that no plan exists, rather than that the search gave up.
    proven: bool


class _Choice(NamedTuple):
    variable: int
    unit: int
    lot: Lot
    most: float


def propose(problem: Problem) -> Proposal:
    model = _Model(problem, copies=None)
    solve = model.program.improve if problem.compact else model.program.satisfy
    values, proven = solve(problem.seconds)
    return Proposal(None if values is None else model.hosts(values), proven and model.whole)


def most_copies(problem: Problem, bound: int) -> tuple[int, bool]:
    """How many copies of the request fit at once, up to a bound, and whether that is proven."""
    model = _Model(problem, copies=bound)
    values, proven = model.program.maximise(problem.seconds)
    return 0 if values is None else values[model.copies], proven and model.whole


class _Model:
    def __init__(self, problem: Problem, copies: int | None) -> None:
        """Place the request once and as well as can be; or with ``copies``, as often as can be."""
        self.program = Program()
        self._problem = problem
        self._counting = copies is not None
        self._bound = copies or 1
        self._units = split_units(problem)
        lots, self.whole = form_lots(problem, self._units, self._bound)
        self._by_lot = [[self._choice(unit, lot) for unit in lot.units] for lot in lots]
        self._by_unit: list[list[_Choice]] = [[] for _ in self._units]
        for choices in self._by_lot:
            for choice in choices:
                self._by_unit[choice.unit].append(choice)

        self.copies = self.program.variable(self._bound, gain=self._counting)
        self.program.require([(self.copies, 1)], least=not self._counting)
        for unit, choices in zip(self._units, self._by_unit, strict=True):
            self.program.require([*_ones(choices), (self.copies, -len(unit.consumers))], 0, 0)
        self._keep_within_room()
        for rule in problem.rules:
            if rule.group.apart:
                self._keep_apart(rule)
            elif rule.group.soft:
                self._charge_for_domains(rule)
            else:
                self._keep_together(rule)
        self._keep_ties()
        self._avoid_overloads()

    def hosts(self, values: list[int]) -> dict[str, str]:
        waiting = [list(reversed(unit.consumers)) for unit in self._units]
        placed: dict[str, str] = {}
        for choices in self._by_lot:
            lot = choices[0].lot
            takers = [waiting[c.unit].pop() for c in choices for _ in range(values[c.variable])]
            if takers:
                names = self._problem.stocks[lot.kind].names
                rows = _seat(lot, len(takers))
                placed.update(zip(takers, (names[row] for row in rows), strict=True))
        return placed

    def _choice(self, unit: int, lot: Lot) -> _Choice:
        demand = self._problem.demands[self._units[unit].demand]
        room = demand.slots[lot.rows[0]] if lot.seats is None else lot.seats.sum()
        most = min(float(room), self._bound * len(self._units[unit].consumers))
        gain = 0.0 if self._counting else demand.merit.item(lot.rows[0])
        return _Choice(self.program.variable(most, gain), unit, lot, most)

    def _keep_within_room(self) -> None:
        # By what is drawn on: each choice with what one consumer takes, and the room that it sees.
        draws: dict[Hashable, list[tuple[_Choice, int, float]]] = defaultdict(list)
        for choices in self._by_lot:
            lot = choices[0].lot
            if lot.seats is not None:
                self.program.require(_ones(choices), most=lot.seats.sum())
                continue
            row = lot.rows.item(0)
            shared = self._problem.stocks[lot.kind].shared.item(row)
            for choice in choices:
                demand = self._problem.demands[self._units[choice.unit].demand]
                for resource, (amount, room) in demand.limits.items():
                    source = shared if shared and resource in demand.resources else lot
                    draws[source, resource].append((choice, amount, room.item(row)))
        # Thick and thin volumes, or pools that share an array, see different room in one thing.
        # Taken tightest first, each pick needs only those before it to have left it enough.
        for drawn in draws.values():
            for most in {seen for _, _, seen in drawn} - {math.inf}:
                terms = [(choice.variable, amount) for choice, amount, r in drawn if r <= most]
                self.program.require(terms, most=most)

    def _by_cell(self, rule: Rule) -> dict[Cell, list[_Choice]]:
        found = defaultdict(list)
        demands = set(rule.demands)
        for unit, choices in zip(self._units, self._by_unit, strict=True):
            for choice in choices if unit.demand in demands else ():
                lot = choice.lot
                if rule.cells:
                    codes, cells = rule.cells[lot.kind]
                    found[cells[codes.item(lot.rows[0])]].append(choice)
                elif lot.seats is None:  # the other lots give each consumer a host of its own
                    found[(self._host(lot),)].append(choice)
        return found

    def _keep_apart(self, rule: Rule) -> None:
        by_domain: dict[str, list[_Choice]] = defaultdict(list)
        for cell, choices in self._by_cell(rule).items():
            for domain in cell:
                by_domain[domain] += choices
        for domain, choices in by_domain.items():
            if not rule.group.soft:
                spare = rule.group.max_per_domain - rule.counts.get(domain, 0)
                self.program.require(_ones(choices), most=spare)
            elif not self._counting:
                self._charge_for_crowding(choices)

    def _charge_for_crowding(self, choices: list[_Choice]) -> None:
        """Each further member in a domain costs a step more than the one before."""
        consumers = sum(len(unit.consumers) for unit in self._units)
        most = int(min(consumers, sum(choice.most for choice in choices)))
        steps = min(most, _CROWDING_STEPS)
        seats = [
            self.program.variable(1 if step < steps - 1 else most, gain=-step * (consumers + 1))
            for step in range(steps)
        ]
        self.program.require([*_ones(choices), *((seat, -1) for seat in seats)], most=0)

    def _charge_for_domains(self, rule: Rule) -> None:
        """A domain that the group is not in yet costs more than any choice of hosts can gain."""
        cost = 1.0
        for demand in self._problem.demands:
            merits = demand.merit[demand.slots > 0]
            if len(merits):
                cost += len(demand.consumers) * float(np.ptp(merits))
        for cell, choices in self._by_cell(rule).items():
            if not cell:
                outside = self.program.variable(sum(c.most for c in choices), gain=-2 * cost)
                self.program.require([*_ones(choices), (outside, -1)], most=0)
            elif not all(rule.counts.get(domain) for domain in cell):
                self._require_used(choices, self.program.variable(1, gain=-cost))

    def _require_used(self, choices: list[_Choice], used: int) -> None:
        """Make a variable 1 if any of the choices is taken."""
        by_lot: dict[Lot, list[_Choice]] = defaultdict(list)
        for choice in choices:
            self.program.require([(choice.variable, 1), (used, -choice.most)], most=0)
            by_lot[choice.lot].append(choice)
        # These rows rule out no plan, but they show the solver early how many domains it needs.
        for lot, sharing in by_lot.items():
            if lot.seats is not None:
                self.program.require([*_ones(sharing), (used, -lot.seats.sum())], most=0)
                continue
            terms: dict[str, list[tuple[int, float]]] = defaultdict(list)
            rooms: dict[str, float] = defaultdict(float)
            for choice in sharing:
                demand = self._problem.demands[self._units[choice.unit].demand]
                for resource, (amount, room) in demand.limits.items():
                    terms[resource].append((choice.variable, amount))
                    rooms[resource] = max(rooms[resource], room.item(lot.rows[0]))
            for resource, most in rooms.items():
                if most < math.inf:
                    self.program.require([*terms[resource], (used, -most)], most=0)

    def _keep_together(self, rule: Rule) -> None:
        """One cell is the anchor: a member is in it, and the others are in cells within it."""
        by_cell = self._by_cell(rule)
        anchors = {cell: self.program.variable(1) for cell in by_cell}
        self.program.require([(anchor, 1) for anchor in anchors.values()], most=1)
        admitting = defaultdict(list)
        for cell, anchor in anchors.items():
            self.program.require([*_ones(by_cell[cell]), (anchor, -1)], least=0)
            for inner in cells_within(cell, by_cell):
                admitting[inner].append(anchor)
        for cell, choices in by_cell.items():
            for choice in choices:
                openings = [(anchor, -choice.most) for anchor in admitting[cell]]
                self.program.require([(choice.variable, 1), *openings], most=0)

    def _keep_ties(self) -> None:
        ties = self._problem.ties
        tied = ties.consumers()
        on = {
            unit.consumers[0]: {
                self._host(c.lot): c.variable for c in choices if c.lot.seats is None
            }
            for unit, choices in zip(self._units, self._by_unit, strict=True)
            if unit.consumers[0] in tied
        }
        for consumer, others in ties.apart.items():
            for other in others:
                for host in on[consumer].keys() & on[other].keys() if consumer < other else ():
                    self.program.require([(on[consumer][host], 1), (on[other][host], 1)], most=1)
        for consumer, (wanted, known) in ties.together.items():
            for host, variable in on[consumer].items():
                if host not in known:
                    company = [(on[other][host], -1) for other in wanted if host in on[other]]
                    self.program.require([(variable, 1), *company], most=0)

    def _avoid_overloads(self) -> None:
        """Of the items in an overload, at least one must put fewer consumers on its host."""
        on = defaultdict(list)
        for choices in self._by_lot if self._problem.overloads else ():
            for choice in choices if choices[0].lot.seats is None else ():
                on[self._host(choice.lot), self._units[choice.unit].demand].append(choice)
        for (counts,) in self._problem.overloads:
            reached = {key: self.program.variable(1) for key in counts}
            for (host, index), count in counts.items():
                slack = (reached[host, index], -len(self._problem.demands[index].consumers))
                self.program.require([*_ones(on[host, index]), slack], most=count - 1)
            self.program.require([(flag, 1) for flag in reached.values()], most=len(counts) - 1)

    def _host(self, lot: Lot) -> str:
        return self._problem.stocks[lot.kind].names[lot.rows.item(0)]


def _ones(choices: Iterable[_Choice]) -> list[tuple[int, float]]:
    return [(choice.variable, 1) for choice in choices]


def _seat(lot: Lot, count: int) -> list[int]:
    """Rows for so many consumers: one each on the best hosts, then round again."""
    if lot.seats is None:
        return [lot.rows.item(0)] * count
    rows: list[int] = []
    turn = 0
    while len(rows) < count:
        rows += lot.rows[np.flatnonzero(lot.seats > turn)].tolist()
        turn += 1
    return rows[:count]

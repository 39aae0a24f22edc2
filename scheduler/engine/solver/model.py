"""A problem as an integer program: one variable for how many of a unit go to a lot."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.domains import DomainSet, sets_within
from scheduler.engine.solver.host_classes import HostClass, form_host_classes, split_units
from scheduler.engine.solver.problem import GroupConstraint, Problem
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
    host_class: HostClass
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
        host_classes, self.whole = form_host_classes(problem, self._units, self._bound)
        self._by_host_class = [
            [self._choice(unit, host_class) for unit in host_class.units]
            for host_class in host_classes
        ]
        self._by_unit: list[list[_Choice]] = [[] for _ in self._units]
        for choices in self._by_host_class:
            for choice in choices:
                self._by_unit[choice.unit].append(choice)

        self.copies = self.program.variable(self._bound, gain=self._counting)
        self.program.require([(self.copies, 1)], least=not self._counting)
        for unit, choices in zip(self._units, self._by_unit, strict=True):
            self.program.require([*_ones(choices), (self.copies, -len(unit.consumers))], 0, 0)
        self._keep_within_room()
        for constraint in problem.constraints:
            if constraint.group.apart:
                self._keep_apart(constraint)
            elif constraint.group.soft:
                self._charge_for_domains(constraint)
            else:
                self._keep_together(constraint)
        self._keep_ties()
        self._avoid_overloads()

    def hosts(self, values: list[int]) -> dict[str, str]:
        waiting = [list(reversed(unit.consumers)) for unit in self._units]
        placed: dict[str, str] = {}
        for choices in self._by_host_class:
            host_class = choices[0].host_class
            takers = [waiting[c.unit].pop() for c in choices for _ in range(values[c.variable])]
            if takers:
                names = self._problem.host_sets[host_class.kind].names
                rows = _seat(host_class, len(takers))
                placed.update(zip(takers, (names[row] for row in rows), strict=True))
        return placed

    def _choice(self, unit: int, host_class: HostClass) -> _Choice:
        demand = self._problem.demands[self._units[unit].demand]
        room = (
            demand.slots[host_class.rows[0]] if host_class.seats is None else host_class.seats.sum()
        )
        most = min(float(room), self._bound * len(self._units[unit].consumers))
        gain = 0.0 if self._counting else demand.score.item(host_class.rows[0])
        return _Choice(self.program.variable(most, gain), unit, host_class, most)

    def _keep_within_room(self) -> None:
        # By what is drawn on: each choice with what one consumer takes, and the room that it sees.
        draws: dict[Hashable, list[tuple[_Choice, int, float]]] = defaultdict(list)
        for choices in self._by_host_class:
            host_class = choices[0].host_class
            if host_class.seats is not None:
                self.program.require(_ones(choices), most=host_class.seats.sum())
                continue
            row = host_class.rows.item(0)
            shared = self._problem.host_sets[host_class.kind].shared.item(row)
            for choice in choices:
                demand = self._problem.demands[self._units[choice.unit].demand]
                for resource, (amount, room) in demand.limits.items():
                    source = shared if shared and resource in demand.resources else host_class
                    draws[source, resource].append((choice, amount, room.item(row)))
        # Thick and thin volumes, or pools that share an array, see different room in one thing.
        # Taken tightest first, each pick needs only those before it to have left it enough.
        for drawn in draws.values():
            for most in {seen for _, _, seen in drawn} - {math.inf}:
                terms = [(choice.variable, amount) for choice, amount, r in drawn if r <= most]
                self.program.require(terms, most=most)

    def _by_domain_set(self, constraint: GroupConstraint) -> dict[DomainSet, list[_Choice]]:
        found = defaultdict(list)
        demands = set(constraint.demands)
        for unit, choices in zip(self._units, self._by_unit, strict=True):
            for choice in choices if unit.demand in demands else ():
                host_class = choice.host_class
                if constraint.domain_sets:
                    codes, domain_sets = constraint.domain_sets[host_class.kind]
                    found[domain_sets[codes.item(host_class.rows[0])]].append(choice)
                elif (
                    host_class.seats is None
                ):  # the other lots give each consumer a host of its own
                    found[(self._host(host_class),)].append(choice)
        return found

    def _keep_apart(self, constraint: GroupConstraint) -> None:
        by_domain: dict[str, list[_Choice]] = defaultdict(list)
        for domain_set, choices in self._by_domain_set(constraint).items():
            for domain in domain_set:
                by_domain[domain] += choices
        for domain, choices in by_domain.items():
            if not constraint.group.soft:
                spare = constraint.group.max_per_domain - constraint.counts.get(domain, 0)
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

    def _charge_for_domains(self, constraint: GroupConstraint) -> None:
        """A domain that the group is not in yet costs more than any choice of hosts can gain."""
        cost = 1.0
        for demand in self._problem.demands:
            merits = demand.score[demand.slots > 0]
            if len(merits):
                cost += len(demand.consumers) * float(np.ptp(merits))
        for domain_set, choices in self._by_domain_set(constraint).items():
            if not domain_set:
                outside = self.program.variable(sum(c.most for c in choices), gain=-2 * cost)
                self.program.require([*_ones(choices), (outside, -1)], most=0)
            elif not all(constraint.counts.get(domain) for domain in domain_set):
                self._require_used(choices, self.program.variable(1, gain=-cost))

    def _require_used(self, choices: list[_Choice], used: int) -> None:
        """Make a variable 1 if any of the choices is taken."""
        by_lot: dict[HostClass, list[_Choice]] = defaultdict(list)
        for choice in choices:
            self.program.require([(choice.variable, 1), (used, -choice.most)], most=0)
            by_lot[choice.host_class].append(choice)
        # These rows rule out no plan, but they show the solver early how many domains it needs.
        for host_class, sharing in by_lot.items():
            if host_class.seats is not None:
                self.program.require([*_ones(sharing), (used, -host_class.seats.sum())], most=0)
                continue
            terms: dict[str, list[tuple[int, float]]] = defaultdict(list)
            rooms: dict[str, float] = defaultdict(float)
            for choice in sharing:
                demand = self._problem.demands[self._units[choice.unit].demand]
                for resource, (amount, room) in demand.limits.items():
                    terms[resource].append((choice.variable, amount))
                    rooms[resource] = max(rooms[resource], room.item(host_class.rows[0]))
            for resource, most in rooms.items():
                if most < math.inf:
                    self.program.require([*terms[resource], (used, -most)], most=0)

    def _keep_together(self, constraint: GroupConstraint) -> None:
        """One cell is the anchor: a member is in it, and the others are in cells within it."""
        by_domain_set = self._by_domain_set(constraint)
        anchors = {domain_set: self.program.variable(1) for domain_set in by_domain_set}
        self.program.require([(anchor, 1) for anchor in anchors.values()], most=1)
        admitting = defaultdict(list)
        for domain_set, anchor in anchors.items():
            self.program.require([*_ones(by_domain_set[domain_set]), (anchor, -1)], least=0)
            for inner in sets_within(domain_set, by_domain_set):
                admitting[inner].append(anchor)
        for domain_set, choices in by_domain_set.items():
            for choice in choices:
                openings = [(anchor, -choice.most) for anchor in admitting[domain_set]]
                self.program.require([(choice.variable, 1), *openings], most=0)

    def _keep_ties(self) -> None:
        batch_hints = self._problem.batch_hints
        tied = batch_hints.consumers()
        on = {
            unit.consumers[0]: {
                self._host(c.host_class): c.variable for c in choices if c.host_class.seats is None
            }
            for unit, choices in zip(self._units, self._by_unit, strict=True)
            if unit.consumers[0] in tied
        }
        for consumer, others in batch_hints.apart.items():
            for other in others:
                for host in on[consumer].keys() & on[other].keys() if consumer < other else ():
                    self.program.require([(on[consumer][host], 1), (on[other][host], 1)], most=1)
        for consumer, (wanted, known) in batch_hints.together.items():
            for host, variable in on[consumer].items():
                if host not in known:
                    company = [(on[other][host], -1) for other in wanted if host in on[other]]
                    self.program.require([(variable, 1), *company], most=0)

    def _avoid_overloads(self) -> None:
        """Of the items in an overload, at least one must put fewer consumers on its host."""
        on = defaultdict(list)
        for choices in self._by_host_class if self._problem.overloads else ():
            for choice in choices if choices[0].host_class.seats is None else ():
                on[self._host(choice.host_class), self._units[choice.unit].demand].append(choice)
        for (counts,) in self._problem.overloads:
            reached = {key: self.program.variable(1) for key in counts}
            for (host, index), count in counts.items():
                slack = (reached[host, index], -len(self._problem.demands[index].consumers))
                self.program.require([*_ones(on[host, index]), slack], most=count - 1)
            self.program.require([(flag, 1) for flag in reached.values()], most=len(counts) - 1)

    def _host(self, host_class: HostClass) -> str:
        return self._problem.host_sets[host_class.kind].names[host_class.rows.item(0)]


def _ones(choices: Iterable[_Choice]) -> list[tuple[int, float]]:
    return [(choice.variable, 1) for choice in choices]


def _seat(host_class: HostClass, count: int) -> list[int]:
    """Rows for so many consumers: one each on the best hosts, then round again."""
    if host_class.seats is None:
        return [host_class.rows.item(0)] * count
    rows: list[int] = []
    turn = 0
    while len(rows) < count:
        rows += host_class.rows[np.flatnonzero(host_class.seats > turn)].tolist()
        turn += 1
    return rows[:count]

"""States a problem as an integer program.

The main variables are assignments: each counts the consumers of one consumer class that go to one
host class. Capacity, hard policies and hints are constraints on them. Scores and soft policies
make up the objective.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.domains import DomainSet, sets_within
from scheduler.engine.solver.host_classes import (
    ConsumerClass,
    HostClass,
    form_consumer_classes,
    form_host_classes,
)
from scheduler.engine.solver.problem import Demand, GroupConstraint, Problem
from scheduler.engine.solver.program import Program, ProgramTooLarge

# Under soft anti-affinity, each member of a domain costs more than the last, up to this many.
_CROWDING_STEPS = 32


class Proposal(NamedTuple):
    # The host for each consumer, or None if no plan was found.
    hosts: dict[str, str] | None
    # If there are no hosts, this says that no plan exists, and not just that the search gave up.
    proven: bool


class _Assignment(NamedTuple):
    """The variable for how many consumers of one class go to one host class."""

    variable: int
    class_index: int
    host_class: HostClass
    most: float


def propose(problem: Problem) -> Proposal:
    """Search for a host for every consumer."""
    try:
        model = _Model(problem, copies=None)
    except ProgramTooLarge:
        return Proposal(None, proven=False)
    solve = model.program.improve if problem.compact else model.program.satisfy
    values, proven = solve(problem.seconds)
    hosts = None if values is None else model.hosts(values)
    return Proposal(hosts, proven and model.has_every_host)


def most_copies(problem: Problem, bound: int) -> tuple[int, bool]:
    """How many copies of the request fit at once, up to a bound, and whether that is proven."""
    try:
        model = _Model(problem, copies=bound)
    except ProgramTooLarge:
        return 0, False
    values, proven = model.program.maximise(problem.seconds)
    copies = 0 if values is None else values[model.copies]
    return copies, proven and model.has_every_host


class _Model:
    def __init__(self, problem: Problem, copies: int | None) -> None:
        """Aim for the best single placement, or with ``copies``, for up to that many of them."""
        self.program = Program()
        self._problem = problem
        self._counting = copies is not None
        self._most_copies = copies or 1
        self._consumer_classes = form_consumer_classes(problem)
        host_classes, self.has_every_host = form_host_classes(
            problem, self._consumer_classes, self._most_copies
        )
        self._by_host_class = [
            [self._assignment(index, host_class) for index in host_class.consumer_classes]
            for host_class in host_classes
        ]
        self._by_consumer_class: list[list[_Assignment]] = [[] for _ in self._consumer_classes]
        for assignments in self._by_host_class:
            for assignment in assignments:
                self._by_consumer_class[assignment.class_index].append(assignment)

        self.copies = self.program.variable(self._most_copies, gain=1 if self._counting else 0)
        self.program.require([(self.copies, 1)], least=0 if self._counting else 1)
        # Every consumer of every copy must be placed.
        for consumer_class, assignments in self._each_consumer_class():
            wanted = (self.copies, -len(consumer_class.consumers))
            self.program.require([*_sum_of(assignments), wanted], least=0, most=0)
        self._keep_within_room()
        self._keep_within_sharing_providers()
        for constraint in problem.constraints:
            if constraint.group.apart:
                self._keep_apart(constraint)
            elif constraint.group.soft:
                self._charge_for_domains(constraint)
            else:
                self._keep_together(constraint)
        self._keep_hints()
        self._avoid_overloads()

    def hosts(self, values: list[int]) -> dict[str, str]:
        """The host for each consumer in a solution."""
        waiting = [list(reversed(each.consumers)) for each in self._consumer_classes]
        placed: dict[str, str] = {}
        for assignments in self._by_host_class:
            host_class = assignments[0].host_class
            consumers = [
                waiting[each.class_index].pop()
                for each in assignments
                for _ in range(values[each.variable])
            ]
            if consumers:
                names = self._problem.host_sets[host_class.kind].names
                rows = _deal_out(host_class, len(consumers))
                placed.update(zip(consumers, (names[row] for row in rows), strict=True))
        return placed

    def _assignment(self, class_index: int, host_class: HostClass) -> _Assignment:
        demand = self._demand(class_index)
        if host_class.slots is None:
            room = demand.slots[host_class.rows[0]]
        else:
            room = host_class.slots.sum()
        wanted = self._most_copies * len(self._consumer_classes[class_index].consumers)
        most = min(float(room), wanted)
        gain = 0.0 if self._counting else demand.score.item(host_class.rows[0])
        return _Assignment(self.program.variable(most, gain), class_index, host_class, most)

    def _keep_within_room(self) -> None:
        """No host, and no set of pools that share capacity, gives more than it has."""
        # For each resource of a host or of a set of pools, this lists the assignments that draw on
        # it, with the amount that one consumer takes and the room that the consumer sees there.
        draws: dict[Hashable, list[tuple[_Assignment, int, float]]] = defaultdict(list)
        for assignments in self._by_host_class:
            host_class = assignments[0].host_class
            if host_class.slots is not None:
                self.program.require(_sum_of(assignments), most=host_class.slots.sum())
                continue
            row = host_class.rows.item(0)
            shared = self._problem.host_sets[host_class.kind].shared.item(row)
            for assignment in assignments:
                demand = self._demand(assignment.class_index)
                for resource, (amount, room) in demand.limits.items():
                    source = shared if shared and resource in demand.resources else host_class
                    draws[source, resource].append((assignment, amount, room.item(row)))
        # Thick and thin volumes, or pools that share an array, see different room in one resource.
        # If the picks that see least room are made first, each needs only that the earlier ones
        # have left it enough. So there is one constraint for each distinct amount of room.
        for drawn in draws.values():
            for most in {seen for _, _, seen in drawn} - {math.inf}:
                terms = [(each.variable, amount) for each, amount, seen in drawn if seen <= most]
                self.program.require(terms, most=most)

    def _keep_within_sharing_providers(self) -> None:
        """Consumers on hosts that reach the same providers are divided among those."""
        draws: dict[tuple[str, str, int], list[tuple[int, float]]] = defaultdict(list)
        for consumer_class, assignments in self._each_consumer_class():
            for need in self._problem.demands[consumer_class.demand].shared_needs:
                by_reach: dict[tuple[str, ...], list[_Assignment]] = defaultdict(list)
                for each in assignments:
                    by_reach[need.providers_of(each.host_class.rows.item(0))].append(each)
                by_reach.pop((), None)
                for providers, dependent in by_reach.items():
                    terms = _sum_of(dependent)
                    for name in providers:
                        room = max(need.room[name], 0)
                        served = self.program.variable(room // need.amount)
                        draws[name, need.resource_class, room].append((served, need.amount))
                        terms.append((served, -1))
                    self.program.require(terms, least=0, most=0)
        for (_, _, room), terms in draws.items():
            self.program.require(terms, most=room)

    def _by_domain_set(self, constraint: GroupConstraint) -> dict[DomainSet, list[_Assignment]]:
        """The assignments of a group's members, by the domains that they would be in."""
        found = defaultdict(list)
        demands = set(constraint.demands)
        for consumer_class, assignments in self._each_consumer_class():
            if consumer_class.demand not in demands:
                continue
            for assignment in assignments:
                host_class = assignment.host_class
                if constraint.domain_sets:
                    codes, domain_sets = constraint.domain_sets[host_class.kind]
                    found[domain_sets[codes.item(host_class.rows[0])]].append(assignment)
                elif host_class.slots is None:
                    # A class with slots is left out, as it gives each member a host of its own.
                    found[(self._host(host_class),)].append(assignment)
        return found

    def _keep_apart(self, constraint: GroupConstraint) -> None:
        by_domain: dict[str, list[_Assignment]] = defaultdict(list)
        for domain_set, assignments in self._by_domain_set(constraint).items():
            for domain in domain_set:
                by_domain[domain] += assignments
        for domain, assignments in by_domain.items():
            if not constraint.group.soft:
                spare = constraint.group.max_per_domain - constraint.counts.get(domain, 0)
                self.program.require(_sum_of(assignments), most=spare)
            elif not self._counting:
                self._charge_for_crowding(assignments)

    def _charge_for_crowding(self, assignments: list[_Assignment]) -> None:
        """Each further member in a domain costs a step more than the one before."""
        consumers = sum(len(consumer_class.consumers) for consumer_class in self._consumer_classes)
        most = int(min(consumers, sum(assignment.most for assignment in assignments)))
        steps = min(most, _CROWDING_STEPS)
        step_variables = [
            self.program.variable(1 if step < steps - 1 else most, gain=-step * (consumers + 1))
            for step in range(steps)
        ]
        self.program.require(
            [*_sum_of(assignments), *((step, -1) for step in step_variables)], most=0
        )

    def _charge_for_domains(self, constraint: GroupConstraint) -> None:
        """A domain that the group is not in yet costs more than any choice of hosts can gain."""
        cost = 1.0
        for demand in self._problem.demands:
            scores = demand.score[demand.slots > 0]
            if len(scores):
                cost += len(demand.consumers) * float(np.ptp(scores))
        for domain_set, assignments in self._by_domain_set(constraint).items():
            if not domain_set:
                # A member on a host that is in no domain costs twice as much as a new domain.
                most = sum(each.most for each in assignments)
                outside = self.program.variable(most, gain=-2 * cost)
                self.program.require([*_sum_of(assignments), (outside, -1)], most=0)
            elif not all(constraint.counts.get(domain) for domain in domain_set):
                self._require_used(assignments, self.program.variable(1, gain=-cost))

    def _require_used(self, assignments: list[_Assignment], used: int) -> None:
        """Force the variable ``used`` to 1 if any of the assignments is above 0."""
        by_host_class: dict[HostClass, list[_Assignment]] = defaultdict(list)
        for assignment in assignments:
            self.program.require([(assignment.variable, 1), (used, -assignment.most)], most=0)
            by_host_class[assignment.host_class].append(assignment)
        # These constraints rule out no plan, but show the solver early how many domains it needs.
        for host_class, sharing in by_host_class.items():
            if host_class.slots is not None:
                self.program.require([*_sum_of(sharing), (used, -host_class.slots.sum())], most=0)
                continue
            terms: dict[str, list[tuple[int, float]]] = defaultdict(list)
            rooms: dict[str, float] = defaultdict(float)
            for assignment in sharing:
                demand = self._demand(assignment.class_index)
                for resource, (amount, room) in demand.limits.items():
                    terms[resource].append((assignment.variable, amount))
                    rooms[resource] = max(rooms[resource], room.item(host_class.rows[0]))
            for resource, most in rooms.items():
                if most < math.inf:
                    self.program.require([*terms[resource], (used, -most)], most=0)

    def _keep_together(self, constraint: GroupConstraint) -> None:
        """Choose one domain set as the anchor. A member is in it, and the rest in its subsets."""
        by_domain_set = self._by_domain_set(constraint)
        anchors = {domain_set: self.program.variable(1) for domain_set in by_domain_set}
        self.program.require([(anchor, 1) for anchor in anchors.values()], most=1)
        admitting = defaultdict(list)
        for domain_set, anchor in anchors.items():
            self.program.require([*_sum_of(by_domain_set[domain_set]), (anchor, -1)], least=0)
            for inner in sets_within(domain_set, by_domain_set):
                admitting[inner].append(anchor)
        for domain_set, assignments in by_domain_set.items():
            for assignment in assignments:
                openings = [(anchor, -assignment.most) for anchor in admitting[domain_set]]
                self.program.require([(assignment.variable, 1), *openings], most=0)

    def _keep_hints(self) -> None:
        """Apply the ``same_host`` and ``different_host`` hints among the request's consumers."""
        batch_hints = self._problem.batch_hints
        hinted = batch_hints.consumers()
        # For each of those consumers, this has the variable that puts it on each host.
        on = {
            consumer_class.consumers[0]: {
                self._host(each.host_class): each.variable
                for each in assignments
                if each.host_class.slots is None
            }
            for consumer_class, assignments in self._each_consumer_class()
            if consumer_class.consumers[0] in hinted
        }
        for members in batch_hints.mutually_apart():
            self._one_on_each_host(on[consumer] for consumer in sorted(members))
            for consumer in sorted(members):
                # Each pair is listed in both orders.
                for other in sorted(
                    c for c in batch_hints.apart[consumer] - members if c > consumer
                ):
                    self._one_on_each_host([on[consumer], on[other]])
        for consumer, (wanted, known) in batch_hints.together.items():
            for host, variable in on[consumer].items():
                if host not in known:
                    partners = [(on[other][host], -1) for other in wanted if host in on[other]]
                    self.program.require([(variable, 1), *partners], most=0)

    def _one_on_each_host(self, consumers: Iterable[dict[str, int]]) -> None:
        """Each consumer is given as the variable that puts it on each host."""
        by_host: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for variables in consumers:
            for host, variable in variables.items():
                by_host[host].append((variable, 1))
        for terms in by_host.values():
            if len(terms) > 1:
                self.program.require(terms, most=1)

    def _avoid_overloads(self) -> None:
        """Of the items in an overload, at least one must put fewer consumers on its host."""
        if not self._problem.overloads:
            return
        on = defaultdict(list)
        for assignments in self._by_host_class:
            if assignments[0].host_class.slots is not None:
                continue
            for assignment in assignments:
                index = self._consumer_classes[assignment.class_index].demand
                on[self._host(assignment.host_class), index].append(assignment)
        for (counts,) in self._problem.overloads:
            reached = {key: self.program.variable(1) for key in counts}
            for (host, index), count in counts.items():
                slack = (reached[host, index], -len(self._problem.demands[index].consumers))
                self.program.require([*_sum_of(on[host, index]), slack], most=count - 1)
            self.program.require([(flag, 1) for flag in reached.values()], most=len(counts) - 1)

    def _each_consumer_class(self) -> Iterator[tuple[ConsumerClass, list[_Assignment]]]:
        return zip(self._consumer_classes, self._by_consumer_class, strict=True)

    def _demand(self, class_index: int) -> Demand:
        return self._problem.demands[self._consumer_classes[class_index].demand]

    def _host(self, host_class: HostClass) -> str:
        return self._problem.host_sets[host_class.kind].names[host_class.rows.item(0)]


def _sum_of(assignments: Iterable[_Assignment]) -> list[tuple[int, float]]:
    """The terms that add up to the number of consumers in these assignments."""
    return [(assignment.variable, 1) for assignment in assignments]


def _deal_out(host_class: HostClass, count: int) -> list[int]:
    """A host's row for each of ``count`` consumers, dealt round robin from the best host down."""
    if host_class.slots is None:
        return [host_class.rows.item(0)] * count
    rows: list[int] = []
    turn = 0
    while len(rows) < count:
        rows += host_class.rows[np.flatnonzero(host_class.slots > turn)].tolist()
        turn += 1
    return rows[:count]

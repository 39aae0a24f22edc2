"""Makes a problem smaller: merges interchangeable hosts, and drops those that cannot matter."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.engine.arrays import Floats, Rows, only
from scheduler.engine.solver.problem import Problem
from scheduler.model import limits


class ConsumerClass(NamedTuple):
    """Interchangeable consumers of one item.

    A consumer that a hint relates to another of the request is in a class of its own.
    """

    demand: int  # the item's index in ``Problem.demands``
    consumers: tuple[str, ...]


@dataclasses.dataclass(eq=False)
class HostClass:
    """Interchangeable hosts, which share the program's variables."""

    kind: str
    # The hosts' rows, with the best score first.
    rows: Rows
    # The indexes of the consumer classes that these hosts can take.
    consumer_classes: list[int]
    # How many consumers each host takes, whichever they are. If this is None, the class is a
    # single host, and the program must add up each resource that is taken from it.
    slots: Floats | None = None


def form_consumer_classes(problem: Problem) -> list[ConsumerClass]:
    hinted = problem.batch_hints.consumers()
    consumer_classes = []
    for index, demand in enumerate(problem.demands):
        consumer_classes += [
            ConsumerClass(index, (consumer,)) for consumer in demand.consumers if consumer in hinted
        ]
        others = tuple(consumer for consumer in demand.consumers if consumer not in hinted)
        if others:
            consumer_classes.append(ConsumerClass(index, others))
    return consumer_classes


def form_host_classes(
    problem: Problem, consumer_classes: list[ConsumerClass], copies: int
) -> tuple[list[HostClass], bool]:
    """The classes for up to ``copies`` of the request, and whether they have every useful host."""
    families = [
        list(_split_family(problem, consumer_classes, copies, kind, rows))
        for kind in sorted(problem.host_sets)
        for rows in _families(problem, kind)
    ]
    host_classes: list[HostClass] = []
    variables = 0
    # The families take turns, so that each keeps its best hosts if the limit cuts the list short.
    for depth in range(max(map(len, families), default=0)):
        families = [family for family in families if len(family) > depth]
        for family in families:
            variables += len(family[depth].consumer_classes)
            if variables > limits.SEARCH_VARIABLES:
                return host_classes, False
            host_classes.append(family[depth])
    return host_classes, True


def _families(problem: Problem, kind: str) -> list[Rows]:
    """Divide the hosts into families, each with the best score first.

    The hosts of a family suit the same items, and have the same domains and sharing providers.
    """
    demands = [demand for demand in problem.demands if demand.kind == kind]
    rows = np.flatnonzero(np.any([demand.slots > 0 for demand in demands], axis=0))
    if not len(rows):
        return []
    score = sum((demand.score[rows] for demand in demands), np.zeros(len(rows)))
    rows = rows[np.argsort(-score, kind="stable")]
    domain_sets = {
        constraint.group.level: constraint.domain_sets[kind][0]
        for constraint in problem.constraints
        if constraint.domain_sets and kind in constraint.domain_sets
    }
    family = np.zeros(len(rows), np.intp)
    shared = problem.host_sets[kind].shared.astype(np.intp)
    overloaded = only(len(shared), problem.host_sets[kind].overloaded)
    for column in (
        *(demand.slots > 0 for demand in demands),
        *domain_sets.values(),
        *(need.codes for demand in demands for need in demand.shared_needs),
        shared,
        overloaded,
    ):
        codes = column[rows].astype(np.intp)
        family = np.unique(family * (codes.max() + 1) + codes, return_inverse=True)[1]
    by_family = np.argsort(family, kind="stable")
    return np.split(rows[by_family], np.cumsum(np.bincount(family))[:-1])


def _split_family(
    problem: Problem, consumer_classes: list[ConsumerClass], copies: int, kind: str, rows: Rows
) -> Iterator[HostClass]:
    """One class for the whole family where that loses nothing; otherwise one for each host."""
    host_set, demands = problem.host_sets[kind], problem.demands
    suited = {i for i, d in enumerate(demands) if d.kind == kind and d.slots[rows[0]] > 0}
    accepted = [
        index
        for index, consumer_class in enumerate(consumer_classes)
        if consumer_class.demand in suited
    ]
    wanted = copies * sum(len(consumer_classes[index].consumers) for index in accepted)
    host_groups = [
        constraint.group
        for constraint in problem.constraints
        if not constraint.domain_sets and suited.intersection(constraint.demands)
    ]
    must_share_hosts = bool(problem.batch_hints.together) or any(
        not group.apart for group in host_groups
    )

    if not must_share_hosts and not host_set.shared[rows[0]] and rows[0] not in host_set.overloaded:
        # If each consumer gets a host of its own, neither its size nor anti-affinity matters.
        if len(rows) >= wanted or host_set.exclusive:
            yield HostClass(kind, rows[:wanted], accepted, np.ones(min(wanted, len(rows))))
            return
        # If the consumers are all alike, the slots of each host say all that there is to know.
        if len(accepted) == 1 and not host_groups and not problem.batch_hints:
            slots = demands[consumer_classes[accepted[0]].demand].slots[rows]
            yield HostClass(kind, rows, accepted, np.minimum(slots, wanted))
            return
    for position in range(len(rows)):
        yield HostClass(kind, rows[position : position + 1], accepted)

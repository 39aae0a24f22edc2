"""Shrinks a problem: interchangeable hosts become one lot, and hosts that cannot matter go."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.engine.arrays import Floats, Rows, only
from scheduler.engine.solver.problem import Problem
from scheduler.model import limits


class Unit(NamedTuple):
    """Interchangeable consumers: an item's, or a single one that hints tie to another."""

    demand: int
    consumers: tuple[str, ...]


@dataclasses.dataclass(eq=False)
class HostClass:
    kind: str
    rows: Rows  # best first
    units: list[int]
    # How many consumers each host takes, whichever they are. None for a single host whose
    # resources have to be added up.
    seats: Floats | None = None


def split_units(problem: Problem) -> list[Unit]:
    tied = problem.batch_hints.consumers()
    units = []
    for index, demand in enumerate(problem.demands):
        units += [Unit(index, (consumer,)) for consumer in demand.consumers if consumer in tied]
        if free := tuple(consumer for consumer in demand.consumers if consumer not in tied):
            units.append(Unit(index, free))
    return units


def form_host_classes(
    problem: Problem, units: list[Unit], copies: int
) -> tuple[list[HostClass], bool]:
    """Lots for up to so many copies of the request, and whether no useful host was left out."""
    families = [
        list(_host_classes(problem, units, copies, kind, rows))
        for kind in sorted(problem.host_sets)
        for rows in _alike(problem, kind)
    ]
    host_classes: list[HostClass] = []
    variables = 0
    # Round robin, so that if the bound cuts the list short, every family keeps its best hosts.
    for depth in range(max(map(len, families), default=0)):
        families = [family for family in families if len(family) > depth]
        for family in families:
            variables += len(family[depth].units)
            if variables > limits.SEARCH_VARIABLES:
                return host_classes, False
            host_classes.append(family[depth])
    return host_classes, True


def _alike(problem: Problem, kind: str) -> list[Rows]:
    """Families of hosts that suit the same items and are in the same domains, each best first."""
    demands = [demand for demand in problem.demands if demand.kind == kind]
    rows = np.flatnonzero(np.any([demand.slots > 0 for demand in demands], axis=0))
    if not len(rows):
        return []
    score = sum((demand.score[rows] for demand in demands), np.zeros(len(rows)))
    rows = rows[np.argsort(-score, kind="stable")]
    domain_sets = {
        r.group.level: r.domain_sets[kind][0]
        for r in problem.constraints
        if r.domain_sets and kind in r.domain_sets
    }
    family = np.zeros(len(rows), np.intp)
    shared = problem.host_sets[kind].shared.astype(np.intp)
    overloaded = only(len(shared), problem.host_sets[kind].overloaded)
    for column in (
        *(demand.slots > 0 for demand in demands),
        *domain_sets.values(),
        shared,
        overloaded,
    ):
        codes = column[rows].astype(np.intp)
        family = np.unique(family * (codes.max() + 1) + codes, return_inverse=True)[1]
    by_family = np.argsort(family, kind="stable")
    return np.split(rows[by_family], np.cumsum(np.bincount(family))[:-1])


def _host_classes(
    problem: Problem, units: list[Unit], copies: int, kind: str, rows: Rows
) -> Iterator[HostClass]:
    host_set, demands = problem.host_sets[kind], problem.demands
    suited = {i for i, d in enumerate(demands) if d.kind == kind and d.slots[rows[0]] > 0}
    takers = [index for index, unit in enumerate(units) if unit.demand in suited]
    wanted = copies * sum(len(units[index].consumers) for index in takers)
    on_hosts = [
        r.group for r in problem.constraints if not r.domain_sets and suited.intersection(r.demands)
    ]
    gathers = bool(problem.batch_hints.together) or any(not group.apart for group in on_hosts)

    if not gathers and not host_set.shared[rows[0]] and rows[0] not in host_set.overloaded:
        # With a host for each consumer, neither sizes nor rules that part them can bind.
        if len(rows) >= wanted or host_set.exclusive:
            yield HostClass(kind, rows[:wanted], takers, np.ones(min(wanted, len(rows))))
            return
        if len(takers) == 1 and not on_hosts and not problem.batch_hints:
            slots = demands[units[takers[0]].demand].slots[rows]
            yield HostClass(kind, rows, takers, np.minimum(slots, wanted))
            return
    for position in range(len(rows)):
        yield HostClass(kind, rows[position : position + 1], takers)

"""Copies what the solver needs out of the fleet, so that it can search without the lock."""

from collections.abc import Sequence

import numpy as np

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.affinity.domains import AggregateDomains
from scheduler.engine.affinity.policies import Affinity, AntiAffinity, GroupPolicy, SoftPolicy
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning.bounds import shared_sets
from scheduler.engine.planning.feasibility import Feasibility, Need
from scheduler.engine.planning.scores import ordered_by
from scheduler.engine.solver.problem import Demand, GroupConstraint, HostSet, Overload, Problem


def copy_problem(
    feasibility: Feasibility,
    batch_hints: BatchHints,
    overloads: Sequence[Overload] = (),
    compact: bool = False,
) -> Problem:
    tables = feasibility.context.fleet.tables
    demands = [_demand(need) for need in feasibility.needs()]
    constraints = [
        _constraint(policy, indexes, {demands[index].kind for index in indexes})
        for policy, indexes in feasibility.groups()
        if _binds_picks(policy, compact)
    ]
    kinds = {demand.kind for demand in demands}
    host_sets = {kind: _host_set(tables[kind], overloads) for kind in kinds}
    return Problem(
        demands,
        constraints,
        host_sets,
        batch_hints,
        feasibility.context.profile.search_seconds,
        overloads,
        compact,
    )


def _binds_picks(policy: GroupPolicy, compact: bool) -> bool:
    """Whether picks affect each other. If not, the slots and scores already express the policy."""
    return not policy.members if isinstance(policy, Affinity) else policy.group.apart or compact


def _demand(need: Need) -> Demand:
    candidates = need.candidates
    score = np.zeros(len(candidates.hosts))
    ranking = candidates.scores.over(need.slots > 0)
    order = ranking.order()
    if order is not None and order.max() > order.min():
        score[ranking.rows] = (order - order.min()) / (order.max() - order.min())
    # One step of a soft policy must be worth more than the weights of the whole request.
    for policy in candidates.policies:
        rank = policy.rank(need.item.kind)
        if rank is not None:
            score += np.maximum(rank, -10_000) * (len(candidates.hosts.context.batch) + 1)
    if (failures := candidates.scores.failure_rank) is not None:
        score = ordered_by(failures, score)
    candidates.drop_columns()
    item, slots = need.item, need.slots.copy()
    # A category changes its codes in place, and the solver reads them without the lock.
    shared = [each._replace(codes=each.codes.copy()) for each in candidates.shared_needs]
    return Demand(item.kind, item.consumers, slots, need.limits, item.resources, score, shared)


def _constraint(policy: GroupPolicy, indexes: list[int], kinds: set[str]) -> GroupConstraint:
    domain_sets = None
    if isinstance(policy.domains, AggregateDomains):
        categories = {kind: policy.domains.domain_sets(kind) for kind in kinds}
        domain_sets = {kind: (found.codes, found.values()) for kind, found in categories.items()}
    counts = dict(policy.counts) if isinstance(policy, AntiAffinity | SoftPolicy) else {}
    return GroupConstraint(policy.group, indexes, counts, domain_sets)


def _host_set(table: HostTable, overloads: Sequence[Overload]) -> HostSet:
    names = [host.name for host in table.states]
    named = {host for overload in overloads for host, _ in overload.counts}
    overloaded = np.array([table.rows[host] for host in named if host in table.rows], np.intp)
    return HostSet(names, KIND_RULES[table.kind].exclusive, shared_sets(table), overloaded)

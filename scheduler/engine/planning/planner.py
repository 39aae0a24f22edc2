"""Finds a plan for a whole request. Each step runs only if the one before it has failed.

1. ``greedy`` gives each consumer in turn the best host left. This places nearly every request.
2. ``refusals`` counts the room, which proves most refusals at once.
3. ``packing`` makes further greedy passes, beginning with the items that have least room.
4. The solver proposes a plan, and ``replay`` checks it. See ``searches`` for how it gets to run.

A new soft-affinity group is first tried as if it were a hard one, which is called hardening it.
If no one domain holds it, ``compaction`` keeps it to as few as it can, which may take the solver.
"""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.affinity.policies import Affinity
from scheduler.engine.planning import bounds, greedy, packing, refusals
from scheduler.engine.planning.compaction import FewestDomains
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.feasibility import Feasibility
from scheduler.engine.planning.plan import Plan, planned_hosts
from scheduler.engine.planning.proposed_parts import supplies_hold
from scheduler.engine.planning.replay import Rejection, replay
from scheduler.engine.planning.searches import Search, Searches, SearchNeeded
from scheduler.engine.planning.shared_room import is_countable
from scheduler.engine.planning.solver_input import copy_problem
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.request import Item

SEARCH_ROUNDS = 8
# The solver is asked for fewer domains only up to this many pairs of an item and a host for it.
MOST_COMPACTED = 10_000


def place(base: Draft, items: Sequence[Item], searches: Searches) -> Plan:
    """A host for every consumer in the context's batch. Raises NoValidHost or SearchNeeded."""
    batch_hints = BatchHints(base.context.batch, items, base.hosts_of)
    hardened = _worth_hardening(base, items)
    while hardened:
        try:
            return _place(base, items, batch_hints, hardened, searches)
        except NoValidHost:
            # Halving bounds the number of tries when a request has many such groups.
            hardened = hardened[: len(hardened) // 2]
    return _place(base, items, batch_hints, (), searches)


def _worth_hardening(base: Draft, items: Sequence[Item]) -> tuple[str, ...]:
    """The new soft-affinity groups for which some domain might hold the whole batch."""
    context = base.context
    groups = (context.fleet.groups[n] for item in items for n in context.unweighed_groups(item))
    soft = {group.name for group in groups if group.soft and not group.apart}
    if not soft or len(base.context.batch) == 1:
        return ()
    starts = _group_starts(Feasibility(base, items, soft))
    return tuple(name for name, found in starts.items() if name in soft and found.possible)


def _group_starts(feasibility: Feasibility) -> dict[str, bounds.GroupStart]:
    """Where each affinity group that starts with several members could start."""
    found: dict[str, bounds.GroupStart] = {}
    if not feasibility.affordable:
        return found
    for policy, indexes in feasibility.groups():
        several = sum(len(feasibility.items[index].consumers) for index in indexes) > 1
        if isinstance(policy, Affinity) and not policy.members and several:
            found[policy.group.name] = bounds.where_to_start(
                policy, list(map(feasibility.need, indexes))
            )
    return found


def _place(
    base: Draft,
    items: Sequence[Item],
    batch_hints: BatchHints,
    hardened: tuple[str, ...],
    searches: Searches,
) -> Plan:
    feasibility, draft = Feasibility(base, items, hardened), base.fork(hardened=hardened)
    openings: bounds.Openings = {}
    fewest_domains = None
    if len(base.context.batch) > 1 and feasibility.affordable:
        openings = {name: found.openings for name, found in _group_starts(feasibility).items()}
        draft.start_within(openings)
        fewest_domains = FewestDomains(draft, items)
    plan = greedy.fill(draft, items, batch_hints, [fewest_domains] if fewest_domains else [])
    if (
        len(plan) < len(base.context.batch)
        or (batch_hints and not batch_hints.hold(planned_hosts(plan)))
        or not supplies_hold(feasibility, plan)
    ):
        _refuse_by_counting(feasibility, batch_hints, len(plan))
        search = searches.setdefault((hardened, frozenset(base.context.batch)), Search())
        packed = None
        if feasibility.affordable and not search.rounds:
            packed = packing.pack(feasibility, batch_hints, hardened, openings)
        if packed and not supplies_hold(feasibility, packed):
            packed = None
        plan = packed or _search(base, items, batch_hints, hardened, search)
    if fewest_domains:
        search = searches.setdefault(("compact", hardened, frozenset(base.context.batch)), Search())
        return _compact(Feasibility(base, items, hardened), batch_hints, plan, search)
    return plan


def _refuse_by_counting(feasibility: Feasibility, batch_hints: BatchHints, placed: int) -> None:
    """Raise NoValidHost if it takes no search to show that the greedy pass was right to fail."""
    if refusal := refusals.prove(feasibility) or refusals.against_hints(feasibility, batch_hints):
        try:
            raise refusal
        finally:
            del refusal  # Otherwise the traceback is a cycle that keeps this frame's columns.
    items = feasibility.items
    # If the consumers are identical and no pick affects another host, no other order fits more.
    alike = len(items) == 1 and not batch_hints
    alike = alike and all(policy.group.soft for policy, _ in feasibility.groups())
    if alike and bounds.independent(feasibility.need(0)) and not _counted_parts(feasibility):
        needs = refusals.needs_text(items)
        raise NoValidHost("no_capacity", f"{needs}; there is room for {placed}")


def _counted_parts(feasibility: Feasibility) -> bool:
    """Whether counting has found parts for all of the one item, which other choices then reach."""
    candidates = feasibility.need(0).candidates
    exact = candidates.countable and is_countable(feasibility.base, candidates.item)
    return bool(candidates.parts) and exact


def _compact(feasibility: Feasibility, batch_hints: BatchHints, plan: Plan, search: Search) -> Plan:
    """The plan, or one from the solver that puts its soft-affinity groups in fewer domains."""
    groups = FewestDomains(feasibility.draft, feasibility.items)
    planned = planned_hosts(plan)
    scatter = groups.scatter(planned)
    if search.proposal:
        hosts = search.proposal.hosts
        if hosts is None or not hosts.keys() >= plan.keys() or groups.scatter(hosts) >= scatter:
            return plan
        outcome = replay(feasibility, batch_hints, hosts)
        return plan if isinstance(outcome, Rejection) else outcome
    # Fewer domains for one group must not come at the cost of another that is to be spread.
    spread = any(policy.group.soft and policy.group.apart for policy, _ in feasibility.groups())
    if spread or scatter[1] <= groups.fewest():
        return plan
    problem = copy_problem(feasibility, batch_hints, compact=True)
    for demand, promising in zip(problem.demands, groups.promising(planned), strict=True):
        if promising is not None:
            demand.slots[~promising] = 0
    if sum(np.count_nonzero(demand.slots) for demand in problem.demands) > MOST_COMPACTED:
        return plan
    raise SearchNeeded(search, problem)


def _search(
    base: Draft,
    items: Sequence[Item],
    batch_hints: BatchHints,
    hardened: Collection[str],
    search: Search,
) -> Plan:
    feasibility = Feasibility(base, items, hardened)
    if not feasibility.affordable:
        raise _gave_up(items, "it has too many items to search this many hosts")
    if search.proposal:
        if search.proposal.hosts is None:
            if search.proposal.proven:
                raise _impossible(base, items, batch_hints)
            raise _gave_up(items, "the search reached its limit")
        outcome = replay(feasibility, batch_hints, search.proposal.hosts)
        if not isinstance(outcome, Rejection):
            return outcome
        search.overloads += outcome.overloads
        if search.rounds >= SEARCH_ROUNDS:
            if not outcome.overloads:
                raise Unavailable("the fleet kept changing during the search for a placement")
            raise _gave_up(items, "a per-host filter refused each plan that the search proposed")
        feasibility = Feasibility(base, items, hardened)
    raise SearchNeeded(search, copy_problem(feasibility, batch_hints, search.overloads))


def _gave_up(items: Sequence[Item], why: str) -> NoValidHost:
    message = f"{refusals.needs_text(items)}; a placement may exist, but {why}"
    return NoValidHost("search_limit", message)


def _impossible(base: Draft, items: Sequence[Item], batch_hints: BatchHints) -> NoValidHost:
    """The search has shown that no plan exists. Blame the groups if it fits without them."""
    needs = f"{refusals.needs_text(items)}; each fits alone, but"
    groups = dict.fromkeys(
        base.context.fleet.groups[name] for item in items for name in item.groups
    )
    hard = [group.name for group in groups if not group.soft]
    free = base.fork(dataclasses.replace(base.context, waive_groups=True))
    if hard and len(greedy.fill(free, items, batch_hints)) == len(base.context.batch):
        which = f"group {hard[0]}" if len(hard) == 1 else f"groups {', '.join(hard[:5])}"
        return NoValidHost("group_policy", f"{needs} no arrangement of them all suits {which}")
    hints = " and their hints" if batch_hints else ""
    return NoValidHost("no_capacity", f"{needs} no arrangement has room for them all{hints}")

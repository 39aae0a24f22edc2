"""Finds a plan for a whole request: by greedy passes if they work, or else by search."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from scheduler.engine.affinity.batch_hints import Ties
from scheduler.engine.affinity.policies import Affinity
from scheduler.engine.context import Scene
from scheduler.engine.planning import bounds, greedy, packing, refusals
from scheduler.engine.planning.compaction import FewestDomains
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.feasibility import Survey
from scheduler.engine.planning.plan import Plan
from scheduler.engine.planning.replay import Rejection, replay
from scheduler.engine.planning.searches import Search, Searches, SearchNeeded
from scheduler.engine.solver.problem import copy_problem
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.request import Item

SEARCH_ROUNDS = 8
# The solver is asked for fewer domains only up to this many pairs of an item and a host for it.
MOST_COMPACTED = 10_000


def place(scene: Scene, items: Sequence[Item], searches: Searches) -> Plan:
    """A host for every consumer in ``scene.batch``. Raises NoValidHost or SearchNeeded."""
    ties = Ties(scene, items)
    hardened = _worth_hardening(scene, items)
    while hardened:
        try:
            return _place(scene, items, ties, hardened, searches)
        except NoValidHost:
            hardened = hardened[: len(hardened) // 2]
    return _place(scene, items, ties, (), searches)


def _worth_hardening(scene: Scene, items: Sequence[Item]) -> tuple[str, ...]:
    """The new soft-affinity groups for which some domain might hold the whole batch."""
    groups = (scene.fleet.groups[name] for item in items for name in item.groups)
    soft = {group.name for group in groups if group.soft and not group.apart}
    if not soft or len(scene.batch) == 1:
        return ()
    gatherings = _gatherings(Survey(scene, items, soft))
    return tuple(name for name, found in gatherings.items() if name in soft and found.possible)


def _gatherings(survey: Survey) -> dict[str, bounds.Gathering]:
    """Where each affinity group that starts with several members could start."""
    found = {}
    for policy, indexes in survey.groups() if survey.affordable else ():
        several = sum(len(survey.items[index].consumers) for index in indexes) > 1
        if isinstance(policy, Affinity) and not policy.members and several:
            found[policy.group.name] = bounds.gather(policy, list(map(survey.need, indexes)))
    return found


def _place(
    scene: Scene, items: Sequence[Item], ties: Ties, hardened: tuple[str, ...], searches: Searches
) -> Plan:
    survey, draft = Survey(scene, items, hardened), Draft(scene, hardened)
    openings: bounds.Openings = {}
    fewest_domains = None
    if len(scene.batch) > 1 and survey.affordable:
        openings = {name: found.openings for name, found in _gatherings(survey).items()}
        draft.start_within(openings)
        fewest_domains = FewestDomains(draft, items)
    plan = greedy.fill(draft, items, ties, [fewest_domains] if fewest_domains else [])
    if len(plan) < len(scene.batch) or not ties.hold(draft.placed):
        _refuse_by_counting(survey, ties, len(plan))
        search = searches.setdefault((hardened, frozenset(scene.batch)), Search())
        packed = None
        if survey.affordable and not search.rounds:
            packed = packing.pack(survey, ties, hardened, openings)
        plan = packed or _search(scene, items, ties, hardened, search)
    if fewest_domains:
        search = searches.setdefault(("compact", hardened, frozenset(scene.batch)), Search())
        return _compact(Survey(scene, items, hardened), ties, plan, search)
    return plan


def _refuse_by_counting(survey: Survey, ties: Ties, placed: int) -> None:
    """Raise NoValidHost if it takes no search to show that the greedy pass was right to fail."""
    if refusal := refusals.prove(survey):
        try:
            raise refusal
        finally:
            del refusal  # or the traceback would be a cycle that keeps this frame's columns
    items = survey.items
    # Like consumers that ignore each other, on hosts that do too, fit no better in another order.
    alike = len(items) == 1 and not ties
    alike = alike and all(policy.group.soft for policy, _ in survey.groups())
    if alike and bounds.independent(survey.need(0)):
        needs = refusals.needs_text(items)
        raise NoValidHost("no_capacity", f"{needs}; there is room for {placed}")


def _compact(survey: Survey, ties: Ties, plan: Plan, search: Search) -> Plan:
    """The plan, or one from the solver that puts its soft-affinity groups in fewer domains."""
    groups = FewestDomains(survey.draft, survey.items)
    planned = {consumer: pick.host for consumer, pick in plan.items()}
    scatter = groups.scatter(planned)
    if search.proposal:
        hosts = search.proposal.hosts
        if hosts is None or not hosts.keys() >= plan.keys() or groups.scatter(hosts) >= scatter:
            return plan
        outcome = replay(survey, ties, hosts)
        return plan if isinstance(outcome, Rejection) else outcome
    # Fewer domains for one group must not come at the cost of another that is to be spread.
    spread = any(policy.group.soft and policy.group.apart for policy, _ in survey.groups())
    if spread or scatter[1] <= groups.fewest():
        return plan
    problem = copy_problem(survey, ties, compact=True)
    for demand, promising in zip(problem.demands, groups.promising(planned), strict=True):
        if promising is not None:
            demand.slots[~promising] = 0
    if sum(np.count_nonzero(demand.slots) for demand in problem.demands) > MOST_COMPACTED:
        return plan
    raise SearchNeeded(search, problem)


def _search(
    scene: Scene, items: Sequence[Item], ties: Ties, hardened: Collection[str], search: Search
) -> Plan:
    survey = Survey(scene, items, hardened)
    if not survey.affordable:
        raise _gave_up(items, "it has too many items to search this many hosts")
    if search.proposal:
        if search.proposal.hosts is None:
            if search.proposal.proven:
                raise _impossible(scene, items, ties)
            raise _gave_up(items, "the search reached its limit")
        outcome = replay(survey, ties, search.proposal.hosts)
        if not isinstance(outcome, Rejection):
            return outcome
        search.overloads += outcome.overloads
        if search.rounds >= SEARCH_ROUNDS:
            if not outcome.overloads:
                raise Unavailable("the fleet kept changing during the search for a placement")
            raise _gave_up(items, "a per-host filter refused each plan that the search proposed")
        survey = Survey(scene, items, hardened)
    raise SearchNeeded(search, copy_problem(survey, ties, search.overloads))


def _gave_up(items: Sequence[Item], why: str) -> NoValidHost:
    message = f"{refusals.needs_text(items)}; a placement may exist, but {why}"
    return NoValidHost("search_limit", message)


def _impossible(scene: Scene, items: Sequence[Item], ties: Ties) -> NoValidHost:
    """The search has shown that no plan exists. Blame the groups if it fits without them."""
    needs = f"{refusals.needs_text(items)}; each fits alone, but"
    groups = dict.fromkeys(scene.fleet.groups[name] for item in items for name in item.groups)
    hard = [group.name for group in groups if not group.soft]
    free = Draft(dataclasses.replace(scene, waive_groups=True))
    if hard and len(greedy.fill(free, items, ties)) == len(scene.batch):
        which = f"group {hard[0]}" if len(hard) == 1 else f"groups {', '.join(hard[:5])}"
        return NoValidHost("group_policy", f"{needs} no arrangement of them all suits {which}")
    hints = " and their hints" if ties else ""
    return NoValidHost("no_capacity", f"{needs} no arrangement has room for them all{hints}")

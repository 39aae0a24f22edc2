"""Finds a plan for a whole request: greedily if that works, else by counting, else by search."""

import dataclasses
from collections.abc import Collection, Sequence

from scheduler.engine import counting, greedy, refusals
from scheduler.engine.draft import Draft
from scheduler.engine.plan import Plan
from scheduler.engine.policies import Affinity
from scheduler.engine.scene import Scene
from scheduler.engine.searches import Search, Searches, SearchNeeded
from scheduler.engine.solver.problem import copy_problem
from scheduler.engine.solver.replay import Rejection, replay
from scheduler.engine.survey import Survey
from scheduler.engine.ties import Ties
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.request import Item

SEARCH_ROUNDS = 8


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


def _gatherings(survey: Survey) -> dict[str, counting.Gathering]:
    """Where each affinity group that starts with several members could start."""
    found = {}
    for policy, indexes in survey.groups() if survey.affordable else ():
        several = sum(len(survey.items[index].consumers) for index in indexes) > 1
        if isinstance(policy, Affinity) and not policy.members and several:
            found[policy.group.name] = counting.gather(policy, list(map(survey.need, indexes)))
    return found


def _place(
    scene: Scene, items: Sequence[Item], ties: Ties, hardened: tuple[str, ...], searches: Searches
) -> Plan:
    survey, draft = Survey(scene, items, hardened), Draft(scene, hardened)
    if len(scene.batch) > 1:
        for name, gathering in _gatherings(survey).items():
            policy = draft.group(name)[-1]
            assert isinstance(policy, Affinity)
            policy.openings = gathering.openings
    plan = greedy.fill(draft, items, ties)
    if len(plan) == len(scene.batch) and ties.hold(draft.placed):
        return plan
    if refusal := refusals.prove(survey):
        try:
            raise refusal
        finally:
            del refusal  # or the traceback would be a cycle that keeps this frame's columns
    if len(items) == 1 and not items[0].groups and not ties:
        # Like consumers that ignore each other: no other order of picks would fit more.
        raise NoValidHost(
            "no_capacity", f"{refusals.needs_text(items)}; there is room for {len(plan)}"
        )
    search = searches.setdefault((hardened, frozenset(scene.batch)), Search())
    return _search(scene, items, ties, hardened, search)


def _search(
    scene: Scene, items: Sequence[Item], ties: Ties, hardened: Collection[str], search: Search
) -> Plan:
    survey = Survey(scene, items, hardened)
    if not survey.affordable:
        raise _gave_up(items, "it has too many items to search this many hosts")
    if search.proposal:
        if search.proposal.hosts is None:
            if search.proposal.proven and not search.overloads:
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

"""Looks off the lock for an item of a large request that no host can take.

Placing many items holds the lock for long, and all of that is wasted if the last one is refused.
Like the solver, the screening only proposes: the planner judges the item that it has found.
"""

import functools
from collections.abc import Sequence

from scheduler.engine.planning import slots_first
from scheduler.engine.planning.candidates import Candidates
from scheduler.model.request import CONSUMER_HINTS, Item, Request
from scheduler.rules import snapshots
from scheduler.rules.call import Call, Outcome
from scheduler.rules.placing.drafts import draft_for_request
from scheduler.state.state import State


def is_due(state: State, call: Call, items: Sequence[Item]) -> bool:
    """Plug-ins from elsewhere may be slow, so they are not asked about each item twice."""
    profile = call.profile
    if call.screening.begun or profile.has_third_party_plugins or not profile.may_use_snapshots:
        return False
    return snapshots.is_slow(state, snapshots.cost_of_filtering(state, profile, items))


def begin(state: State, call: Call, request: Request, items: Sequence[Item]) -> Outcome:
    """An outcome that has the manager screen the items, and then run the rule again."""
    screen = functools.partial(_screen, request=request, items=items)
    return Outcome(screening=snapshots.on_snapshot(state, call, screen).remainder)


def judge_suspect(state: State, call: Call, request: Request, items: Sequence[Item]) -> None:
    """Raise NoValidHost if the item that the screening found cannot be placed even by itself."""
    suspect = call.screening.suspect
    if suspect and suspect in items:  # Another call may have placed it since.
        alone = [suspect]
        slots_first.place(draft_for_request(state, call, request, alone), alone, call.searches)


def _screen(state: State, call: Call, request: Request, items: Sequence[Item]) -> Outcome:
    draft = draft_for_request(state, call, request, items)
    for item in items:
        # A hint may name another consumer of the request, and so be wrong for the item alone.
        if item.hints.keys().isdisjoint(CONSUMER_HINTS):
            candidates = Candidates(draft, item, only_best=True)
            if not candidates.open.any():
                call.screening.suspect = item
                break
    return Outcome()

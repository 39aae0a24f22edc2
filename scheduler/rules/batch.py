"""Several ``select_destinations`` calls as one entry, each decided on top of those before it."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler.engine.context import Exclude, Profile
from scheduler.engine.planning.pencil import pencilled
from scheduler.engine.planning.searches import Searches
from scheduler.model.errors import InvalidRequest
from scheduler.model.request import Request, parse_request
from scheduler.rules.call import Call, Outcome, attempt
from scheduler.rules.placing import selection
from scheduler.state.state import State

# A larger request gains little from sharing a commit, and would keep the others waiting.
MOST_CONSUMERS = 10
# Per-host plug-ins are slow, and after a lost race all this is done with the ledger's head locked.
MOST_SECONDS = 0.05


class Ask(NamedTuple):
    request: object
    parsed: Request
    consumers: list[str]
    searches: Searches
    exclude: Exclude | None


def ask_for(
    method: str, arguments: Mapping[str, Any], searches: Searches, exclude: Exclude | None
) -> Ask | None:
    """The call as one that can share an entry, if it is."""
    if method != selection.select_destinations.__name__:
        return None
    try:
        parsed = parse_request(arguments["request"])
    except InvalidRequest:
        return None
    consumers = [consumer for item in parsed.items for consumer in item.consumers]
    ask = Ask(arguments["request"], parsed, consumers, searches, exclude)
    return ask if len(consumers) <= MOST_CONSUMERS else None


def select_together(
    state: State, now: float, clock: Callable[[], float], profile: Profile, asks: Sequence[Ask]
) -> Outcome:
    """Its answer has each ask's own outcome, or None for one that must be decided alone."""
    if len(asks) == 1:
        outcome = _select(state, now, profile, asks[0])
        return Outcome([outcome], outcome.changes)
    outcomes: list[Outcome | None] = [None] * len(asks)
    placed: set[str] = set()
    with contextlib.ExitStack() as marks:
        for index, ask in enumerate(asks):
            if index and clock() - now > MOST_SECONDS:
                break
            # A repeat needs the first call's claims. A consumer in a report counts there as well.
            if any(
                c in placed or c in state.claim_cache.reported_consumers.hosts_listing
                for c in ask.consumers
            ):
                continue
            try:
                outcome = outcomes[index] = _select(state, now, profile, ask)
            except Exception:  # a plug-in's fault is raised again, to that caller alone
                continue
            if outcome.decision and isinstance(plan := outcome.decision.result, dict):
                placed.update(plan)
                for item in outcome.decision.items:
                    for name in item.consumers:
                        marks.enter_context(pencilled(state.fleet, name, item, plan[name].host))
    return Outcome(outcomes, [change for o in outcomes if o for change in o.changes])


def _select(state: State, now: float, profile: Profile, ask: Ask) -> Outcome:
    call = Call(now, profile, ask.searches, ask.exclude)
    return attempt(selection.select, state, call, ask.request, ask.parsed)

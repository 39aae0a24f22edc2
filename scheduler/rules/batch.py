"""Decides a batch of calls as one journal entry, each call on top of those before it.

Most batches have one call. Only small selections are ever put in a batch together.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler.engine.context import Exclude, Profile
from scheduler.engine.planning.pencil import pencilled
from scheduler.engine.planning.searches import Searches, SearchNeeded
from scheduler.model.errors import BilletError, NoValidHost
from scheduler.model.journal import Change
from scheduler.rules.call import Call, Decision, Outcome
from scheduler.rules.registry import Rule
from scheduler.state.state import State

# A larger request gains little from sharing a commit, and would keep the others waiting.
MOST_CONSUMERS = 10
# Per-host plug-ins are slow, and after a lost race a batch is decided with the head locked.
MOST_SECONDS = 0.05


class PendingCall:
    """A call on its way to its rule. Making one parses its request, so do that off the lock."""

    __slots__ = ("arguments", "consumers", "dry_run", "exclude", "may_share", "rule", "searches")

    def __init__(
        self,
        rule: Rule,
        arguments: Mapping[str, Any],
        exclude: Exclude | None = None,
        *,
        dry_run: bool = False,
    ) -> None:
        self.rule = rule
        self.arguments = arguments
        self.exclude = exclude
        self.dry_run = dry_run  # The changes of a dry run are left out of the entry.
        self.searches: Searches = {}  # The solver's results are kept from one try to the next.
        self.consumers: list[str] = []
        if rule.parse:
            request = rule.parse(arguments["request"])
            self.arguments = {**arguments, "parsed": request}
            self.consumers = [consumer for item in request.items for consumer in item.consumers]
        self.may_share = rule.batched and not dry_run and len(self.consumers) <= MOST_CONSUMERS


class BatchResult(NamedTuple):
    # A call that is missing here must be submitted again, alone. A lone call is never missing.
    outcomes: dict[PendingCall, Outcome]
    changes: Sequence[Change]


def decide(
    state: State, calls: Sequence[PendingCall], profile: Profile, clock: Callable[[], float]
) -> BatchResult:
    """Run each call's rule. The state is left as it was: only a committed entry changes it."""
    now = clock()
    shared = len(calls) > 1
    outcomes: dict[PendingCall, Outcome] = {}
    changes: list[Change] = []
    with contextlib.closing(_UncommittedPicks(state)) as picks:
        for call in calls:
            if call is not calls[0] and clock() - now > MOST_SECONDS:
                break
            if shared and _must_be_alone(state, call, picks):
                continue
            try:
                outcome = _run_rule(state, call, profile, now)
            except Exception:
                if shared:
                    continue  # A plug-in's fault is raised when its call is tried alone.
                raise
            outcomes[call] = outcome
            if not call.dry_run:
                changes += outcome.changes
            if outcome.decision and call is not calls[-1]:
                picks.add(outcome.decision)
    return BatchResult(outcomes, changes)


def _run_rule(state: State, pending: PendingCall, profile: Profile, now: float) -> Outcome:
    """A rule's error is an outcome like any other: it too stands only if memory was current."""
    rule = pending.rule
    call = Call(now, profile, pending.searches, pending.exclude)
    try:
        outcome = rule.function(state, call, **pending.arguments)
    except (BilletError, SearchNeeded) as error:
        # The traceback would keep the decision's columns in memory until the next collection.
        return Outcome(error=error.with_traceback(None))
    if not rule.changes_claims and any(change.table == "claims" for change in outcome.changes):
        raise RuntimeError(f"{rule.function.__name__} writes claims without changes_claims=True")
    return outcome


class _UncommittedPicks:
    """The picks of a batch's earlier calls. They count on the fleet until this is closed."""

    def __init__(self, state: State) -> None:
        self.consumers: set[str] = set()
        self._fleet = state.fleet
        self._undo = contextlib.ExitStack()

    def add(self, decision: Decision) -> None:
        plan = decision.result
        if isinstance(plan, NoValidHost):
            return
        self.consumers.update(plan)
        for item in decision.items:
            for consumer in item.consumers:
                host = plan[consumer].host
                self._undo.enter_context(pencilled(self._fleet, consumer, item, host))

    def close(self) -> None:
        self._undo.close()


def _must_be_alone(state: State, call: PendingCall, picks: _UncommittedPicks) -> bool:
    """Whether a call names a consumer for which an uncommitted pick cannot stand in for a claim.

    A repeat of an earlier call needs that call's real claims. And once it has a claim, a consumer
    that a report lists counts on the reporting host as well as on the host that was picked.
    """
    reported = state.claim_cache.reported_consumers.hosts_listing
    return any(consumer in picks.consumers or consumer in reported for consumer in call.consumers)

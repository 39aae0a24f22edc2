"""Decides a batch of calls as one journal entry, each call on top of those before it.

Most batches have one call. Only small selections, confirmations, renewals and releases are ever put
in a batch together, and no two of them for one consumer. A selection does not see the room that
a release in its batch frees. So the batch has the effect of its selections in order, and then of
the other calls, which is as good an order as any for calls that were all waiting at once.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler.engine.context import Exclude, Profile
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.searches import Searches, SearchNeeded
from scheduler.model.errors import BilletError, NoValidHost
from scheduler.model.journal import Change
from scheduler.rules.call import Call, DecisionRecord, Outcome, Screening
from scheduler.rules.claims.lifecycle import consumer_list
from scheduler.rules.placing.drafts import draft_for
from scheduler.rules.registry import Rule
from scheduler.rules.replacements import replacements
from scheduler.rules.slots import following_claims
from scheduler.state.state import State

# A larger request gains little from sharing a commit, and would keep the others waiting.
MOST_CONSUMERS = 10
# Per-host plug-ins are slow, and after a lost race a batch is decided with the head locked.
MOST_SECONDS = 0.05


class PendingCall:
    """A call on its way to its rule. Making one parses its request, so do that off the lock."""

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
        self.screening = Screening()
        self.consumers: list[str] = []
        if rule.parse:
            request = rule.parse(arguments["request"])
            self.arguments = {**arguments, "parsed": request}
            self.consumers = [consumer for item in request.items for consumer in item.consumers]
        elif rule.batched:
            self.consumers = consumer_list(arguments["consumers"])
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
    # Each call's picks are added to this draft, so that the calls after it see them.
    picks = draft_for(state, Call(now, profile, {})) if shared else None
    named: set[str] = set()
    for pending in calls:
        if pending is not calls[0] and clock() - now > MOST_SECONDS:
            break
        if shared and _must_be_alone(state, pending, named):
            continue
        call = Call(now, profile, pending.searches, pending.exclude, picks, pending.screening)
        try:
            outcome = _run_rule(state, pending, call)
        except Exception:
            if shared:
                continue  # A plug-in's fault is raised when its call is tried alone.
            raise
        outcomes[pending] = outcome
        if shared:
            named.update(pending.consumers)
        if not pending.dry_run:
            changes += outcome.changes
        if picks and outcome.decision and pending is not calls[-1]:
            _add_picks(picks, outcome.decision)
    return BatchResult(outcomes, changes)


def _run_rule(state: State, pending: PendingCall, call: Call) -> Outcome:
    """A rule's error is an outcome like any other: it too stands only if memory was current."""
    rule = pending.rule
    try:
        outcome = rule.function(state, call, **pending.arguments)
    except (BilletError, SearchNeeded) as error:
        # The traceback would keep the decision's columns in memory until the next collection.
        return Outcome(error=error.with_traceback(None))
    if not rule.changes_claims and any(change.table == "claims" for change in outcome.changes):
        raise RuntimeError(f"{rule.function.__name__} writes claims without changes_claims=True")
    if state.fleet.slots and rule.changes_claims:
        outcome = outcome._replace(changes=following_claims(state, outcome.changes, call.now))
    # A selection's decision tells the history all that it needs.
    if outcome.changes and not (rule.batched and rule.parse):
        return outcome._replace(replaced=replacements(state, outcome.changes))
    return outcome


def _add_picks(draft: Draft, decision: DecisionRecord) -> None:
    if not isinstance(decision.result, NoValidHost):
        for consumer, pick in decision.result.items():
            draft.add(consumer, pick.allocation)


def _must_be_alone(state: State, call: PendingCall, named: set[str]) -> bool:
    """Whether a call names a consumer for which uncommitted changes cannot stand in for a claim.

    A call for a consumer that an earlier call has named needs that call's real result. And once it
    has a claim, a consumer that a report lists counts on the reporting host as well as on its pick.
    """
    if not named.isdisjoint(call.consumers):
        return True
    reported = state.claim_cache.reported_consumers.hosts_listing
    return call.rule.parse is not None and any(consumer in reported for consumer in call.consumers)

"""``select_destinations``, and the checks and refusals that moves and questions share."""

import itertools
import math
from collections.abc import Iterator, Sequence

from scheduler.engine.context import Context
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning import slots_first
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.plan import Plan
from scheduler.engine.queries.alternates import find_alternates
from scheduler.engine.queries.explain import explain_items
from scheduler.engine.queries.reserved_room import reserved_room
from scheduler.model.allocation import Allocation
from scheduler.model.claim import Claim
from scheduler.model.errors import Conflict, NoValidHost
from scheduler.model.journal import Change, Document
from scheduler.model.request import Item, Request, parse_request
from scheduler.model.text import printable, quoted
from scheduler.rules import snapshots
from scheduler.rules.admission import check_admission
from scheduler.rules.call import Call, DecisionRecord, Outcome
from scheduler.rules.placing import screening
from scheduler.rules.placing.drafts import draft_for_request
from scheduler.rules.registry import rpc_method
from scheduler.rules.rows import forget_departure
from scheduler.rules.slots import slots_taken
from scheduler.state.state import State

# So few items are placed or explained at once, so that they never wait behind an audit.
_FEW_ITEMS = 10


@rpc_method(changes_claims=True, parse=parse_request, batched=True)
def select_destinations(state: State, call: Call, request: object, *, parsed: Request) -> Outcome:
    items: list[Item] = []
    try:
        check_admission(state, call, parsed.items)
        items = unclaimed(state, parsed.items)
        if len(items) > _FEW_ITEMS:
            if screening.is_due(state, call, items):
                return screening.begin(state, call, parsed, items)
            screening.judge_suspect(state, call, parsed, items)
        draft = draft_for_request(state, call, parsed, items)
        plan = slots_first.place(draft, items, call.searches) if items else {}
    except NoValidHost as refusal:
        return _refuse_selection(state, call, request, parsed, items, refusal)

    others = {}
    if parsed.alternates:
        everyone = [*items, *_as_claimed(state, parsed)]
        others = find_alternates(draft, everyone, plan, parsed.alternates)
    answer = [
        selection(name, _allocation(state, plan, name), others.get(name, ()))
        for item in parsed.items
        for name in item.consumers
    ]
    changes = [*_new_claims(state, parsed, items, plan), *slots_taken(plan)]
    return Outcome(answer, changes, DecisionRecord(request, items, plan) if plan else None)


def _refuse_selection(
    state: State,
    call: Call,
    request: object,
    parsed: Request,
    items: Sequence[Item],
    refusal: NoValidHost,
) -> Outcome:
    """Explain a refusal. Each item costs a pass over the fleet, so many are done on a snapshot."""

    def explain(source: State, call: Call) -> Outcome:
        draft = draft_for_request(source, call, parsed, items)
        return refused(source, draft, request, parsed.items, refusal)

    # A snapshot would lack the picks of earlier calls that share the commit.
    if len(parsed.items) <= _FEW_ITEMS or call.earlier_picks:
        return explain(state, call)
    state.require_ready(call.now)
    cost = snapshots.cost_of_filtering(state, call.profile, parsed.items)
    return snapshots.if_slow(state, call, cost, explain)


def _new_claims(
    state: State, request: Request, items: Sequence[Item], plan: Plan
) -> Iterator[Change]:
    ttl = request.ttl or state.settings.claim_ttl
    for item in items:
        # The item's claims differ only in their hosts and parts.
        common = Claim("", "", item.rules(), owner=request.owner, ttl=ttl).to_document()
        for name in item.consumers:
            allocation = plan[name].allocation
            document = {**common, "host": allocation.host}
            if allocation.parts:
                document["parts_taken"] = allocation.parts.to_document()
            yield Change("claims", name, document)
            yield from forget_departure(state, name)


def _as_claimed(state: State, request: Request) -> Iterator[Item]:
    """The consumers that a repeat names, under the rules that their claims would move by."""
    for item in request.items:
        claims = (state.claims[name] for name in item.consumers if name in state.claims)
        for rules, alike in itertools.groupby(
            claims, lambda claim: claim.moving_item or claim.item
        ):
            hints = {**item.hints, **rules.hints}
            yield rules._replace(consumers=tuple(claim.consumer for claim in alike), hints=hints)


def _allocation(state: State, plan: Plan, consumer: str) -> Allocation:
    if consumer in plan:
        return plan[consumer].allocation
    claim = state.claims[consumer]
    return Allocation(claim.host, claim.item, claim.parts_taken)


def selection(consumer: str, chosen: Allocation, alternates: Sequence[Allocation] = ()) -> Document:
    answer: Document = {
        "consumer": consumer,
        "host": chosen.host,
        "kind": chosen.item.kind,
        "alternates": [each.host for each in alternates] if alternates else [],
    }
    if chosen.parts:
        answer["parts_taken"] = chosen.parts.view()
    if alternates and (parts := {e.host: e.parts.view() for e in alternates if e.parts}):
        answer["alternates_parts"] = parts
    return answer


def refused(
    state: State, draft: Draft, request: object, items: Sequence[Item], refusal: NoValidHost
) -> Outcome:
    state.require_ready(draft.context.now)
    explanation = explanation_of(state, draft, items, refusal.code, refusal.detail)
    error = NoValidHost(refusal.code, explanation["message"], explanation)
    return Outcome(decision=DecisionRecord(request, items, error))


def unclaimed(state: State, items: Sequence[Item]) -> list[Item]:
    """The items less the consumers that an earlier call has claimed for."""
    claims, remaining = state.claims, []
    for item in items:
        claimed = [claims[consumer] for consumer in item.consumers if consumer in claims]
        for claim in claimed:
            for field in ("kind", "resources", "groups", "shared_resources", "parts"):
                if getattr(item, field) != getattr(claim.item, field):
                    raise Conflict(
                        f"consumer {quoted(claim.consumer)} already has a claim, with other {field}"
                    )
        if claimed:
            item = item._replace(consumers=tuple(c for c in item.consumers if c not in claims))
        if item.consumers:
            remaining.append(item)
    return remaining


def explanation_of(
    state: State, draft: Draft, items: Sequence[Item], code: str | None, message: str
) -> Document:
    context = draft.context
    # A tenant may have named a group that does not exist.
    known = state.fleet.groups
    items = [i._replace(groups=tuple(name for name in i.groups if name in known)) for i in items]
    if code in ("no_capacity", "group_policy") and (reserved := reserved_room(draft, items)):
        message += f"; {reserved}"
    return {
        "feasible": False,
        "ready": state.readiness.waiting(context.now) is None,
        "code": code,
        "message": printable(_with_omissions(state, context, items, code, message)),
        "items": explain_items(draft, items),
    }


def _with_omissions(
    state: State, context: Context, items: Sequence[Item], code: str | None, message: str
) -> str:
    """A refusal's message, with the hosts or reports that were left out and might have served."""
    if code in (None, "unsupported"):
        return message
    omissions = state.agent_reports.omissions
    for kind, item in {item.kind: item for item in items}.items():
        rules = KIND_RULES[kind]
        if code == "no_match" and not state.fleet.tables[kind]:
            # The engine would say that none has been reported, which an omission of any age belies.
            if omission := omissions.of_kind(kind, -math.inf):
                needs = rules.describe(item, len(item.consumers))
                return f"needs {needs}; no {kind} {rules.noun} can be used, because {omission}"
        elif omission := omissions.of_kind(kind, context.now):
            message += f"; also, {omission}"
    return message

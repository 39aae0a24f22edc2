"""Methods that ask about a request without placing it."""

import functools
from collections.abc import Sequence

from scheduler.engine.context import Context
from scheduler.engine.planning import free_slots, slots_first
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.feasibility import Feasibility
from scheduler.engine.planning.plan import Plan
from scheduler.engine.queries import capacity
from scheduler.engine.queries.explain import reasons_against
from scheduler.engine.queries.reserved_room import without_reservations
from scheduler.model import fields
from scheduler.model.errors import Conflict, NotFound, NoValidHost
from scheduler.model.journal import Document
from scheduler.model.request import Item, Request, parse_request
from scheduler.model.text import counted, quoted
from scheduler.rules import snapshots
from scheduler.rules.admission import check_admission, check_groups_exist
from scheduler.rules.call import Call, Outcome
from scheduler.rules.placing.drafts import draft_for, draft_for_request
from scheduler.rules.placing.selection import explanation_of, unclaimed
from scheduler.rules.registry import rpc_method
from scheduler.state.state import State


def _parse_question(request: object) -> Request:
    return parse_request(request, question=True)


@rpc_method(parse=_parse_question)
def explain(state: State, call: Call, request: object, *, parsed: Request) -> Outcome:
    cost = snapshots.cost_of_filtering(state, call.profile, parsed.items)
    cost += snapshots.cost_of_fitting(state, parsed.items)
    cost += snapshots.cost_of_picks(sum(len(item.consumers) for item in parsed.items))
    return snapshots.if_slow(state, call, cost, functools.partial(_explain, parsed))


def _explain(parsed: Request, state: State, call: Call) -> Outcome:
    draft = draft_for_request(state, call, parsed, parsed.items)
    code = None
    try:
        check_admission(state, call, parsed.items)
        items = parsed.items if parsed.ignore_capacity else unclaimed(state, parsed.items)
        draft = draft_for_request(state, call, parsed, items)
        plan = slots_first.place(draft, items, call.searches) if items else {}
        message = _success(draft.context, plan)
        feasible = True
    except NoValidHost as refusal:
        feasible, code, message = False, refusal.code, refusal.detail
        if waiting := state.readiness.waiting(call.now):
            message += f"; but {waiting}"
    except Conflict as conflict:
        feasible, message = False, str(conflict)
    return Outcome(
        explanation_of(state, draft, parsed.items, code, message) | {"feasible": feasible}
    )


@rpc_method(parse=_parse_question)
def explain_host(
    state: State, call: Call, request: object, host: object, *, parsed: Request
) -> Outcome:
    check_groups_exist(state, parsed.items)
    name = state.host(fields.name(host, "host"), call.now).name
    draft = draft_for_request(state, call, parsed, parsed.items)
    items = []
    for item in parsed.items:
        against = reasons_against(free_slots.for_next_pick(draft, item)[0], item, name)
        reasons = [{"filter": plugin, "reason": why} for plugin, why in against]
        items.append({"passes": not reasons, "reasons": reasons})
    return Outcome({"host": name, "items": items})


@rpc_method(parse=parse_request)
def get_capacity(
    state: State, call: Call, request: object, by: object = None, *, parsed: Request
) -> Outcome:
    items = parsed.items
    check_admission(state, call, items)
    level = fields.optional(fields.name, by, "by")
    levels = {"zone", *(a.level for a in state.fleet.aggregates.values() if a.level)}
    if level and level not in levels:
        raise NotFound(f"no aggregate has level {quoted(level)}{fields.guess(level, levels)}")
    state.require_ready(call.now)
    cost = snapshots.cost_of_filtering(state, call.profile, items)
    cost += snapshots.cost_of_fitting(state, items, fits=10)  # It counts until each host is full.
    draft = _draft_for_copies(state, call, items)
    if not snapshots.is_slow(state, cost) and capacity.needs_trying(Feasibility(draft, items)):
        cost += snapshots.cost_of_picks(capacity.MOST_TRIED)
    return snapshots.if_slow(state, call, cost, functools.partial(_count_copies, items, level))


def _draft_for_copies(state: State, call: Call, items: Sequence[Item]) -> Draft:
    # The copies are new consumers, whatever claims their ids may have.
    batch = {c for item in items for c in item.consumers if c not in state.claims}
    return draft_for(state, call, batch)


def _count_copies(items: Sequence[Item], level: str | None, state: State, call: Call) -> Outcome:
    draft = _draft_for_copies(state, call, items)
    parts = capacity.parts_of(draft.context, {item.kind for item in items}, level)
    measure = capacity.measure(free_slots.with_room_of_slots(draft, items), items, parts)
    unreserved = None
    if state.fleet.slots:
        unreserved = capacity.measure(without_reservations(draft), items, {None: None})
    # Items of one kind are counted as if each could use the other's slots.
    kinds = [item.kind for item in items]
    rough = any(kinds.count(i.kind) > 1 and free_slots.fitting_slots(draft, i) for i in items)

    def finish() -> Document:
        whole, *rest = (
            {"count": count, "exact": exact and not rough} for count, exact in measure()
        )
        domains = [{"name": name, **n} for name, n in zip(list(parts)[1:], rest, strict=True)]
        if unreserved:
            in_all, count = unreserved()[0][0], whole["count"]
            whole["reserved"] = 0 if in_all is None or count is None else max(0, in_all - count)
        return {**whole, "by": level, "domains": domains}

    return Outcome.later(finish)


def _success(context: Context, plan: Plan) -> str:
    if not plan:
        return "every consumer already has its claim"
    names = dict.fromkeys(pick.host for pick in plan.values())
    hosts = [context.fleet.hosts[name].label for name in names]
    more = f" and {counted(len(hosts) - 3, 'other host')}" if len(hosts) > 3 else ""
    if len(plan) == 1:
        more = next(iter(plan.values())).allocation.parts_text
    return f"{counted(len(plan), 'consumer')} would be placed, on {', '.join(hosts[:3])}{more}"

"""``select_destinations``, and the questions that ask about a request without placing it."""

from collections.abc import Sequence

from scheduler.engine import capacity, planner
from scheduler.engine.alternates import find_alternates
from scheduler.engine.explain import explain_items, reasons_against
from scheduler.engine.plan import Plan
from scheduler.engine.scene import Scene
from scheduler.model import fields
from scheduler.model.claim import Claim
from scheduler.model.errors import Conflict, NotFound, NoValidHost
from scheduler.model.journal import Change, Document
from scheduler.model.request import Item, Request, parse_request
from scheduler.model.text import counted, printable, quoted
from scheduler.rules.call import Call, Decision, Outcome
from scheduler.rules.rows import forget_departure, write
from scheduler.rules.state import State


def select_destinations(state: State, call: Call, request: object) -> Outcome:
    parsed = parse_request(request)
    check_admission(state, call, parsed.items)
    items = _unclaimed(state, parsed.items)
    scene = _scene(state, call, parsed, items)
    try:
        plan = planner.place(scene, items, call.searches) if items else {}
    except NoValidHost as refusal:
        return refused(state, scene, request, parsed.items, refusal)

    ttl = parsed.ttl or state.settings.claim_ttl
    changes: list[Change] = []
    for item in items:
        rules = item.rules()
        document = rules.to_document()
        for consumer in item.consumers:
            claim = Claim(consumer, plan[consumer].host, rules, owner=parsed.owner, ttl=ttl)
            changes += write(claim, document), *forget_departure(state, consumer)

    hosts = {consumer: pick.host for consumer, pick in plan.items()}
    alternates = parsed.alternates and find_alternates(
        scene, parsed.items, hosts, parsed.alternates
    )
    answer = [
        selection(
            c, hosts.get(c) or state.claims[c].host, item, alternates[c] if alternates else []
        )
        for item in parsed.items
        for c in item.consumers
    ]
    return Outcome(answer, changes, Decision(request, items, plan) if plan else None)


def explain(state: State, call: Call, request: object) -> Outcome:
    parsed = parse_request(request, question=True)
    check_groups_exist(state, [item for item in parsed.items if not item.tenant_groups])
    scene = _scene(state, call, parsed, parsed.items)
    code = None
    try:
        check_admission(state, call, parsed.items)
        items = parsed.items if parsed.ignore_capacity else _unclaimed(state, parsed.items)
        scene = _scene(state, call, parsed, items)
        message = _success(scene, planner.place(scene, items, call.searches) if items else {})
        feasible = True
    except NoValidHost as refusal:
        feasible, code, message = False, refusal.code, refusal.detail
        if waiting := state.readiness.waiting(call.now):
            message += f"; but {waiting}"
    except Conflict as conflict:
        feasible, message = False, str(conflict)
    known = [_in_known_groups(state, item) for item in parsed.items]
    return Outcome(_explanation(state, scene, known, feasible, code, message))


def explain_host(state: State, call: Call, request: object, host: object) -> Outcome:
    parsed = parse_request(request, question=True)
    check_groups_exist(state, parsed.items)
    name = state.host(fields.name(host, "host"), call.now).name
    scene = _scene(state, call, parsed, parsed.items)
    items = []
    for item in parsed.items:
        reasons = [{"filter": f, "reason": why} for f, why in reasons_against(scene, item, name)]
        items.append({"passes": not reasons, "reasons": reasons})
    return Outcome({"host": name, "items": items})


def get_capacity(state: State, call: Call, request: object, by: object = None) -> Outcome:
    items = parse_request(request).items
    check_admission(state, call, items)
    level = fields.optional(fields.name, by, "by")
    levels = {"zone", *(a.level for a in state.fleet.aggregates.values() if a.level)}
    if level and level not in levels:
        raise NotFound(f"no aggregate has level {quoted(level)}{fields.guess(level, levels)}")
    state.require_ready(call.now)
    # The copies are new consumers, whatever claims their ids may have.
    batch = {c for item in items for c in item.consumers if c not in state.claims}
    scene = call.scene(state.fleet, batch)
    parts = capacity.parts_of(scene, {item.kind for item in items}, level)
    measure = capacity.measure(scene, items, parts)

    def finish() -> Document:
        whole, *rest = ({"count": count, "exact": exact} for count, exact in measure())
        domains = [{"name": name, **n} for name, n in zip(list(parts)[1:], rest, strict=True)]
        return {**whole, "by": level, "domains": domains}

    return Outcome(finish=finish)


def selection(consumer: str, host: str, item: Item, alternates: list[str]) -> Document:
    return {"consumer": consumer, "host": host, "kind": item.kind, "alternates": alternates}


def refused(
    state: State, scene: Scene, request: object, items: Sequence[Item], refusal: NoValidHost
) -> Outcome:
    state.require_ready(scene.now)
    explanation = _explanation(state, scene, items, False, refusal.code, refusal.detail)
    error = NoValidHost(refusal.code, explanation["message"], explanation)
    return Outcome(decision=Decision(request, items, error))


def check_groups_exist(state: State, items: Sequence[Item]) -> None:
    for item in items:
        for name in item.groups:
            if name not in state.fleet.groups:
                raise NotFound(f"group {quoted(name)} does not exist")


def check_admission(state: State, call: Call, items: Sequence[Item]) -> None:
    """Refuse items that no state of the fleet could serve."""
    for item in items:
        for name in item.tenant_groups:
            group = state.fleet.groups.get(name)
            # One answer for both, so that a tenant cannot find out which groups exist.
            if group is None or item.project_id not in group.projects:
                closed = f"group {quoted(name)} is not open to project {quoted(item.project_id)}"
                raise NoValidHost("group_policy", closed)
        if item.shared_resources and call.exclude is None:
            raise NoValidHost("unsupported", "shared_resources needs [placement] to be configured")
    check_groups_exist(state, items)


def _scene(state: State, call: Call, request: Request, items: Sequence[Item]) -> Scene:
    scene = call.scene(state.fleet, {consumer for item in items for consumer in item.consumers})
    scene.ignore_capacity = request.ignore_capacity
    return scene


def _unclaimed(state: State, items: Sequence[Item]) -> list[Item]:
    """The items less the consumers that an earlier call has claimed for."""
    claims, remaining = state.claims, []
    for item in items:
        claimed = [claims[consumer] for consumer in item.consumers if consumer in claims]
        for claim in claimed:
            for field in ("kind", "resources", "groups", "shared_resources"):
                if getattr(item, field) != getattr(claim.item, field):
                    raise Conflict(
                        f"consumer {quoted(claim.consumer)} already has a claim, with other {field}"
                    )
        if claimed:
            item = item._replace(consumers=tuple(c for c in item.consumers if c not in claims))
        if item.consumers:
            remaining.append(item)
    return remaining


def _in_known_groups(state: State, item: Item) -> Item:
    return item._replace(groups=tuple(name for name in item.groups if name in state.fleet.groups))


def _success(scene: Scene, plan: Plan) -> str:
    if not plan:
        return "every consumer already has its claim"
    hosts = [scene.fleet.hosts[name].label for name in dict.fromkeys(p.host for p in plan.values())]
    more = f" and {counted(len(hosts) - 3, 'other host')}" if len(hosts) > 3 else ""
    return f"{counted(len(plan), 'consumer')} would be placed, on {', '.join(hosts[:3])}{more}"


def _explanation(
    state: State,
    scene: Scene,
    items: Sequence[Item],
    feasible: bool,
    code: str | None,
    message: str,
) -> Document:
    return {
        "feasible": feasible,
        "ready": state.readiness.waiting(scene.now) is None,
        "code": code,
        "message": printable(message),
        "items": explain_items(scene, items),
    }

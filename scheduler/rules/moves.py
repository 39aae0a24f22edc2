"""Moving a claim to another host, and changing its size on its own."""

import dataclasses
from collections.abc import Mapping

from scheduler.engine import planner
from scheduler.engine.alternates import find_alternates
from scheduler.engine.explain import reasons_against
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.scene import Scene
from scheduler.engine.table import CONSUMERS
from scheduler.model import fields, limits
from scheduler.model.claim import HELD, Claim
from scheduler.model.errors import Conflict, InvalidRequest, NoValidHost
from scheduler.model.request import Item, parse_item
from scheduler.model.text import quoted
from scheduler.rules.call import Call, Decision, Outcome
from scheduler.rules.listings import claim_view
from scheduler.rules.rows import write
from scheduler.rules.selection import check_admission, refused, selection
from scheduler.rules.state import State

# A resize is judged on room alone: the rules that chose its host are not asked again.
_SHRINKING = {"ResourceClassFilter": "no_match"}
_GROWING = {
    **_SHRINKING,
    "UpFilter": "hosts_down",
    "EnabledFilter": "hosts_down",
    "CapacityFilter": "no_capacity",
}


def move_claim(
    state: State,
    call: Call,
    consumer: object,
    host: object = None,
    from_host: object = None,
    force: object = False,
    item: object = None,
    ttl: object = None,
    alternates: object = 0,
) -> Outcome:
    named = fields.optional(fields.name, host, "host")
    source = fields.optional(fields.name, from_host, "from_host")
    seconds = fields.optional(fields.seconds, ttl, "ttl")
    spares = fields.whole(
        0 if alternates is None else alternates, "alternates", 0, limits.ALTERNATES
    )
    if fields.optional(fields.flag, force, "force") and named is None:
        raise InvalidRequest("force needs a host to be named")
    claim = state.claim(fields.name(consumer, "consumer"))
    wanted = _item_at_destination(claim, item)
    check_admission(
        state, call, [wanted._replace(shared_resources={})] if item is None else [wanted]
    )

    current = claim.moving_to or claim.host
    target = named and state.fleet.resolve(named)
    same_rules = wanted.rules() == (claim.moving_item or claim.item)
    has_left = source is not None and state.fleet.resolve(source) != current
    repeats = target == current or (source and not target and claim.moving_to == claim.host)
    if has_left or (repeats and same_rules):
        return Outcome(selection(claim.consumer, current, claim.item, []))
    if target == claim.host and item is None:
        return Outcome(
            selection(claim.consumer, claim.host, claim.item, []), [write(claim.staying())]
        )

    if named:
        state.host(named, call.now)
    scene = moving_scene(state, call, claim)
    scene.waive_groups = bool(force)
    open_item = _avoiding(wanted, hosts_to_avoid(claim, item is not None))
    items = [_hinted(wanted, force_hosts=(target,)) if target else open_item]
    request = {"consumer": consumer, "host": host, "force": force, "item": wanted.to_document()}
    try:
        plan = planner.place(scene, items, call.searches)
    except NoValidHost as refusal:
        return refused(state, scene, request, items, refusal)

    chosen = plan[claim.consumer].host
    others = []
    if spares:
        scene.waive_groups = False
        others = find_alternates(scene, [open_item], {claim.consumer: chosen}, spares)[
            claim.consumer
        ]
    moved = _moved(claim, chosen, wanted.rules(), seconds, state.settings.claim_ttl)
    answer = selection(claim.consumer, chosen, claim.item, others)
    return Outcome(answer, [write(moved)], Decision(request, items, plan))


def abort_move(state: State, call: Call, consumer: object) -> Outcome:
    claim = state.claim(fields.name(consumer, "consumer"))
    return Outcome(changes=[write(claim.staying())] if claim.moving_to else [])


def resize_claim(state: State, call: Call, consumer: object, resources: object) -> Outcome:
    amounts = fields.amounts(resources, "resources")
    claim = state.claim(fields.name(consumer, "consumer"))
    if claim.moving_to:
        raise Conflict(f"consumer {quoted(consumer)} is moving; confirm or abort that first")
    before = claim.item.resources
    item = claim.item._replace(resources=fields.amounts({**before, **amounts}, "resources"))
    if item == claim.item:
        return Outcome(claim_view(state, claim, call.now))

    growth = {
        name: n - before.get(name, 0) for name, n in amounts.items() if n > before.get(name, 0)
    }
    scene = moving_scene(state, call, claim)
    bare = Item(item.kind, item.resources, (claim.consumer,), extra_specs=item.extra_specs)
    if refusal := _resize_refusal(scene, claim.host, bare, growth):
        request = {"consumer": consumer, "resources": amounts}
        return refused(state, scene, request, [_hinted(bare, force_hosts=(claim.host,))], refusal)
    resized = claim.at(claim.host, item)
    return Outcome(claim_view(state, resized, call.now), [write(resized)])


def _resize_refusal(
    scene: Scene, host: str, item: Item, growth: dict[str, int]
) -> NoValidHost | None:
    kind = KIND_RULES[item.kind]
    needs = (
        f"needs {kind.describe(item._replace(resources=growth), 1)} more" if growth else "shrinks"
    )
    if host not in scene.fleet.hosts:
        return NoValidHost("hosts_down", f"{needs}; {host} is not reported") if growth else None
    codes = _GROWING if growth else _SHRINKING
    filters = [judge for judge in scene.policy.filters[item.kind] if judge.name in codes]
    policy = dataclasses.replace(scene.policy, filters={item.kind: filters})
    for name, reason in reasons_against(dataclasses.replace(scene, policy=policy), item, host):
        label = scene.fleet.hosts[host].label
        return NoValidHost(
            codes.get(name, "no_match"), f"{needs}; its {kind.noun}, {label}, {reason}"
        )
    return None


def _item_at_destination(claim: Claim, item: object) -> Item:
    rules = (claim.moving_item or claim.item)._replace(consumers=(claim.consumer,))
    if item is None:
        return rules
    implied = {
        "consumers": [claim.consumer],
        "kind": rules.kind,
        "resources": dict(rules.resources),
    }
    new = parse_item(item, "item", implied)
    if new.consumers != rules.consumers:
        raise InvalidRequest(
            f"item.consumers must be left out, or name only {quoted(claim.consumer)}"
        )
    if new.kind != rules.kind:
        raise Conflict(
            f"consumer {quoted(claim.consumer)} has a {rules.kind} claim, not {new.kind}"
        )
    # A consumer is a member of its groups until it is released.
    return new.joining(claim.item.groups)


def moving_scene(state: State, call: Call, claim: Claim) -> Scene:
    """A scene in which a consumer does not count against itself."""
    accounts, consumer = state.book.accounts, claim.consumer
    own: dict[str, Mapping[str, int]] = {}
    # A held claim, or a move's old destination, lets go of the pools that share capacity with it.
    let_go = claim.host if claim.state == HELD else claim.moving_to
    for sibling in state.fleet.siblings(let_go) if let_go else ():
        own[sibling] = accounts.unshown(sibling, (consumer, str(let_go)), growth=False)
    for host in state.fleet.places[consumer]:
        own[host] = {**(accounts.held(host, consumer) or {}), CONSUMERS: 1}
    scene = call.scene(state.fleet, {consumer})
    scene.own = own
    return scene


def hosts_to_avoid(claim: Claim, new_item: bool = False) -> tuple[str, ...]:
    stay = () if new_item else (claim.host,)
    elsewhere = (claim.moving_to,) if claim.moving_to and claim.moving_to != claim.host else ()
    return (*claim.left, *stay, *elsewhere)


def _avoiding(item: Item, hosts: tuple[str, ...]) -> Item:
    return _hinted(item, ignore_hosts=(*item.hints.get("ignore_hosts", ()), *hosts))


def _hinted(item: Item, **hints: tuple[str, ...]) -> Item:
    return item._replace(hints={**item.hints, **hints})


def _moved(claim: Claim, host: str, item: Item, ttl: float | None, default_ttl: float) -> Claim:
    claim = claim._replace(lease=claim.lease + 1, ttl=ttl or claim.ttl or default_ttl)
    if claim.state != HELD:
        return claim._replace(moving_to=host, moving_item=None if item == claim.item else item)
    left = tuple(name for name in (*claim.left, claim.host) if name != host)
    return claim.at(host, item)._replace(left=left[-limits.LEFT_HOSTS :])

"""Moving a claim to another host, and changing its size on its own."""

import dataclasses
import functools
from collections.abc import Sequence

from scheduler.engine.context import Context
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning import planner
from scheduler.engine.queries.alternates import find_alternates
from scheduler.engine.queries.explain import reasons_against
from scheduler.model import fields, limits
from scheduler.model.claim import HELD, Claim
from scheduler.model.errors import Conflict, InvalidRequest, NoValidHost
from scheduler.model.journal import Document
from scheduler.model.request import Item, parse_item
from scheduler.model.text import quoted
from scheduler.rules.call import Call, Decision, Outcome
from scheduler.rules.claims import kept_rules
from scheduler.rules.listings import claim_view
from scheduler.rules.placing.selection import check_admission, refused, selection
from scheduler.rules.registry import rpc_method
from scheduler.rules.rows import write
from scheduler.state.state import State
from scheduler.state.usage import Amounts, excess

# A resize is judged on room alone: the rules that chose its host are not asked again.
_SHRINKING = {"ResourceClassFilter"}
_GROWING = {*_SHRINKING, "UpFilter", "EnabledFilter", "CapacityFilter"}

_alternates = functools.partial(fields.whole, least=0, most=limits.ALTERNATES)


@rpc_method(changes_claims=True)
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
    spares = fields.optional(_alternates, alternates, "alternates")
    if fields.optional(fields.flag, force, "force") and named is None:
        raise InvalidRequest("force needs a host to be named")
    claim = state.claim(fields.name(consumer, "consumer"))
    item, keeps = kept_rules.split(item, "item")
    wanted = _item_at_destination(claim, item)
    if item is not None:
        check_admission(state, call, [wanted])

    def answer(host: str, others: Sequence[str] = ()) -> Document:
        return selection(claim.consumer, host, claim.item, list(others))

    def rules_on(host: str) -> Item:
        if not keeps:
            return wanted.rules()
        return kept_rules.merged(state, wanted.rules(), host, claim.item, claim.host)

    target = state.fleet.resolve(named) if named else None
    source = state.fleet.resolve(source) if source else None
    may_stay = item is not None and _hints_allow(state, wanted, claim.host)
    if _is_repeat(claim, rules_on(claim.moving_to or claim.host), target, source, may_stay):
        return Outcome(answer(claim.moving_to or claim.host))
    if target == claim.host and item is None:
        return Outcome(answer(claim.host), [write(claim.staying())])

    context = moving_context(state, call, claim)
    elsewhere = _avoiding(wanted, hosts_to_avoid(claim, new_item=item is not None))
    items, here = [elsewhere], context
    if target:
        items = [wanted]
        here = dataclasses.replace(context, waive_groups=bool(force))
        here.target = state.host(target, call.now).name
    request = {"consumer": consumer, "host": host, "force": force, "item": wanted.to_document()}
    try:
        plan = planner.place(here, items, call.searches)
    except NoValidHost as refusal:
        growth = excess(wanted.resources, claim.item.resources)
        at_home = target == claim.host and growth and refusal.code == "no_capacity"
        # On its own host only the growth lacks room, so say that.
        clearer = _resize_refusal(here, claim.host, wanted, growth) if at_home else None
        return refused(state, here, request, items, clearer or refusal)

    chosen = {claim.consumer: plan[claim.consumer].host}
    others = find_alternates(context, [elsewhere], chosen, spares)[claim.consumer] if spares else []
    seconds = seconds or claim.ttl or state.settings.claim_ttl
    moved = _moved(claim, chosen[claim.consumer], rules_on(chosen[claim.consumer]), seconds)
    decision = Decision(request, items, plan)
    return Outcome(answer(chosen[claim.consumer], others), [write(moved)], decision)


@rpc_method(changes_claims=True)
def abort_move(state: State, call: Call, consumer: object) -> Outcome:
    claim = state.claim(fields.name(consumer, "consumer"))
    return Outcome(changes=[write(claim.staying())] if claim.moving_to else [])


@rpc_method(changes_claims=True)
def resize_claim(state: State, call: Call, consumer: object, resources: object) -> Outcome:
    amounts = fields.amounts(resources, "resources")
    claim = state.claim(fields.name(consumer, "consumer"))
    if claim.moving_to:
        raise Conflict(f"consumer {quoted(consumer)} is moving; confirm or abort that first")
    before = claim.item.resources
    item = claim.item._replace(resources=fields.amounts({**before, **amounts}, "resources"))
    if item == claim.item:
        return Outcome(claim_view(state, claim, call.now))

    context = moving_context(state, call, claim)
    context.target = claim.host
    bare = Item(item.kind, item.resources, (claim.consumer,), extra_specs=item.extra_specs)
    if refusal := _resize_refusal(context, claim.host, bare, excess(amounts, before)):
        return refused(
            state, context, {"consumer": consumer, "resources": amounts}, [bare], refusal
        )
    resized = claim.at(claim.host, item)
    return Outcome(claim_view(state, resized, call.now), [write(resized)])


def _resize_refusal(context: Context, host: str, item: Item, growth: Amounts) -> NoValidHost | None:
    kind = KIND_RULES[item.kind]
    more = kind.describe(item._replace(resources=growth or item.resources), 1)
    needs = f"needs {more} more" if growth else f"needs {more}"
    if host not in context.fleet.hosts:
        return NoValidHost("hosts_down", f"{needs}; {host} is not reported") if growth else None
    asked = _GROWING if growth else _SHRINKING
    plugins = {
        plugin.name: plugin for plugin in context.profile.filters[item.kind] if plugin.name in asked
    }
    profile = dataclasses.replace(context.profile, filters={item.kind: list(plugins.values())})
    for name, reason in reasons_against(dataclasses.replace(context, profile=profile), item, host):
        code = plugins[name].code if name in plugins else "no_match"
        return NoValidHost(
            code, f"{needs}; its {kind.noun}, {context.fleet.hosts[host].label}, {reason}"
        )
    return None


def _is_repeat(
    claim: Claim, rules: Item, target: str | None, source: str | None, may_stay: bool
) -> bool:
    """Whether a call repeats one that has already moved the claim."""
    current = claim.moving_to or claim.host
    if source and source != current:
        return True
    if rules != (claim.moving_item or claim.item):
        return False
    if target:
        return target == current
    stayed = claim.moving_to == claim.host if claim.moving_to else claim.moved_in_place
    return bool(source) and may_stay and stayed


def _hints_allow(state: State, item: Item, host: str) -> bool:
    def names_it(hint: str) -> bool:
        return any(host == name or host in state.fleet.covered(name) for name in item.hints[hint])

    if "ignore_hosts" in item.hints and names_it("ignore_hosts"):
        return False
    return "force_hosts" not in item.hints or names_it("force_hosts")


def _item_at_destination(claim: Claim, item: object) -> Item:
    rules = (claim.moving_item or claim.item)._replace(consumers=(claim.consumer,))
    if item is None:
        return rules
    implied = {"consumers": [claim.consumer], "kind": rules.kind}
    new = parse_item(item, "item", {**implied, "resources": dict(rules.resources)})
    if new.consumers != rules.consumers:
        raise InvalidRequest("item.consumers must be left out, or name only the consumer")
    if new.kind != rules.kind:
        raise Conflict(f"consumer {quoted(claim.consumer)} has a {rules.kind} claim")
    # A consumer is a member of its groups until it is released.
    return new.joining(claim.item.groups)


def moving_context(state: State, call: Call, claim: Claim) -> Context:
    """A scene in which a consumer does not count against itself."""
    usage, consumer = state.claim_cache.usage, claim.consumer
    own: dict[str, Amounts] = {}
    # A held claim, or a move's old destination, lets go of the pools that share capacity with it.
    let_go = claim.host if claim.state == HELD else claim.moving_to
    if let_go and claim.moving_to != claim.host:
        for sibling in state.fleet.siblings(let_go):
            own[sibling] = usage.held(sibling, (consumer, let_go)) or {}
    for host in state.fleet.places[consumer]:
        own[host] = {**(usage.held(host, consumer) or {}), CONSUMERS: 1}
    context = call.context(state.fleet, {consumer})
    context.own = own
    alone = (h for h in state.claim_cache.seen_on(claim) if usage.consumers(h) == [consumer])
    context.homes = {claim.host, *alone}
    return context


def hosts_to_avoid(claim: Claim, new_item: bool = False) -> tuple[str, ...]:
    stay = () if new_item else (claim.host,)
    elsewhere = (claim.moving_to,) if claim.moving_to and claim.moving_to != claim.host else ()
    return (*claim.left, *stay, *elsewhere)


def _avoiding(item: Item, hosts: tuple[str, ...]) -> Item:
    ignored = (*item.hints.get("ignore_hosts", ()), *hosts)
    return item._replace(hints={**item.hints, "ignore_hosts": ignored})


def _moved(claim: Claim, host: str, item: Item, ttl: float) -> Claim:
    claim = claim._replace(lease=claim.lease + 1, ttl=ttl)
    if claim.state != HELD:
        moving_item = None if item == claim.item else item
        return claim._replace(moving_to=host, moving_item=moving_item, moved_in_place=False)
    left = tuple(name for name in (*claim.left, claim.host) if name != host)
    stays = host == claim.host
    return claim.at(host, item)._replace(left=left[-limits.LEFT_HOSTS :], moved_in_place=stays)

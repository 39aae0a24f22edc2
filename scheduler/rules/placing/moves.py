"""Moving one claim or several to other hosts, or giving a claim a new item on its own."""

import dataclasses
import functools

from scheduler.engine.planning import slots_first
from scheduler.engine.planning.joint_moves import affinity_groups, find_separation, without_affinity
from scheduler.engine.planning.plan import Plan
from scheduler.engine.queries.alternates import find_alternates
from scheduler.model import fields, limits
from scheduler.model.allocation import Allocation
from scheduler.model.claim import HELD, SIZE_UNKNOWN, Claim
from scheduler.model.errors import Conflict, InvalidRequest, NoValidHost
from scheduler.model.moves import parse_moves
from scheduler.model.request import Item, parse_item
from scheduler.model.text import quoted
from scheduler.rules.admission import check_admission
from scheduler.rules.call import Call, DecisionRecord, Outcome
from scheduler.rules.claims import kept_rules
from scheduler.rules.placing.drafts import draft_for, draft_for_move
from scheduler.rules.placing.resizes import resize_refusal
from scheduler.rules.placing.selection import refused, selection
from scheduler.rules.registry import rpc_method
from scheduler.rules.rows import write
from scheduler.rules.slots import slots_taken
from scheduler.state.accounting.usage import excess
from scheduler.state.state import State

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

    def rules_on(host: str) -> Item:
        if not keeps:
            return wanted.rules()
        return kept_rules.merged(state, wanted.rules(), host, claim.item, claim.host)

    target = state.fleet.resolve(named) if named else None
    source = state.fleet.resolve(source) if source else None
    may_stay = item is not None and _hints_allow(state, wanted, claim.host)
    if _is_repeat(claim, rules_on(claim.moving_to or claim.host), target, source, may_stay):
        return Outcome(selection(claim.consumer, claim.destination))
    if target == claim.host and item is None:
        return Outcome(
            selection(claim.consumer, claim.staying().destination), [write(claim.staying())]
        )

    draft = draft_for_move(state, draft_for(state, call), claim)
    elsewhere = wanted.avoiding(hosts_to_avoid(claim, new_item=item is not None))
    items, attempt = [elsewhere], draft
    if target:
        name = state.host(target, call.now).name
        context = dataclasses.replace(draft.context, target=name, waive_groups=bool(force))
        items, attempt = [_still_to_judge(state, claim, wanted, name)], draft.fork(context)
    request = {"consumer": consumer, "host": host, "force": force, "item": wanted.to_document()}
    try:
        plan = slots_first.place_move(attempt, items[0], call.searches)
    except NoValidHost as refusal:
        growth = excess(wanted.resources, claim.item.resources)
        at_home = target == claim.host and growth and refusal.code == "no_capacity"
        # On its own host only the growth lacks room, so the refusal says that.
        clearer = resize_refusal(attempt, claim.host, wanted, growth) if at_home else None
        return refused(state, attempt, request, items, clearer or refusal)

    chosen = plan[claim.consumer].allocation
    others = find_alternates(draft, [elsewhere], plan, spares)[claim.consumer] if spares else []
    seconds = seconds or claim.ttl or state.settings.claim_ttl
    moved = _moved(claim, chosen._replace(item=rules_on(chosen.host)), seconds)
    answer, changes = selection(claim.consumer, chosen, others), [write(moved), *slots_taken(plan)]
    return Outcome(answer, changes, DecisionRecord(request, items, plan))


@rpc_method(changes_claims=True)
def move_claims(state: State, call: Call, moves: object, ttl: object = None) -> Outcome:
    """Make every move or none. Each holds both of its ends while the later ones are judged."""
    seconds = fields.optional(fields.seconds, ttl, "ttl")
    changes = []
    ends: dict[str, Allocation] = {}  # by consumer, in the order of the moves
    new: list[Allocation] = []
    under_way: list[Allocation] = []
    for move in parse_moves(moves):
        claim = state.claim(move.consumer)
        item = _item_at_destination(claim, None)
        target = state.fleet.resolve(move.host)
        source = state.fleet.resolve(move.from_host) if move.from_host else None
        if _is_repeat(claim, item.rules(), target, source, may_stay=False):
            target = claim.moving_to or claim.host
            under_way.append(Allocation(target, item))
            ends[claim.consumer] = claim.destination
        elif target == claim.host:
            changes.append(write(claim.staying()))
            under_way.append(Allocation(target, item))
            ends[claim.consumer] = claim.staying().destination
        else:
            new.append(Allocation(state.host(target, call.now).name, item))
            ends[claim.consumer] = new[-1]

    draft = draft_for(state, call)
    request = {"moves": moves}
    plan: Plan = {}
    for allocation in new:
        host, item = allocation.host, allocation.item
        claim = state.claims[item.consumers[0]]
        attempt = draft_for_move(state, draft, claim)
        attempt.context.target = host
        alone = [without_affinity(state.fleet, item)]
        try:
            plan.update(slots_first.place_move(attempt, alone[0], call.searches))
        except NoValidHost as refusal:
            detail = f"{quoted(claim.consumer)} {refusal.detail}"
            return refused(state, attempt, request, alone, NoValidHost(refusal.code, detail))
        chosen = ends[claim.consumer] = plan[claim.consumer].allocation._replace(item=item)
        draft.add(claim.consumer, chosen)
        lasts = seconds or claim.ttl or state.settings.claim_ttl
        moved = _moved(claim, chosen._replace(item=item.rules()), lasts)
        changes.append(write(moved._replace(planned_move=moved.moving_to is not None)))

    if separation := find_separation(draft_for(state, call), new, under_way):
        (host, item, *_), reason, attempt = separation
        attempt.context.target = host
        detail = (
            f"{quoted(item.consumers[0])} cannot move: {state.fleet.hosts[host].label} {reason}"
        )
        return refused(state, attempt, request, [item], NoValidHost("group_policy", detail))
    items = [allocation.item for allocation in new]
    changes += slots_taken(plan)
    answer = [selection(consumer, end) for consumer, end in ends.items()]
    return Outcome(answer, changes, DecisionRecord(request, items, plan) if plan else None)


@rpc_method(changes_claims=True)
def abort_move(state: State, call: Call, consumer: object) -> Outcome:
    claim = state.claim(fields.name(consumer, "consumer"))
    return Outcome(changes=[write(claim.staying())] if claim.moving_to else [])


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


def _still_to_judge(state: State, claim: Claim, item: Item, host: str) -> Item:
    """The item, less the affinity groups that ``move_claims`` has judged for this host."""
    if not (claim.planned_move and host == claim.moving_to):
        return item
    judged = affinity_groups(state.fleet, claim.moving_item or claim.item)
    return item._replace(groups=tuple(name for name in item.groups if name not in judged))


def _hints_allow(state: State, item: Item, host: str) -> bool:
    def names_it(hint: str) -> bool:
        return any(host == name or host in state.fleet.covered(name) for name in item.hints[hint])

    if "ignore_hosts" in item.hints and names_it("ignore_hosts"):
        return False
    return "force_hosts" not in item.hints or names_it("force_hosts")


def _item_at_destination(claim: Claim, item: object) -> Item:
    rules = (claim.moving_item or claim.item)._replace(consumers=(claim.consumer,))
    states_size = claim.moving_item or (isinstance(item, dict) and item.get("resources"))
    if claim.size_unknown and not states_size:
        raise Conflict(f"consumer {quoted(claim.consumer)} {SIZE_UNKNOWN}")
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


def hosts_to_avoid(claim: Claim, new_item: bool = False) -> tuple[str, ...]:
    """The hosts that a move does not choose unless one is named."""
    stay = () if new_item else (claim.host,)
    elsewhere = (claim.moving_to,) if claim.moving_to and claim.moving_to != claim.host else ()
    return (*claim.left, *stay, *elsewhere)


def _moved(claim: Claim, destination: Allocation, ttl: float) -> Claim:
    host, item, parts = destination.host, destination.item, destination.parts
    claim = claim._replace(lease=claim.lease + 1, ttl=ttl)
    if claim.state != HELD:
        moving_item = None if item == claim.item else item
        planned = claim.planned_move and host == claim.moving_to
        claim = claim._replace(moving_to=host, moving_item=moving_item, moving_parts=parts)
        return claim._replace(moved_in_place=False, planned_move=planned)
    left = tuple(name for name in (*claim.left, claim.host) if name != host)
    stays = host == claim.host
    claim = claim.at(host, item)._replace(parts_taken=parts)
    return claim._replace(left=left[-limits.LEFT_HOSTS :], moved_in_place=stays)

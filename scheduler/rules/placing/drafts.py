"""The draft that a rule starts from."""

import functools
from collections.abc import Collection, Sequence

from scheduler.engine.context import Amounts
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.planning import slot_charges
from scheduler.engine.planning.draft import NO_USAGE, ConsumerUsage, Draft
from scheduler.model.claim import HELD, Claim
from scheduler.model.request import Item, Request
from scheduler.rules.call import Call
from scheduler.state.accounting.usage import UsageTracker, excess
from scheduler.state.state import State


def draft_for(state: State, call: Call, batch: Collection[str] = ()) -> Draft:
    """The fleet as this call finds it, for placing the consumers in ``batch``."""
    context = call.context(state.fleet, batch)
    if call.earlier_picks:
        return call.earlier_picks.fork(context)
    return Draft(context, functools.partial(usage_of_claim, state))


def draft_for_request(state: State, call: Call, request: Request, items: Sequence[Item]) -> Draft:
    """The draft on which to place these items of a request."""
    batch = {consumer for item in items for consumer in item.consumers}
    draft = draft_for(state, call, batch)
    draft.context.ignore_capacity = request.ignore_capacity
    for consumer in batch:
        # A question may name a consumer that has a claim. Its group must not count it twice.
        if consumer in state.claims:
            draft.remove(consumer, keep_room=True)
    return draft


def draft_for_move(state: State, base: Draft, claim: Claim) -> Draft:
    """A fork of ``base`` for placing a claim's consumer, which does not count against itself."""
    usage, consumer = state.claim_cache.usage, claim.consumer
    draft = base.fork(base.context.placing({consumer}))
    # A server that exists keeps its CPUs and devices until its move ends, even on one host.
    draft.remove(consumer, keep_parts=claim.state != HELD)
    # It may stay where it is, and on a host that lists it and has nothing else.
    listing = state.claim_cache.seen_on(claim)
    homes = [claim.host, *(host for host in listing if usage.consumers(host) == [consumer])]
    draft.context.homes = {host: {**_may_keep(usage, claim, host), CONSUMERS: 1} for host in homes}
    return draft


def usage_of_claim(state: State, consumer: str) -> ConsumerUsage:
    """What a consumer counts for, and the room that a move of it may use again."""
    claim = state.claims.get(consumer)
    if claim is None:
        return NO_USAGE
    usage, hosts = state.claim_cache.usage, state.fleet.consumer_hosts[consumer]
    charges: list[tuple[str, Amounts]] = [
        (host, {**(usage.held(host, consumer) or {}), CONSUMERS: 1})
        for host in dict.fromkeys(hosts)
    ]
    # A move gives up a held claim's pool, or an earlier move's destination. That frees room on
    # the pools that share its capacity. A confirmed claim's own pool stays held during a move, so
    # a move on that pool gives up only its growth.
    given_up = claim.host if claim.state == HELD else claim.moving_to
    if given_up:
        kept = claim.item.resources if claim.moving_to == claim.host else {}
        for sibling in state.fleet.siblings(given_up):
            held = usage.held(sibling, (consumer, given_up)) or {}
            charges.append((sibling, excess(held, kept)))
    slots = tuple(state.fleet.slots.used_by(consumer))
    for slot in slots:
        drawn = slot_charges.drawing(state.fleet, slot, usage.held(slot.host, consumer) or {})
        # A slot has its room back only on the pools where the claim gives its own up.
        charges += drawn if slot.host == given_up else drawn[:1]
    return ConsumerUsage(hosts, claim.groups, charges, slots)


def _may_keep(usage: UsageTracker, claim: Claim, host: str) -> Amounts:
    """What a consumer already has on a host, and so needs no room for."""
    held = usage.held(host, claim.consumer)
    if held is None or host in (claim.host, claim.moving_to):
        return held or {}
    # This copy has no claim. An abandoned move may have made it smaller than the claim is.
    return excess(held, usage.unreported(host, claim.consumer, growth=True))

"""The draft that a rule starts from."""

import functools
from collections.abc import Collection

from scheduler.engine.context import Amounts
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.planning.draft import NO_USAGE, ConsumerUsage, Draft
from scheduler.model.claim import HELD, Claim
from scheduler.rules.call import Call
from scheduler.state.state import State


def draft_for(state: State, call: Call, batch: Collection[str] = ()) -> Draft:
    """The fleet as this call finds it, for placing the consumers in ``batch``."""
    context = call.context(state.fleet, batch)
    if call.earlier_picks:
        return call.earlier_picks.fork(context)
    return Draft(context, functools.partial(usage_of_claim, state))


def draft_for_move(state: State, base: Draft, claim: Claim) -> Draft:
    """A fork of ``base`` for placing a claim's consumer, which does not count against itself."""
    usage, consumer = state.claim_cache.usage, claim.consumer
    draft = base.fork(base.context.placing({consumer}))
    held = dict(draft.remove(consumer).charges)
    # It may stay where it is, and on a host that lists it and has nothing else.
    listing = state.claim_cache.seen_on(claim)
    homes = [claim.host, *(host for host in listing if usage.consumers(host) == [consumer])]
    draft.context.homes = {host: held[host] for host in homes}
    return draft


def usage_of_claim(state: State, consumer: str) -> ConsumerUsage:
    """What a consumer counts for, and the room that a move of it may use again."""
    claim = state.claims.get(consumer)
    if claim is None:
        return NO_USAGE
    usage, hosts = state.claim_cache.usage, state.fleet.consumer_hosts[consumer]
    charges: dict[str, Amounts] = {}
    # A move gives up a held claim's pool, or an earlier move's destination. That frees room on
    # the pools that share its capacity. A confirmed claim's own pool stays held during a move.
    given_up = claim.host if claim.state == HELD else claim.moving_to
    if given_up and claim.moving_to != claim.host:
        for sibling in state.fleet.siblings(given_up):
            charges[sibling] = usage.held(sibling, (consumer, given_up)) or {}
    for host in hosts:
        charges[host] = {**(usage.held(host, consumer) or {}), CONSUMERS: 1}
    return ConsumerUsage(hosts, claim.groups, tuple(charges.items()))

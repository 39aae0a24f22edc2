"""A claim's life after it is made: confirming, renewing and releasing it."""

from collections.abc import Sequence

from scheduler.model import fields, limits
from scheduler.model.claim import CONFIRMED, Claim
from scheduler.model.errors import Conflict, InvalidRequest
from scheduler.model.journal import Change, Document
from scheduler.model.text import quoted
from scheduler.rules.call import Call, Outcome
from scheduler.rules.registry import rpc_method
from scheduler.rules.rows import forget_departure, write
from scheduler.state.state import State


@rpc_method(changes_claims=True, batched=True)
def confirm_claims(state: State, call: Call, consumers: object, hosts: object = None) -> Outcome:
    names = consumer_list(consumers)
    given = {} if hosts is None else hosts
    where = fields.mapping(given, "hosts", fields.name, limits.CONSUMERS_PER_REQUEST)
    if unlisted := where.keys() - set(names):
        raise InvalidRequest(f"hosts names {quoted(min(unlisted))}, which is not in consumers")
    changes = []
    for claim in [state.claim(consumer) for consumer in names]:
        destination = claim.moving_to or claim.host
        host = state.fleet.resolve(where.get(claim.consumer, destination))
        if host not in (claim.host, destination):
            raise Conflict(
                f"consumer {quoted(claim.consumer)} is claimed on {quoted(destination, 300)}, "
                f"not on {quoted(host, 300)}"
            )
        # Naming the host that it is leaving repeats the first confirmation; the move stays open.
        if (claim.lapses or claim.moved_in_place) and host == destination:
            changes.append(write(_confirmed(state, claim)))
    return Outcome(changes=changes)


@rpc_method(changes_claims=True, batched=True)
def renew_claims(state: State, call: Call, consumers: object, ttl: object = None) -> Outcome:
    seconds = fields.optional(fields.seconds, ttl, "ttl")
    claims = [state.claim(consumer) for consumer in consumer_list(consumers)]
    renewed = (c._replace(ttl=seconds or c.ttl, lease=c.lease + 1) for c in claims if c.lapses)
    return Outcome(changes=[write(claim) for claim in renewed])


@rpc_method(changes_claims=True, batched=True)
def release_claims(state: State, call: Call, consumers: object, owner: object = None) -> Outcome:
    required_owner = fields.optional(fields.name, owner, "owner")
    changes = []
    for consumer in consumer_list(consumers):
        claim = state.claims.get(consumer)
        if claim and required_owner in (None, claim.owner):
            changes.append(Change("claims", consumer, None))
        departed = state.claim_cache.departed.get(consumer)
        if departed and required_owner in (None, departed[0].owner):
            changes += forget_departure(state, consumer)
    return Outcome(changes=changes)


def swap_notes(state: State, call: Call, edits: Sequence[tuple[Claim, Document | None]]) -> Outcome:
    """Set the notes of each claim, or delete the claim where they are None.

    This is a compare-and-swap: if any claim has changed, nothing is done and the answer is False.
    """
    if any(state.claims.get(claim.consumer) != claim for claim, _ in edits):
        return Outcome(False)
    changes = []
    for claim, notes in edits:
        if notes is None:
            changes.append(Change("claims", claim.consumer, None))
        else:
            changes.append(write(claim._replace(notes=notes)))
    return Outcome(True, changes)


def consumer_list(consumers: object) -> list[str]:
    return list(dict.fromkeys(fields.names(consumers, "consumers", limits.CONSUMERS_PER_REQUEST)))


def _confirmed(state: State, claim: Claim) -> Claim:
    if claim.moving_to:
        claim = claim.ending_on(claim.moving_to)
        claim = claim._replace(seen=claim.seen or claim.host in state.claim_cache.seen_on(claim))
    return claim.staying()._replace(state=CONFIRMED, left=(), moved_in_place=False)

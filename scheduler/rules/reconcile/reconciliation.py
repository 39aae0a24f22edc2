"""Finds what is due: claims to confirm, lapse, depart or revive, nodes to follow, and slots."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler.engine.context import Context, Profile
from scheduler.model import limits
from scheduler.model.claim import CONFIRMED, HELD, Claim
from scheduler.model.journal import Change
from scheduler.rules.reconcile.nodes import follow_nodes
from scheduler.rules.reconcile.stranded_slots import relocate
from scheduler.rules.rows import depart, write
from scheduler.rules.slots import end_reservation, following_claims
from scheduler.state.accounting.reservation_cache import Relocation
from scheduler.state.state import State

# The most claims that one journal entry deals with.
_BATCH_SIZE = 5000


class Reconciliation(NamedTuple):
    changes: Sequence[Change]
    # The consumers and nodes that were checked, whether or not they needed a change.
    consumers: Sequence[str] = ()
    nodes: Sequence[str] = ()
    # The claims whose time ran out, as they were before.
    lapsed: Sequence[Claim] = ()
    # The attempt to move slots that these changes come from, if they do.
    relocation: Relocation | None = None


def find_due(state: State, profile: Profile, now: float) -> Reconciliation | None:
    """One batch of the changes that are due. After ``mark_done``, call again until it is None."""
    claim_cache = state.claim_cache
    claim_cache.dirty.update(claim_cache.deadlines.newly_due(now))
    if state.agent_reports.dirty_nodes:
        nodes = list(state.agent_reports.dirty_nodes)
        return Reconciliation(follow_nodes(state, nodes), nodes=nodes)
    if claim_cache.dirty:
        return _check_claims(state, list(itertools.islice(claim_cache.dirty, _BATCH_SIZE)), now)
    if claim_cache.departed:
        expired = list(itertools.islice(_expired(state, now), _BATCH_SIZE))
        if expired:
            return Reconciliation(expired)
    if state.reservations.by_name:
        if ended := state.reservations.ended(now):
            return Reconciliation(end_reservation(state, ended[0]))
        if moved := relocate(state, Context(state.fleet, profile, now)):
            return Reconciliation(moved[0], relocation=moved[1])
    return None


def mark_done(state: State, due: Reconciliation) -> None:
    state.claim_cache.dirty.difference_update(due.consumers)
    state.agent_reports.dirty_nodes.difference_update(due.nodes)
    if due.relocation:
        state.reservations.relocation = due.relocation


def _check_claims(state: State, consumers: list[str], now: float) -> Reconciliation:
    claim_cache = state.claim_cache
    changes, lapsed = [], []
    for consumer in consumers:
        claim, deadline = claim_cache.claims.get(consumer), claim_cache.deadlines.get(consumer)
        if claim is None:
            if consumer in claim_cache.departed:
                changes += _revive(state, consumer)
        elif implied := _as_reported(state, claim):
            changes += implied
        elif deadline is not None and deadline <= now:
            if claim.moving_to:
                changes.append(write(claim.staying()))
            else:
                changes += depart(claim)
            lapsed.append(claim)
    return Reconciliation(following_claims(state, changes, now), consumers, lapsed=lapsed)


def _as_reported(state: State, claim: Claim) -> list[Change]:
    """The changes that make a claim agree with the hosts that list its consumer."""
    seen_on = state.claim_cache.seen_on(claim)
    if claim.host in seen_on:
        if claim.state == HELD:
            return [write(_confirmed_on(claim, claim.host))]
        if not claim.seen:
            return [write(claim._replace(seen=True))]
        return []
    if state.claim_cache.reported_consumers.absent_for(claim.consumer) < state.settings.claim_ttl:
        return []
    if seen_on:
        # The consumer has gone to another host. Prefer the destination of its move, if it has one.
        host = seen_on[-1]
        if claim.moving_to and claim.moving_to in seen_on:
            host = claim.moving_to
        return [write(_confirmed_on(claim, host))]
    if claim.seen and not claim.moving_to:
        return depart(claim)
    return []


def _confirmed_on(claim: Claim, host: str) -> Claim:
    return claim.ending_on(host)._replace(state=CONFIRMED, seen=True, left=())


def _revive(state: State, consumer: str) -> list[Change]:
    """Bring back a departed claim, if some host lists its consumer."""
    claim = state.claim_cache.departed[consumer][0]
    seen_on = state.claim_cache.seen_on(claim)
    if not seen_on:
        return []
    # A group may have been deleted while it had no members.
    groups = tuple(name for name in claim.item.groups if name in state.fleet.groups)
    claim = claim._replace(item=claim.item._replace(groups=groups))
    host = claim.host if claim.host in seen_on else seen_on[-1]
    return [write(_confirmed_on(claim, host)), Change("departed", consumer, None)]


def _expired(state: State, now: float) -> Iterator[Change]:
    """Delete the departed claims that are too old or too many, oldest first."""
    departed = state.claim_cache.departed
    surplus = len(departed) - limits.DEPARTED_CLAIMS
    for index, (consumer, (_, since)) in enumerate(departed.items()):
        if index >= surplus and now - since <= limits.DEPARTED_SECONDS:
            return
        yield Change("departed", consumer, None)

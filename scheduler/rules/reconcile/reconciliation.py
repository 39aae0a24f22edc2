"""The ledger changes that reports and the passing of time imply."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler.model import limits
from scheduler.model.claim import CONFIRMED, HELD, Claim
from scheduler.model.journal import Change
from scheduler.rules.reconcile.nodes import follow_nodes
from scheduler.rules.rows import depart, write
from scheduler.state.state import State

_AT_ONCE = 5000


class Reconciliation(NamedTuple):
    changes: list[Change]
    # What was looked into, and the claims whose time ran out.
    consumers: Sequence[str] = ()
    nodes: Sequence[str] = ()
    lapsed: Sequence[Claim] = ()


def find_due(state: State, now: float) -> Reconciliation | None:
    """A bounded share of what is due. Ask again, after ``mark_done``, until there is none."""
    claim_cache = state.claim_cache
    claim_cache.dirty.update(claim_cache.deadlines.newly_due(now))
    if state.agent_reports.unfiled:
        nodes = list(state.agent_reports.unfiled)
        return Reconciliation(follow_nodes(state, nodes), nodes=nodes)
    if claim_cache.dirty:
        return _review(state, list(itertools.islice(claim_cache.dirty, _AT_ONCE)), now)
    if claim_cache.departed and (expired := list(itertools.islice(_expired(state, now), _AT_ONCE))):
        return Reconciliation(expired)
    return None


def mark_done(state: State, due: Reconciliation) -> None:
    state.claim_cache.dirty.difference_update(due.consumers)
    state.agent_reports.unfiled.difference_update(due.nodes)


def _review(state: State, consumers: list[str], now: float) -> Reconciliation:
    claim_cache = state.claim_cache
    changes, lapsed = [], []
    for consumer in consumers:
        claim, deadline = claim_cache.claims.get(consumer), claim_cache.deadlines.get(consumer)
        if claim is None:
            changes += _revive(state, consumer) if consumer in claim_cache.departed else []
        elif implied := _as_reported(state, claim):
            changes += implied
        elif deadline is not None and deadline <= now:
            changes += [write(claim.staying())] if claim.moving_to else depart(claim)
            lapsed.append(claim)
    return Reconciliation(changes, consumers, lapsed=lapsed)


def _as_reported(state: State, claim: Claim) -> list[Change]:
    seen_on = state.claim_cache.seen_on(claim)
    if claim.host in seen_on:
        if claim.state == HELD:
            return [write(_landed(claim, claim.host))]
        return [] if claim.seen else [write(claim._replace(seen=True))]
    if state.claim_cache.reported_consumers.absent_for(claim.consumer) < state.settings.claim_ttl:
        return []
    if seen_on:
        return [write(_landed(claim, max(reversed(seen_on), key=lambda h: h == claim.moving_to)))]
    return depart(claim) if claim.seen and not claim.moving_to else []


def _landed(claim: Claim, host: str) -> Claim:
    item = claim.moving_item if claim.moving_item and host == claim.moving_to else claim.item
    return claim.at(host, item).staying()._replace(state=CONFIRMED, seen=True, left=())


def _revive(state: State, consumer: str) -> list[Change]:
    claim = state.claim_cache.departed[consumer][0]
    seen_on = state.claim_cache.seen_on(claim)
    if not seen_on:
        return []
    # A group may have been deleted while it had no members.
    groups = tuple(name for name in claim.item.groups if name in state.fleet.groups)
    claim = claim._replace(item=claim.item._replace(groups=groups))
    host = claim.host if claim.host in seen_on else seen_on[-1]
    return [write(_landed(claim, host)), Change("departed", consumer, None)]


def _expired(state: State, now: float) -> Iterator[Change]:
    departed = state.claim_cache.departed
    surplus = len(departed) - limits.DEPARTED_CLAIMS
    for index, (consumer, (_, since)) in enumerate(departed.items()):
        if index >= surplus and now - since <= limits.DEPARTED_SECONDS:
            return
        yield Change("departed", consumer, None)

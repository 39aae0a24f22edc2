"""The ledger changes that reports and the passing of time imply."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.model import limits
from scheduler.model.claim import CONFIRMED, HELD, Claim
from scheduler.model.journal import Change
from scheduler.rules import filing
from scheduler.rules.rows import depart, write
from scheduler.rules.state import State

_AT_ONCE = 5000


class Chores(NamedTuple):
    consumers: list[str]
    nodes: list[str]
    changes: list[Change]


def find_chores(state: State, now: float) -> Chores | None:
    """A bounded share of what is due. Ask again, after ``cross_off``, until there is none."""
    book = state.book
    book.suspects.update(book.deadlines.newly_due(now))
    if state.feeds.unfiled:
        nodes = list(state.feeds.unfiled)
        return Chores([], nodes, filing.follow_nodes(state, nodes))
    if book.suspects:
        consumers = list(itertools.islice(book.suspects, _AT_ONCE))
        changes = [change for consumer in consumers for change in _review(state, consumer, now)]
        return Chores(consumers, [], changes)
    if book.departed and (expired := list(itertools.islice(_expired(state, now), _AT_ONCE))):
        return Chores([], [], expired)
    return None


def cross_off(state: State, chores: Chores) -> None:
    state.book.suspects.difference_update(chores.consumers)
    state.feeds.unfiled.difference_update(chores.nodes)


def _review(state: State, consumer: str, now: float) -> list[Change]:
    book = state.book
    claim = book.claims.get(consumer)
    if claim is None:
        return _revive(state, consumer) if consumer in book.departed else []
    seen_on = book.seen_on(claim)
    deadline = book.deadlines.get(consumer)
    due = deadline is not None and deadline <= now
    if claim.host in seen_on and (claim.state == HELD or not claim.seen):
        seen = _landed(claim, claim.host) if claim.state == HELD else claim._replace(seen=True)
        return [write(seen.staying() if due else seen)]
    gone = book.sightings.absent_for(consumer) >= state.settings.claim_ttl
    if gone and seen_on:
        return [
            write(_landed(claim, claim.moving_to if claim.moving_to in seen_on else seen_on[-1]))
        ]
    if due and claim.state == CONFIRMED:
        return [write(claim.staying())]
    if due or (gone and claim.seen and not claim.moving_to):
        return depart(claim)
    return []


def _landed(claim: Claim, host: str | None) -> Claim:
    assert host is not None
    item = claim.moving_item if claim.moving_item and host == claim.moving_to else claim.item
    return claim.at(host, item).staying()._replace(state=CONFIRMED, seen=True, left=())


def _revive(state: State, consumer: str) -> list[Change]:
    claim = state.book.departed[consumer][0]
    seen_on = state.book.seen_on(claim)
    if not seen_on:
        return []
    # A group may have been deleted while it had no members.
    groups = tuple(name for name in claim.item.groups if name in state.fleet.groups)
    claim = claim._replace(item=claim.item._replace(groups=groups))
    host = claim.host if claim.host in seen_on else seen_on[-1]
    return [write(_landed(claim, host)), Change("departed", consumer, None)]


def _expired(state: State, now: float) -> Iterator[Change]:
    departed = state.book.departed
    surplus = len(departed) - limits.DEPARTED_CLAIMS
    for index, (consumer, (_, since)) in enumerate(departed.items()):
        if index >= surplus and now - since <= limits.DEPARTED_SECONDS:
            return
        yield Change("departed", consumer, None)

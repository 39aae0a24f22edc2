"""``move_claim`` and ``resize_claim``: allocate, then commit, since neither can be taken back."""

import contextlib
from collections.abc import Iterator
from typing import Any

from scheduler.model.claim import Claim
from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.model.host import Exclusion
from scheduler.placement import holdings
from scheduler.placement.calls import GAVE_UP, Call, attempts
from scheduler.placement.candidate_cache import Query
from scheduler.placement.exclusions import Exclusions, nothing
from scheduler.placement.holdings import Lenders, noted
from scheduler.placement.parts import Parts
from scheduler.placement.selecting import with_lenders
from scheduler.rest.placement_client import Allocations, PlacementDown, Refused


def move(parts: Parts, call: Call, before: Claim) -> dict[str, Any]:
    consumer = before.consumer
    kept = parts.allocator.lenders(before)
    after = call.rehearse(nothing).get(consumer)
    if after is None:  # a repeat
        return with_lenders(call.make(nothing), kept)
    narrowing = _narrowing(parts, before, after, kept)
    for _ in attempts():
        after = narrowing.decide(call.rehearse, call.rehearse).get(consumer)
        if after is None:
            return with_lenders(call.make(nothing), kept)
        host, item = holdings.places(after)[-1]
        lending = parts.allocator.lending()
        lenders = lending.choose(host, item, kept)
        if narrowing.ban_dead_ends(lending):
            continue
        try:
            with _allocated(parts, before, after, lenders):
                selection = _move_to(parts, call, before, host, narrowing)
        except Refused as refusal:
            needed = holdings.wanted([(host, item)], lenders, parts.offers.sharing)
            _raise_unless_host_is_to_blame(refusal, needed, kept)
            narrowing.taken([host])
        except PlacementDown as outage:
            if narrowing.outage:
                raise
            narrowing.without_placement(outage)
        except NoValidHost:
            continue  # Another call claimed the host meanwhile.
        else:
            return with_lenders(selection, {name: lenders[name] for name in item.shared_resources})
    raise Unavailable(GAVE_UP)


def resize(parts: Parts, call: Call, before: Claim) -> Any:
    after = call.rehearse(nothing).get(before.consumer)
    if after is None:
        return call.make(nothing)
    try:
        with _allocated(parts, before, after, parts.allocator.lenders(before)):
            return call.make(nothing)
    except Refused as refusal:
        if refusal.status not in (400, 409):
            raise
        raise NoValidHost("no_capacity", f"Placement has no more room on {before.host}") from None


def _move_to(parts: Parts, call: Call, before: Claim, host: str, narrowing: Exclusions) -> Any:
    """Make the call so that it can only choose the host that has been allocated."""
    if host != before.host:
        return call._replace(arguments={**call.arguments, "host": host}).make(narrowing)
    # To name the claim's own host would be to say that it has already arrived.
    others = Exclusion(parts.ledger_view.hosts(before.item.kind) - {host}, "was not allocated")
    return call.make(lambda item: [others])


def _narrowing(parts: Parts, before: Claim, after: Claim, kept: Lenders) -> Exclusions:
    _, item = holdings.places(after)[-1]
    shared = item.shared_resources
    new = [Query.for_lenders(name, amount) for name, amount in shared.items() if name not in kept]
    narrowing = parts.narrowing([Query.for_hosts(item), *new], spare=before.host)
    for name in shared.keys() & kept.keys():
        parts.placement.fail_if_down()
        beyond = parts.ledger_view.hosts(item.kind) - parts.offers.reach(kept[name])
        narrowing.ban(beyond, f"is out of reach of the provider of the claim's {name}")
    return narrowing


def _raise_unless_host_is_to_blame(refusal: Refused, needed: Allocations, kept: Lenders) -> None:
    """No other host can help if, say, it is the claim's own lender that lacks the room."""
    for name, lender in kept.items():
        if refusal.names_any([lender]):
            raise NoValidHost("no_capacity", f"sharing provider {lender} has no more {name}")
    if not refusal.names_any(needed):
        raise refusal


@contextlib.contextmanager
def _allocated(parts: Parts, before: Claim, after: Claim, lenders: Lenders) -> Iterator[None]:
    """Hold what ``after`` needs as well, then keep only what the ledger ends up with."""
    sharing = parts.offers.sharing
    needed = holdings.wanted(holdings.places(after)[-1:], lenders, sharing)
    had = holdings.wanted(holdings.places(before), noted(before) or {}, sharing)
    grows = not holdings.covers(had, needed)
    try:
        if grows:
            parts.placement.fail_if_down()
            parts.allocator.replace(after, needed, keep=True)
        yield
        if grows:
            hold_on(parts, after, needed, lenders)
    finally:
        if had or needed:
            parts.backlog.settle([before.consumer])


def hold_on(parts: Parts, after: Claim, needed: Allocations, lenders: Lenders) -> None:
    """Until the commit, any scheduler could have taken the extra allocation for a leftover."""
    try:
        with contextlib.suppress(PlacementDown):
            parts.allocator.replace(after, needed, keep=True)
    except Refused as refusal:
        raise Conflict(f"the claim changed, but then lost its allocation: {refusal}") from None
    claim = parts.ledger_view.claim(after.consumer)
    if claim and noted(claim) != lenders:
        parts.ledger_view.note([(claim, lenders)])

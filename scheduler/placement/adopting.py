"""``adopt_claims``: shared resources are allocated before any claim says that it has them."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.model.claim import Claim
from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.model.text import quoted
from scheduler.placement import dirty_consumers, holdings
from scheduler.placement.calls import Call
from scheduler.placement.candidate_cache import Query
from scheduler.placement.exclusions import nothing
from scheduler.placement.holdings import Lenders
from scheduler.placement.moving import hold_on
from scheduler.placement.parts import Parts
from scheduler.rest import names
from scheduler.rest.placement_client import Allocations, Refused


def adopt(parts: Parts, call: Call) -> None:
    """Record the claims. If any cannot have its shared resources, none is recorded."""
    sharers = _sharers(call)
    if not sharers:
        call.make(nothing)
        return
    for claim in sharers:
        holdings.check_may_share(claim.item.kind, claim.owner)
    parts.placement.fail_if_down()
    try:
        allocated = _allocate(parts, sharers)
        call.make(nothing)
        for claim, lenders in allocated:
            hold_on(parts, claim, _shared_part(claim, lenders), lenders)
    finally:
        parts.backlog.settle([claim.consumer for claim in sharers])


def _sharers(call: Call) -> list[Claim]:
    """The claims with shared resources that the call would write."""
    entries: Any = call.arguments.get("claims")
    if not isinstance(entries, list | tuple):
        return []
    if not any(isinstance(entry, Mapping) and entry.get("shared_resources") for entry in entries):
        return []
    written = call.rehearse(nothing).values()
    return [claim for claim in written if claim and claim.item.shared_resources]


def _allocate(parts: Parts, claims: Sequence[Claim]) -> list[tuple[Claim, Lenders]]:
    """Write each claim's shared resources, unless another service's allocation has them."""
    began = time.monotonic()
    parts.catch_up(sharing=True)
    lending = parts.allocator.lending(since=time.monotonic())
    allocated: list[tuple[Claim, Lenders]] = []
    for claim in claims:
        if time.monotonic() > began + dirty_consumers.SECONDS:
            raise Unavailable("allocating shared_resources took too long; adopt fewer at a time")
        held = parts.placement.holding(names.consumer(claim.consumer))
        kept = holdings.known_lenders(claim._replace(notes=None), held.allocations)
        if parts.allocator.is_foreign(held):
            _check_foreign(claim, kept, held.allocations)
            continue
        lenders = lending.choose(claim.host, claim.item, kept)
        if missing := claim.item.shared_resources.keys() - lenders.keys():
            raise _no_room(claim, min(missing))
        try:
            parts.allocator.replace(claim, _shared_part(claim, lenders), keep=True)
        except Refused as refusal:
            for name, lender in lenders.items():
                if refusal.names_any([lender]):
                    raise _no_room(claim, name) from None
            raise
        allocated.append((claim, lenders))
    return allocated


def _shared_part(claim: Claim, lenders: Lenders) -> Allocations:
    amounts = claim.item.shared_resources
    return holdings.union({lenders[name]: {name: amounts[name]}} for name in lenders)


def _check_foreign(claim: Claim, lenders: Lenders, held: Allocations) -> None:
    has_every_class = lenders.keys() >= claim.item.shared_resources.keys()
    if not (has_every_class and holdings.covers(held, _shared_part(claim, lenders))):
        raise Conflict(
            f"another service holds an allocation in Placement for {quoted(claim.consumer)}, "
            "which lacks its shared_resources"
        )


def _no_room(claim: Claim, name: str) -> NoValidHost:
    needs = Query.for_lenders(name, claim.item.shared_resources[name]).amounts
    return NoValidHost(
        "no_capacity",
        f"the host of {quoted(claim.consumer)} has no sharing provider with room for {needs}",
    )

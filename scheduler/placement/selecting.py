"""``select_destinations``: claim, then allocate. If Placement refuses, take back and pick again."""

import contextlib
from collections.abc import Sequence
from typing import Any

from scheduler.model.claim import HELD, Claim
from scheduler.model.errors import BilletError, NoValidHost, Unavailable
from scheduler.model.request import Request
from scheduler.placement import holdings
from scheduler.placement.calls import GAVE_UP, Call, attempts
from scheduler.placement.exclusions import Exclusions, queries
from scheduler.placement.holdings import Lenders, noted
from scheduler.placement.parts import Parts
from scheduler.rest.placement_client import PlacementDown, Refused


def select(parts: Parts, call: Call, request: Request) -> list[dict[str, Any]]:
    ledger_view = parts.ledger_view
    narrowing = parts.narrowing(query for item in request.items for query in queries(item))
    consumers = [consumer for item in request.items for consumer in item.consumers]
    older = ledger_view.claims(consumers).keys()
    for _ in attempts():
        selections: list[dict[str, Any]] = narrowing.decide(call.make, call.rehearse)
        claims = ledger_view.claims(consumers)
        if not all(_stands(selection, claims) for selection in selections):
            continue  # A repeat of this call, on another scheduler, took them back.
        unanswered = [c for c in claims.values() if c.state == HELD and noted(c) is None]
        new = [claim for claim in unanswered if claim.consumer not in older]
        # These include the claims of a call that died before it could allocate.
        pending = [
            claim for claim in unanswered if holdings.needs_allocation(claim, parts.offers.sharing)
        ]
        try:
            lenders = _allocate(parts, pending, narrowing) if pending else {}
        except BilletError as error:
            ledger_view.take_back(new)
            if narrowing.outage or not isinstance(error, PlacementDown):
                raise
            narrowing.without_placement(error)
            continue
        if lenders is None:
            ledger_view.take_back({claim.consumer: claim for claim in new + pending}.values())
        elif ledger_view.note([(claim, lenders[claim.consumer]) for claim in pending]):
            lenders = {name: noted(claim) or {} for name, claim in claims.items()} | lenders
            return [with_lenders(s, lenders[s["consumer"]]) for s in selections]
        # What was written may have replaced the allocation of a newer claim, made by a repeat.
        parts.backlog.settle([claim.consumer for claim in pending])
    raise Unavailable(GAVE_UP)


def explain(parts: Parts, call: Call, request: Request) -> dict[str, Any]:
    narrowing = parts.narrowing(query for item in request.items for query in queries(item))
    shares = any(item.shared_resources for item in request.items)
    for _ in attempts():
        explanation: dict[str, Any] = call.make(narrowing)
        if not explanation["feasible"]:
            if not narrowing.ask_again():
                return explanation
        elif not (shares and _lenders_run_out(parts, call, narrowing)):
            return explanation
    raise Unavailable(GAVE_UP)


def _lenders_run_out(parts: Parts, call: Call, narrowing: Exclusions) -> bool:
    """Whether the whole request needs more of some sharing provider than it has."""
    lending = parts.allocator.lending()
    with contextlib.suppress(NoValidHost):
        for claim in call._replace(method="select_destinations").rehearse(narrowing).values():
            if claim:
                lending.choose(claim.host, claim.item, {})
    return narrowing.ban_dead_ends(lending)


def with_lenders(selection: dict[str, Any], lenders: Lenders) -> dict[str, Any]:
    return {**selection, "shared_providers": dict(lenders)} if lenders else selection


def _stands(selection: dict[str, Any], claims: dict[str, Claim]) -> bool:
    claim = claims.get(selection["consumer"])
    return claim is not None and selection["host"] in (claim.host, claim.moving_to)


def _allocate(
    parts: Parts, claims: Sequence[Claim], narrowing: Exclusions
) -> dict[str, Lenders] | None:
    """Each consumer's lenders, or None once ``narrowing`` has been told what stood in the way."""
    parts.placement.fail_if_down()
    sharing = parts.offers.sharing
    lending = parts.allocator.lending()
    lenders: dict[str, Lenders] = {
        claim.consumer: lending.choose(claim.host, claim.item, parts.allocator.lenders(claim))
        for claim in claims
    }
    if narrowing.ban_dead_ends(lending):
        return None
    batch = [(c, holdings.wanted(holdings.places(c), lenders[c.consumer], sharing)) for c in claims]
    try:
        parts.allocator.create(batch)
    except Refused as refusal:
        hosts = [claim.host for claim, want in batch if refusal.names_any(want)]
        if not hosts:
            raise
        narrowing.taken(hosts)
        return None
    return lenders

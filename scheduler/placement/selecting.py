"""``select_destinations``: claim, then allocate. If Placement refuses, take back and pick again."""

import contextlib
from collections.abc import Sequence
from typing import Any

from scheduler.model.claim import HELD, Claim
from scheduler.model.errors import BilletError, NoValidHost, Unavailable
from scheduler.model.request import Request
from scheduler.placement import claim_allocations
from scheduler.placement.calls import GAVE_UP, ManagerCall, attempts
from scheduler.placement.claim_allocations import SharedProviders, noted_providers
from scheduler.placement.components import Components
from scheduler.placement.exclusions import Exclusions, queries
from scheduler.rest.placement_client import PlacementDown, Refused


def select(components: Components, call: ManagerCall, request: Request) -> list[dict[str, Any]]:
    ledger_view = components.ledger_view
    exclusions = components.exclusions(query for item in request.items for query in queries(item))
    consumers = [consumer for item in request.items for consumer in item.consumers]
    older = ledger_view.claims(consumers).keys()
    for _ in attempts():
        selections: list[dict[str, Any]] = exclusions.decide(call.run, call.preview)
        claims = ledger_view.claims(consumers)
        if not all(_stands(selection, claims) for selection in selections):
            continue  # A repeat of this call, on another scheduler, took them back.
        unanswered = [c for c in claims.values() if c.state == HELD and noted_providers(c) is None]
        new = [claim for claim in unanswered if claim.consumer not in older]
        # These include the claims of a call that died before it could allocate.
        pending = [
            claim
            for claim in unanswered
            if claim_allocations.needs_allocation(claim, components.candidate_cache.sharing)
        ]
        try:
            shared_providers = _allocate(components, pending, exclusions) if pending else {}
        except BilletError as error:
            ledger_view.take_back(new)
            if exclusions.outage or not isinstance(error, PlacementDown):
                raise
            exclusions.without_placement(error)
            continue
        if shared_providers is None:
            ledger_view.take_back({claim.consumer: claim for claim in new + pending}.values())
        elif ledger_view.note([(claim, shared_providers[claim.consumer]) for claim in pending]):
            shared_providers = {
                name: noted_providers(claim) or {} for name, claim in claims.items()
            } | shared_providers
            return [with_shared_providers(s, shared_providers[s["consumer"]]) for s in selections]
        # What was written may have replaced the allocation of a newer claim, made by a repeat.
        components.dirty_consumers.sync_now([claim.consumer for claim in pending])
    raise Unavailable(GAVE_UP)


def explain(components: Components, call: ManagerCall, request: Request) -> dict[str, Any]:
    exclusions = components.exclusions(query for item in request.items for query in queries(item))
    shares = any(item.shared_resources for item in request.items)
    for _ in attempts():
        explanation: dict[str, Any] = call.run(exclusions)
        if not explanation["feasible"]:
            if not exclusions.ask_again():
                return explanation
        elif not (shares and _sharing_providers_run_out(components, call, exclusions)):
            return explanation
    raise Unavailable(GAVE_UP)


def _sharing_providers_run_out(
    components: Components, call: ManagerCall, exclusions: Exclusions
) -> bool:
    """Whether the whole request needs more of some sharing provider than it has."""
    sharing_allocator = components.allocator.sharing_allocator()
    with contextlib.suppress(NoValidHost):
        for claim in call._replace(method="select_destinations").preview(exclusions).values():
            if claim:
                sharing_allocator.choose(claim.host, claim.item, {})
    return exclusions.exclude_hosts_without_room(sharing_allocator)


def with_shared_providers(
    selection: dict[str, Any], shared_providers: SharedProviders
) -> dict[str, Any]:
    return (
        {**selection, "shared_providers": dict(shared_providers)} if shared_providers else selection
    )


def _stands(selection: dict[str, Any], claims: dict[str, Claim]) -> bool:
    claim = claims.get(selection["consumer"])
    return claim is not None and selection["host"] in (claim.host, claim.moving_to)


def _allocate(
    components: Components, claims: Sequence[Claim], exclusions: Exclusions
) -> dict[str, SharedProviders] | None:
    """Each consumer's lenders, or None once ``narrowing`` has been told what stood in the way."""
    components.placement.fail_if_down()
    sharing = components.candidate_cache.sharing
    sharing_allocator = components.allocator.sharing_allocator()
    shared_providers: dict[str, SharedProviders] = {
        claim.consumer: sharing_allocator.choose(
            claim.host, claim.item, components.allocator.shared_providers(claim)
        )
        for claim in claims
    }
    if exclusions.exclude_hosts_without_room(sharing_allocator):
        return None
    batch = [
        (
            c,
            claim_allocations.wanted(
                claim_allocations.locations(c), shared_providers[c.consumer], sharing
            ),
        )
        for c in claims
    ]
    try:
        components.allocator.create(batch)
    except Refused as refusal:
        hosts = [claim.host for claim, want in batch if refusal.names_any(want)]
        if not hosts:
            raise
        exclusions.taken(hosts)
        return None
    return shared_providers

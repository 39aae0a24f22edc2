"""``select_destinations``: claim, then allocate. If Placement refuses, take back and pick again."""

import contextlib
from collections.abc import Sequence
from typing import Any

from scheduler.model.claim import HELD, Claim
from scheduler.model.errors import BilletError, NoValidHost, Unavailable
from scheduler.model.request import Request
from scheduler.placement.calls import GAVE_UP, ManagerCall, attempts
from scheduler.placement.claim_allocations import (
    SharedProviders,
    locations,
    needs_allocation,
    noted_providers,
    wanted,
)
from scheduler.placement.components import Components
from scheduler.placement.exclusions import Exclusions, request_queries
from scheduler.placement.sharing_allocator import SharingAllocator
from scheduler.rest.placement_client import PlacementDown, Refused


def select(components: Components, call: ManagerCall, request: Request) -> list[dict[str, Any]]:
    """The manager's selections, once Placement has accepted their allocations."""
    ledger_view = components.ledger_view
    exclusions = components.exclusions(request_queries(request))
    consumers = [consumer for item in request.items for consumer in item.consumers]
    claimed_before = ledger_view.claims(consumers).keys()
    for _ in attempts():
        selections: list[dict[str, Any]] = exclusions.decide(call.run, call.preview)
        claims = ledger_view.claims(consumers)
        if not all(_is_still_claimed(selection, claims) for selection in selections):
            continue  # A repeat of this call, on another scheduler, took the claims back.

        # A held claim with no note is new, or is left from a call that died before it allocated.
        unnoted = [c for c in claims.values() if c.state == HELD and noted_providers(c) is None]
        new = [claim for claim in unnoted if claim.consumer not in claimed_before]
        sharing = components.candidate_cache.sharing
        to_allocate = [claim for claim in unnoted if needs_allocation(claim, sharing)]
        # A batch that overdraws a provider may fit in some other way, on the same hosts too.
        may_divide = len(to_allocate) > 1 and exclusions.can_count_room
        try:
            allocated = _allocate(components, to_allocate, None if may_divide else exclusions)
        except BilletError as error:
            ledger_view.take_back(new)
            if exclusions.outage or not isinstance(error, PlacementDown):
                raise
            exclusions.add_outage(error)
            continue

        if allocated is None:
            ledger_view.take_back({claim.consumer: claim for claim in new + to_allocate}.values())
        else:
            noted = ledger_view.note([(c, allocated[c.consumer]) for c in to_allocate])
            if noted:
                providers = {name: noted_providers(claim) or {} for name, claim in claims.items()}
                providers.update(allocated)
                return [with_shared_providers(s, providers[s["consumer"]]) for s in selections]
        # This attempt has failed, but may have written allocations. One of them may even have
        # replaced the allocation of a newer claim, which a repeat of this call made.
        components.dirty_consumers.sync_now([claim.consumer for claim in to_allocate])
        if allocated is None and may_divide:
            exclusions.count_room()
    raise Unavailable(GAVE_UP)


def _is_still_claimed(selection: dict[str, Any], claims: dict[str, Claim]) -> bool:
    claim = claims.get(selection["consumer"])
    return claim is not None and selection["host"] in (claim.host, claim.moving_to)


def _allocate(
    components: Components, claims: Sequence[Claim], exclusions: Exclusions | None
) -> dict[str, SharedProviders] | None:
    """Write the claims' allocations, and return each consumer's sharing providers.

    If some host lacks the room, this adds the host to any ``exclusions`` and returns None.
    """
    if not claims:
        return {}
    components.placement.fail_if_down()
    allocator, sharing = components.allocator, components.candidate_cache.sharing
    sharing_allocator = allocator.sharing_allocator()
    chosen = sharing_allocator.choose_together(
        [(claim.host, claim.item, allocator.shared_providers(claim)) for claim in claims]
    )
    providers: dict[str, SharedProviders] = {
        claim.consumer: each for claim, each in zip(claims, chosen, strict=True)
    }
    if sharing_allocator.ran_out:
        if exclusions:
            exclusions.add_shortages(sharing_allocator)
        return None
    batch = [(c, wanted(locations(c), providers[c.consumer], sharing)) for c in claims]
    try:
        allocator.create(batch)
    except Refused as refusal:
        hosts = [claim.host for claim, allocations in batch if refusal.names_any(allocations)]
        if not hosts:
            raise
        if exclusions:
            exclusions.add_refused(hosts)
        return None
    return providers


def with_shared_providers(selection: dict[str, Any], providers: SharedProviders) -> dict[str, Any]:
    if not providers:
        return selection
    return {**selection, "shared_providers": dict(providers)}


def explain(components: Components, call: ManagerCall, request: Request) -> dict[str, Any]:
    """The manager's explanation, with the exclusions that a selection would end up with."""
    exclusions = components.exclusions(request_queries(request))
    shares = any(item.shared_resources for item in request.items)
    for _ in attempts():
        explanation: dict[str, Any] = call.run(exclusions)
        if not explanation["feasible"] and exclusions.can_renew:
            exclusions.renew()
            continue
        if explanation["feasible"] and shares:
            sharing_allocator = _preview_sharing(components, call, exclusions)
            if sharing_allocator.ran_out:
                if exclusions.can_count_room:
                    exclusions.count_room()
                else:
                    exclusions.add_shortages(sharing_allocator)
                continue
        return explanation
    raise Unavailable(GAVE_UP)


def _preview_sharing(
    components: Components, call: ManagerCall, exclusions: Exclusions
) -> SharingAllocator:
    """Choose sharing providers for the claims that a selection of this request would make."""
    sharing_allocator = components.allocator.sharing_allocator()
    with contextlib.suppress(NoValidHost):
        claims = call._replace(method="select_destinations").preview(exclusions).values()
        sharing_allocator.choose_together([(c.host, c.item, {}) for c in claims if c])
    return sharing_allocator

"""``adopt_claims``: shared resources are allocated before any claim says that it has them."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.model.claim import Claim
from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.model.text import quoted
from scheduler.placement import dirty_consumers
from scheduler.placement.calls import ManagerCall
from scheduler.placement.candidate_cache import CandidateQuery
from scheduler.placement.claim_allocations import (
    SharedProviders,
    check_may_share,
    covers,
    known_shared_providers,
    union,
)
from scheduler.placement.components import Components
from scheduler.placement.exclusions import no_exclusions
from scheduler.placement.moving import rewrite_after_commit
from scheduler.rest import names
from scheduler.rest.placement_client import Allocations, Refused


def adopt(components: Components, call: ManagerCall) -> None:
    """Record the claims. If any cannot have its shared resources, none is recorded."""
    claims = _claims_with_shared_resources(call)
    if not claims:
        call.run(no_exclusions)
        return
    for claim in claims:
        check_may_share(claim.item.kind, claim.owner)
    components.placement.fail_if_down()
    try:
        allocated = _allocate(components, claims)
        call.run(no_exclusions)
        for claim, providers in allocated:
            rewrite_after_commit(
                components, claim, _shared_allocations(claim, providers), providers
            )
    finally:
        components.dirty_consumers.sync_now([claim.consumer for claim in claims])


def _claims_with_shared_resources(call: ManagerCall) -> list[Claim]:
    """Those of the claims that the call would write. The manager reports malformed arguments."""
    entries: Any = call.arguments.get("claims")
    if not isinstance(entries, list | tuple):
        return []
    if not any(isinstance(entry, Mapping) and entry.get("shared_resources") for entry in entries):
        return []
    written = call.preview(no_exclusions).values()
    return [claim for claim in written if claim and claim.item.shared_resources]


def _allocate(
    components: Components, claims: Sequence[Claim]
) -> list[tuple[Claim, SharedProviders]]:
    """Write each claim's shared resources, unless another service's allocation has them."""
    deadline = time.monotonic() + dirty_consumers.SECONDS
    components.catch_up(sharing=True)
    sharing_allocator = components.allocator.sharing_allocator(since=time.monotonic())
    allocated: list[tuple[Claim, SharedProviders]] = []
    for claim in claims:
        if time.monotonic() > deadline:
            raise Unavailable("allocating shared_resources took too long; adopt fewer at a time")
        held = components.placement.read_consumer(names.consumer(claim.consumer))
        # Only the providers that Placement shows are kept, whatever the claim's note says.
        kept = known_shared_providers(claim._replace(notes=None), held.allocations)
        if components.allocator.is_foreign(held):
            _check_foreign(claim, kept, held.allocations)
            continue
        providers = sharing_allocator.choose(claim.host, claim.item, kept)
        if missing := claim.item.shared_resources.keys() - providers.keys():
            raise _no_room(claim, min(missing))
        try:
            components.allocator.replace(claim, _shared_allocations(claim, providers), keep=True)
        except Refused as refusal:
            for name, provider in providers.items():
                if refusal.names_any([provider]):
                    raise _no_room(claim, name) from None
            raise
        allocated.append((claim, providers))
    return allocated


def _shared_allocations(claim: Claim, providers: SharedProviders) -> Allocations:
    amounts = claim.item.shared_resources
    return union({provider: {name: amounts[name]}} for name, provider in providers.items())


def _check_foreign(claim: Claim, providers: SharedProviders, held: Allocations) -> None:
    """Raise ``Conflict`` unless another service's allocation has the claim's shared resources."""
    has_every_class = providers.keys() >= claim.item.shared_resources.keys()
    if not (has_every_class and covers(held, _shared_allocations(claim, providers))):
        raise Conflict(
            f"another service holds an allocation in Placement for {quoted(claim.consumer)}, "
            "which lacks its shared_resources"
        )


def _no_room(claim: Claim, name: str) -> NoValidHost:
    needs = CandidateQuery.for_sharing_providers(name, claim.item.shared_resources[name]).amounts
    return NoValidHost(
        "no_capacity",
        f"the host of {quoted(claim.consumer)} has no sharing provider with room for {needs}",
    )

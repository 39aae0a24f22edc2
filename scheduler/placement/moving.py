"""``move_claim`` and ``resize_claim``: allocate, then commit, since neither can be taken back."""

import contextlib
from collections.abc import Iterator
from typing import Any

from scheduler.model.claim import Claim
from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.model.host import Exclusion
from scheduler.placement import claim_allocations
from scheduler.placement.calls import GAVE_UP, ManagerCall, attempts
from scheduler.placement.candidate_cache import CandidateQuery
from scheduler.placement.claim_allocations import SharedProviders, noted_providers
from scheduler.placement.components import Components
from scheduler.placement.exclusions import Exclusions, no_exclusions
from scheduler.placement.selecting import with_shared_providers
from scheduler.rest.placement_client import Allocations, PlacementDown, Refused


def move(components: Components, call: ManagerCall, before: Claim) -> dict[str, Any]:
    consumer = before.consumer
    kept = components.allocator.shared_providers(before)
    after = call.preview(no_exclusions).get(consumer)
    if after is None:  # a repeat
        return with_shared_providers(call.run(no_exclusions), kept)
    exclusions = _exclusions_for_move(components, before, after, kept)
    for _ in attempts():
        after = exclusions.decide(call.preview, call.preview).get(consumer)
        if after is None:
            return with_shared_providers(call.run(no_exclusions), kept)
        host, item = claim_allocations.locations(after)[-1]
        sharing_allocator = components.allocator.sharing_allocator()
        shared_providers = sharing_allocator.choose(host, item, kept)
        if exclusions.exclude_hosts_without_room(sharing_allocator):
            continue
        try:
            with _allocated(components, before, after, shared_providers):
                selection = _move_to(components, call, before, host, exclusions)
        except Refused as refusal:
            needed = claim_allocations.wanted(
                [(host, item)], shared_providers, components.candidate_cache.sharing
            )
            _raise_unless_host_is_to_blame(refusal, needed, kept)
            exclusions.taken([host])
        except PlacementDown as outage:
            if exclusions.outage:
                raise
            exclusions.without_placement(outage)
        except NoValidHost:
            continue  # Another call claimed the host meanwhile.
        else:
            return with_shared_providers(
                selection, {name: shared_providers[name] for name in item.shared_resources}
            )
    raise Unavailable(GAVE_UP)


def resize(components: Components, call: ManagerCall, before: Claim) -> Any:
    after = call.preview(no_exclusions).get(before.consumer)
    if after is None:
        return call.run(no_exclusions)
    try:
        with _allocated(components, before, after, components.allocator.shared_providers(before)):
            return call.run(no_exclusions)
    except Refused as refusal:
        if refusal.status not in (400, 409):
            raise
        raise NoValidHost("no_capacity", f"Placement has no more room on {before.host}") from None


def _move_to(
    components: Components, call: ManagerCall, before: Claim, host: str, exclusions: Exclusions
) -> Any:
    """Make the call so that it can only choose the host that has been allocated."""
    if host != before.host:
        return call._replace(arguments={**call.arguments, "host": host}).run(exclusions)
    # To name the claim's own host would be to say that it has already arrived.
    others = Exclusion(components.ledger_view.hosts(before.item.kind) - {host}, "was not allocated")
    return call.run(lambda item: [others])


def _exclusions_for_move(
    components: Components, before: Claim, after: Claim, kept: SharedProviders
) -> Exclusions:
    _, item = claim_allocations.locations(after)[-1]
    shared = item.shared_resources
    new = [
        CandidateQuery.for_sharing_providers(name, amount)
        for name, amount in shared.items()
        if name not in kept
    ]
    exclusions = components.exclusions([CandidateQuery.for_hosts(item), *new], spare=before.host)
    for name in shared.keys() & kept.keys():
        components.placement.fail_if_down()
        beyond = components.ledger_view.hosts(item.kind) - components.candidate_cache.shares_with(
            kept[name]
        )
        exclusions.ban(beyond, f"is out of reach of the provider of the claim's {name}")
    return exclusions


def _raise_unless_host_is_to_blame(
    refusal: Refused, needed: Allocations, kept: SharedProviders
) -> None:
    """No other host can help if, say, it is the claim's own lender that lacks the room."""
    for name, provider in kept.items():
        if refusal.names_any([provider]):
            raise NoValidHost("no_capacity", f"sharing provider {provider} has no more {name}")
    if not refusal.names_any(needed):
        raise refusal


@contextlib.contextmanager
def _allocated(
    components: Components, before: Claim, after: Claim, shared_providers: SharedProviders
) -> Iterator[None]:
    """Hold what ``after`` needs as well, then keep only what the ledger ends up with."""
    sharing = components.candidate_cache.sharing
    needed = claim_allocations.wanted(
        claim_allocations.locations(after)[-1:], shared_providers, sharing
    )
    had = claim_allocations.wanted(
        claim_allocations.locations(before), noted_providers(before) or {}, sharing
    )
    grows = not claim_allocations.covers(had, needed)
    try:
        if grows:
            components.placement.fail_if_down()
            components.allocator.replace(after, needed, keep=True)
        yield
        if grows:
            rewrite_after_commit(components, after, needed, shared_providers)
    finally:
        if had or needed:
            components.dirty_consumers.sync_now([before.consumer])


def rewrite_after_commit(
    components: Components, after: Claim, needed: Allocations, shared_providers: SharedProviders
) -> None:
    """Until the commit, any scheduler could have taken the extra allocation for a leftover."""
    try:
        with contextlib.suppress(PlacementDown):
            components.allocator.replace(after, needed, keep=True)
    except Refused as refusal:
        raise Conflict(f"the claim changed, but then lost its allocation: {refusal}") from None
    claim = components.ledger_view.claim(after.consumer)
    if claim and noted_providers(claim) != shared_providers:
        components.ledger_view.note([(claim, shared_providers)])

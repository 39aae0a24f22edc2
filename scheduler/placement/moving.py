"""Moves and resizes: allocate, then commit, since neither can be taken back."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from scheduler.model.claim import Claim
from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.model.host import Exclusion
from scheduler.model.text import quoted
from scheduler.placement.calls import GAVE_UP, ManagerCall, attempts
from scheduler.placement.candidate_cache import CandidateQuery
from scheduler.placement.claim_allocations import (
    SharedProviders,
    covers,
    destination,
    locations,
    noted_providers,
    wanted,
)
from scheduler.placement.components import Components
from scheduler.placement.exclusions import Exclusions, by_consumer, no_exclusions, rules_out
from scheduler.placement.selecting import with_shared_providers
from scheduler.rest.placement_client import Allocations, PlacementDown, Refused


def move(components: Components, call: ManagerCall, before: Claim) -> dict[str, Any]:
    """Preview the move, allocate on the host that it would choose, and then move to that host."""
    consumer = before.consumer
    kept = components.allocator.shared_providers(before)
    after = call.preview(no_exclusions).get(consumer)
    if after is None:  # The call is a repeat, and changes nothing.
        return with_shared_providers(call.run(no_exclusions), kept)
    exclusions = exclusions_for_move(components, before, after, kept)
    for _ in attempts():
        after = exclusions.decide(call.preview, call.preview).get(consumer)
        if after is None:
            return with_shared_providers(call.run(no_exclusions), kept)
        host, item = destination(after)
        sharing_allocator = components.allocator.sharing_allocator()
        providers = sharing_allocator.choose(host, item, kept)
        if sharing_allocator.ran_out:
            exclusions.add_shortages(sharing_allocator)
            continue
        try:
            with _allocated(components, before, after, providers):
                selection = _move_to(components, call, before, host, exclusions)
        except Refused as refusal:
            needed = wanted([(host, item)], providers, components.candidate_cache.sharing)
            _raise_unless_another_host_can_help(refusal, needed, kept)
            exclusions.add_refused([host])
        except PlacementDown as outage:
            if exclusions.outage:
                raise
            exclusions.add_outage(outage)
        except NoValidHost:
            continue  # Another call claimed the host meanwhile.
        else:
            in_use = {name: providers[name] for name in item.shared_resources}
            return with_shared_providers(selection, in_use)
    raise Unavailable(GAVE_UP)


def move_several(
    components: Components, call: ManagerCall, claims: Sequence[Claim]
) -> list[dict[str, Any]]:
    """Allocate at each of these claims' destinations, and commit only if all were allocated."""
    providers = {claim.consumer: components.allocator.shared_providers(claim) for claim in claims}
    written = call.preview(no_exclusions)
    changes = [(before, after) for before in claims if (after := written.get(before.consumer))]
    exclusions = {
        before.consumer: _exclusions_at_destination(
            components, before, after, providers[before.consumer]
        )
        for before, after in changes
    }
    exclude = by_consumer(exclusions)
    if any(each.excludes_any for each in exclusions.values()):
        call.preview(exclude)  # A refusal is raised here, before anything is allocated.

    sharing_allocator = components.allocator.sharing_allocator()
    with contextlib.ExitStack() as allocations:
        for before, after in changes:
            host, item = destination(after)
            kept = providers[before.consumer]
            chosen = providers[before.consumer] = sharing_allocator.choose(host, item, kept)
            no_room = f"Placement has no room for {quoted(before.consumer)} on {host}"
            if sharing_allocator.ran_out:
                raise NoValidHost("no_capacity", no_room)
            try:
                allocations.enter_context(_allocated(components, before, after, chosen))
            except Refused as refusal:
                needed = wanted([(host, item)], chosen, components.candidate_cache.sharing)
                _raise_unless_another_host_can_help(refusal, needed, kept)
                raise NoValidHost("no_capacity", no_room) from None
        selections = call.run(exclude)
    return [with_shared_providers(s, providers.get(s["consumer"], {})) for s in selections]


def _exclusions_at_destination(
    components: Components, before: Claim, after: Claim, kept: SharedProviders
) -> Exclusions:
    """The exclusions for a move to a named host. If they rule it out, they are up to date."""
    exclusions = exclusions_for_move(components, before, after, kept)
    host, item = destination(after)
    if host != before.host and rules_out(exclusions, item, host):
        exclusions.renew()
        if exclusions.outage and rules_out(exclusions, item, host):
            raise exclusions.outage
    return exclusions


def resize(components: Components, call: ManagerCall, before: Claim) -> Any:
    after = call.preview(no_exclusions).get(before.consumer)
    if after is None:  # The claim already has that size.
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
    """Run the call so that it can choose only ``host``, which has been allocated."""
    if host != before.host:
        return call._replace(arguments={**call.arguments, "host": host}).run(exclusions)
    # The manager takes a move that names the claim's own host for a repeat of one that is done.
    # So the other hosts are excluded instead.
    others = Exclusion(components.ledger_view.hosts(before.item.kind) - {host}, "was not allocated")
    return call.run(lambda item: [others])


def exclusions_for_move(
    components: Components, before: Claim, after: Claim, kept: SharedProviders
) -> Exclusions:
    """A claim keeps its sharing providers, so it moves only among the hosts they share with."""
    _, item = destination(after)
    queries = [CandidateQuery.for_hosts(item)]
    for name, amount in item.shared_resources.items():
        if name not in kept:
            queries.append(CandidateQuery.for_sharing_providers(name, amount))
    exclusions = components.exclusions(queries, current_host=before.host)
    for name in item.shared_resources.keys() & kept.keys():
        components.placement.fail_if_down()
        hosts = components.ledger_view.hosts(item.kind)
        hosts -= components.candidate_cache.shares_with(kept[name])
        exclusions.add(hosts, f"is out of reach of the provider of the claim's {name}")
    return exclusions


def _raise_unless_another_host_can_help(
    refusal: Refused, needed: Allocations, kept: SharedProviders
) -> None:
    """No host helps if a kept sharing provider is full, or if the refusal is not about room."""
    for name, provider in kept.items():
        if refusal.names_any([provider]):
            raise NoValidHost("no_capacity", f"sharing provider {provider} has no more {name}")
    if not refusal.names_any(needed):
        raise refusal


@contextlib.contextmanager
def _allocated(
    components: Components, before: Claim, after: Claim, providers: SharedProviders
) -> Iterator[None]:
    """Hold what both ``before`` and ``after`` need, while the block commits the change.

    Whether or not the block succeeds, the allocation is then cut down to what the ledger says.
    """
    sharing = components.candidate_cache.sharing
    needed = wanted([destination(after)], providers, sharing)
    had = wanted(locations(before), noted_providers(before) or {}, sharing)
    grows = not covers(had, needed)
    try:
        if grows:
            components.placement.fail_if_down()
            components.allocator.replace(after, needed, keep=True)
        yield
        if grows:
            rewrite_after_commit(components, after, needed, providers)
    finally:
        if had or needed:
            components.dirty_consumers.sync_now([before.consumer])


def rewrite_after_commit(
    components: Components, after: Claim, needed: Allocations, providers: SharedProviders
) -> None:
    """Write an allocation again now that its claim is committed, and note its sharing providers.

    Until the commit no claim explained the allocation, so any scheduler may have deleted it.
    """
    try:
        with contextlib.suppress(PlacementDown):
            components.allocator.replace(after, needed, keep=True)
    except Refused as refusal:
        raise Conflict(f"the claim changed, but then lost its allocation: {refusal}") from None
    claim = components.ledger_view.claim(after.consumer)
    if claim and noted_providers(claim) != providers:
        components.ledger_view.note([(claim, providers)])

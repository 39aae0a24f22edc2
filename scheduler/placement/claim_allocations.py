"""What a claim should hold in Placement. Pure functions."""

from collections.abc import Collection, Iterable, Mapping

from scheduler.model.claim import Claim
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item
from scheduler.rest import names
from scheduler.rest.placement_client import Allocations

# A claim has this note once its allocation is written, so a caller may have been told of it.
# The note's value is the claim's lenders.
NOTE = "placement"
# Nova's front end writes the allocations of its own claims, in the form that Nova expects.
NOVA_OWNER = "nova"

# Shared resource class to the sharing provider that it comes from.
SharedProviders = Mapping[str, str]


def provider_of(host: str, kind: str, sharing: Collection[str]) -> str | None:
    """A host's provider if Placement tracks it: a node that has a UUID, or a published pool."""
    if kind == "baremetal":
        return host if names.is_uuid(host) else None
    if kind == "volume" and sharing and names.pool(host) in sharing:
        return names.pool(host)
    return None


def locations(claim: Claim) -> list[tuple[str, Item]]:
    """Where a claim is, and where it is moving to, with what it takes at each."""
    here = [(claim.host, claim.item)]
    return [*here, (claim.moving_to, claim.moving_item or claim.item)] if claim.moving_to else here


def is_tracked(claim: Claim, sharing: Collection[str]) -> bool:
    return claim.owner != NOVA_OWNER and any(
        provider_of(host, item.kind, sharing) for host, item in locations(claim)
    )


def needs_allocation(claim: Claim, sharing: Collection[str]) -> bool:
    """Whether Billet should hold anything for a claim, on its host or on a sharing provider."""
    shares = any(item.shared_resources for _, item in locations(claim))
    return is_tracked(claim, sharing) or (shares and claim.owner != NOVA_OWNER)


def check_may_share(kind: str, owner: str | None) -> None:
    """Refuse ``shared_resources`` to the claims for which Billet would not allocate them."""
    if kind != "baremetal":
        raise NoValidHost("unsupported", "only bare metal can have shared_resources")
    if owner == NOVA_OWNER:
        raise NoValidHost("unsupported", "Nova's claims cannot have shared_resources")


def wanted(
    where: Iterable[tuple[str, Item]], shared_providers: SharedProviders, sharing: Collection[str]
) -> Allocations:
    """Shared resources stay where they are when a claim moves, so they count once."""
    allocations: list[Allocations] = []
    for host, item in where:
        if provider := provider_of(host, item.kind, sharing):
            allocations.append({provider: dict(item.resources)})
        allocations += [
            {shared_providers[name]: {name: amount}}
            for name, amount in item.shared_resources.items()
            if name in shared_providers
        ]
    return union(allocations)


def noted_providers(claim: Claim) -> SharedProviders | None:
    """The claim's lenders, or None if no call has yet seen its allocation written."""
    return (claim.notes or {}).get(NOTE)


def sharing_in_use(claims: Iterable[Claim]) -> set[str]:
    """The sharing providers on which these claims are known to have allocations."""
    found: set[str] = set()
    for claim in claims:
        if (shared_providers := noted_providers(claim)) is not None:
            found.update(shared_providers.values())
            if claim.item.kind == "volume":
                found.add(names.pool(claim.host))
    return found


def known_shared_providers(claim: Claim, held: Allocations) -> dict[str, str]:
    """The lenders that a claim has noted or, failing that, is found to borrow from."""
    hosts = {host for host, _ in locations(claim)}
    found = {name: uuid for uuid, amounts in held.items() if uuid not in hosts for name in amounts}
    found |= noted_providers(claim) or {}
    shared = {name for _, item in locations(claim) for name in item.shared_resources}
    return {name: uuid for name, uuid in found.items() if name in shared}


def union(allocations: Iterable[Allocations]) -> Allocations:
    """The least that covers every part."""
    whole: Allocations = {}
    for part in allocations:
        for provider, amounts in part.items():
            into = whole.setdefault(provider, {})
            for name, amount in amounts.items():
                into[name] = max(amount, into.get(name, 0))
    return whole


def covers(held: Allocations, needed: Allocations) -> bool:
    return union([held, needed]) == held


def describe(allocations: Allocations) -> str:
    return (
        ", ".join(
            f"{amount} {name} on {provider}"
            for provider, amounts in sorted(allocations.items())
            for name, amount in sorted(amounts.items())
        )
        or "nothing"
    )

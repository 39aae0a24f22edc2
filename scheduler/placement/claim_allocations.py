"""Pure functions that say what a claim should hold in Placement.

Their parameter ``sharing`` has the UUIDs of all sharing providers, published pools among them.
"""

from collections.abc import Collection, Iterable, Mapping

from scheduler.model.claim import Claim
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item
from scheduler.rest import names
from scheduler.rest.placement_client import Allocations

# A claim gets this note once its allocation is written, and only then is a caller told of it.
# The note's value is the claim's SharedProviders.
NOTE = "placement"
# Nova's front end writes the allocations of its own claims, in the form that Nova expects.
NOVA_OWNER = "nova"

# This maps each class of a claim's shared resources to the sharing provider that it comes from.
SharedProviders = Mapping[str, str]
# A location is a host, and what a claim takes there.
Location = tuple[str, Item]


def provider_of(host: str, kind: str, sharing: Collection[str]) -> str | None:
    """A host's provider, if Placement tracks it. It tracks nodes with UUIDs and published pools."""
    if kind == "baremetal" and names.is_uuid(host):
        return host
    if kind == "volume" and sharing and names.pool(host) in sharing:
        return names.pool(host)
    return None


def destination(claim: Claim) -> Location:
    """Where a claim is moving to, or where it is if it is not moving."""
    if claim.moving_to:
        return claim.moving_to, claim.moving_item or claim.item
    return claim.host, claim.item


def locations(claim: Claim) -> list[Location]:
    """Where a claim is and, if it is moving, its destination."""
    if claim.moving_to:
        return [(claim.host, claim.item), destination(claim)]
    return [(claim.host, claim.item)]


def is_tracked(claim: Claim, sharing: Collection[str]) -> bool:
    """Whether Billet should hold anything for a claim on the provider of one of its hosts."""
    if claim.owner == NOVA_OWNER:
        return False
    return any(provider_of(host, item.kind, sharing) for host, item in locations(claim))


def needs_allocation(claim: Claim, sharing: Collection[str]) -> bool:
    """Whether Billet should hold anything for a claim, on its host or on a sharing provider."""
    if claim.owner == NOVA_OWNER:
        return False
    return is_tracked(claim, sharing) or any(item.shared_resources for _, item in locations(claim))


def check_may_share(kind: str, owner: str | None) -> None:
    """Refuse ``shared_resources`` to the claims for which Billet would not allocate them."""
    if kind != "baremetal":
        raise NoValidHost("unsupported", "only bare metal can have shared_resources")
    if owner == NOVA_OWNER:
        raise NoValidHost("unsupported", "Nova's claims cannot have shared_resources")


def wanted(
    where: Iterable[Location], providers: SharedProviders, sharing: Collection[str]
) -> Allocations:
    """The allocations that these locations need.

    Shared resources stay on their providers when a claim moves, so they count once.
    """
    needs: list[Allocations] = []
    for host, item in where:
        if provider := provider_of(host, item.kind, sharing):
            needs.append({provider: dict(item.resources)})
        for name, amount in item.shared_resources.items():
            if name in providers:
                needs.append({providers[name]: {name: amount}})
    return union(needs)


def noted_providers(claim: Claim) -> SharedProviders | None:
    """The claim's sharing providers, or None if no call has yet seen its allocation written."""
    return (claim.notes or {}).get(NOTE)


def sharing_in_use(claims: Iterable[Claim]) -> set[str]:
    """The sharing providers on which these claims are known to have allocations."""
    found: set[str] = set()
    for claim in claims:
        providers = noted_providers(claim)
        if providers is None:
            continue
        found.update(providers.values())
        if claim.item.kind == "volume":
            found.add(names.pool(claim.host))
    return found


def known_shared_providers(claim: Claim, held: Allocations) -> dict[str, str]:
    """The sharing providers in a claim's note or, for a class that the note lacks, in ``held``."""
    hosts = {host for host, _ in locations(claim)}
    found = {name: uuid for uuid, amounts in held.items() if uuid not in hosts for name in amounts}
    found |= noted_providers(claim) or {}
    shared = {name for _, item in locations(claim) for name in item.shared_resources}
    return {name: uuid for name, uuid in found.items() if name in shared}


def union(several: Iterable[Allocations]) -> Allocations:
    """The smallest allocations that cover each of these. Amounts are not added up."""
    whole: Allocations = {}
    for allocations in several:
        for provider, amounts in allocations.items():
            into = whole.setdefault(provider, {})
            for name, amount in amounts.items():
                into[name] = max(amount, into.get(name, 0))
    return whole


def covers(held: Allocations, needed: Allocations) -> bool:
    return union([held, needed]) == held


def describe(allocations: Allocations) -> str:
    phrases = [
        f"{amount} {name} on {provider}"
        for provider, amounts in sorted(allocations.items())
        for name, amount in sorted(amounts.items())
    ]
    return ", ".join(phrases) or "nothing"

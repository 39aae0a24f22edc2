"""The parts of a claim whose amounts change on its own host."""

from scheduler.engine.parts.free import provider_positions
from scheduler.engine.parts.holds import takes_parts
from scheduler.engine.parts.shortfall import Shortfall, Stage
from scheduler.engine.planning.draft import Draft
from scheduler.model.claim import Claim
from scheduler.model.host import HostState
from scheduler.model.parts.request import UNNAMED
from scheduler.model.parts.taken import PartsTaken, ProviderShare
from scheduler.model.request import Item


def resized_parts(draft: Draft, claim: Claim, item: Item) -> PartsTaken | Shortfall | None:
    """A claim's parts once it has the item's amounts. Nothing that it has changes provider.

    The draft still has the claim. Only the unnamed group can grow or shrink.
    """
    host, before = draft.context.fleet.hosts.get(claim.host), claim.item.resources
    if host is None or not takes_parts(item, host):
        return None
    taken = claim.parts_taken or PartsTaken()
    shares = taken.providers
    if not shares and not takes_parts(claim.item, host):
        shares = (ProviderShare(UNNAMED, host.name, tuple(sorted(before.items()))),)
    elif not shares:
        return None  # Its providers are not known, so only the host's totals can be checked.
    amounts = {(g, provider, n): amount for g, provider, each in shares for n, amount in each}
    sources = {name: provider for group, provider, name in amounts if group == UNNAMED}
    for name, amount in item.resources.items():
        growth = amount - before.get(name, 0)
        source = sources.get(name)
        found = _source_of_growth(draft, host, name, growth, source) if growth > 0 else source
        if isinstance(found, Shortfall):
            return found
        if found:
            amounts[UNNAMED, found, name] = amounts.get((UNNAMED, found, name), 0) + growth
    groups: dict[str, dict[str, dict[str, int]]] = {g: {p: {}} for g, p, _ in shares if g}
    for (group, provider, name), amount in amounts.items():
        if amount > 0:
            groups.setdefault(group, {}).setdefault(provider, {})[name] = amount
    return taken._replace(providers=PartsTaken.from_document({"request_groups": groups}).providers)


def _source_of_growth(
    draft: Draft, host: HostState, resource_class: str, growth: int, provider: str | None
) -> str | Shortfall:
    """The provider that the consumer has for a class, or the best one if it has none yet."""
    if provider is None:
        found = draft.parts.fit(host.name, Item(host.kind, {resource_class: growth}))
        return found if isinstance(found, Shortfall) else found.providers[0].provider
    free = draft.parts.use(host.name).free
    everywhere = (*free.providers, *draft.parts.sharing(free.sharing))
    position = provider_positions(host).get(provider)
    rooms = () if position is None else everywhere[position].rooms
    left = next((room.free for room in rooms if room.resource_class == resource_class), 0)
    if left >= growth:
        return provider
    needs = f"{growth} more {resource_class} from its provider, {provider}"
    return Shortfall(Stage.PROVIDERS, needs, max(left, 0))

"""What items take from sharing providers, for the bounds and the solver to count with."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.parts.fit import shape_of
from scheduler.engine.parts.sharing import Draw, SharedNeed, divide
from scheduler.engine.planning.draft import Draft
from scheduler.model.host import HostState, Supply
from scheduler.model.request import Item


def shared_needs(draft: Draft, item: Item) -> list[SharedNeed]:
    if draft.context.ignore_capacity:
        return []
    return [*_reported(draft, item), *(_supplied(draft, item, s) for s in supplies(draft, item))]


def supplies(draft: Draft, item: Item) -> list[Supply]:
    """The room that something outside the scheduler, such as Placement, has said there is."""
    exclude = draft.context.exclude
    return [each.supply for each in exclude(item) if each.supply] if exclude else []


def is_countable(draft: Draft, item: Item) -> bool:
    """Whether ``shared_needs`` says all that there is to know of an item and sharing providers.

    It does not if a host has a class both ways, or if request groups choose among providers.
    """
    fleet = draft.context.fleet
    if item.kind != "compute" or not fleet.parts.sharing:
        return True
    shared = {name for name in item.resources if draft.parts.shared_room(name)}
    if shared and item.parts and item.parts.request_groups:
        return False
    both_ways = fleet.tables["compute"].category("classes both ways", _classes_both_ways)
    return all(shared.isdisjoint(classes) for classes in both_ways.values().values())


def binds(need: SharedNeed, slots: Floats) -> bool:
    """Whether some host with a slot depends on a sharing provider."""
    return any(need.providers[code] for code in np.unique(need.codes[slots > 0]).tolist())


def most_served(need: SharedNeed, slots: Floats) -> float:
    """At most this many consumers fit on these slots, for all that the providers can give."""
    sums = np.bincount(need.codes, slots).tolist()
    shares = {name: max(room, 0) // need.amount for name, room in need.room.items()}
    independent, dependent, used = 0.0, 0.0, set[str]()
    for code, providers in need.providers.items():
        if code < len(sums) and sums[code] and providers:
            dependent += min(sums[code], sum(shares[name] for name in providers))
            used.update(providers)
        elif code < len(sums):
            independent += sums[code]
    return independent + min(dependent, sum(shares[name] for name in used))


def choose_providers(
    picks: Iterable[tuple[Sequence[SharedNeed], int]],
) -> list[set[tuple[str, str]]] | None:
    """For each pick, given as its needs and its host's row, the providers and classes to use."""
    draws, owners, room = [], [], {}
    chosen: list[set[tuple[str, str]]] = []
    for needs, row in picks:
        chosen.append(set())
        for need in needs:
            if providers := need.providers_of(row):
                draws.append(Draw(need.resource_class, need.amount, providers))
                owners.append(chosen[-1])
                room.update({(name, need.resource_class): need.room[name] for name in providers})
    found = divide(draws, room)
    if found is None:
        return None
    for owner, draw, provider in zip(owners, draws, found, strict=True):
        owner.add((provider, draw.resource_class))
    return chosen


def _reported(draft: Draft, item: Item) -> Iterator[SharedNeed]:
    fleet = draft.context.fleet
    if item.kind != "compute" or not fleet.parts.sharing:
        return
    for piece in shape_of(item).pieces:
        for name, amount in piece.resources:
            if room := draft.parts.shared_room(name):
                extract = functools.partial(_only_sources, name)
                reach = fleet.tables["compute"].category(("only sources", name), extract)
                yield SharedNeed(name, amount, reach.codes, reach.values(), room)


def _only_sources(resource_class: str, host: HostState) -> tuple[str, ...]:
    """A host's sharing providers of a class, unless it has some of the class itself."""
    if host.parts is None or any(p.has(resource_class) for p in host.parts.providers):
        return ()
    return tuple(p.name for p in host.parts.sharing if p.has(resource_class))


def _classes_both_ways(host: HostState) -> frozenset[str]:
    if host.parts is None:
        return frozenset()
    shared = {each.resource_class for p in host.parts.sharing for each in p.inventories}
    return frozenset(name for name in shared if any(p.has(name) for p in host.parts.providers))


def _supplied(draft: Draft, item: Item, supply: Supply) -> SharedNeed:
    rows = draft.context.fleet.tables[item.kind].rows
    by_row: dict[int, list[str]] = {}
    for provider, hosts in sorted(supply.hosts.items()):
        for host in hosts & rows.keys():
            by_row.setdefault(rows[host], []).append(provider)
    codes, known = np.zeros(len(rows), np.intp), {tuple[str, ...](): 0}
    for row, providers in by_row.items():
        codes[row] = known.setdefault(tuple(providers), len(known))
    by_code = {code: providers for providers, code in known.items()}
    return SharedNeed(supply.resource_class, supply.amount, codes, by_code, supply.room)

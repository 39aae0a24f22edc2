"""What a host has left once the claims that its figures lack are taken off them.

A host chooses cells and devices again when it builds a server, and may not choose the ones that
were held for it. Its next report can then show one server in the place that is held for another.
That other is going to end up somewhere else on the host, so its hold is fitted again.

It looks just the same if the figures include a server that is still held, and so count it twice.
Unless the report rules that out, a hold that is fitted again keeps its first place as well.

A reservation's slot has a hold too, which no figure ever shows. While a consumer uses the slot, the
hold is only for the parts that the consumer leaves over.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from scheduler.engine.parts import free as free_parts
from scheduler.engine.parts.fit import ItemShape, best_fit, shape_of
from scheduler.engine.parts.free import Fit, FreeParts, Share, less
from scheduler.engine.parts.remainder import remainder
from scheduler.model.host import HostState
from scheduler.model.parts.host import HostParts
from scheduler.model.parts.taken import PartsTaken
from scheduler.model.request import Item
from scheduler.model.reservation import Slot

# Amounts by sharing provider and class.
SharedAmounts = Mapping[tuple[str, str], int]


class PartsHold(NamedTuple):
    consumer: str
    item: Item
    # This is None, or has no providers, where the claim does not say which they are.
    taken: PartsTaken | None
    # Whether those of the host's figures that show usage include it: its providers' figures, and
    # its cells' and pools'.
    providers_show: bool = False
    cells_show: bool = False
    # Whether it is for the destination of a move.
    destination: bool = False
    # The slot that it is for, if it is not for a consumer.
    slot: Slot | None = None

    @classmethod
    def of_slot(cls, slot: Slot) -> "PartsHold":
        return cls("", slot.item, slot.parts_taken, slot=slot)


class HostUse(NamedTuple):
    """One host's holds, and what they leave."""

    holds: tuple[PartsHold, ...]
    # The holds that a draft has removed. What the figures include of them is given back.
    removed: tuple[PartsHold, ...]
    free: FreeParts
    # What to take off the sharing providers' figures for them.
    shared: SharedAmounts


def takes_parts(item: Item, host: HostState) -> bool:
    if item.parts:
        return True
    return host.parts is not None and not host.parts.nested_classes.isdisjoint(item.resources)


def use_of(
    host: HostState, holds: tuple[PartsHold, ...] = (), removed: tuple[PartsHold, ...] = ()
) -> HostUse:
    use = HostUse(holds, removed, free_parts.as_reported(host), {})
    parts = host.parts
    if parts is None:
        return use
    for hold in removed:
        if hold.taken:
            fit = free_parts.positioned(hold.taken, host)
            use = _less(use, _select(fit, parts, hold, shown=True), -1)
    unshown = [hold for hold in holds if not (hold.slot or _is_wholly_shown(hold, parts))]
    use = _less_holds(use, host, unshown)
    # Slots come last, so that none displaces a claim.
    whole = []
    for hold in (hold for hold in holds if hold.slot):
        assert hold.slot
        users = [other for other in holds if other.consumer == hold.slot.consumer]
        if not users:
            whole.append(_where_its_user_was(hold, hold.slot, removed))
        elif hold.taken and not any(hold.slot.is_filled_by(user.item) for user in users):
            left = remainder(hold.taken, (user.taken for user in users if user.taken))
            use = _less(use, free_parts.positioned(left, host))
    return _less_holds(use, host, whole) if whole else use


def with_holds(use: HostUse, host: HostState, holds: tuple[PartsHold, ...]) -> HostUse:
    """As ``use_of``, given the use that the same figures had with other holds.

    Usually one claim has been added, and then the others need not be taken off again.
    """
    known = {(hold.consumer, hold.destination): hold for hold in use.holds}
    added = [hold for hold in holds if known.get((hold.consumer, hold.destination)) != hold]
    if len(added) != 1 or len(holds) != len(use.holds) + 1 or any(hold.slot for hold in holds):
        return use_of(host, holds)
    if added[0].cells_show or added[0].providers_show:
        return use_of(host, holds)
    return _less_holds(use._replace(holds=holds), host, added)


def _where_its_user_was(hold: PartsHold, slot: Slot, removed: Iterable[PartsHold]) -> PartsHold:
    for user in removed:
        if user.consumer == slot.consumer and user.taken and slot.is_filled_by(user.item):
            return hold._replace(taken=user.taken)
    return hold


def _less_holds(use: HostUse, host: HostState, unshown: list[PartsHold]) -> HostUse:
    parts = host.parts
    assert parts
    # Holds that are not overcommitted come first, since the others never displace them.
    displaced: list[tuple[PartsHold, Fit]] = []
    for hold in sorted(unshown, key=lambda hold: not _needs_free_pages(shape_of(hold.item))):
        fit = free_parts.positioned(hold.taken, host) if hold.taken else Fit()
        if fit.shares and _stays(hold, fit, parts, use.free):
            use = _less(use, _select(fit, parts, hold))
        else:
            displaced.append((hold, fit))
    vacated = []
    for hold, fit in displaced:
        again = _fitted_again(hold, fit, parts, use.free)
        use = _less(use, _select(again, parts, hold))
        vacated.append(_select(_vacated(fit, again), parts, hold))
    if vacated and _may_count_twice(unshown, parts):
        use = functools.reduce(_less, vacated, use)
    return use


def with_new_hold(use: HostUse, host: HostState, hold: PartsHold) -> HostUse:
    """The same as ``use_of`` with one more hold, which no figure shows yet, but quicker."""
    if hold.taken is None:
        return use_of(host, (*use.holds, hold), use.removed)
    return _less(use._replace(holds=(*use.holds, hold)), free_parts.positioned(hold.taken, host))


def _less(use: HostUse, fit: Fit, sign: int = 1) -> HostUse:
    free, shared = use.free, use.shared
    if free.sharing:
        shared = Counter(shared)
        for _, position, resources in fit.shares:
            if position >= len(free.providers):
                name = free.sharing[position - len(free.providers)]
                shared.update({(name, each): sign * amount for each, amount in resources})
    return HostUse(use.holds, use.removed, less(free, fit, sign), shared)


def _select(fit: Fit, parts: HostParts, hold: PartsHold, shown: bool = False) -> Fit:
    """What the host's figures lack of a fit, or with ``shown``, what they include."""
    providers, shares = (*parts.providers, *parts.sharing), []
    for group, position, resources in fit.shares:
        provider = providers[position]
        listed = hold.providers_show
        if provider.consumers is not None:
            # A list does not tell a move's two ends apart, so it never stands for the second.
            listed = hold.consumer in provider.consumers and (listed or not hold.destination)
        showing = {i.resource_class for i in provider.inventories if listed and i.used is not None}
        selected = tuple(each for each in resources if (each[0] in showing) == shown)
        shares.append(Share(group, position, selected))
    cells = fit.cells if (hold.cells_show and parts.cells_show_usage) == shown else ()
    pools = (
        (position, count)
        for position, count in fit.pci
        if (hold.cells_show and parts.pools[position].used is not None) == shown
    )
    return Fit(tuple(shares), cells, tuple(pools))


def _vacated(before: Fit, after: Fit) -> Fit:
    """The cells and devices that one fit has and another has not."""
    ids = {share.id for share in after.cells}
    pools = Counter(dict(before.pci)) - Counter(dict(after.pci))
    return Fit((), tuple(share for share in before.cells if share.id not in ids), (*pools.items(),))


def _may_count_twice(holds: Iterable[PartsHold], parts: HostParts) -> bool:
    """Whether the cells' and pools' figures may include a hold that is taken to be missing."""
    listed = parts.includes
    return listed is None or any(not hold.cells_show and hold.consumer in listed for hold in holds)


def _is_wholly_shown(hold: PartsHold, parts: HostParts) -> bool:
    """This is so for nearly every hold on a host that reports usage, and saves looking closer."""
    request = hold.item.parts
    if request and request.numa_cells and not (hold.cells_show and parts.cells_show_usage):
        return False
    if request and request.pci and not (hold.cells_show and _all_show(p.used for p in parts.pools)):
        return False
    if parts.nested_classes.isdisjoint(hold.item.resources):
        return True
    return hold.providers_show and all(
        _all_show(each.used for each in provider.inventories)
        and (provider.consumers is None or hold.consumer in provider.consumers)
        for provider in (*parts.providers, *parts.sharing)
    )


def _all_show(figures: Iterable[int | None]) -> bool:
    return None not in figures


def _needs_free_pages(shape: ItemShape) -> bool:
    return any(rules.needs_free_pages for rules in shape.cells)


def _stays(hold: PartsHold, fit: Fit, parts: HostParts, free: FreeParts) -> bool:
    """Whether the cells and devices of a hold are known, and the figures leave room for them."""
    shape = shape_of(hold.item)
    devices = sum(request.devices for request in shape.request.pci)
    if len(fit.cells) < len(shape.cells) or sum(count for _, count in fit.pci) < devices:
        return False
    unshown = _select(fit._replace(shares=()), parts, hold)
    for position, count in unshown.pci:
        if parts.pools[position].used is not None and free.pools[position].free < count:
            return False
    cells = {cell.id: cell for cell in free.cells}
    for share, rules in zip(
        unshown.cells if parts.cells_show_usage else (), shape.cells, strict=False
    ):
        now = rules.share(cells[share.id], free) if share.id in cells else None
        if now is None or now.page_size_kb < share.page_size_kb:
            return False
    return True


def _fitted_again(hold: PartsHold, fit: Fit, parts: HostParts, free: FreeParts) -> Fit:
    """Where a hold will go. If it fits nowhere, whatever is known of it stays held."""
    shape = shape_of(hold.item)
    # The consumer is there whether or not a sharing provider has room for it.
    sharing = [
        free_parts.sharing_provider(p, (free_parts.room_in(i, i.capacity) for i in p.inventories))
        for p in parts.sharing
    ]
    tied = {group for request in shape.request.pci for group in request.groups}
    if fit.shares and tied <= {share.group for share in fit.shares}:
        found = best_fit(shape, free, sharing, fit.shares)
        return found if isinstance(found, Fit) else fit
    found = best_fit(shape.without_devices, free, sharing) if not fit.shares else fit
    shares = found.shares if isinstance(found, Fit) else ()
    known = fit._replace(shares=shares)
    if _stays(hold, known, parts, free):
        return known
    found = best_fit(shape, free, sharing)
    if not isinstance(found, Fit) and not tied:
        found = best_fit(shape, free, sharing, shares)
    return found._replace(shares=fit.shares or found.shares) if isinstance(found, Fit) else known

"""Which free slots an item's consumers may take, and the drafts on which that is judged."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from scheduler.engine.arrays import Floats, Mask, both
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.kinds.volume import is_thick
from scheduler.engine.planning import slot_charges
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.plan import WeighedHost, weighed_hosts
from scheduler.model.host import DISK_GB
from scheduler.model.request import Item
from scheduler.model.reservation import Slot


def fitting_slots(draft: Draft, item: Item, *, spare: bool = False) -> list[Slot]:
    """The free slots of the item's project, or the spare ones, that are large enough for it.

    Whether the item's filters and groups accept a slot's host is not judged here.
    """
    context = draft.context
    if not context.fleet.slots or not (spare or item.project_id):
        return []
    if context.ignore_capacity or context.ignore_slots:
        return []
    rows = context.fleet.tables[item.kind].rows
    large_enough: dict[int, bool] = {}  # The slots of one item share it.
    found = []
    for slot in draft.free_slots(None if spare else item.project_id):
        fits = large_enough.get(id(slot.item))
        if fits is None:
            fits = slot.item.kind == item.kind and slot.holds(item.resources)
            large_enough[id(slot.item)] = fits
        if fits and slot.host in rows:
            found.append(slot)
    if context.homes:
        found = [slot for slot in found if _may_take_at_home(draft, slot)]
    if item.kind == "volume" and is_thick(item):
        found = [slot for slot in found if not _would_take_thick_room_of_others(draft, slot)]
    return found


def by_preference(draft: Draft, item: Item, slots: Iterable[Slot]) -> list[list[Slot]]:
    """The slots in classes, of which a consumer takes the first that has an acceptable host.

    First comes the slot that it is using already, then those that were made for such an item, and
    then the others from the smallest up, so that the large ones stay free for large consumers.
    """
    rules = item._replace(consumers=(), tenant_groups=())
    ranks: dict[int, tuple[float, ...]] = {}
    classes: dict[tuple[float, ...], list[Slot]] = {}
    for slot in slots:
        if id(slot.item) not in ranks:
            held = slot.item.resources
            size = sum(held[name] / amount for name, amount in item.resources.items())
            ranks[id(slot.item)] = (
                slot.item != rules,
                slot.item.parts != item.parts,
                len(held),
                size,
            )
        is_own = slot.consumer is not None and slot.consumer in draft.context.batch
        classes.setdefault((not is_own, *ranks[id(slot.item)]), []).append(slot)
    return [classes[rank] for rank in sorted(classes)]


def in_rounds(fleet: Fleet, slots: Sequence[Slot]) -> list[Sequence[Slot]]:
    """Split slots into those that can be opened at once. Of a host's that hold parts, one can.

    With two open, one consumer could take the cells or devices of both.
    """
    if not fleet.parts.use:
        return [slots]
    rounds: list[list[Slot]] = [[]]
    counts = Counter[str]()
    for slot in slots:
        if slot_charges.holds_parts(fleet, slot):
            counts[slot.host] += 1
            if counts[slot.host] == len(rounds):
                rounds.append([])
            rounds[counts[slot.host]].append(slot)
        else:
            rounds[0].append(slot)
    return [each for each in rounds if each]


def slot_counts(fleet: Fleet, kind: str, slots: Iterable[Slot]) -> Floats:
    """How many of these slots each host has."""
    table = fleet.tables[kind]
    counts = np.zeros(len(table))
    np.add.at(counts, [table.rows[slot.host] for slot in slots], 1)
    return counts


def opened(base: Draft, item: Item, slots: Sequence[Slot]) -> Draft:
    """A fork on which to judge a consumer that would take one of these slots.

    Taking a slot leaves no less for anybody else. So on the slots' hosts nothing is held for
    reservations, and the consumer needs only the room that is really there. Parts are not alike
    as amounts are, so those of other slots stay held.
    """
    draft = base.fork()
    counts = slot_counts(base.context.fleet, item.kind, slots)
    draft.ignore_reservations(item.kind, counts > 0)
    draft.release_parts(slots)
    if item.kind == "volume" and is_thick(item):
        for pool in {slot.host for slot in slots if is_thick(slot.item)}:
            _put_thick_first(draft, pool)
    return draft


def with_room_of_slots(base: Draft, items: Sequence[Item], *, spare: bool = False) -> Draft:
    """A fork in which the room that these items could take in slots is ordinary room.

    It lets the planner and the solver count slots and other room together. That is exact for one
    item. With several, one might use what only another may take, so a plan must then be checked.
    """
    usable: dict[str, tuple[Slot, Counter[str]]] = {}
    for item in items:
        for slot in _usable_slots(base, item, spare):
            _, most = usable.setdefault(slot.key, (slot, Counter()))
            most |= Counter(item.resources)
    draft = base.fork()
    for slot, most in usable.values():
        draft.adjust(slot_charges.drawing(base.context.fleet, slot, most))
    draft.release_parts(slot for slot, _ in usable.values())
    return draft


def for_next_pick(base: Draft, item: Item, *, spare: bool = False) -> tuple[Draft, Mask | None]:
    """The draft on which to judge an item's next consumer, and the hosts that have a slot for it.

    If no slot fits, that is ``base`` itself.
    """
    slots = _usable_slots(base, item, spare)
    if not slots:
        return base, None
    return opened(base, item, slots), slot_counts(base.context.fleet, item.kind, slots) > 0


def best_hosts(
    candidates: Candidates,
    with_slots: Mask | None,
    count: int,
    among: Mask | None = None,
    shuffler: random.Random | None = None,
) -> list[WeighedHost]:
    """The best hosts that pass, beginning with those that have a slot for the consumer."""
    best: list[WeighedHost] = []
    for part in [None] if with_slots is None else [with_slots, ~with_slots]:
        if len(best) < count:
            ranking, positions = candidates.best(count - len(best), both(among, part), shuffler)
            best += weighed_hosts(candidates, ranking, positions)
    return best


def with_own_slots_released(base: Draft, consumer: str) -> Draft:
    """For a draft that leaves a mover out: it may stay in its slot, and grow past that."""
    fleet = base.context.fleet
    own = [slot for slot in fleet.slots.used_by(consumer) if slot.host in base.context.homes]
    if not own:
        return base
    draft = base.fork()
    for slot in own:
        # If it goes to a pool that shares capacity with the slot's, the slot must keep its room.
        draft.adjust(slot_charges.holding(fleet, slot)[:1], -1)
    draft.release_parts(own)
    return draft


def _usable_slots(draft: Draft, item: Item, spare: bool) -> list[Slot]:
    own = fitting_slots(draft, item)
    return [*own, *fitting_slots(draft, item, spare=True)] if spare else own


def _may_take_at_home(draft: Draft, slot: Slot) -> bool:
    """A consumer that stays on its host is not evacuating, and may go back to its old size."""
    held = draft.context.homes.get(slot.host)
    if held is None:
        return True
    amounts = {name: amount for name, amount in held.items() if name != CONSUMERS}
    return slot.project_id is not None and slot.holds(amounts)


def _thick_slots(fleet: Fleet, pool: str) -> list[Slot]:
    """The thick slots that draw on a pool's space. None count if all of its room is thick."""
    figures = fleet.hosts[pool].figures
    if not figures.thin_fit > figures.thick_fit:
        return []
    pools = (pool, *fleet.siblings(pool))
    return [slot for name in pools for slot in fleet.slots.on(name) if is_thick(slot.item)]


def _would_take_thick_room_of_others(draft: Draft, slot: Slot) -> bool:
    """A thin slot holds little real space, so a thick volume in it would take another slot's."""
    if is_thick(slot.item):
        return False
    others = _thick_slots(draft.context.fleet, slot.host)
    return any(other.project_id != slot.project_id for other in others)


def _put_thick_first(draft: Draft, pool: str) -> None:
    """Keep thin volumes that were placed after a thick slot from standing in its way.

    Until a pool reports them, they are subtracted in full from its thick room as well. If that room
    is enough for all the thick slots, they need only the thin room.
    """
    fleet = draft.context.fleet
    figures = fleet.hosts[pool].figures
    promised = sum(slot.item.resources.get(DISK_GB, 0) for slot in _thick_slots(fleet, pool))
    if 0 < promised <= figures.thick_fit:
        hosts = draft.hosts("volume")
        unreported = hosts.charged(DISK_GB).item(hosts.table.rows[pool])
        credit = int(min(unreported, figures.thin_fit - figures.thick_fit))
        draft.adjust([(pool, {DISK_GB: max(credit, 0)})], -1)

"""What reservations keep from a request, in the words of a refusal."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.planning import bounds, free_slots
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.model.request import Item
from scheduler.model.text import quoted

# A refusal names only so many items, and each costs two more passes over the fleet.
_ITEMS = 3


def without_reservations(base: Draft) -> Draft:
    """A fork of the fleet as it would be if no room were reserved."""
    draft = base.fork()
    for kind in base.context.fleet.tables:
        draft.ignore_reservations(kind)
    draft.release_parts(base.context.fleet.slots.by_key.values())
    return draft


def reserved_room(base: Draft, items: Sequence[Item]) -> str | None:
    """A clause on the reserved room that would have taken more consumers, if there is any."""
    fleet = base.context.fleet
    if not fleet.slots:
        return None
    base = base.fork(dataclasses.replace(base.context, counting=True))
    unreserved = without_reservations(base)
    for item in items[:_ITEMS]:
        open_to_it, some = _room(free_slots.with_room_of_slots(base, [item]), item)
        in_all, more = _room(unreserved, item)
        for row in np.flatnonzero(in_all > open_to_it).tolist():
            host = fleet.tables[item.kind].states[row]
            slots = [
                s for name in (host.name, *fleet.siblings(host.name)) for s in fleet.slots.on(name)
            ]
            if slots and more > some:
                name = quoted(min(slot.reservation for slot in slots))
                held = f"reservations, such as {name} on {host.label}"
                return f"{held}, hold room for {more - some:.0f}{' more' if some else ''}"
    return None


def _room(draft: Draft, item: Item) -> tuple[Floats, float]:
    """For how many of an item's consumers there is room: on each host, and in all."""
    candidates = Candidates(draft, item)
    passing = candidates.passing()
    return candidates.slots(passing), bounds.room_for(candidates, passing)

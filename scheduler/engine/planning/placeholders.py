"""Slots as the consumers of a request, so that the planner can find hosts for them."""

from collections.abc import Collection, Iterable

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.planning.draft import Draft
from scheduler.model.request import CONSUMER_HINTS, Item
from scheduler.model.reservation import Reservation, Slot, slot_key


class Placeholders:
    """Stands in for the slots of one reservation, whose names may be those of claims as well."""

    def __init__(self, fleet: Fleet, reservation: Reservation) -> None:
        self._fleet = fleet
        # A consumer's name has at most 255 characters, and these have more.
        self.consumers = {
            name: slot_key(reservation.name, name).rjust(256)
            for item in reservation.items
            for name in item.consumers
        }
        self._items = reservation.items

    def items(self, names: Collection[str]) -> list[Item]:
        """The request that places these slots."""
        found = []
        for item in self._items:
            consumers = tuple(self.consumers[name] for name in item.consumers if name in names)
            if consumers:
                hints = {
                    key: tuple(self.consumers.get(name, name) for name in named)
                    if key in CONSUMER_HINTS
                    else named
                    for key, named in item.hints.items()
                }
                groups = self._groups(item)
                found.append(item._replace(consumers=consumers, hints=hints, groups=groups))
        return found

    def count_in(self, draft: Draft, slots: Iterable[Slot]) -> None:
        """Let the slots that stay where they are count in their groups and in hints."""
        for slot in slots:
            members = self._fleet.group_members
            # A consumer that uses the slot and is in the group counts there already.
            groups = (g for g in self._groups(slot.item) if slot.consumer not in members.get(g, ()))
            draft.count_in(self.consumers[slot.name], slot.host, tuple(groups))

    def _groups(self, item: Item) -> tuple[str, ...]:
        """Slots are not members, so a group may have been deleted since they were placed."""
        return tuple(name for name in item.groups if name in self._fleet.groups)

"""The reservations in memory, and when they end. Their slots are in ``Fleet.slots``."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from scheduler.engine.fleet.fleet import Fleet
from scheduler.model.journal import Document
from scheduler.model.request import Item
from scheduler.model.reservation import Reservation, Slot, slot_key
from scheduler.state.accounting.slot_holds import SlotHolds


class Relocation(NamedTuple):
    """The last attempt to find other hosts for slots whose own are out of service."""

    # Another attempt is of use only once this would be different.
    circumstances: Hashable = None
    # No other attempt is made before this time, so that attempts do not hold up calls.
    pause_until: float = -math.inf


class ReservationCache:
    def __init__(self, fleet: Fleet, holds: SlotHolds) -> None:
        self.by_name: dict[str, Reservation] = {}
        self.ends_at: dict[str, float] = {}  # by reservation, for those that have a ttl
        # When this scheduler learnt of each slot's host, by the slot's key.
        self.placed_at: dict[str, float] = {}
        # This rises with each report and change that might make room for a slot.
        self.room_version = 0
        self.relocation = Relocation()
        self._fleet = fleet
        self._holds = holds
        self._items: dict[str, dict[str, Item]] = {}  # by reservation, and by slot
        self._next_end: float | None = None  # None means that it has to be worked out again.

    def snapshot(self, fleet: Fleet) -> "ReservationCache":
        other = ReservationCache(fleet, self._holds)
        other.by_name = self.by_name.copy()
        other.ends_at = self.ends_at.copy()
        other._items = self._items.copy()
        return other

    def slots_of(self, name: str) -> list[Slot]:
        """A reservation's slots, in the order of its request."""
        by_key = self._fleet.slots.by_key
        return [by_key[slot_key(name, slot)] for slot in self._items.get(name, ())]

    def ended(self, now: float) -> list[str]:
        if self._next_end is None:
            self._next_end = min(self.ends_at.values(), default=math.inf)
        if now < self._next_end:
            return []
        return [name for name, moment in self.ends_at.items() if moment <= now]

    def set_reservation(self, name: str, document: Document | None, written_at: float) -> None:
        for known in (self.by_name, self.ends_at, self._items):
            known.pop(name, None)
        self._next_end = None
        if document:
            reservation = self.by_name[name] = Reservation.from_document(name, document)
            self._items[name] = reservation.slot_items()
            if reservation.ttl:
                self.ends_at[name] = written_at + reservation.ttl

    def set_slot(self, key: str, document: Document | None, now: float) -> None:
        """Entries and the ledger's rows both give a reservation before its slots."""
        slot = None
        self.placed_at.pop(key, None)
        if document:
            reservation = self.by_name[document["reservation"]]
            item = self._items[reservation.name][document["name"]]
            slot = Slot.from_document(document, item, reservation.project_id)
            self.placed_at[key] = now
        self._holds.set_slot(key, slot)

    def forget_host(self, host: str) -> None:
        """A host was deleted, so its slots need not wait for it to report."""
        for slot in self._fleet.slots.on(host):
            self.placed_at[slot.key] = -math.inf

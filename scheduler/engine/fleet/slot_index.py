"""Finds the slots of reservations by project, by host and by the consumer that uses them."""

from collections.abc import Collection, Iterator
from typing import TypeVar

from scheduler.model.reservation import Slot

K = TypeVar("K")


class SlotIndex:
    def __init__(self) -> None:
        self.by_key: dict[str, Slot] = {}
        # Each inner dictionary has slots by their keys, and is never empty.
        self.free: dict[str | None, dict[str, Slot]] = {}  # by project, or under None if spare
        self._by_host: dict[str, dict[str, Slot]] = {}
        self._by_consumer: dict[str, dict[str, Slot]] = {}

    def __len__(self) -> int:
        return len(self.by_key)

    def snapshot(self) -> "SlotIndex":
        other = SlotIndex()
        other.by_key = self.by_key.copy()
        other.free = _copied(self.free)
        other._by_host = _copied(self._by_host)
        other._by_consumer = _copied(self._by_consumer)
        return other

    def on(self, host: str) -> Collection[Slot]:
        slots = self._by_host.get(host)
        return slots.values() if slots else ()

    def used_by(self, consumer: str) -> Collection[Slot]:
        """A consumer uses at most one slot on each of its hosts."""
        slots = self._by_consumer.get(consumer)
        return slots.values() if slots else ()

    def all_free(self) -> Iterator[Slot]:
        for slots in self.free.values():
            yield from slots.values()

    def put(self, key: str, slot: Slot | None) -> None:
        """Add or replace a slot, or with None remove it."""
        if old := self.by_key.pop(key, None):
            _discard(self._by_host, old.host, key)
            if old.consumer is None:
                _discard(self.free, old.project_id, key)
            else:
                _discard(self._by_consumer, old.consumer, key)
        if slot:
            self.by_key[key] = slot
            self._by_host.setdefault(slot.host, {})[key] = slot
            if slot.consumer is None:
                self.free.setdefault(slot.project_id, {})[key] = slot
            else:
                self._by_consumer.setdefault(slot.consumer, {})[key] = slot


def _copied(index: dict[K, dict[str, Slot]]) -> dict[K, dict[str, Slot]]:
    return {name: slots.copy() for name, slots in index.items()}


def _discard(index: dict[K, dict[str, Slot]], name: K, key: str) -> None:
    del index[name][key]
    if not index[name]:
        del index[name]

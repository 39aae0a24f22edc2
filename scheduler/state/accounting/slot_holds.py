"""Keeps hosts' columns charged for the slots of reservations. No report ever settles these."""

from collections.abc import Iterable, Mapping

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.table import CONSUMERS, charged, reserved
from scheduler.engine.planning import slot_charges
from scheduler.model.reservation import Slot
from scheduler.state.accounting.parts import PartsTracker
from scheduler.state.accounting.usage import UsageTracker


class SlotHolds:
    def __init__(self, fleet: Fleet, usage: UsageTracker, parts: PartsTracker) -> None:
        self._fleet = fleet
        self._usage = usage
        self._parts = parts
        # By host, each slot that is charged to it: the slot's kind, and the amounts.
        self._holds: dict[str, dict[str, tuple[str, Mapping[str, int]]]] = {}
        self._hosts: dict[str, list[str]] = {}  # by slot, the hosts that it is charged to

    def set_slot(self, key: str, slot: Slot | None) -> None:
        """Add or replace a slot, or with None remove it."""
        for changed in filter(None, (self._fleet.slots.by_key.get(key), slot)):
            self._parts.follow_slot(changed)
        self._fleet.slots.put(key, slot)
        self._update(key, slot)

    def follow_claim(self, consumer: str) -> None:
        """A claim has changed, and so may leave more or less of its slots unused."""
        for slot in self._fleet.slots.used_by(consumer):
            self._update(slot.key, slot)

    def update_shared_capacity(self, pools: Iterable[str]) -> None:
        for key in {key for pool in pools for key in self._holds.get(pool, ())}:
            self._update(key, self._fleet.slots.by_key[key])

    def recount(self, host: str) -> None:
        """Charge a host's slots to its row, after ``UsageTracker.recount`` has cleared that."""
        for kind, amounts in self._holds.get(host, {}).values():
            self._charge(host, kind, amounts, 1)

    def _update(self, key: str, slot: Slot | None) -> None:
        for host in self._hosts.pop(key, ()):
            self._charge(host, *self._holds[host].pop(key), -1)
            if not self._holds[host]:
                del self._holds[host]
        if slot is None:
            return
        used = self._usage.held(slot.host, slot.consumer) if slot.consumer else None
        charges = slot_charges.holding(self._fleet, slot, used)
        self._hosts[key] = [host for host, _ in charges]
        for host, amounts in charges:
            self._holds.setdefault(host, {})[key] = slot.item.kind, amounts
            self._charge(host, slot.item.kind, amounts, 1)

    def _charge(self, name: str, kind: str, amounts: Mapping[str, int], sign: int) -> None:
        table = self._fleet.tables[kind]
        row = table.rows.get(name)
        if row is None:
            return
        for resource_class in (CONSUMERS, *(o.resource_class for o in table.states[row].offers)):
            if amount := amounts.get(resource_class):
                table.writable(charged(resource_class))[row] += sign * amount
                table.writable(charged(reserved(resource_class)))[row] += sign * amount

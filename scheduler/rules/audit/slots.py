"""Slots of reservations that no consumer could take at present."""

from collections.abc import Collection, Iterator

import numpy as np

from scheduler.engine.context import Context
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.parts.shortfall import Shortfall
from scheduler.engine.parts.view import PartsView
from scheduler.engine.planning.slot_charges import holds_parts
from scheduler.model.reservation import Slot
from scheduler.rules.audit.finding import Finding
from scheduler.rules.audit.hosts import rooms
from scheduler.rules.reconcile.stranded_slots import stranded, why_stranded


def unusable(context: Context) -> Iterator[Finding]:
    out_of_service = {slot.key: slot for slot in stranded(context)}
    for slot in out_of_service.values():
        yield _finding(context, slot, f"{why_stranded(context, slot)}, and no other host has room")
    for kind, rules in KIND_RULES.items():
        if not rules.exclusive:
            yield from _short_of_room(context, kind, out_of_service)
    yield from _short_of_parts(context, out_of_service)


def _short_of_room(context: Context, kind: str, found: dict[str, Slot]) -> Iterator[Finding]:
    """On each host that has shrunk or been filled by adoptions, the slots that no longer fit."""
    hosts = context.hosts(kind)
    for resource, room in rooms(hosts):
        for row in np.flatnonzero((room < 0) & (hosts.reserved(CONSUMERS) > 0)).tolist():
            short = missing = -room.item(row)
            slots = context.fleet.slots.on(hosts.table.states[row].name)
            for slot in sorted(slots, key=lambda s: (-s.item.resources.get(resource, 0), s.key)):
                if missing > 0 and slot.consumer is None and resource in slot.item.resources:
                    missing -= slot.item.resources[resource]
                    if slot.key not in found:
                        found[slot.key] = slot
                        yield _finding(context, slot, f"is short of {short:g} {resource}")


def _short_of_parts(context: Context, found: Collection[str]) -> Iterator[Finding]:
    """A host chooses cells and devices itself, and may have given a slot's to another server."""
    for slot in context.fleet.slots.all_free():
        if slot.key not in found and holds_parts(context.fleet, slot):
            parts = PartsView(context.fleet)
            parts.set_use(slot.host, parts.without_slots(slot.host, [slot.key]))
            if isinstance(lacking := parts.fit(slot.host, slot.item), Shortfall):
                yield _finding(context, slot, f"lacks {lacking.needs}")


def _finding(context: Context, slot: Slot, problem: str) -> Finding:
    host = context.fleet.hosts.get(slot.host)
    label = host.label if host else slot.host
    message = f"slot {slot.name} of reservation {slot.reservation} is on {label}, which {problem}"
    return Finding("reservation", None, slot.host, message)

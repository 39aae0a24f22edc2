"""Finds the free slots whose hosts are out of service, and other hosts for them."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.arrays import Mask
from scheduler.engine.context import Context
from scheduler.engine.fleet.table import CONSUMERS, UP_UNTIL
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.kinds.baremetal import IDLE, RELEASED
from scheduler.engine.planning import greedy, planner, slot_charges
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.joint_moves import affinity_groups
from scheduler.engine.planning.placeholders import Placeholders
from scheduler.engine.planning.plan import Plan
from scheduler.engine.planning.searches import SearchNeeded
from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Change
from scheduler.model.request import HOST_HINTS, Item
from scheduler.model.reservation import Slot
from scheduler.rules import snapshots
from scheduler.rules.slots import write_slot
from scheduler.state.accounting.reservation_cache import Relocation
from scheduler.state.state import State

# An attempt that costs more microseconds than this is followed by a pause, so many times as long.
_CHEAP = 5000
_PAUSE = 20

_enabled = attrgetter("enabled")
_in_maintenance = attrgetter("figures.maintenance")


def stranded(context: Context) -> list[Slot]:
    """The free slots that nobody could use where they are."""
    fleet, found, on_known_hosts = context.fleet, [], 0.0
    for kind, table in fleet.tables.items():
        hosts = context.hosts(kind)
        if not (count := hosts.reserved(CONSUMERS).sum()):
            continue
        on_known_hosts += count
        for row in np.flatnonzero((hosts.reserved(CONSUMERS) > 0) & ~_in_service(hosts)).tolist():
            on_host = fleet.slots.on(table.states[row].name)
            found += [slot for slot in on_host if slot.consumer is None and slot.item.kind == kind]
    if on_known_hosts != sum(map(len, fleet.slots.free.values())):
        tables = fleet.tables
        found += [s for s in fleet.slots.all_free() if s.host not in tables[s.item.kind].rows]
    return found


def why_stranded(context: Context, slot: Slot) -> str:
    """What is wrong with a stranded slot's host, in words that follow its name."""
    if slot.host not in context.fleet.tables[slot.item.kind].rows:
        return "is not reported"
    if not context.fleet.is_up(slot.host, context.now):
        return "is down"
    if not context.fleet.hosts[slot.host].enabled:
        return "is disabled"
    return context.fleet.hosts[slot.host].figures.obstacle or "is in use"


def relocate(state: State, context: Context) -> tuple[list[Change], Relocation] | None:
    """The slots that can move now, or None if it is not worth trying."""
    reservations, now = state.reservations, context.now
    if now < reservations.relocation.pause_until or state.readiness.waiting(now):
        return None
    slots = [slot for slot in stranded(context) if not _may_yet_report(state, slot, now)]
    circumstances = reservations.room_version, len(slots)
    if not slots or circumstances == reservations.relocation.circumstances:
        return None

    in_service = {kind: _in_service(context.hosts(kind)) for kind in context.fleet.tables}
    draft = Draft(dataclasses.replace(context, within=in_service))
    changes, cost = [], 0.0
    slots.sort(key=attrgetter("reservation", "name"))
    for name, group in itertools.groupby(slots, attrgetter("reservation")):
        leaving = {slot.name: slot for slot in group}
        placeholders = Placeholders(state.fleet, reservations.by_name[name])
        placeholders.count_in(
            draft, (s for s in reservations.slots_of(name) if s.name not in leaving)
        )
        for unit, together in _units(context, list(leaving.values())):
            items = placeholders.items({slot.name for slot in unit})
            cost += snapshots.cost_of_filtering(state, context.profile, items)
            plan = _new_hosts(draft, unit, items, together)
            for slot in unit:
                if pick := plan.get(placeholders.consumers[slot.name]):
                    draft.adjust(slot_charges.holding(state.fleet, slot), -1)
                    draft.release_parts([slot])
                    draft.add(placeholders.consumers[slot.name], pick.allocation)
                    moved = slot._replace(host=pick.host, parts_taken=pick.allocation.parts)
                    changes.append(write_slot(moved))
    pause = cost * _PAUSE / 1e6 if cost > _CHEAP and not changes else 0
    return changes, Relocation(circumstances, now + pause)


def _in_service(hosts: Hosts) -> Mask:
    table = hosts.table
    usable = hosts.column(UP_UNTIL) > hosts.context.now
    categories = [table.category("enabled", _enabled, static=True).where("enabled", bool)]
    if KIND_RULES[table.kind].exclusive:
        # A node that was just released will be free again soon, so its slot waits for it.
        usable &= (hosts.column(IDLE) + hosts.column(RELEASED) > 0) & (hosts.consumers <= 1)
        maintenance = table.category("maintenance", _in_maintenance)
        categories.append(maintenance.where("working", lambda under_way: not under_way))
    for mask in categories:
        if mask is not None:
            usable &= mask
    return usable


def _may_yet_report(state: State, slot: Slot, now: float) -> bool:
    """Whether this scheduler has not heard from a slot's host, and has not known the slot long."""
    source = state.agent_reports.source(slot.host)
    unheard = slot.host not in state.fleet.hosts or (source and source.received_at == -math.inf)
    known_for = now - state.reservations.placed_at[slot.key]
    return bool(unheard) and known_for < state.settings.service_down_time


def _units(context: Context, slots: list[Slot]) -> Iterator[tuple[list[Slot], bool]]:
    """Split slots into those that are placed in one go, and say whether it is all or none."""
    tied: list[Slot] = []
    alike: dict[int, list[Slot]] = {}
    for slot in slots:
        groups = tuple(name for name in slot.item.groups if name in context.fleet.groups)
        if affinity_groups(context.fleet, slot.item._replace(groups=groups)):
            tied.append(slot)
        elif context.fleet.siblings(slot.host):
            # It may use the room that it holds on the pools beside its own, but no other slot may.
            yield [slot], True
        else:
            alike.setdefault(id(slot.item), []).append(slot)
    if tied:
        yield tied, True
    for unit in alike.values():
        yield unit, False


def _new_hosts(base: Draft, slots: Sequence[Slot], items: list[Item], together: bool) -> Plan:
    """Hosts within the request's host hints if there are any, and otherwise elsewhere."""
    batch = {consumer for item in items for consumer in item.consumers}
    draft = base.fork(base.context.placing(batch))
    for slot in slots:
        draft.adjust(slot_charges.holding(base.context.fleet, slot), -1)
    draft.release_parts(slots)
    plan = _attempt(draft, items, together)
    if not plan and any(key in item.hints for item in items for key in HOST_HINTS):
        anywhere = [item._replace(hints=item.rules().hints) for item in items]
        plan = _attempt(draft, anywhere, together)
    return plan


def _attempt(draft: Draft, items: list[Item], together: bool) -> Plan:
    try:
        if together:
            return planner.place(draft, items, {})
        return greedy.fill(
            draft.fork(), items, BatchHints(draft.context.batch, items, draft.hosts_of)
        )
    except (NoValidHost, SearchNeeded):  # No call is waiting, so there is none to run a search.
        return {}
    except Exception:
        # This runs before every call, so a plug-in's fault must not fail them all. The slot stays
        # stranded, which the audit shows, and a placement with the same plug-in raises the fault.
        return {}

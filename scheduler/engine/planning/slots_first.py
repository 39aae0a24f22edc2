"""Places consumers in their project's free slots first, and the others as ``planner`` does.

1. Each consumer in turn takes the best slot left, and the planner places the others around them.
2. If that fails, as it can for an affinity group, the planner is given the slots as ordinary room.
   Each consumer then takes a slot on the host that it got, if there is one.
3. If that plan would use room that is not the consumer's, the planner goes without slots.
"""

import contextlib
import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from scheduler.engine.affinity.batch_hints import NO_HINTS, BatchHints
from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.filters.base import LimitFilter
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import Limit
from scheduler.engine.parts.shortfall import Shortfall
from scheduler.engine.planning import free_slots, greedy, planner
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.feasibility import Feasibility
from scheduler.engine.planning.plan import Pick, Plan, planned_hosts
from scheduler.engine.planning.replay import Rejection, replay
from scheduler.engine.planning.searches import Search, Searches
from scheduler.model.allocation import Allocation
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item
from scheduler.model.reservation import Slot


def place(base: Draft, items: Sequence[Item], searches: Searches) -> Plan:
    """As ``planner.place``, but a pick's allocation may name the slot that it takes."""
    if not base.context.fleet.slots:
        return planner.place(base, items, searches)
    draft = base.fork()
    batch_hints = BatchHints(base.context.batch, items, base.hosts_of)
    in_slots = _take_slots(draft, items, batch_hints)
    if not in_slots:
        return planner.place(base, items, searches)

    with contextlib.suppress(NoValidHost):
        plan = in_slots.copy()
        if others := _without(items, in_slots):
            batch = {consumer for item in others for consumer in item.consumers}
            plan.update(planner.place(draft.fork(base.context.placing(batch)), others, searches))
        if batch_hints.hold(planned_hosts(plan)):
            return plan

    own_searches = searches.setdefault("slots as room", Search()).nested
    plan = planner.place(free_slots.with_room_of_slots(base, items), items, own_searches)
    return _given_slots(base, items, plan) or planner.place(base, items, searches)


def place_move(base: Draft, item: Item, searches: Searches) -> Plan:
    """As ``pick_move``, but it raises NoValidHost with the reason."""
    (consumer,) = item.consumers
    if base.context.fleet.slots and (pick := pick_move(base, item)):
        return {consumer: pick}
    return planner.place(free_slots.with_own_slots_released(base, consumer), [item], searches)


def pick_move(base: Draft, item: Item, *, spare: bool = True) -> Pick | None:
    """A host for one consumer that the draft leaves out. Spare slots are its last resort."""
    (consumer,) = item.consumers
    plan = _take_slots(base.fork(), [item], NO_HINTS)
    if not plan:
        draft = free_slots.with_own_slots_released(base, consumer).fork()
        plan = greedy.fill(draft, [item], NO_HINTS)
    if not plan and spare:
        plan = _take_slots(base.fork(), [item], NO_HINTS, spare=True)
    return plan.get(consumer)


class ReservationFilter(LimitFilter):
    """Passes the hosts that have a slot left. It is in force only while slots are handed out."""

    by_column = True
    none_is_final = True

    def __init__(self, most_consumers: Floats) -> None:
        super().__init__({})
        self._most_consumers = most_consumers

    def raw_limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        return [Limit("slots", 1, self._most_consumers[hosts.rows] - hosts.consumers)]

    def why(self, host: Hosts, item: Item) -> str:
        return "has no free slot"


def _take_slots(
    draft: Draft, items: Sequence[Item], batch_hints: BatchHints, *, spare: bool = False
) -> Plan:
    """Add to the draft as many consumers as find a slot, those with least choice first."""
    if len(items) > 1:
        items = sorted(items, key=lambda item: _choice(draft, item))
    plan: Plan = {}
    for item in items:
        fitting = free_slots.fitting_slots(draft, item, spare=spare)
        classes = free_slots.by_preference(draft, item, fitting)
        rounds = (free_slots.in_rounds(draft.context.fleet, alike) for alike in classes)
        for slots in itertools.chain.from_iterable(rounds):
            waiting = _without([item], plan)
            if not waiting:
                break
            plan.update(_fill(draft, waiting[0], slots, batch_hints))
    return plan


def _choice(draft: Draft, item: Item) -> float:
    """How many slots an item could take, for each of its consumers."""
    slots = free_slots.fitting_slots(draft, item)
    if not slots:
        return 0
    passing = Candidates(free_slots.opened(draft, item, slots), item).passing()
    counts = free_slots.slot_counts(draft.context.fleet, item.kind, slots)
    return float(counts[passing].sum()) / len(item.consumers)


def _fill(draft: Draft, item: Item, slots: Sequence[Slot], batch_hints: BatchHints) -> Plan:
    """Give these slots to an item's consumers, until one of them accepts none."""
    context = draft.context
    counts = free_slots.slot_counts(context.fleet, item.kind, slots)
    opened = free_slots.opened(draft, item, slots)
    only_slots = ReservationFilter(opened.hosts(item.kind).consumers + counts)
    usual = context.profile.of(item)
    filters = {item.kind: [only_slots, *usual.filters[item.kind]]}
    profile = dataclasses.replace(usual, filters=filters, named={})
    trial = opened.fork(dataclasses.replace(context, profile=profile))
    trial.placed.update(draft.placed)  # The hints between consumers read this.
    together = [_MostSlots(counts)] if item.groups and len(item.consumers) > 1 else []
    plan = greedy.fill(trial, [item], batch_hints, together)

    by_host: dict[str, list[Slot]] = {}
    for slot in reversed(slots):
        by_host.setdefault(slot.host, []).append(slot)
    for consumer, pick in plan.items():
        allocation = pick.allocation._replace(slot=by_host[pick.host].pop())
        plan[consumer] = pick._replace(allocation=allocation)
        draft.add(consumer, allocation)
    return plan


class _MostSlots:
    """A preference that starts a new affinity group in the domain with the most slots."""

    def __init__(self, counts: Floats) -> None:
        self._counts = counts

    def __call__(self, candidates: Candidates, eligible: Mask, left: int) -> Mask:
        for policy in candidates.policies:
            if policy.group.apart or policy.members:
                continue
            slots = Counter[str]()
            for row in np.flatnonzero(eligible).tolist():
                for domain in policy.domains.of(candidates.hosts.table.states[row].name):
                    slots[domain] += int(self._counts[row])
            if slots:
                best = frozenset([max(slots, key=slots.__getitem__)])
                inside = policy.domains.inside(candidates.item.kind, best)
                return eligible if inside is None else eligible & inside
        return eligible


def _given_slots(base: Draft, items: Sequence[Item], plan: Plan) -> Plan | None:
    """The plan with slots on its hosts handed out, or None if the others then lack room."""
    # The planner has judged the groups and the hints, so only room is in question.
    draft = base.fork(dataclasses.replace(base.context, waive_groups=True))
    in_slots: Plan = {}
    for item in sorted(items, key=lambda item: -sum(item.resources.values())):
        by_host: dict[str, list[Slot]] = {}
        for slots in free_slots.by_preference(draft, item, free_slots.fitting_slots(draft, item)):
            for slot in slots:
                by_host.setdefault(slot.host, []).append(slot)
        for consumer in item.consumers:
            pick = plan[consumer]
            if allocation := _in_first_slot(draft, pick.allocation, by_host.get(pick.host, [])):
                in_slots[consumer] = pick._replace(allocation=allocation)
                draft.add(consumer, allocation)
    others = replay(Feasibility(draft, _without(items, in_slots)), NO_HINTS, planned_hosts(plan))
    return None if isinstance(others, Rejection) else in_slots | others


def _in_first_slot(draft: Draft, allocation: Allocation, slots: list[Slot]) -> Allocation | None:
    """The allocation with the first of these slots in which it finds its parts, which is popped."""
    for position, slot in enumerate(slots):
        parts = None
        if allocation.parts:
            trial = draft.fork()
            trial.release_parts([slot])
            parts = trial.parts.fit(slot.host, allocation.item)
        if not isinstance(parts, Shortfall):
            return allocation._replace(parts=parts, slot=slots.pop(position))
    return None


def _without(items: Sequence[Item], placed: Collection[str]) -> list[Item]:
    """The items, less these consumers."""
    left = (
        item._replace(consumers=tuple(name for name in item.consumers if name not in placed))
        for item in items
    )
    return [item for item in left if item.consumers]

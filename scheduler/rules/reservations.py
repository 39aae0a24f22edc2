"""Making, listing and ending reservations."""

import contextlib
from collections.abc import Sequence

from scheduler.engine.planning import planner, slot_charges
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.placeholders import Placeholders
from scheduler.engine.planning.searches import Search
from scheduler.model import fields, limits
from scheduler.model.errors import Conflict, InvalidRequest, NoValidHost
from scheduler.model.journal import Change, Document
from scheduler.model.parts.taken import parse_taken
from scheduler.model.request import Item, Request, parse_request
from scheduler.model.reservation import Reservation, Slot
from scheduler.model.text import quoted
from scheduler.rules import snapshots
from scheduler.rules.admission import check_admission
from scheduler.rules.call import Call, Outcome
from scheduler.rules.listings import existing, page_or_one
from scheduler.rules.placing.drafts import draft_for
from scheduler.rules.placing.selection import explanation_of
from scheduler.rules.reconcile.stranded_slots import stranded, why_stranded
from scheduler.rules.registry import rpc_method
from scheduler.rules.slots import end_reservation, write_slot
from scheduler.state.state import State

# Roughly how many microseconds one slot of a listing takes.
_SLOT_COST = 3
_SLOT_KEYS = ("name", "host", "consumer", "parts_taken")


@rpc_method(parse=parse_request)
def set_reservation(
    state: State,
    call: Call,
    name: object,
    request: object,
    project_id: object = None,
    ttl: object = None,
    slots: object = None,
    *,
    parsed: Request,
) -> Outcome:
    reservation = _reservation(name, parsed, project_id, ttl)
    old_slots = state.reservations.slots_of(reservation.name)

    def view() -> Document:
        return _views(state, call, [reservation.name])[0]

    if slots is None and state.reservations.by_name.get(reservation.name) == reservation:
        return Outcome(view())
    _check_limits(state, reservation, len(old_slots))
    if slots is None:
        check_admission(state, call, _as_requested(parsed, reservation))
        new_slots = _placed(state, call, reservation, old_slots)
    else:
        new_slots = _as_given(state, reservation, slots)

    dropped = {slot.key for slot in old_slots}.difference(slot.key for slot in new_slots)
    changes = [
        *(Change("slots", key, None) for key in sorted(dropped)),
        Change("reservations", reservation.name, reservation.to_document()),
        *map(write_slot, new_slots),
    ]
    return Outcome(changes=changes, afterwards=view)


@rpc_method()
def get_reservations(
    state: State, call: Call, limit: object = None, marker: object = None, name: object = None
) -> Outcome:
    known = state.reservations.by_name
    names = page_or_one(known, "reservation", limit, marker, name)
    slots = sum(len(item.consumers) for name in names for item in known[name].items)
    if not snapshots.is_slow(state, _SLOT_COST * slots):
        return Outcome(_views(state, call, names))
    snapshot = state.snapshot()
    return Outcome.later(lambda: _views(snapshot, call, names))


@rpc_method()
def delete_reservation(state: State, call: Call, name: object) -> Outcome:
    key = existing(state.reservations.by_name, "reservation", name)
    return Outcome(changes=end_reservation(state, key))


def _reservation(name: object, request: Request, project_id: object, ttl: object) -> Reservation:
    project = fields.optional(fields.name, project_id, "project_id")
    seconds = None if ttl is None else fields.seconds(ttl, "ttl", limits.RESERVATION_TTL)
    if any(item.shared_resources for item in request.items):
        raise NoValidHost("unsupported", "shared_resources cannot be reserved")
    # The slots must be on hosts that the project may use, and may be on those kept for it.
    items = tuple(
        item._replace(project_id=item.project_id or project, tenant_groups=())
        for item in request.items
    )
    return Reservation(fields.name(name, "name"), items, project, seconds)


def _as_requested(request: Request, reservation: Reservation) -> list[Item]:
    """The reservation's items, with the groups that they may join only if the project may."""
    pairs = zip(reservation.items, request.items, strict=True)
    return [item._replace(tenant_groups=asked.tenant_groups) for item, asked in pairs]


def _check_limits(state: State, reservation: Reservation, replaced_slots: int) -> None:
    known = state.reservations.by_name
    if reservation.name not in known and len(known) >= limits.RESERVATIONS:
        raise InvalidRequest(f"there are already {limits.RESERVATIONS} reservations")
    added = sum(len(item.consumers) for item in reservation.items) - replaced_slots
    if len(state.fleet.slots) + added > limits.SLOTS:
        raise InvalidRequest(f"reservations would have over {limits.SLOTS} slots in all")


def _placed(state: State, call: Call, reservation: Reservation, old: Sequence[Slot]) -> list[Slot]:
    """Hosts for a reservation's slots. Those that it had already stay as they are, if they can."""
    items = reservation.slot_items()
    unchanged = [
        slot
        for slot in old
        if (slot.item, slot.project_id) == (items.get(slot.name), reservation.project_id)
    ]
    in_use = [slot for slot in unchanged if slot.consumer]
    if len(in_use) < len(unchanged):
        with contextlib.suppress(NoValidHost):
            return _placed_around(state, call, reservation, old, unchanged)
    return _placed_around(state, call, reservation, old, in_use)


def _placed_around(
    state: State, call: Call, reservation: Reservation, old: Sequence[Slot], kept: Sequence[Slot]
) -> list[Slot]:
    """The slots that are kept, and the others, which may use the room of the old ones."""
    staying = {slot.name for slot in kept}
    wanted = {name: item for name, item in reservation.slot_items().items() if name not in staying}
    if not wanted:
        return list(kept)
    placeholders = Placeholders(state.fleet, reservation)
    draft = draft_for(state, call, {placeholders.consumers[name] for name in wanted})
    _release(state, draft, [slot for slot in old if slot.name not in staying])
    placeholders.count_in(draft, kept)
    items = placeholders.items(wanted)
    try:
        searches = call.searches.setdefault(("slots kept", len(kept)), Search()).nested
        plan = planner.place(draft, items, searches)
    except NoValidHost as refusal:
        state.require_ready(call.now)
        # New slots never draw on the project's other reservations, so its slots are not offered.
        draft.context.ignore_slots = True
        explanation = explanation_of(state, draft, items, refusal.code, refusal.detail)
        raise NoValidHost(refusal.code, explanation["message"], explanation) from None
    slots = list(kept)
    for name, item in wanted.items():
        host, _, parts, _ = plan[placeholders.consumers[name]].allocation
        slots.append(Slot(reservation.name, name, item, reservation.project_id, host, None, parts))
    return slots


def _release(state: State, draft: Draft, slots: Sequence[Slot]) -> None:
    usage = state.claim_cache.usage
    for slot in slots:
        used = usage.held(slot.host, slot.consumer) if slot.consumer else None
        draft.adjust(slot_charges.holding(state.fleet, slot, used), -1)
    draft.release_parts(slots)


def _as_given(state: State, reservation: Reservation, value: object) -> list[Slot]:
    """Slots that are recorded where the caller says that they are, as a snapshot does."""
    items, found = reservation.slot_items(), []
    users: set[tuple[str, str]] = set()
    for index, entry in enumerate(fields.listing(value, "slots", limits.CONSUMERS_PER_REQUEST)):
        field = f"slots[{index}]"
        given = fields.record(entry, field, _SLOT_KEYS, ["name", "host"])
        name = fields.name(given["name"], f"{field}.name")
        host = state.fleet.resolve(fields.name(given["host"], f"{field}.host"))
        consumer = fields.optional(fields.name, given.get("consumer"), f"{field}.consumer")
        if name not in items:
            raise InvalidRequest(f"{field}.name is not among the request's consumers")
        if consumer:
            claim = state.claim(consumer)
            if host not in (claim.host, claim.moving_to) or claim.item.kind != items[name].kind:
                raise Conflict(f"consumer {quoted(consumer)} has no such claim on {quoted(host)}")
            others = (s for s in state.fleet.slots.used_by(consumer) if s.host == host)
            if (consumer, host) in users or any(s.reservation != reservation.name for s in others):
                raise Conflict(f"consumer {quoted(consumer)} already uses a slot on its host")
            users.add((consumer, host))
        parts = fields.optional(parse_taken, given.get("parts_taken"), f"{field}.parts_taken")
        found.append(
            Slot(reservation.name, name, items[name], reservation.project_id, host, consumer, parts)
        )
    if sorted(slot.name for slot in found) != sorted(items):
        raise InvalidRequest("slots must name each of the request's consumers once")
    return found


def _views(state: State, call: Call, names: Sequence[str]) -> list[Document]:
    context = call.context(state.fleet)
    problems = {slot.key: f"its host {why_stranded(context, slot)}" for slot in stranded(context)}
    views = []
    for name in names:
        reservation, ends_at = (
            state.reservations.by_name[name],
            state.reservations.ends_at.get(name),
        )
        slots = [
            {
                "name": slot.name,
                "kind": slot.item.kind,
                "resources": dict(slot.item.resources),
                "host": slot.host,
                "consumer": slot.consumer,
                "problem": problems.get(slot.key),
            }
            for slot in state.reservations.slots_of(name)
        ]
        views.append(
            {
                "name": name,
                "project_id": reservation.project_id,
                "expires_in": None if ends_at is None else round(ends_at - call.now, 1),
                "slots": slots,
            }
        )
    return views

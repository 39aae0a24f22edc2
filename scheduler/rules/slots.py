"""Builds the ledger changes that write slots, and keeps slots in step with the claims in them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.planning.plan import Plan
from scheduler.model.allocation import Allocation
from scheduler.model.claim import CONFIRMED, Claim
from scheduler.model.journal import Change, Document
from scheduler.model.reservation import Slot
from scheduler.state.state import State


def write_slot(slot: Slot) -> Change:
    return Change("slots", slot.key, slot.to_document())


def slots_taken(plan: Plan) -> Iterator[Change]:
    """Record which consumers of a plan now use which slots."""
    for consumer, pick in plan.items():
        if slot := pick.allocation.slot:
            yield write_slot(slot._replace(consumer=consumer))


def end_reservation(state: State, name: str) -> list[Change]:
    slots = state.reservations.slots_of(name)
    return [
        *(Change("slots", slot.key, None) for slot in slots),
        Change("reservations", name, None),
    ]


def following_claims(state: State, changes: Sequence[Change], now: float) -> Sequence[Change]:
    """The changes of one rule, with what they imply for slots. Every entry passes through here.

    A slot is free again once its consumer's claim has ended or left the slot's host. A consumer
    that is found on a host, rather than placed there, takes a slot of its project if one is free.
    A slot on a host that is out of service would have to move anyway, so it goes with its consumer.
    """
    fleet = state.fleet
    if not fleet.slots:
        return changes
    written = {key: value for table, key, value in changes if table == "slots"}
    taken = {(row["consumer"], row["host"]) for row in written.values() if row}
    takers = {consumer for consumer, _ in taken}
    implied: dict[str, Change] = {}
    for table, consumer, claim in changes:
        if table != "claims":
            continue
        hosts = _hosts_of(fleet, claim)
        for slot in fleet.slots.used_by(consumer):
            after = _on_parts_of(state.claims.get(consumer), slot)
            if fleet.resolve(slot.host) not in hosts or (consumer, slot.host) in taken:
                moved = Claim.from_document(consumer, claim) if claim else None
                has_another = len(fleet.slots.used_by(consumer)) > 1 or consumer in takers
                if moved and not has_another and _goes_with(fleet, slot, moved, now):
                    after = after._replace(host=moved.host, parts_taken=moved.parts_taken)
                    taken.add((consumer, moved.host))
                else:
                    after = after._replace(consumer=None)
            if after != slot and slot.key not in written:
                implied[slot.key] = write_slot(after)
        if claim and _was_found(state, consumer, claim) and (consumer, claim["host"]) not in taken:
            on_host = fleet.slots.on(claim["host"])
            free = (slot for slot in on_host if slot.key not in written and slot.key not in implied)
            if found := _smallest_for(claim["item"], free):
                implied[found.key] = write_slot(found._replace(consumer=consumer))
    return [*changes, *implied.values()] if implied else changes


def _goes_with(fleet: Fleet, slot: Slot, claim: Claim, now: float) -> bool:
    """Whether a slot must leave its host, and its consumer's new place is one that would do."""
    if slot.project_id is None or (fleet.is_up(slot.host, now) and fleet.hosts[slot.host].enabled):
        return False
    wanted, has = slot.item, claim.item
    return (
        slot.is_filled_by(has)
        and set(wanted.traits) <= set(has.traits)
        and set(wanted.groups) <= set(has.groups)
        and wanted.extra_specs.items() <= has.extra_specs.items()
        and wanted.image.items() <= has.image.items()
        and wanted.availability_zone in ((), has.availability_zone)
    )


def _on_parts_of(claim: Claim | None, slot: Slot) -> Slot:
    """A slot that its consumer fills has no parts but the consumer's, and keeps those after it."""
    if claim:
        home = Allocation(claim.host, claim.item, claim.parts_taken)
        for host, item, parts, _ in (home, claim.destination):
            if parts and host == slot.host and slot.is_filled_by(item):
                slot = slot._replace(parts_taken=parts)
    return slot


def _hosts_of(fleet: Fleet, claim: Document | None) -> set[str]:
    names = (claim["host"], claim.get("moving_to")) if claim else ()
    return {fleet.resolve(name) for name in names if name}


def _was_found(state: State, consumer: str, claim: Document) -> bool:
    """Whether a claim is adopted, revived or corrected onto a host that it had no hold on."""
    old = state.claims.get(consumer)
    is_new_there = old is None or claim["host"] not in (old.host, old.moving_to)
    return is_new_there and claim["state"] == CONFIRMED


def _smallest_for(item: Mapping[str, object], slots: Iterable[Slot]) -> Slot | None:
    resources = item["resources"]
    assert isinstance(resources, Mapping)
    fitting = (
        slot
        for slot in slots
        if slot.consumer is None
        and slot.project_id is not None
        and (slot.project_id, slot.item.kind) == (item.get("project_id"), item["kind"])
        and slot.holds(resources)
    )
    return min(fitting, key=lambda slot: sum(slot.item.resources.values()), default=None)

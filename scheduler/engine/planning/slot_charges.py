"""What a slot is charged to its host, and to the pools that share that host's capacity.

A free slot is charged like a consumer that no report ever includes, so everything that reads
capacity leaves its room alone. A consumer that uses the slot is charged as usual, and the slot is
then charged only for the rest. Each amount also goes into the class's ``reserved`` column, which
tells the room that slots hold from the room that claims take.
"""

from collections.abc import Mapping

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.table import CONSUMERS, reserved
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.parts.holds import takes_parts
from scheduler.model.reservation import Slot

Charges = list[tuple[str, Mapping[str, int]]]  # The slot's own host is first.


def holding(fleet: Fleet, slot: Slot, used: Mapping[str, int] | None = None) -> Charges:
    """What a slot is charged, when it is free or when its consumer has the amounts ``used``."""
    amounts = _covered(slot, slot.item.resources)
    if used is not None:
        covered = _covered(slot, used)
        amounts = {name: amount - covered[name] for name, amount in amounts.items()}
    return _charges(fleet, slot, amounts)


def drawing(fleet: Fleet, slot: Slot, used: Mapping[str, int]) -> Charges:
    """How a free slot's charges change when a consumer with these amounts takes it."""
    return _charges(fleet, slot, {name: -amount for name, amount in _covered(slot, used).items()})


def holds_parts(fleet: Fleet, slot: Slot) -> bool:
    """Whether a slot holds NUMA cells, devices or providers, as well as its host's totals."""
    return slot.host in fleet.parts.use and takes_parts(slot.item, fleet.hosts[slot.host])


def _covered(slot: Slot, used: Mapping[str, int]) -> dict[str, int]:
    """How much of a slot a consumer takes up. A host that is taken whole only counts consumers."""
    own = {} if KIND_RULES[slot.item.kind].exclusive else slot.item.resources
    return {CONSUMERS: 1, **{name: min(amount, used.get(name, 0)) for name, amount in own.items()}}


def _charges(fleet: Fleet, slot: Slot, amounts: Mapping[str, int]) -> Charges:
    shared = {name: amount for name, amount in amounts.items() if name != CONSUMERS}
    siblings = fleet.siblings(slot.host) if slot.item.kind == "volume" else []
    return [
        (slot.host, _in_both_columns(amounts)),
        *((p, _in_both_columns(shared)) for p in siblings),
    ]


def _in_both_columns(amounts: Mapping[str, int]) -> dict[str, int]:
    return {**amounts, **{reserved(name): amount for name, amount in amounts.items()}}

"""Picks that are not yet committed, marked on the fleet so that the next decision sees them."""

import contextlib
from collections.abc import Iterator

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning.draft import charges
from scheduler.model.request import Item


@contextlib.contextmanager
def pencilled(fleet: Fleet, consumer: str, item: Item, host: str) -> Iterator[None]:
    """Count in a consumer that has no claim, until the block ends."""
    _charge(fleet, item, host, 1)
    fleet.places[consumer] = (host,)
    fleet.regroup(consumer, (), item.groups)
    try:
        yield
    finally:
        fleet.regroup(consumer, item.groups, ())
        del fleet.places[consumer]
        _charge(fleet, item, host, -1)


def _charge(fleet: Fleet, item: Item, host: str, sign: int) -> None:
    """Amounts are whole numbers, so taking them off again leaves no rounding error."""
    table = fleet.tables[item.kind]
    (consumers, _), *amounts = charges(item)
    table.writable(consumers)[table.rows[host]] += sign
    for name in () if KIND_RULES[item.kind].exclusive else (host, *fleet.siblings(host)):
        for key, amount in amounts:
            table.writable(key)[table.rows[name]] += sign * amount

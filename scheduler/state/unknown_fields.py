"""Keeps the fields that a later release has written in a row, when this release rewrites it.

Rules work on values that have only the fields this release knows. The rows that have others are
remembered here, and those fields are put back in each change just before it is committed.
"""

import dataclasses
from collections.abc import Sequence

from scheduler.model.claim import CONFIRMED, Claim
from scheduler.model.journal import Change, Document
from scheduler.model.request import Item
from scheduler.model.reservation import Reservation, Slot
from scheduler.model.topology import Aggregate, Group

_KNOWN = {
    "claims": frozenset(Claim._fields),
    "departed": frozenset(Claim._fields),
    "aggregates": frozenset(field.name for field in dataclasses.fields(Aggregate)),
    "groups": frozenset(Group._fields),
    "reservations": frozenset(Reservation._fields),
    "slots": frozenset(Slot._fields),
    "hosts": frozenset(["enabled", "reason"]),
}
_KNOWN_IN_ITEM = frozenset(Item._fields)


class UnknownFields:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], Document] = {}

    def note(self, table: str, key: str, value: Document | None) -> None:
        """Follow a row that was written or deleted."""
        if value and _has_unknown_fields(table, value):
            self._rows[table, key] = value
        elif self._rows:
            self._rows.pop((table, key), None)

    def restore(self, changes: Sequence[Change]) -> Sequence[Change]:
        """The changes, each with the unknown fields of the row that it rewrites."""
        if not self._rows:
            return changes
        return [Change(table, key, self._restored(table, key, new)) for table, key, new in changes]

    def _restored(self, table: str, key: str, new: Document | None) -> Document | None:
        if new is None or (old := self._earlier(table, key, new)) is None:
            return new
        restored = new | _unknown(old, _KNOWN[table])
        for field in ("item", "moving_item"):
            if field in new:
                restored[field] = new[field] | _unknown(
                    _item_before(new[field], old), _KNOWN_IN_ITEM
                )
        return restored

    def _earlier(self, table: str, key: str, new: Document) -> Document | None:
        """The row that ``new`` goes on from. A claim that departs or is revived changes table."""
        if table == "departed":
            return self._rows.get(("claims", key)) or self._rows.get((table, key))
        if table == "claims" and new["state"] == CONFIRMED and (table, key) not in self._rows:
            return self._rows.get(("departed", key))
        return self._rows.get((table, key))


def _has_unknown_fields(table: str, value: Document) -> bool:
    known = _KNOWN.get(table)
    return known is not None and not (
        known.issuperset(value)
        and _KNOWN_IN_ITEM.issuperset(value.get("item", ()))
        and _KNOWN_IN_ITEM.issuperset(value.get("moving_item", ()))
    )


def _item_before(item: Document, old_claim: Document) -> Document:
    """Which of a claim's items has become ``item``: the one that it was moving to, or its own."""
    moving: Document | None = old_claim.get("moving_item")
    if moving and {key: moving[key] for key in moving if key in _KNOWN_IN_ITEM} == item:
        return moving
    own: Document = old_claim["item"]
    return own


def _unknown(document: Document, known: frozenset[str]) -> Document:
    return {key: value for key, value in document.items() if key not in known}

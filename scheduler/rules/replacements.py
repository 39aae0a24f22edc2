"""Picks out the changes that the history records, while the state still has what they replace."""

from collections.abc import Sequence

from scheduler.model.claim import Claim
from scheduler.model.journal import Change, Document
from scheduler.rules.call import Replacement
from scheduler.state.state import State


def replacements(state: State, changes: Sequence[Change]) -> list[Replacement]:
    fleet, found = state.fleet, []
    for table, key, new in changes:
        old: object = None
        if table == "claims":
            old = claim = state.claims.get(key)
            if claim and new and _takes_the_same(claim, new):
                continue
        elif table == "aggregates":
            old = fleet.aggregates.get(key)
        elif table == "groups":
            old = fleet.groups.get(key)
        elif table == "hosts":
            is_deleted = Change("forgotten", key, None) in changes
            if new is None and (is_deleted or key not in fleet.disabled):
                continue
        elif table == "reservations":
            old = state.reservations.by_name.get(key)
        elif table in ("departed", "slots"):
            continue
        found.append(Replacement(table, key, old, new))
    return found


def _takes_the_same(old: Claim, new: Document) -> bool:
    """Whether a change leaves a claim's hosts and amounts alone, as most confirmations do."""
    return bool(
        old.host == new["host"]
        and old.moving_to == new.get("moving_to")
        and old.item.resources == new["item"]["resources"]
    )

"""Which ledger format a release must have before it may touch a row.

Releases of format 1 erase the fields that they do not know whenever they rewrite a claim, and
would give away the room that a reservation holds. They may share a ledger until the first such row
is written. The commit that writes it raises the ledger's ``oldest_format``, which shuts them out.

No rule has to say that its change needs format 2, because the change itself shows it.
"""

from scheduler.model.journal import Document

# A field belongs here only if format 1 has it, or if losing it does no harm. That is so for
# ``moved_in_place``, which only tells a repeated call from a new one; for ``size_unknown``, which
# only forbids moves that format 1 allows in any case; and for ``planned_move``, without which a
# move is given up sooner. It is also so for the last four fields of an item, which Nova sends
# again with each move.
_FORMAT_1_CLAIM = frozenset(
    {"host", "item", "state", "owner", "ttl", "lease", "moving_to", "moving_item", "left"}
    | {"seen", "adopted", "grown_from", "notes", "moved_in_place", "size_unknown", "planned_move"}
)
_FORMAT_1_ITEM = frozenset(
    {"kind", "resources", "consumers", "traits", "extra_specs", "image", "availability_zone"}
    | {"project_id", "groups", "tenant_groups", "hints", "qos_specs", "volume", "shared_resources"}
    | {"profile", "flavor", "image_id", "scheduler_hints"}
)


def format_needed(table: str, document: Document | None) -> int:
    """The oldest format whose releases can share a ledger that has this row."""
    if document is None:
        return 1
    if table in ("reservations", "slots"):
        return 2
    if table in ("claims", "departed") and not (
        _FORMAT_1_CLAIM.issuperset(document)
        and _FORMAT_1_ITEM.issuperset(document.get("item", ()))
        and _FORMAT_1_ITEM.issuperset(document.get("moving_item", ()))
    ):
        return 2
    return 1

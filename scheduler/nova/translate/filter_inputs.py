"""What the filters and weighers in ``nova.conf`` read of a request, as fields of an item."""

import itertools
from collections.abc import Mapping, Sequence

from scheduler.model import limits

# These become an item's hints and groups.
_TRANSLATED_HINTS = ("group", "billet_group", "spread_by", "same_host", "different_host")
# Only Nova and Billet may set these.
_MARKS = ("_nova_check_type", "prefer_cell")


def scheduler_hints(hints: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The other hints, cut to what an item may hold: one that no filter reads must not refuse."""
    kept = (
        (name, ",".join(values)[: limits.VALUE_LENGTH])
        for name, values in hints.items()
        if name not in _TRANSLATED_HINTS + _MARKS
        and 0 < len(name) <= limits.NAME_LENGTH
        and any(values)
    )
    return dict(itertools.islice(kept, limits.MAPPING_KEYS - 1))

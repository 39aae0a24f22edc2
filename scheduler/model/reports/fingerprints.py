"""Recognises a host's entry that differs from its last one only in its figures.

Most of an entry is the same in every report. Its *fingerprint* is a hash of that static part, and
of all that the entry takes from the report around it. Two entries with one fingerprint parse alike
but for their figures, so the rest need not be checked or built again.
"""

import marshal
from collections.abc import Iterable
from typing import Any

from scheduler.model.reports.origin import Origin

# Later versions write references to shared objects, so that equal values could differ in bytes.
_MARSHAL_VERSION = 2


def of_origin(origin: Origin, report_keys: Iterable[str], is_own_entry: bool) -> int | None:
    """``report_keys`` are those of the report's own keys that its entries read."""
    read = {key: origin.report[key] for key in report_keys if key in origin.report}
    fixed = origin.backend, origin.zone, origin.over_subscription, origin.cluster_member
    return _hash((fixed, read, is_own_entry))


def of_entry(entry: dict[str, Any], figure_keys: Iterable[str], origin: int | None) -> int | None:
    """None if the entry cannot be told from others, and so must be parsed every time."""
    if origin is None:
        return None
    static = entry.copy()
    for key in figure_keys:
        static[key] = ...  # No JSON value is this one.
    values = _hash(list(static.values()))
    return None if values is None else hash((origin, values, *static))


def _hash(value: object) -> int | None:
    """Comparing would take true for 1, which extra specs do not, and would keep a second copy."""
    try:
        return hash(marshal.dumps(value, _MARSHAL_VERSION))  # type: ignore[arg-type]
    except ValueError:  # A caller in this process passed a type that JSON does not have.
        return None

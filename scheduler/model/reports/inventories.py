"""One inventory of a hypervisor or of a provider, in Placement's terms."""

from typing import Any

from scheduler.model import fields, limits
from scheduler.model.host import Inventory
from scheduler.model.text import printable

_MOST = int(limits.FIGURE)

# The fields of an ``Offer`` that follow its resource class.
Units = tuple[int, int, int, bool]


def parse(value: object, field: str) -> tuple[Inventory, Units]:
    if not isinstance(value, dict):
        raise fields.wrong(field, "a mapping", value)
    given = value.get("allocation_ratio")
    allocation_ratio = 1.0 if given is None else ratio(given, f"{field}.allocation_ratio")
    inventory = Inventory(
        whole(value, field, "total", None, 0),
        whole(value, field, "reserved", 0, 0),
        allocation_ratio,
        whole(value, field, "used", 0, 0),
    )
    return inventory, (
        whole(value, field, "min_unit", 1, 1),
        whole(value, field, "max_unit", limits.AMOUNT, 1),
        whole(value, field, "step_size", 1, 1),
        value.get("used") is not None,
    )


def ratio(value: object, field: str) -> float:
    number = fields.figure(value, field)
    if number < 0:
        raise fields.wrong(field, "0 or more", number)
    return number


def whole(
    entry: dict[str, Any], field: str, key: str, default: int | None, least: int, most: int = _MOST
) -> int:
    """One of an entry's figures. With no ``default`` it is required."""
    value = entry.get(key)
    if type(value) is int and least <= value <= most:
        return value
    if value is None and default is not None:
        return default
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return fields.whole(value, f"{field}.{printable(key)}", least, most)

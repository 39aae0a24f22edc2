"""Amounts as people write them: ``4``, ``2TB``, ``8 GiB``, ``4,096``."""

import re
from decimal import Decimal

from scheduler.model.text import quoted

# As everywhere in OpenStack, each unit is 1,024 of the one before, with or without an "i".
_BYTES = {f"{prefix}B": 1024**power for power, prefix in enumerate("KMGTP", 1)}
_CLASS_UNITS = {"DISK_GB": "GB", "MEMORY_MB": "MB"}
_SIZE = re.compile(r"([0-9][0-9.,'\u2019\s]{0,30}?)\s*(?:([KMGTP])(?:I?B)?)?", re.IGNORECASE)
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = r"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"


class Ambiguous(ValueError):
    """A number such as 1.500, whose mark may separate thousands or decimals."""


def unit_of(resource_class: str) -> str | None:
    """The unit in which a class is counted, if it is a size."""
    return _CLASS_UNITS.get(resource_class)


def parse_unit(text: str) -> str | None:
    """``GB`` for ``g``, ``gb`` or ``GiB``, or None for what is not a unit."""
    found = re.fullmatch(r"([KMGTP])(?:I?B)?", text.upper())
    return f"{found[1]}B" if found else None


def amount(
    text: str, resource_class: str, unit: str | None = None, thousands: str | None = None
) -> int:
    """A whole amount of the class, in the class's own unit. Raises ValueError with the reason.

    ``unit`` is that of a number that states none. ``thousands`` is the mark between thousands, if
    it is known.
    """
    own_unit = unit_of(resource_class)
    found = _SIZE.fullmatch(text.strip().removesuffix(resource_class).strip())
    not_whole = ValueError(
        f"expected a whole number{f' of {own_unit}' if own_unit else ''}, not {quoted(text)}"
    )
    if not found or (found[2] and not own_unit):
        raise not_whole
    unit = parse_unit(found[2] or "") or unit or own_unit
    # Nobody counts thousandths of a megabyte, so there the mark separates thousands.
    if thousands is None and unit == "MB" and _AMBIGUOUS.fullmatch(found[1]):
        thousands = found[1][-4]
    number = _number(found[1], thousands)
    if number is None:
        raise not_whole
    if own_unit and unit:
        number = number * _BYTES[unit] / _BYTES[own_unit]
    if number != number.to_integral_value():
        raise not_whole
    return int(number)


def _number(text: str, thousands: str | None) -> Decimal | None:
    text = re.sub(r"['\u2019\s]", " ", text)
    if thousands is None and _AMBIGUOUS.fullmatch(text):
        raise Ambiguous(f"{quoted(text)} may have a decimal mark or a thousands mark")
    for mark in [" ", thousands] if thousands else " ,.":
        grouped = re.fullmatch(f"({_GROUPED.format(mark=re.escape(mark))})([.,][0-9]+)?", text)
        if grouped and mark not in (grouped[2] or ""):
            text = grouped[1].replace(mark, "") + (grouped[2] or "")
            break
    if not re.fullmatch(r"[0-9]+([.,][0-9]+)?", text) or (thousands and thousands in text):
        return None
    return Decimal(text.replace(",", "."))

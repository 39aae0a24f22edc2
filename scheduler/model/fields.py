"""Checks on plain JSON values. Each returns the value, or raises an error that names its field."""

import bisect
import difflib
import math
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from scheduler.model import limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.text import printable, quoted

T = TypeVar("T")

_NEIGHBOURS = 50


def wrong(field: str, expected: str, value: object) -> InvalidRequest:
    return InvalidRequest(f"{field} must be {expected}, not {quoted(value)}")


def optional(check: Callable[[Any, str], T], value: object, field: str) -> T | None:
    return None if value is None else check(value, field)


def name(value: object, field: str) -> str:
    if isinstance(value, str) and 0 < len(value) <= limits.NAME_LENGTH:
        return value
    raise wrong(field, f"a string of 1 to {limits.NAME_LENGTH} characters", value)


def text(value: object, field: str) -> str:
    if isinstance(value, str) and len(value) <= limits.VALUE_LENGTH:
        return value
    raise wrong(field, f"a string of at most {limits.VALUE_LENGTH} characters", value)


def scalar_text(value: object, field: str) -> str:
    """Text, or a number or boolean that YAML made of it."""
    if isinstance(value, int | float) and abs(value) < 1e100:
        return str(value)
    return text(value, field)


def flag(value: object, field: str) -> bool:
    if isinstance(value, bool):
        return value
    raise wrong(field, "true or false", value)


def whole(value: object, field: str, least: int = 1, most: int = limits.AMOUNT) -> int:
    if isinstance(value, int) and not isinstance(value, bool) and least <= value <= most:
        return value
    raise wrong(field, f"a whole number from {least} to {most}", value)


def seconds(value: object, field: str, most: int = limits.TTL) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= most:
        return value
    raise wrong(field, f"a number of seconds above 0 and at most {most}", value)


def figure(value: Any, field: str) -> float:
    """A number in a report, where drivers also send numeric strings."""
    if type(value) is int and -limits.FIGURE <= value <= limits.FIGURE:
        return float(value)
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if abs(number) <= limits.FIGURE:
        return number
    # An integer that is too large for a float has become NaN above.
    if math.isfinite(number) or (isinstance(value, int) and not isinstance(value, bool)):
        raise wrong(field, f"a number of size at most {limits.FIGURE:.0f}", value)
    raise wrong(field, "a number", value)


def choice(value: object, field: str, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise wrong(field, f"one of {', '.join(choices)}", value)


def listing(value: object, field: str, most: int, least: int = 0) -> list[Any]:
    if not isinstance(value, list):
        raise wrong(field, "a list", value)
    if not least <= len(value) <= most:
        raise InvalidRequest(f"{field} must have {least} to {most} entries, not {len(value)}")
    return value


def names(
    value: object, field: str, most: int = limits.LIST_LENGTH, least: int = 0
) -> tuple[str, ...]:
    entries = listing(value, field, most, least)
    for index, entry in enumerate(entries):
        if type(entry) is not str or not 0 < len(entry) <= limits.NAME_LENGTH:
            # The field's name is built only for a bad entry, since lists can be long.
            name(entry, f"{field}[{index}]")
    return tuple(entries)


def mapping(
    value: object, field: str, check: Callable[[Any, str], T], most: int = limits.MAPPING_KEYS
) -> dict[str, T]:
    """A mapping from names to values that pass ``check``."""
    if not isinstance(value, dict):
        raise wrong(field, "a mapping", value)
    if len(value) > most:
        raise InvalidRequest(f"{field} must have at most {most} keys, not {len(value)}")
    return {
        name(key, f"each key of {field}"): check(entry, f"{field}.{printable(key)}")
        for key, entry in value.items()
    }


def amounts(value: object, field: str) -> dict[str, int]:
    found = mapping(value, field, whole)
    if not found:
        raise InvalidRequest(f"{field} must name at least one resource class")
    return found


def record(
    value: object, field: str, known: Collection[str], required: Collection[str] = ()
) -> dict[str, Any]:
    """A mapping with fixed keys. A null value counts as left out."""
    if not isinstance(value, dict):
        raise wrong(field, "a mapping", value)
    for key in value:
        if key not in known:
            raise InvalidRequest(f"{field} has an unknown key {quoted(key)}{guess(key, known)}")
    for key in required:
        if value.get(key) is None:
            raise InvalidRequest(f"{field}.{key} is required")
    return {key: entry for key, entry in value.items() if entry is not None}


def guess(word: object, known: Collection[str]) -> str:
    """A suggestion to end an error message with, if the word is close to a known one."""
    text = str(word)[:80]
    close = difflib.get_close_matches(text, _likeliest(text, known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _likeliest(word: str, known: Collection[str]) -> Collection[str]:
    """Of many names, those that begin or end most like the word. To compare them all is slow."""
    if len(known) <= 4 * _NEIGHBOURS:
        return known

    def around(text: str, names: list[str]) -> list[str]:
        position = bisect.bisect(names, text)
        return names[max(position - _NEIGHBOURS, 0) : position + _NEIGHBOURS]

    by_ending = around(word[::-1], sorted(name[::-1] for name in known))
    return {*around(word, sorted(known)), *(name[::-1] for name in by_ending)}


def distinct(values: Collection[str], field: str) -> None:
    if len(set(values)) == len(values):
        return
    seen: set[str] = set()
    for value in values:
        if value in seen:
            raise InvalidRequest(f"{field} repeats {quoted(value)}")
        seen.add(value)


def bounded(value: dict[str, Any], field: str) -> dict[str, Any]:
    """Check that free-form data is within the limits on nesting and size."""
    level: list[Collection[Any]] = [value.values()]
    count = 0
    for _ in range(limits.NESTING):
        deeper: list[Collection[Any]] = []
        for values in level:
            count += len(values)
            if count > limits.VALUES_PER_HOST:
                raise InvalidRequest(f"{field} has over {limits.VALUES_PER_HOST} values")
            for entry in values:
                kind = type(entry)
                if kind is dict:
                    deeper.append(entry.values())
                elif kind is list:
                    deeper.append(entry)
                elif kind is str and len(entry) > limits.REPORTED_TEXT:
                    raise InvalidRequest(f"{field} has over {limits.REPORTED_TEXT} characters")
        if not deeper:
            return value
        level = deeper
    raise InvalidRequest(f"{field} is nested over {limits.NESTING} levels deep")

"""The query parameters of a route: how each is read, and how the API describes it."""

import datetime
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from scheduler.model import fields, history, limits, sizes
from scheduler.model.errors import InvalidRequest
from scheduler.model.text import quoted


class Parameter(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    # This raises ValueError or InvalidRequest, with a message that need not name the parameter.
    read: Callable[[str], Any]
    required: bool = False


def text(
    name: str, description: str, required: bool = False, most: int = limits.NAME_LENGTH
) -> Parameter:
    def read(value: str) -> str:
        if len(value) > most:
            raise ValueError(f"expected at most {most} characters")
        return value

    return Parameter(name, description, {"type": "string", "maxLength": most}, read, required)


def choice(name: str, description: str, choices: Sequence[str]) -> Parameter:
    def read(value: str) -> str:
        if value not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}, not {quoted(value)}")
        return value

    return Parameter(name, description, {"type": "string", "enum": list(choices)}, read)


def whole(
    name: str, description: str, most: int = limits.AMOUNT, required: bool = False
) -> Parameter:
    def read(value: str) -> int:
        if not re.fullmatch(r"[0-9]{1,19}", value.strip()) or not 1 <= int(value) <= most:
            raise ValueError(f"expected a whole number from 1 to {most}, not {quoted(value)}")
        return int(value)

    schema = {"type": "integer", "minimum": 1, "maximum": most}
    return Parameter(name, description, schema, read, required)


def size(name: str, description: str, resource_class: str) -> Parameter:
    description = f"{description}, in {sizes.unit_of(resource_class)} or with a unit."
    return Parameter(
        name, description, {"type": "string"}, lambda value: sizes.amount(value, resource_class)
    )


def time(name: str, description: str) -> Parameter:
    def read(value: str) -> str:
        return history.moment(value, datetime.datetime.now(datetime.timezone.utc))

    description = f"{description}: a time ago such as 12h or 7d, or a date and time in UTC."
    return Parameter(name, description, {"type": "string"}, read)


def pairs(name: str, description: str) -> Parameter:
    """``KEY=VALUE, KEY=VALUE``. A comma that no ``KEY=`` follows is part of a value."""

    def read(value: str) -> dict[str, str]:
        found = {}
        for pair in re.split(r",(?=[^,=]+=)", value):
            key, equals, rest = (part.strip() for part in pair.partition("="))
            if not (key and equals):
                raise ValueError(f"expected KEY=VALUE, not {quoted(pair)}")
            if key in found:
                raise ValueError(f"{quoted(key)} is given twice")
            found[key] = rest
        return found

    return Parameter(name, f"{description} As KEY=VALUE, with commas.", {"type": "string"}, read)


PAGE = whole("page", "Which page, from 1.")


def parse(parameters: Sequence[Parameter], query: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The values that are given. A form sends its empty fields too, and those count as absent."""
    known = {parameter.name: parameter for parameter in parameters}
    values = {}
    for name, given in query:
        if name not in known:
            raise InvalidRequest(f"there is no parameter {quoted(name)}{fields.guess(name, known)}")
        if name in values:
            raise InvalidRequest(f"{name} is given twice")
        if given:
            try:
                values[name] = known[name].read(given)
            except (ValueError, InvalidRequest) as error:
                raise InvalidRequest(f"{name}: {error}") from None
    for parameter in parameters:
        if parameter.required and parameter.name not in values:
            raise InvalidRequest(f"{parameter.name} is required")
    return values

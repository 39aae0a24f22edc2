"""Fields of hand-written host files. Each reader returns a clean value or raises ValueError."""

import ast
import difflib
import functools
import json
import re
from collections.abc import Collection
from typing import Any

from oslo_utils import strutils

from scheduler.files import normalise_header
from scheduler.model.text import quoted


@functools.lru_cache(maxsize=1024)
def _comparable(key: str) -> str:
    return normalise_header(key).replace("_", "")


def respell(entry: dict[str, Any], spellings: dict[str, str]) -> dict[str, Any]:
    """Rename keys that are among ``spellings``, whatever their case and spacing."""
    known = {_comparable(spelling): field for spelling, field in spellings.items()}
    respelled = {}
    for key, value in entry.items():
        field = known.get(_comparable(key), key)
        if field in respelled:
            raise ValueError(f"{field} is given twice")
        respelled[field] = value
    return respelled


def check_spelling(keys: Collection[str], known: Collection[str]) -> None:
    """Refuse a key that looks like a misspelling of a missing field.

    If ``maintenence`` were ignored, a node that is in maintenance would be offered.
    """
    missing = tuple(field for field in known if field not in keys)
    for key in keys:
        if key not in known and (meant := _nearest(key[:100], missing)):
            raise ValueError(f"{quoted(key)} is not a field; did you mean {meant}?")


@functools.lru_cache(maxsize=1024)
def _nearest(key: str, fields: tuple[str, ...]) -> str | None:
    return next(iter(difflib.get_close_matches(normalise_header(key), fields, 1, 0.87)), None)


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("must be text")
    return str(value).strip()


def flag(value: Any) -> bool:
    try:
        return strutils.bool_from_string(value, strict=True)
    except ValueError:
        raise ValueError("must be true or false") from None


def names(value: Any) -> list[str]:
    """A list, its Python or JSON form in a cell, or names between commas, semicolons or spaces."""
    if isinstance(value, str):
        is_literal = value.lstrip().startswith("[")
        value = _literal(value) if is_literal else re.findall(r"[^\s,;|]+", value)
    if not isinstance(value, list) or not all(type(name) in (str, int, float) for name in value):
        raise ValueError("must be a list of names")
    return [text(name) for name in value]


def mapping(value: Any) -> dict[str, Any]:
    """A mapping, or its Python or JSON form in a cell."""
    value = _literal(value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        raise ValueError("must be a mapping")
    return value


def _literal(cell: str) -> Any:
    try:
        try:
            value = json.loads(cell)
        except ValueError:
            value = ast.literal_eval(cell.strip())
        return json.loads(json.dumps(value, allow_nan=False))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None

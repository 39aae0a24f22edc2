"""Users' text, made safe to show."""

import re
from collections.abc import Sequence

_DIGITS = re.compile(r"([0-9]{1,30})")


def printable(text: object) -> str:
    """Escape newlines and terminal codes, so that text cannot forge a log line or a table row."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(value: object, most: int = 60) -> str:
    """Show a value in an error message, cut short if it is long."""
    if isinstance(value, dict | list | tuple):
        return "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    text = "null" if value is None else repr(value)
    return text if len(text) <= most else f"{text[:most]}..."


def counted(count: int, noun: str) -> str:
    """``1 node``, ``3 nodes``."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    """``a, b, c and 12 more``."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def duration(seconds: float | None) -> str | None:
    """``8s``, ``5m``, ``3h``, ``12d``."""
    if seconds is None:
        return None
    for unit, size in [("d", 86400), ("h", 3600), ("m", 60)]:
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def natural(name: str) -> list[str | int]:
    """A sort key that puts ``rack2`` before ``rack10``."""
    parts = _DIGITS.split(name)
    return [*(int(part) if place % 2 else part for place, part in enumerate(parts)), -1, name]


def steps(share: float, count: int) -> int:
    """Round a share to one of ``count`` steps. Only 0 is drawn as empty, and only 1 as full."""
    nearest = round(share * count)
    return min(max(nearest, 1), count - 1) if 0 < share < 1 else nearest

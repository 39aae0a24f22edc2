"""Cinder's extra spec operators, with their quirks. Where Cinder raises, nothing matches."""

import operator
from collections.abc import Callable
from typing import Any

from scheduler.model.topology import is_true


def _as_floats(compare: Callable[[float, float], bool]) -> Callable[[Any, str], bool]:
    return lambda value, operand: compare(float(value), float(operand))


_OPERATORS: dict[str, Callable[[Any, str], bool]] = {
    "=": _as_floats(operator.ge),  # In Cinder, "=" means "at least".
    ">=": _as_floats(operator.ge),
    "<=": _as_floats(operator.le),
    "==": _as_floats(operator.eq),
    "!=": _as_floats(operator.ne),
    "s==": operator.eq,
    "s!=": operator.ne,
    "s<": operator.lt,
    "s<=": operator.le,
    "s>": operator.gt,
    "s>=": operator.ge,
    "<in>": operator.contains,
    "<is>": lambda value, operand: is_true(value) == is_true(operand),
}


def matches(value: Any, spec: str) -> bool:
    """Whether a capability meets a spec. A list does if any of its elements does."""
    word, *operands = spec.split() or [""]
    values = value if isinstance(value, list) else [value]
    if word == "<or>":
        # In "<or> a <or> b", every second word after the first is an alternative.
        return any(element in operands[::2] for element in values)
    if word not in _OPERATORS:
        return spec in values
    return bool(operands) and any(_holds(word, element, operands[0]) for element in values)


def _holds(word: str, value: Any, operand: str) -> bool:
    try:
        return value is not None and _OPERATORS[word](value, operand)
    except (TypeError, ValueError, OverflowError):
        return False

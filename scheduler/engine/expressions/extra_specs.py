"""Cinder's and Nova's extra spec operators, with their quirks.

Where Cinder or Nova would raise, nothing matches.
"""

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


def matches_for(kind: str, value: Any, spec: str) -> bool:
    """Whether a capability meets a spec, by the rules for one kind of host."""
    return matches_as_text(value, spec) if kind == "compute" else matches(value, spec)


def matches_as_nova(text: str, spec: str) -> bool:
    """Nova's rules and no others, so ``<is> True`` is only text to be equal to."""
    return text == spec if spec.split()[:1] == ["<is>"] else matches_as_text(text, spec)


def matches_as_text(value: Any, spec: str) -> bool:
    """Nova's rules: every operator is given the capability's text, even that of a list.

    Two of Cinder's rules hold as well: ``<is>``, and that one element of a list is enough.
    """
    if value is None:
        return False
    word, *operands = spec.split() or [""]
    if word == "<all-in>":
        text = str(value)
        return bool(operands) and all(operand in text for operand in operands)
    if word == "<is>":
        return matches(value, spec)
    elements = value if isinstance(value, list) else []
    return matches([str(each) for each in (value, *elements)], spec)


def matches(value: Any, spec: str) -> bool:
    """Cinder's rules: a capability keeps its type, and one element of a list is enough."""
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

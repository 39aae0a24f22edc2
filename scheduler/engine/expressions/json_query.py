"""The language of Nova's ``query`` hint, such as ``[">=", "$free_ram_mb", 1024]``."""

import functools
import json
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from scheduler.model import limits
from scheduler.model.text import quoted

Path = tuple[str, ...]


def _first_against_rest(compare: Callable[[Any, Any], bool]) -> Callable[[list[Any]], bool]:
    return lambda values: len(values) > 1 and all(compare(values[0], v) for v in values[1:])


_OPERATORS: dict[str, Callable[[list[Any]], Any]] = {
    "=": _first_against_rest(operator.eq),
    "<": _first_against_rest(operator.lt),
    "<=": _first_against_rest(operator.le),
    ">": _first_against_rest(operator.gt),
    ">=": _first_against_rest(operator.ge),
    "in": lambda values: len(values) > 1 and values[0] in values[1:],
    # As in Nova this gives a list, which another operator takes for true whatever it holds.
    "not": lambda values: [not value for value in values],
    "or": any,
    "and": all,
}


class Query(NamedTuple):
    tree: Any
    paths: tuple[Path, ...]  # These are the variables that it reads.

    def holds(self, values: Mapping[Path, Any]) -> bool:
        """Whether the query is true of these variables. Unlike types cannot be ordered."""
        try:
            result = _evaluate(self.tree, values)
        except TypeError:
            return False
        return any(result) if isinstance(result, list) else bool(result)


@functools.lru_cache(maxsize=64)
def parse(text: str) -> Query:
    """Raises ValueError, with the reason, if the text is not a query."""
    try:
        tree = json.loads(text) or []
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if not isinstance(tree, list):
        raise ValueError("it is not a list")
    return Query(tree, tuple(sorted(set(_variables(tree, limits.NESTING)))))


def _variables(tree: list[Any], depth_left: int) -> Iterator[Path]:
    if not depth_left:
        raise ValueError(f"it is nested over {limits.NESTING} deep")
    if tree and not (isinstance(tree[0], str) and tree[0] in _OPERATORS):
        raise ValueError(f"it has no operator {quoted(tree[0])}")
    for operand in tree[1:]:
        if isinstance(operand, list):
            yield from _variables(operand, depth_left - 1)
        elif isinstance(operand, str) and operand.startswith("$"):
            yield _path(operand)


def _path(variable: str) -> Path:
    return tuple(variable[1:].split("."))


def _evaluate(node: Any, values: Mapping[Path, Any]) -> Any:
    if isinstance(node, str):
        return values[_path(node)] if node.startswith("$") else node or None
    if not isinstance(node, list):
        return node
    if not node:
        return True
    # An operand with no value is left out, as if it had not been written.
    operands = (_evaluate(operand, values) for operand in node[1:])
    return _OPERATORS[node[0]]([operand for operand in operands if operand is not None])

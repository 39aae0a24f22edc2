"""The operations of driver functions, on single values or on columns of them.

A column is a NumPy array of finite numbers or of truth values, with an entry for each of several
pools. An operation gives each entry exactly what it would give that value alone. Where it cannot,
it raises TypeError, and the caller evaluates the function for one pool at a time.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_EXACT = 2**53  # A float holds every whole number up to this.


def is_column(value: object) -> bool:
    return type(value) is np.ndarray


def checked(value: Any) -> Any:
    """The result of arithmetic."""
    if is_column(value) and not np.isfinite(value).all():
        raise TypeError("a column must be finite")
    return value


def compare(comparison: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if is_column(left) or is_column(right):
        return comparison(_numbers(left), _numbers(right))
    return comparison(left, right)


def negate(value: Any) -> Any:
    return value == 0 if is_column(value) else not value


def every(values: Sequence[Any]) -> Any:
    if any(map(is_column, values)):
        return functools.reduce(np.logical_and, map(_truth, values))
    return all(values)


def some(values: Sequence[Any]) -> Any:
    if any(map(is_column, values)):
        return functools.reduce(np.logical_or, map(_truth, values))
    return any(values)


def choose(condition: Any, yes: Any, no: Any) -> Any:
    """For a column of conditions. A goodness of true is not one of 1, so the two cannot mix."""
    if _is_truth(yes) and _is_truth(no):
        return np.where(condition != 0, yes, no)
    return np.where(condition != 0, _only_numbers(yes), _only_numbers(no))


def power(base: Any, exponent: Any) -> Any:
    if is_column(base) or is_column(exponent):
        return np.vectorize(math.pow, otypes=[float])(base, exponent)  # np.power rounds otherwise.
    return math.pow(base, exponent)


def absolute(*values: Any) -> Any:
    return abs(*(_numbers(value) if is_column(value) else value for value in values))


def least(*values: Any) -> Any:
    return _extreme(np.minimum, values) if any(map(is_column, values)) else min(*values)


def greatest(*values: Any) -> Any:
    return _extreme(np.maximum, values) if any(map(is_column, values)) else max(*values)


def _extreme(pick: Any, values: Sequence[Any]) -> Any:
    if len(values) < 2:
        raise TypeError("one value has no extreme")
    return functools.reduce(pick, map(_only_numbers, values))


def _truth(value: Any) -> Any:
    return value != 0 if is_column(value) else bool(value)


def _is_truth(value: Any) -> bool:
    return bool(value.dtype == bool) if is_column(value) else isinstance(value, bool)


def _numbers(value: Any) -> Any:
    if is_column(value):
        return value.astype(float, copy=False)
    if isinstance(value, str) or not abs(value) <= _EXACT:
        raise TypeError("a column cannot hold this value")
    return float(value)


def _only_numbers(value: Any) -> Any:
    if _is_truth(value):
        raise TypeError("a column cannot hold both numbers and truth values")
    return _numbers(value)

"""Names for the arrays that the engine passes around."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

NO_ROWS: Rows = np.zeros(0, np.intp)

A = TypeVar("A", bound=NDArray[Any])


def with_room_for(array: A, row: int) -> A:
    """The array, or a copy padded with zeros if it is too short to have ``row``."""
    if row < len(array):
        return array
    longer: Any = np.zeros(max(16, 2 * row), array.dtype)
    longer[: len(array)] = array
    result: A = longer
    return result


def both(first: Mask | None, second: Mask | None) -> Mask | None:
    """Rows in both masks, where None stands for every row."""
    if first is None or second is None:
        return second if first is None else first
    return first & second


def only(size: int, rows: Rows | list[int]) -> Mask:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask

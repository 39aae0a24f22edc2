"""Working through many items a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def batches(items: Sequence[T], size: int) -> Iterator[list[T]]:
    """The items in order, in lists of at most ``size``."""
    for start in range(0, len(items), size):
        yield list(items[start : start + size])


def bisect_on_failure(
    action: Callable[[Sequence[T]], object],
    items: Sequence[T],
    errors: tuple[type[Exception], ...],
    on_failure: Callable[[T, Exception], None] | None = None,
) -> int:
    """Apply an all-or-nothing action to the items, so that a bad item holds up no other.

    A batch that raises one of ``errors`` is tried again in two halves. An item that fails alone is
    passed to ``on_failure``. Returns the number of items for which the action succeeded.
    """
    if not items:
        return 0
    try:
        action(items)
    except errors as error:
        if len(items) == 1:
            if on_failure:
                on_failure(items[0], error)
            return 0
    else:
        return len(items)
    middle = len(items) // 2
    halves = items[:middle], items[middle:]
    return sum(bisect_on_failure(action, half, errors, on_failure) for half in halves)

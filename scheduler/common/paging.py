"""Reading one of the scheduler's listings to its end."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

Row = TypeVar("Row", bound=Mapping[str, Any])


def every_row(
    listing: Callable[..., list[Row]], key: str, size: int, **arguments: Any
) -> Iterator[Row]:
    """Ask for ``size`` rows at a time, each time after the last one's ``key``."""
    while True:
        page = listing(limit=size, **arguments)
        yield from page
        if len(page) < size:
            return
        arguments["marker"] = page[-1][key]

"""Cutting long lists into pages."""

from collections.abc import Sequence
from typing import TypeVar

from typing_extensions import TypedDict

from scheduler.model.errors import NotFound

T = TypeVar("T")

ROWS = 100
RECENT_EVENTS = 10


class Paged(TypedDict):
    total: int
    page: int
    pages: int


def cut(rows: Sequence[T], page: int, size: int = ROWS) -> tuple[list[T], Paged]:
    pages = max(1, -(-len(rows) // size))
    if page > pages:
        raise NotFound(f"the last page is {pages}")
    start = (page - 1) * size
    return list(rows[start : start + size]), {"total": len(rows), "page": page, "pages": pages}

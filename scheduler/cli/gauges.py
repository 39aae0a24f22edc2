"""Bars that show how full a set of hosts is."""

from typing import TextIO

from scheduler.model.text import steps

_BAR_WIDTH = 10
_MOST_MARKS = 10


class Drawing:
    """Bars and marks, in ASCII where the output's encoding has nothing better."""

    def __init__(self, stream: TextIO, plain: bool = False) -> None:
        unicode = (stream.encoding or "utf").lower().startswith("utf")
        self._full, self._empty, self._mark = "█░●" if unicode else "#.*"
        self._plain = plain

    def gauge(self, share: float | None) -> str | None:
        """A bar and a percentage of what is used, or with ``plain`` only the percentage."""
        if share is None:
            return None
        if self._plain:
            return f"{steps(share, 100)}%"
        full = steps(share, _BAR_WIDTH)
        return f"{self._full * full}{self._empty * (_BAR_WIDTH - full)} {steps(share, 100):3}%"

    def marks(self, count: int) -> str:
        """A mark for each of a few things, to go before their names."""
        return "" if self._plain or not count else f"{self._mark * min(count, _MOST_MARKS)} "

"""How full a set of hosts is, and drawing that as a bar."""

from collections.abc import Iterable
from typing import TextIO, TypedDict

from scheduler.rpc.results import Host

_ORDER = ["nodes", "volume GB", "VCPU", "MEMORY_MB"]
_BAR_WIDTH = 10
_MOST_MARKS = 10


class Amounts(TypedDict):
    free: float
    total: float


def totals(hosts: Iterable[Host], by_class: bool = False) -> dict[str, Amounts]:
    """Add up what hosts have. Nodes count as one resource, unless ``by_class``."""
    found: dict[str, Amounts] = {}
    for host in hosts:
        for name, total in host["total"].items():
            free = host["free"].get(name)
            if total is None or free is None:
                continue
            if host["kind"] == "volume":
                name = "volume GB"  # Hypervisors have DISK_GB too.
            elif host["kind"] == "baremetal" and not by_class:
                name = "nodes"
            amounts = found.setdefault(name, {"free": 0, "total": 0})
            amounts["free"] += max(free, 0)
            amounts["total"] += max(total, free)  # Over-commit can leave more free than there is.
    return found


def in_order(names: Iterable[str]) -> list[str]:
    """Nodes, then volumes, then the rest."""
    return sorted(names, key=lambda name: ([*_ORDER, name].index(name), name))


class Drawing:
    """Bars and marks, in ASCII where the output's encoding has nothing better."""

    def __init__(self, stream: TextIO, plain: bool = False) -> None:
        unicode = (stream.encoding or "utf").lower().startswith("utf")
        self._full, self._empty, self._mark = "█░●" if unicode else "#.*"
        self._plain = plain

    def gauge(self, amounts: Amounts | None) -> str | None:
        """A bar and a percentage. Only what is wholly empty, or full, is drawn so."""
        if not amounts or not amounts["total"]:
            return None
        share = 1 - amounts["free"] / amounts["total"]
        if self._plain:
            return f"{_steps(share, 100)}%"
        full = _steps(share, _BAR_WIDTH)
        return f"{self._full * full}{self._empty * (_BAR_WIDTH - full)} {_steps(share, 100):3}%"

    def marks(self, count: int) -> str:
        """A mark for each of a few things, to go before their names."""
        return "" if self._plain or not count else f"{self._mark * min(count, _MOST_MARKS)} "


def _steps(share: float, steps: int) -> int:
    nearest = round(share * steps)
    return min(max(nearest, 1), steps - 1) if 0 < share < 1 else nearest

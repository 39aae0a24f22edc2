"""What an agent gives the reporting loop, and what the loop hands to observers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Reading:
    """One successful reading, whole. It is shared between threads: do not change it."""

    service_name: str
    host: str
    cluster_name: str | None
    timestamp: str  # When the reading began.
    capabilities: dict[str, Any]


Observer = Callable[[Reading], None]


@dataclass(frozen=True)
class Feed:
    """Whatever reports under one ``service_name`` and ``host``: a back end, or a set of nodes.

    ``read`` returns the report's capabilities, or raises. Each observer is called on a thread of
    its own with the newest reading; one that is slow misses readings and delays nothing.
    """

    service_name: str
    host: str
    read: Callable[[], dict[str, Any]]
    cluster_name: str | None = None
    availability_zone: str | None = None
    observers: Sequence[Observer] = ()

"""The allocations that Placement may have written although their request failed."""

import threading
import time
from collections.abc import Iterable, Mapping

from scheduler.nova.fleet import Node

# A write that timed out has taken effect within this many seconds, if it ever will.
_REMEMBERED_FOR = 3600


class UnansweredWrites:
    """For each server, the nodes that it may hold although Nova was never told of them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Each server has its nodes, and the time until which they are remembered.
        self._entries: dict[str, tuple[list[Node], float]] = {}

    def nodes(self, server: str) -> list[Node]:
        nodes, until = self._entries.get(server, ([], 0))
        return nodes if until > time.monotonic() else []

    def add(self, chosen: Mapping[str, Node]) -> None:
        now = time.monotonic()
        with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if entry[1] > now}
            for server, node in chosen.items():
                self._entries[server] = [*self.nodes(server), node], now + _REMEMBERED_FOR

    def discard_node(self, server: str, node_name: str | None) -> None:
        with self._lock:
            if server in self._entries:
                nodes, until = self._entries[server]
                self._entries[server] = [node for node in nodes if node.name != node_name], until

    def forget(self, servers: Iterable[str]) -> None:
        with self._lock:
            for server in servers:
                self._entries.pop(server, None)

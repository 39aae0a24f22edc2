"""Nodes that are not offered again until a report shows them free."""

import math

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.kinds.baremetal import IDLE, RELEASED


class ReleasedNodes:
    def __init__(self, fleet: Fleet) -> None:
        self.since: dict[str, float] = {}  # by node
        self._fleet = fleet

    def snapshot(self, fleet: Fleet) -> "ReleasedNodes":
        other = ReleasedNodes(fleet)
        other.since = self.since.copy()
        return other

    def add(self, name: str, now: float) -> None:
        """Withhold a node until a report from after now shows it free. Other hosts are ignored."""
        host = self._fleet.hosts.get(name)
        if host and KIND_RULES[host.kind].exclusive:
            self._write(name, 1)
            self.since[name] = now

    def add_if_busy(self, name: str, now: float) -> None:
        """An older report is coming back into use. It must not free what a newer one took."""
        if not self._is_idle(name):
            self.add(name, now)

    def apply_report(self, name: str, received_at: float) -> None:
        if self.since.get(name, math.inf) <= received_at and self._is_idle(name):
            self.discard(name)

    def discard(self, name: str) -> None:
        if name in self.since:
            del self.since[name]
            self._write(name, 0)

    def _write(self, name: str, released: int) -> None:
        table = self._fleet.tables[self._fleet.hosts[name].kind]
        table.writable(RELEASED)[table.rows[name]] = released

    def _is_idle(self, name: str) -> bool:
        table = self._fleet.tables[self._fleet.hosts[name].kind]
        return bool(table.read(IDLE)[table.rows[name]])

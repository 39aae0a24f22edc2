"""Which hosts to announce as down, or as up again.

Every scheduler sees a host go down, so only the one whose name sorts first announces it. When
another takes over, it announces every host that is down: a repeat is better than an omission.
"""

from collections.abc import Iterator

from scheduler.model.host import KINDS
from scheduler.monitoring.census import Census


class Outages:
    def __init__(self, name: str) -> None:
        self._name = name
        self._was_first = False
        self._announced: dict[str, set[str]] = {}

    def changes(self, census: Census, peers: list[str]) -> Iterator[tuple[str, str, list[str]]]:
        """Each change as its state (``down`` or ``up``), a kind, and the hosts' names."""
        first = census.ready and all(self._name <= peer for peer in peers)
        was_first, self._was_first = self._was_first, first
        if census.ready and not first:
            self._announced = {}
        # A scheduler that has just started or reconnected knows no peers, so it announces only
        # when it has sorted first at two censuses in a row.
        if not (first and was_first):
            return
        for kind in KINDS:
            before = self._announced.get(kind, set())
            up, down = census.host_names[kind, "up"], census.host_names[kind, "down"]
            self._announced[kind] = down
            for state, hosts in [("down", down - before), ("up", before & up)]:
                if hosts:
                    yield state, kind, sorted(hosts)

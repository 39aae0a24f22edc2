"""Which hosts to announce as down, or as back.

Every scheduler sees a host go down, so only the one whose name sorts first says so. When that duty
passes on, the new announcer repeats what is down: a repeat is better than a host never announced.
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
        """``down`` or ``up``, a kind, and the hosts that have newly become so."""
        # Twice running, since a scheduler that has just started or reconnected knows no peers.
        first = census.ready and all(self._name <= peer for peer in peers)
        on_duty, self._was_first = first and self._was_first, first
        if census.ready and not first:
            self._announced = {}
        for kind in KINDS if on_duty else ():
            before = self._announced.get(kind, set())
            self._announced[kind] = down = census.down[kind]
            for state, hosts in [("down", down - before), ("up", before & census.up[kind])]:
                if hosts:
                    yield state, kind, sorted(hosts)

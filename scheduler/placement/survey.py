"""What Placement's providers have allocated, as last read. No request lists all allocations."""

import time
from collections.abc import Collection, Iterable, Mapping

from scheduler.rest import placement_client
from scheduler.rest.placement_client import Allocations, Placement, Refused


class Survey:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        # By provider, longest unread first: its generation, and the amounts by consumer.
        self._seen: dict[str, tuple[int | None, Allocations]] = {}
        self.unread: set[str] = set()

    def update(self, generations: Mapping[str, int], rereads: int, seconds: float) -> None:
        """Read the providers that changed, then the ``rereads`` longest unread.

        Writing an allocation raises its providers' generations, but deleting one does not.
        """
        deadline = time.monotonic() + seconds
        self._seen = {uuid: was for uuid, was in self._seen.items() if uuid in generations}
        changed = [uuid for uuid, (was, _) in self._seen.items() if was != generations[uuid]]
        same = [uuid for uuid, (was, _) in self._seen.items() if was == generations[uuid]]
        self.unread = set(changed) | (generations.keys() - self._seen.keys())
        for uuid in [*changed, *self.unread.difference(changed), *same[:rereads]]:
            if time.monotonic() > deadline:
                break
            self._read(uuid)

    def doubt(self, providers: Iterable[str]) -> None:
        """Have these read again by the next update."""
        for uuid in providers:
            if uuid in self._seen:
                self._seen[uuid] = None, self._seen[uuid][1]

    def by_consumer(self) -> dict[str, Allocations]:
        held: dict[str, Allocations] = {}
        for provider, (_, consumers) in self._seen.items():
            for consumer, amounts in consumers.items():
                held.setdefault(consumer, {})[provider] = amounts
        return held

    def knows(self, providers: Collection[str]) -> bool:
        return self.unread.isdisjoint(providers)

    def _read(self, uuid: str) -> None:
        try:
            listed, generation = self._placement.read(uuid, "allocations")
        except Refused as refusal:
            if refusal.status != 404:
                raise
            listed, generation = {}, -1
        self._seen.pop(uuid, None)
        self._seen[uuid] = generation, placement_client.amounts(listed)
        self.unread.discard(uuid)

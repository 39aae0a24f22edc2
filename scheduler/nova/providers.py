"""A copy of Placement's providers. Each costs three calls to read, so few are read in a round."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from scheduler.nova.fleet import Provider
from scheduler.placement.client import Placement, Refused, amounts

_READERS = 4


class Providers:
    """A provider is read when its generation changes, when it is stale, and in its turn.

    The last two matter because deleting an allocation leaves the generation as it was.
    """

    def __init__(self, placement: Placement, resync_interval: float) -> None:
        self._placement = placement
        self._resync_interval = resync_interval
        self._turns = 0.0
        self._last_round = time.monotonic()  # when it ended
        self._children: dict[str, Provider] = {}
        self.roots: dict[str, Provider] = {}  # the longest unread first

    @property
    def nested_classes(self) -> frozenset[str]:
        return frozenset(name for child in self._children.values() for name in child.inventories)

    def refresh(self, wanted: Collection[str] | None, stale: Collection[str] = ()) -> set[str]:
        """Follow the ``wanted`` roots, or all, and their children. Returns the roots just read."""
        listed = self._placement.request("GET", "/resource_providers")["resource_providers"]
        if wanted is None:
            wanted = {entry["root_provider_uuid"] for entry in listed}
        ours = [entry for entry in listed if entry["root_provider_uuid"] in wanted]
        generations = {entry["uuid"]: entry["generation"] for entry in ours}
        known = {**self.roots, **self._children}
        again = {*stale, *self._next_in_turn()}
        due = [
            uuid
            for uuid, generation in generations.items()
            if uuid in again or uuid not in known or known[uuid].generation != generation
        ]
        with ThreadPoolExecutor(_READERS) as readers:
            read = readers.map(lambda uuid: self._read(uuid, generations[uuid], known), due)
            for uuid, provider in zip(due, list(read), strict=True):
                known.pop(uuid, None)
                if provider:
                    known[uuid] = provider
        self.roots = {key: known[key] for key in known if key in generations and key in wanted}
        self._children = {key: known[key] for key in known.keys() & generations.keys() - {*wanted}}
        self._last_round = time.monotonic()
        return self.roots.keys() & due

    def _next_in_turn(self) -> list[str]:
        rested = time.monotonic() - self._last_round
        self._turns += len(self.roots) * min(1, rested / self._resync_interval)
        count, self._turns = divmod(self._turns, 1)
        return list(self.roots)[: int(count)]

    def _read(self, uuid: str, generation: int, known: dict[str, Provider]) -> Provider | None:
        # Kept under the generation that was listed, so a change during the reads is read again.
        try:
            allocations = amounts(self._placement.read(uuid, "allocations")[0])
            if uuid in known and known[uuid].generation == generation:
                return known[uuid]._replace(allocations=allocations)
            inventories, _ = self._placement.read(uuid, "inventories")
            traits, _ = self._placement.read(uuid, "traits")
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None
        return Provider(generation, inventories, sorted(traits), allocations)

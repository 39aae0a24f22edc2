"""A copy of Placement's providers. Each costs three calls to read, so few are read in a round."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from scheduler.nova.fleet import Provider
from scheduler.nova.sync.survey import Survey, survey
from scheduler.rest.placement_client import Placement, Refused, amounts

_READERS = 4
_SURVEY_FROM = 100  # new providers, for which a survey's calls cost less than they save
_ONE_UNIT = {"total": 1, "reserved": 0}


class Providers:
    """A provider is read when its generation changes, when it is stale, and in its turn.

    The last two matter because deleting an allocation leaves the generation as it was.
    Many new ones, as at the start, are read with the help of a survey.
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
            new = generations.keys() - known.keys()
            overview = survey(self._placement, new, readers) if len(new) >= _SURVEY_FROM else None
            read = readers.map(
                lambda uuid: self._read(uuid, generations[uuid], known.get(uuid), overview), due
            )
            for uuid, provider in zip(due, list(read), strict=True):
                known.pop(uuid, None)
                if provider:
                    known[uuid] = provider
        self.roots = {key: known[key] for key in known if key in generations and key in wanted}
        self._children = {key: known[key] for key in known.keys() & generations.keys() - {*wanted}}
        self._last_round = time.monotonic()
        return self.roots.keys() & due

    def _next_in_turn(self) -> list[str]:
        # One that holds nothing has nothing to lose unseen.
        in_use = [uuid for uuid, provider in self.roots.items() if provider.allocations]
        rested = time.monotonic() - self._last_round
        self._turns += len(in_use) * min(1, rested / self._resync_interval)
        count, self._turns = divmod(self._turns, 1)
        return in_use[: int(count)]

    def _read(
        self, uuid: str, generation: int, old: Provider | None, overview: Survey | None
    ) -> Provider | None:
        # Kept under the generation that was listed, so a change during the reads is read again.
        try:
            if overview and old is None:
                return self._complete(uuid, generation, overview)
            allocations = amounts(self._part(uuid, "allocations"))
            same = old if old and old.generation == generation else None
            # A node that is still taken is none the more free for what its inventory says.
            if same and (not same.inferred or allocations == same.allocations):
                return same._replace(allocations=allocations)
            inventories, traits = self._part(uuid, "inventories"), self._part(uuid, "traits")
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None
        return Provider(generation, inventories, sorted(traits), allocations)

    def _complete(self, uuid: str, generation: int, overview: Survey) -> Provider:
        """Read only what a survey leaves open: for an Ironic node, who holds it, if anyone."""
        traits = overview.traits[uuid]
        if name := overview.free_nodes.get(uuid):
            return Provider(generation, {name: _ONE_UNIT}, traits, {})
        allocations = amounts(self._part(uuid, "allocations"))
        match [entry for held in allocations.values() for entry in held.items()]:
            case [(name, 1)] if name.startswith("CUSTOM_") and uuid not in overview.with_room:
                return Provider(generation, {name: _ONE_UNIT}, traits, allocations, inferred=True)
        return Provider(generation, self._part(uuid, "inventories"), traits, allocations)

    def _part(self, uuid: str, part: str) -> Any:
        return self._placement.read(uuid, part)[0]

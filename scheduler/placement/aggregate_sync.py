"""Copies Billet's aggregates to Placement. Memberships that other services made are kept."""

import threading
import time
from collections.abc import Iterable, Mapping

from scheduler.model.topology import covering_names
from scheduler.placement.candidate_cache import CandidateCache
from scheduler.placement.ledger_view import LedgerView
from scheduler.rest import names
from scheduler.rest.placement_client import Placement, Refused

SECONDS = 10  # A pass stops after this long, and leaves the rest to the next.
ATTEMPTS = 3
# An aggregate with this prefix is a copy of one of Nova's, which Nova puts in Placement itself.
NOVA_PREFIX = "nova:"


def placement_uuid(aggregate: str) -> str | None:
    """The UUID of an aggregate's copy in Placement, or None if Billet makes no copy of it."""
    if aggregate.startswith(NOVA_PREFIX):
        return None
    return names.aggregate(names.AGGREGATE_COPY, aggregate)


class AggregateSync:
    def __init__(
        self, placement: Placement, ledger_view: LedgerView, candidate_cache: CandidateCache
    ) -> None:
        self._placement = placement
        self._ledger_view = ledger_view
        self._candidate_cache = candidate_cache
        self._lock = threading.Lock()
        # This has, for each provider, Billet's aggregates and the generation at its last sync.
        self._synced: dict[str, tuple[frozenset[str], int]] = {}

    def sync(self, generations: Mapping[str, int]) -> None:
        """Make one pass. ``generations`` lists every provider in Placement."""
        with self._lock:
            # If the thread before this one found Placement down, this one need not time out too.
            self._placement.fail_if_down()
            deadline = time.monotonic() + SECONDS
            wanted = {uuid: want for uuid, want in self._wanted().items() if uuid in generations}
            self._synced = {uuid: last for uuid, last in self._synced.items() if uuid in wanted}
            for uuid in self._due(wanted, generations):
                if time.monotonic() > deadline:
                    break
                self._write(uuid, wanted[uuid])

    def _due(
        self, wanted: Mapping[str, frozenset[str]], generations: Mapping[str, int]
    ) -> list[str]:
        """The providers that may differ from the ledger, the likeliest first."""
        changed_in_ledger, never_synced, changed_in_placement = [], [], []
        for uuid, aggregates in wanted.items():
            if uuid not in self._synced:
                never_synced.append(uuid)
                continue
            synced_aggregates, synced_generation = self._synced[uuid]
            if synced_aggregates != aggregates:
                changed_in_ledger.append(uuid)
            elif synced_generation != generations[uuid]:
                changed_in_placement.append(uuid)
        return changed_in_ledger + never_synced + changed_in_placement

    def _wanted(self) -> dict[str, frozenset[str]]:
        """The UUIDs of Billet's aggregates that each node and sharing provider should be in."""
        of_nodes = self._ledger_view.aggregates_of_nodes()
        by_provider = {node: found for node, found in of_nodes.items() if names.is_uuid(node)}
        for uuid, found in self._aggregates_of_sharing_providers().items():
            by_provider.setdefault(uuid, set()).update(found)
        return {uuid: _placement_uuids(found) for uuid, found in by_provider.items()}

    def _aggregates_of_sharing_providers(self) -> dict[str, set[str]]:
        """A sharing provider need not be a host of Billet's. It is a member by name or by UUID."""
        sharing = self._candidate_cache.sharing
        if not sharing:
            return {}
        by_member_name: dict[str, list[str]] = {}
        for uuid, provider in sharing.items():
            for name in (uuid, *covering_names(provider.name)):
                by_member_name.setdefault(name, []).append(uuid)
        found: dict[str, set[str]] = {uuid: set() for uuid in sharing}
        for aggregate in self._ledger_view.aggregates():
            for member in by_member_name.keys() & set(aggregate.hosts):
                for uuid in by_member_name[member]:
                    found[uuid].add(aggregate.name)
        return found

    def _write(self, uuid: str, wanted: frozenset[str]) -> None:
        """A provider that keeps changing, or that is gone, is left to the next pass."""
        for _ in range(ATTEMPTS):
            try:
                current, generation = self._placement.read(uuid, "aggregates")
                foreign = {other for other in current if not other.startswith(names.AGGREGATE_COPY)}
                whole = wanted | foreign
                if whole != set(current):
                    generation = self._placement.write(
                        uuid, "aggregates", sorted(whole), generation
                    )
            except Refused as refusal:
                if refusal.lost_race or refusal.status == 404:
                    continue
                raise
            self._synced[uuid] = wanted, generation
            return


def _placement_uuids(aggregates: Iterable[str]) -> frozenset[str]:
    return frozenset(uuid for uuid in map(placement_uuid, aggregates) if uuid)

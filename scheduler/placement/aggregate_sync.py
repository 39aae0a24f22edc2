"""Billet's aggregates, as aggregates in Placement. Memberships that others made are kept."""

import threading
import time
from collections.abc import Mapping

from scheduler.model.topology import covering_names
from scheduler.placement.candidate_cache import CandidateCache
from scheduler.placement.ledger_view import LedgerView
from scheduler.rest import names
from scheduler.rest.placement_client import Placement, Refused

SECONDS = 10
# Copies of Nova's aggregates, which Nova mirrors itself.
NOVA_PREFIX = "nova:"


def placement_uuid(aggregate: str) -> str | None:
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
        # By provider: the aggregates that it was last found or made to have, and its generation.
        self._settled: dict[str, tuple[frozenset[str], int]] = {}

    def sync(self, generations: Mapping[str, int]) -> None:
        with self._lock:
            self._placement.fail_if_down()  # Those who queued here need not time out in turn.
            deadline = time.monotonic() + SECONDS
            wanted = {uuid: want for uuid, want in self._wanted().items() if uuid in generations}
            self._settled = {uuid: was for uuid, was in self._settled.items() if uuid in wanted}

            def urgency(uuid: str) -> int:
                was = self._settled.get(uuid)
                return 1 if was is None else 0 if was[0] != wanted[uuid] else 2

            stale = [
                u for u, want in wanted.items() if self._settled.get(u) != (want, generations[u])
            ]
            for uuid in sorted(stale, key=urgency):
                if time.monotonic() > deadline:
                    break
                self._write(uuid, wanted[uuid])

    def _wanted(self) -> dict[str, frozenset[str]]:
        found = {
            n: of for n, of in self._ledger_view.aggregates_of_nodes().items() if names.is_uuid(n)
        }
        # A sharing provider need not be a host of Billet's: a member may give its name or UUID.
        shared_providers: dict[str, list[str]] = {}
        for uuid, provider in self._candidate_cache.sharing.items():
            found.setdefault(uuid, set())
            for spelling in (uuid, *covering_names(provider.name)):
                shared_providers.setdefault(spelling, []).append(uuid)
        for aggregate in self._ledger_view.aggregates() if shared_providers else ():
            for member in shared_providers.keys() & set(aggregate.hosts):
                for uuid in shared_providers[member]:
                    found[uuid].add(aggregate.name)
        return {
            uuid: frozenset(filter(None, map(placement_uuid, of))) for uuid, of in found.items()
        }

    def _write(self, uuid: str, wanted: frozenset[str]) -> None:
        for _ in range(3):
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
            self._settled[uuid] = wanted, generation
            return

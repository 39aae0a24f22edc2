"""Which nodes Placement has in Nova's aggregates.

Nova's request filters go by Placement, where an operator can add a single Ironic node to an
aggregate. Nova's own list names only service hosts, so it is not enough.
"""

import math
import time
from collections.abc import Mapping, Sequence

from scheduler.model.topology import TENANT_PREFIX, ZONE_KEY
from scheduler.nova.records import HostAggregate
from scheduler.rest.placement_client import Placement
from scheduler.rest.provider_cache import CachedProvider

# Placement lists about this many providers in the time that one more request would take.
_PROVIDERS_PER_REQUEST = 200


class Memberships:
    """Follows only the aggregates whose metadata a request filter reads."""

    def __init__(self, placement: Placement, resync_interval: float) -> None:
        self._placement = placement
        self._resync_interval = resync_interval
        self._resync_at = -math.inf
        self._members: dict[str, set[str]] = {}  # The keys are the aggregates' UUIDs.
        self._generations: dict[str, int] = {}
        self._services: dict[str, frozenset[str]] = {}

    def added_to(
        self,
        aggregates: Sequence[HostAggregate],
        providers: Mapping[str, CachedProvider],
        service_of: Mapping[str, str],
    ) -> list[HostAggregate]:
        """The aggregates with their members. Both mappings are by the nodes' UUIDs."""
        self._refresh([each.uuid for each in aggregates if _is_filtered_by(each)], providers)
        before, self._services = self._services, {each.uuid: each.services for each in aggregates}
        found = []
        for aggregate in aggregates:
            # nova-api announces that a host has left before it tells Placement.
            just_left = before.get(aggregate.uuid, frozenset()) - aggregate.services
            listed = self._members.get(aggregate.uuid, set()) & service_of.keys()
            nodes = frozenset(uuid for uuid in listed if service_of[uuid] not in just_left)
            by_node = frozenset(service_of[uuid] for uuid in nodes)
            found.append(aggregate._replace(nodes=nodes, services_by_node=by_node))
        return found

    def _refresh(self, wanted: list[str], providers: Mapping[str, CachedProvider]) -> None:
        self._members = {uuid: self._members[uuid] for uuid in wanted if uuid in self._members}
        if not wanted:
            return
        generations = {uuid: provider.generation for uuid, provider in providers.items()}
        changed = [uuid for uuid in generations if generations[uuid] != self._generations.get(uuid)]
        listed = sum(map(len, self._members.values()))
        listing_is_cheaper = len(changed) > len(wanted) + listed / _PROVIDERS_PER_REQUEST
        # A client of Placement's oldest API changes aggregates without raising the generation.
        if listing_is_cheaper or time.monotonic() >= self._resync_at:
            self._members, changed = {}, []
            self._resync_at = time.monotonic() + self._resync_interval
        for provider in changed:
            self._read_provider(provider)
        for uuid in wanted:
            if uuid not in self._members:
                self._members[uuid] = {p.uuid for p in self._placement.providers(member_of=uuid)}
        self._generations = generations

    def _read_provider(self, provider: str) -> None:
        its_own = self._placement.aggregates(provider)
        for uuid, members in self._members.items():
            if uuid in its_own:
                members.add(provider)
            else:
                members.discard(provider)


def _is_filtered_by(aggregate: HostAggregate) -> bool:
    return any(key.startswith((ZONE_KEY, TENANT_PREFIX, "trait:")) for key in aggregate.metadata)

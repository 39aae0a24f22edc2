"""The resource providers of Nova's compute nodes, and how often each is read again."""

import time
from collections.abc import Collection

from scheduler.rest.placement_client import Placement
from scheduler.rest.provider_cache import CachedProvider, ProviderCache
from scheduler.rest.provider_readers import WholeProviderReader


class NodeProviders:
    """Each node that has allocations is read once in ``resync_interval``, even if unchanged."""

    def __init__(self, placement: Placement, resync_interval: float) -> None:
        self._placement = placement
        self._resync_interval = resync_interval
        self._cache = ProviderCache(WholeProviderReader(placement))
        self._rereads_owed = 0.0
        self._refreshed_at = time.monotonic()
        # These are the nodes' own providers as of the last whole refresh, the longest unread first.
        self.roots: dict[str, CachedProvider] = {}

    @property
    def nested_classes(self) -> frozenset[str]:
        """The resource classes of the nodes' child providers."""
        providers = self._cache.providers
        children = providers.keys() - self.roots.keys()
        return frozenset(name for uuid in children for name in providers[uuid].inventories)

    def refresh(self, wanted: Collection[str] | None, stale: Collection[str] = ()) -> set[str]:
        """Refresh the ``wanted`` root providers, or all if None, and their children.

        Returns the roots that have been read since the last refresh that succeeded.
        """
        listed = self._placement.request("GET", "/resource_providers")["resource_providers"]
        if wanted is None:
            wanted = {entry["root_provider_uuid"] for entry in listed}
        ours = [entry for entry in listed if entry["root_provider_uuid"] in wanted]
        generations = {entry["uuid"]: entry["generation"] for entry in ours}
        self._cache.refresh(generations, reread=[*stale, *self._next_in_turn()])
        before = self.roots
        self.roots = {uuid: root for uuid, root in self._cache.providers.items() if uuid in wanted}
        self._refreshed_at = time.monotonic()
        # Every read makes a new object, even if it finds the provider as it was.
        return {uuid for uuid, root in self.roots.items() if root is not before.get(uuid)}

    def _next_in_turn(self) -> list[str]:
        # Only a deleted allocation can go unnoticed, so an empty provider need not be read again.
        in_use = [uuid for uuid, provider in self.roots.items() if provider.allocations]
        elapsed = time.monotonic() - self._refreshed_at
        self._rereads_owed += len(in_use) * min(1, elapsed / self._resync_interval)
        count, self._rereads_owed = divmod(self._rereads_owed, 1)
        return in_use[: int(count)]

"""The provider trees of Nova's compute nodes, and how often each is read again."""

import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from scheduler.model.journal import Document
from scheduler.nova.provider_trees import ProviderTree, RelatedProvider
from scheduler.rest.names import SHARING_TRAIT
from scheduler.rest.placement_client import Placement
from scheduler.rest.provider_cache import CachedProvider, ProviderCache
from scheduler.rest.provider_readers import WholeProviderReader


class _SharingLinks(NamedTuple):
    """The aggregates through which providers share."""

    lenders: Mapping[str, list[str]]  # By aggregate, its sharing providers.
    member_of: Mapping[str, tuple[str, ...]]  # By provider, which of those aggregates it is in.


class NodeProviders:
    """Each node that has allocations is read once in ``resync_interval``, even if unchanged."""

    def __init__(self, placement: Placement, resync_interval: float) -> None:
        self._placement = placement
        self._resync_interval = resync_interval
        self._cache = ProviderCache(WholeProviderReader(placement))
        self._rereads_owed = 0.0
        self._refreshed_at = time.monotonic()
        # By sharing provider, the generation at which its aggregates were read, and those.
        self._lent_to: dict[str, tuple[int, list[str]]] = {}
        self._stale = deque[str]()  # Other threads add to it.
        # By root, the trees as of the last whole refresh. The longest unread comes first.
        self.trees: dict[str, ProviderTree] = {}

    @property
    def roots(self) -> dict[str, CachedProvider]:
        return {uuid: tree.root for uuid, tree in self.trees.items()}

    @property
    def cached(self) -> Mapping[str, CachedProvider]:
        """Every provider as of the last refresh. The next one does not change this mapping."""
        return self._cache.providers

    def restore(self, cached: Mapping[str, CachedProvider]) -> None:
        """Begin with what an earlier process had in ``cached``."""
        self._cache.providers = dict(cached)

    def mark_stale(self, providers: Iterable[str]) -> None:
        """Have the next refresh read these providers, roots or not. Any thread may call this."""
        self._stale.extend(providers)

    def refresh(self, wanted: Collection[str] | None, stale: Collection[str] = ()) -> set[str]:
        """Refresh the trees of the ``wanted`` root providers, or of all if None.

        Returns the roots whose trees have been read since the last refresh that succeeded.
        """
        listed = self._placement.request("GET", "/resource_providers")["resource_providers"]
        if wanted is None:
            wanted = {entry["root_provider_uuid"] for entry in listed}
        links = self._read_links()
        lenders = {uuid for uuids in links.lenders.values() for uuid in uuids}
        generations = {
            entry["uuid"]: entry["generation"]
            for entry in listed
            if entry["root_provider_uuid"] in wanted or entry["uuid"] in lenders
        }
        changed = [
            uuid
            for uuid, tree in self.trees.items()
            if tree.related and tree.root.generation != generations.get(uuid)
        ]
        roots = [*stale, *self._next_in_turn(), *changed]
        while self._stale:
            self._cache.invalidate([self._stale.popleft()])
        self._cache.refresh(generations, reread=[*roots, *self._in_use_with(roots)])
        before, self.trees = self.trees, self._trees(wanted, listed, links)
        self._refreshed_at = time.monotonic()
        return {uuid for uuid, tree in self.trees.items() if _was_read(tree, before.get(uuid))}

    def _read_links(self) -> _SharingLinks:
        """This costs one request, and one more for each aggregate of a sharing provider."""
        known, self._lent_to = self._lent_to, {}
        lenders = defaultdict(list)
        for uuid, _, generation in self._placement.providers(required=SHARING_TRAIT):
            found = known.get(uuid)
            if found is None or found[0] != generation:
                found = generation, self._placement.aggregates(uuid)
            self._lent_to[uuid] = found
            for aggregate in found[1]:
                lenders[aggregate].append(uuid)
        member_of = defaultdict[str, tuple[str, ...]](tuple)
        for aggregate in sorted(lenders):
            for member in self._placement.providers(member_of=aggregate):
                member_of[member.uuid] += (aggregate,)
        return _SharingLinks(lenders, member_of)

    def _next_in_turn(self) -> list[str]:
        # Only a deleted allocation can go unnoticed, so an empty tree need not be read again.
        in_use = [
            uuid
            for uuid, tree in self.trees.items()
            if tree.root.allocations or any(each.provider.allocations for each in tree.related)
        ]
        elapsed = time.monotonic() - self._refreshed_at
        self._rereads_owed += len(in_use) * min(1, elapsed / self._resync_interval)
        count, self._rereads_owed = divmod(self._rereads_owed, 1)
        return in_use[: int(count)]

    def _in_use_with(self, roots: Iterable[str]) -> set[str]:
        """The providers that lose allocations along with these roots, with no new generation."""
        trees = (self.trees[uuid] for uuid in roots if uuid in self.trees)
        return {each.uuid for tree in trees for each in tree.related if each.provider.allocations}

    def _trees(
        self, wanted: Collection[str], listed: list[Document], links: _SharingLinks
    ) -> dict[str, ProviderTree]:
        cached = self._cache.providers
        names = {entry["uuid"]: entry.get("name") or entry["uuid"] for entry in listed}

        def related(uuid: str, parent: str | None) -> RelatedProvider:
            member_of = links.member_of.get(uuid, ())
            return RelatedProvider(uuid, names[uuid], parent, member_of, cached[uuid])

        below = defaultdict(list)
        for entry in listed:
            if (parent := entry.get("parent_provider_uuid")) and entry["uuid"] in cached:
                below[entry["root_provider_uuid"]].append(related(entry["uuid"], parent))
        trees = {}
        for uuid, root in cached.items():
            if uuid not in wanted:
                continue
            children = sorted(below.get(uuid, ()), key=lambda child: child.uuid)
            own = {uuid, *(child.uuid for child in children)}
            aggregates = {each for member in own for each in links.member_of.get(member, ())}
            lenders = {lender for each in aggregates for lender in links.lenders[each]} - own
            sharing = [related(lender, None) for lender in sorted(lenders) if lender in cached]
            member_of = links.member_of.get(uuid, ())
            trees[uuid] = ProviderTree(root, member_of, tuple(children), tuple(sharing))
        return trees


def _was_read(tree: ProviderTree, before: ProviderTree | None) -> bool:
    """Every read of a root makes a new object, even if it finds the provider as it was."""
    return before is None or tree.root is not before.root or tree.children != before.children

"""Writes the allocations that Nova expects of its scheduler, and takes back the unwanted ones."""

import logging
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from scheduler.common import request_ids
from scheduler.nova.fleet import DISABLED_TRAIT, Node, StaleHosts
from scheduler.nova.records import Server
from scheduler.nova.translate.request import RequestSpec
from scheduler.nova.translate.wire import ALLOCATION_VERSION
from scheduler.nova.unanswered_writes import UnansweredWrites
from scheduler.rest.allocation_writer import AllocationWriter
from scheduler.rest.placement_client import ConsumerState, Placement, Refused

LOG = logging.getLogger(__name__)

_REQUESTS_AT_ONCE = 64


class ServerAllocations:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._writer = AllocationWriter(placement, ALLOCATION_VERSION)
        self._pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "Asking for disabled hosts")
        self._unanswered = UnansweredWrites()

    def write(self, spec: RequestSpec, chosen: Mapping[str, Node], source: Node | None) -> set[str]:
        """Allocate each server's node, for all of them or none. Returns the disabled providers.

        ``source`` is the node on which a move starts.
        """
        # An operator may disable a host and migrate off it at once, before any poll shows that.
        # This is rare, so the write does not wait for the answer, and is undone if need be.
        listing = self._pool.submit(
            request_ids.carried_to(self._placement.providers), required=DISABLED_TRAIT
        )
        try:
            self._replace(spec, chosen, source)
            disabled = {provider.uuid for provider in listing.result()}
        except StaleHosts:
            raise
        except Exception:
            self._unanswered.add(chosen)
            raise
        if hosts := {node.name for node in chosen.values() if node.uuid in disabled}:
            self._unanswered.add(chosen)  # Undoing the write may fail too.
            for server, node in chosen.items():
                self._remove(server, self._placement.read_consumer(server), [node.uuid])
            raise StaleHosts(hosts, "nova-compute is disabled there")
        self._unanswered.forget(chosen)
        return disabled

    def in_doubt(self, server: str) -> bool:
        """Whether a request that failed may have left this server an allocation."""
        return bool(self._unanswered.nodes(server))

    def clean_up(self, uuid: str, held: ConsumerState, server: Server | None) -> ConsumerState:
        """Free what failed requests have left to a server that is not busy. Returns the rest."""
        if server and server.never_built:
            unwanted = list(held.allocations)
        else:
            # The server is entitled to the node that it runs on, even after a later evacuation.
            self._unanswered.discard_node(uuid, server.node if server else None)
            unwanted = [node.uuid for node in self._unanswered.nodes(uuid)]
        left = self._remove(uuid, held, unwanted)
        if left != held:
            LOG.info("Freed what a failed request had allocated to server %s", uuid)
        return left

    def _replace(self, spec: RequestSpec, chosen: Mapping[str, Node], source: Node | None) -> None:
        def change(server: str, held: ConsumerState) -> ConsumerState:
            kept = self._kept(server, held, spec, source).allocations
            allocations = {**kept, chosen[server].uuid: spec.resources}
            return ConsumerState(allocations, project_id=spec.project_id, user_id=spec.user_id)

        try:
            # A server with no source holds nothing, unless this call is a repeat.
            self._writer.update(chosen.keys(), change, expect_new=source is None)
        except Refused as refusal:
            named = {node.name for node in chosen.values() if node.uuid in refusal.detail}
            if not named and refusal.status != 409:
                raise
            hosts = named or {node.name for node in chosen.values()}
            raise StaleHosts(hosts, str(refusal)) from None

    def _kept(
        self, server: str, held: ConsumerState, spec: RequestSpec, source: Node | None
    ) -> ConsumerState:
        """What a server goes on holding beside its new node.

        Only an evacuated server still holds its source, and must until that host has cleaned up.
        In any other move, the conductor has handed the source's allocation to the migration.
        """
        tried = {node.uuid for node in self._unanswered.nodes(server)}
        if source and source.service in spec.listed("ignore_hosts"):
            tried.discard(source.uuid)  # Unlike a resize in place, this move cannot have tried it.
        kept = _without(held, tried)
        return kept if source and source.uuid in kept.allocations else ConsumerState({})

    def _remove(
        self, server: str, held: ConsumerState, providers: Collection[str]
    ) -> ConsumerState:
        left = _without(held, providers)
        if left != held:
            # The version of the API at which Nova writes has no consumer types.
            self._writer.write({server: left._replace(consumer_type=None)})
        return left


def _without(held: ConsumerState, providers: Collection[str]) -> ConsumerState:
    left = {key: amounts for key, amounts in held.allocations.items() if key not in providers}
    return held._replace(allocations=left)

"""Writes the allocations that Nova expects of its scheduler, and takes back the unwanted ones."""

import logging
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from scheduler.common import request_ids
from scheduler.nova.fleet import DISABLED_TRAIT, Node, ServerDestination, StaleHosts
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

    def write(
        self, spec: RequestSpec, destinations: Mapping[str, ServerDestination], source: Node | None
    ) -> set[str]:
        """Allocate each server's destination, for all of them or none.

        ``source`` is the node on which a move starts. Returns the disabled providers.
        """
        chosen = {server: destination.node for server, destination in destinations.items()}
        # An operator may disable a host and migrate off it at once, before any poll shows that.
        # This is rare, so the write does not wait for the answer, and is undone if need be.
        listing = self._pool.submit(
            request_ids.carried_to(self._placement.providers), required=DISABLED_TRAIT
        )
        try:
            self._replace(spec, destinations, source)
            disabled = {provider.uuid for provider in listing.result()}
        except StaleHosts:
            raise
        except Exception:
            self._unanswered.add(chosen)
            raise
        if hosts := {node.name for node in chosen.values() if node.uuid in disabled}:
            self._unanswered.add(chosen)  # Undoing the write may fail too.
            for server, node in chosen.items():
                held = self._placement.read_consumer(server)
                stays_on = _holding(source, held) if source and source.uuid != node.uuid else None
                self._remove(server, held, _providers_of([node], beside=stays_on))
            raise StaleHosts(hosts, "nova-compute is disabled there")
        self._unanswered.forget(chosen)
        return disabled

    def in_doubt(self, server: str) -> bool:
        """Whether a request that failed may have left this server an allocation."""
        return bool(self._unanswered.nodes(server))

    def clean_up(
        self, uuid: str, held: ConsumerState, server: Server | None, home: Node | None
    ) -> ConsumerState:
        """Free what failed requests have left to a server that is not busy. Returns the rest.

        ``home`` is the node that the server is on.
        """
        if server and server.never_built:
            unwanted = set(held.allocations)
        else:
            # The server is entitled to the node that it runs on, even after a later evacuation.
            self._unanswered.discard_node(uuid, server.node if server else None)
            unwanted = _providers_of(self._unanswered.nodes(uuid), beside=home)
        left = self._remove(uuid, held, unwanted)
        if left != held:
            LOG.info("Freed what a failed request had allocated to server %s", uuid)
        return left

    def _replace(
        self, spec: RequestSpec, destinations: Mapping[str, ServerDestination], source: Node | None
    ) -> None:
        def change(server: str, held: ConsumerState) -> ConsumerState:
            kept = self._kept(server, held, spec, source).allocations
            # What is kept on a provider that both nodes share is not asked for a second time.
            allocations = {**kept, **destinations[server].allocations}
            return ConsumerState(allocations, project_id=spec.project_id, user_id=spec.user_id)

        try:
            # A server with no source holds nothing, unless this call is a repeat.
            self._writer.update(destinations.keys(), change, expect_new=source is None)
        except Refused as refusal:
            named = {
                node.name
                for node, allocations, _ in destinations.values()
                if any(provider in refusal.detail for provider in allocations)
            }
            if not named and refusal.status != 409:
                raise
            hosts = named or {each.node.name for each in destinations.values()}
            raise StaleHosts(hosts, str(refusal)) from None

    def _kept(
        self, server: str, held: ConsumerState, spec: RequestSpec, source: Node | None
    ) -> ConsumerState:
        """What a server goes on holding beside its new node.

        Only an evacuated server still holds its source, and must until that host has cleaned up.
        In any other move, the conductor has handed the source's allocation to the migration.
        """
        if source is None:
            return ConsumerState({})
        tried = self._unanswered.nodes(server)
        # Unlike a resize in place, a move that avoids its source cannot have tried it.
        avoids_source = source.service in spec.listed("ignore_hosts")
        tried_source = not avoids_source and any(node.uuid == source.uuid for node in tried)
        kept = _without(held, _providers_of(tried, beside=None if tried_source else source))
        return kept if _holding(source, kept) else ConsumerState({})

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


def _holding(node: Node | None, held: ConsumerState) -> Node | None:
    """The node, if the consumer has allocations on it."""
    return node if node and not node.own_providers.isdisjoint(held.allocations) else None


def _providers_of(nodes: Iterable[Node], beside: Node | None) -> set[str]:
    """The providers that these nodes draw on, except those that ``beside`` draws on too."""
    providers = {provider for node in nodes for provider in node.all_providers}
    return providers - beside.all_providers if beside else providers

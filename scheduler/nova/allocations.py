"""Writes the allocations that Nova expects of its scheduler, and takes back the unwanted ones."""

import logging
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from scheduler.model.errors import Unavailable
from scheduler.nova.apis import Server
from scheduler.nova.fleet import DISABLED_TRAIT, Node
from scheduler.nova.translate.request import Spec
from scheduler.nova.translate.wire import ALLOCATION_VERSION
from scheduler.rest.placement_client import Holding, Placement, Refused

LOG = logging.getLogger(__name__)

_RACES = 10
_REQUESTS_AT_ONCE = 64
_DOUBT_SECONDS = 3600  # within which a write that timed out has landed, if it ever will


class Outdated(Exception):
    """Placement knows better than the last reading: these hosts cannot take the servers."""

    def __init__(self, hosts: set[str], reason: str) -> None:
        super().__init__(reason)
        self.hosts = hosts


class Allocations:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._beside = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "Asking for disabled hosts")
        self._lock = threading.Lock()
        # By server: the nodes that it may hold although Nova was never told, and until when.
        self._doubts: dict[str, tuple[list[Node], float]] = {}

    def write(self, spec: Spec, chosen: Mapping[str, Node], source: Node | None) -> set[str]:
        """Allocate each server's node, for all of them or none. Returns the disabled providers.

        ``source`` is where a move starts.
        """
        # An operator disables a host and migrates off it at once: that cannot wait for a poll.
        # It is rare, so the write does not wait for the answer, and is undone if need be.
        asking = self._beside.submit(self._placement.providers, required=DISABLED_TRAIT)
        try:
            self._replace(spec, chosen, source)
            disabled = {provider.uuid for provider in asking.result()}
        except Outdated:
            raise
        except Exception:
            self._doubt(chosen)
            raise
        if hosts := {node.name for node in chosen.values() if node.uuid in disabled}:
            self._doubt(chosen)
            for server in chosen:
                self._give_up(server, self._placement.holding(server), [chosen[server].uuid])
            raise Outdated(hosts, "nova-compute is disabled there")
        self._forget(chosen)
        return disabled

    def in_doubt(self, server: str) -> list[Node]:
        nodes, until = self._doubts.get(server, ([], 0))
        return nodes if until > time.monotonic() else []

    def clean_up(self, uuid: str, held: Holding, server: Server | None) -> Holding:
        """Free what failed requests have left to a server that is at rest. Returns the rest."""
        if server and server.never_built:
            unwanted = list(held.allocations)
        else:
            home = server.node if server else None
            self._trust(uuid, home)
            unwanted = [node.uuid for node in self.in_doubt(uuid)]
        left = self._give_up(uuid, held, unwanted)
        if left != held:
            LOG.info("Freed what a failed request had allocated to server %s", uuid)
        return left

    def _replace(self, spec: Spec, chosen: Mapping[str, Node], source: Node | None) -> None:
        placement, nodes = self._placement, {node.uuid: node.name for node in chosen.values()}
        # A new server holds nothing, unless this call is a repeat. Placement then says so.
        held = {server: placement.holding(server) if source else Holding({}) for server in chosen}
        for _ in range(_RACES):
            holdings = {s: self._after(s, held[s], chosen[s], spec, source) for s in held}
            try:
                placement.allocate(holdings, ALLOCATION_VERSION)
                return
            except Refused as refusal:
                if not refusal.lost_race:
                    named = {name for uuid, name in nodes.items() if uuid in refusal.detail}
                    if not named and refusal.status != 409:
                        raise
                    raise Outdated(named or set(nodes.values()), str(refusal)) from None
                if "consumer generation" in refusal.detail:
                    held = {server: _read_again(placement, server, held[server]) for server in held}
        raise Unavailable("Placement's providers changed under each try to allocate on them")

    def _after(
        self, server: str, held: Holding, node: Node, spec: Spec, source: Node | None
    ) -> Holding:
        # Only an evacuated server still holds its source, and must until that host has cleaned up.
        # In any other move, the conductor has handed the source to the migration.
        tried = {doubted.uuid for doubted in self.in_doubt(server)}
        if source and source.service in spec.listed("ignore_hosts"):
            tried.discard(source.uuid)  # Unlike a resize in place, this move cannot have tried it.
        kept = _less(held, tried).allocations
        allocations = kept if source and source.uuid in kept else {}
        allocations = {**allocations, node.uuid: spec.resources}
        return Holding(allocations, held.generation, spec.project_id, spec.user_id)

    def _give_up(self, server: str, held: Holding, providers: Collection[str]) -> Holding:
        left = _less(held, providers)
        if left != held:
            self._placement.allocate(
                {server: left._replace(consumer_type=None)}, ALLOCATION_VERSION
            )
        return left

    def _doubt(self, chosen: Mapping[str, Node]) -> None:
        now = time.monotonic()
        with self._lock:
            self._doubts = {key: doubt for key, doubt in self._doubts.items() if doubt[1] > now}
            for server, node in chosen.items():
                self._doubts[server] = [*self.in_doubt(server), node], now + _DOUBT_SECONDS

    def _trust(self, server: str, home: str | None) -> None:
        """A server's own node stays its due, even once the server has been evacuated from it."""
        with self._lock:
            if server in self._doubts:
                nodes, until = self._doubts[server]
                self._doubts[server] = [node for node in nodes if node.name != home], until

    def _forget(self, servers: Iterable[str]) -> None:
        with self._lock:
            for server in servers:
                self._doubts.pop(server, None)


def _less(held: Holding, providers: Collection[str]) -> Holding:
    left = {key: amounts for key, amounts in held.allocations.items() if key not in providers}
    return held._replace(allocations=left)


def _read_again(placement: Placement, server: str, tried: Holding) -> Holding:
    held = placement.holding(server)
    if held.generation is None and tried.generation is None:
        # A write that named a deleted provider left a consumer that no read shows.
        return held._replace(generation=0)
    return held

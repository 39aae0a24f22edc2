"""Writes the allocations that Nova expects its scheduler to have written."""

from collections.abc import Mapping

from scheduler.model.errors import Unavailable
from scheduler.nova.fleet import DISABLED_TRAIT, Node
from scheduler.nova.request import Spec
from scheduler.nova.wire import ALLOCATION_VERSION
from scheduler.placement.client import Holding, Placement, Refused

_RACES = 10


class Outdated(Exception):
    """Placement knows better than the last reading: these hosts cannot take the servers."""

    def __init__(self, hosts: set[str], reason: str) -> None:
        super().__init__(reason)
        self.hosts = hosts


def write(
    placement: Placement, spec: Spec, chosen: Mapping[str, Node], source: Node | None
) -> None:
    """Allocate each server's node, for all of them or none. ``source`` is where a move starts."""
    nodes = {node.uuid: node.name for node in chosen.values()}
    _check_enabled(placement, nodes)
    # A new server holds nothing, unless this call is a repeat. Placement then says so.
    held = {server: placement.holding(server) if source else Holding({}) for server in chosen}
    for _ in range(_RACES):
        holdings = {server: _after(held[server], chosen[server], spec, source) for server in held}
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


def _after(held: Holding, node: Node, spec: Spec, source: Node | None) -> Holding:
    # Only an evacuated server still holds its source, and must until that host has cleaned up.
    # In any other move, the conductor has handed the source to the migration.
    kept = held.allocations if source and source.uuid in held.allocations else {}
    allocations = {**kept, node.uuid: spec.resources}
    return Holding(allocations, held.generation, spec.project_id, spec.user_id)


def _read_again(placement: Placement, server: str, tried: Holding) -> Holding:
    held = placement.holding(server)
    if held.generation is None and tried.generation is None:
        # A write that named a deleted provider left a consumer that no read shows.
        return held._replace(generation=0)
    return held


def _check_enabled(placement: Placement, nodes: Mapping[str, str]) -> None:
    """An operator disables a host and migrates off it at once: that cannot wait for a poll."""
    disabled = {provider.uuid for provider in placement.providers(required=DISABLED_TRAIT)}
    if hosts := {name for uuid, name in nodes.items() if uuid in disabled}:
        raise Outdated(hosts, "nova-compute is disabled there")

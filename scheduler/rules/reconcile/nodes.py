"""Keeps the ledger in step with the names and aggregates that agents report for their nodes."""

import dataclasses
from collections.abc import Iterator

from scheduler.model import limits
from scheduler.model.host import HostState
from scheduler.model.journal import Change
from scheduler.model.topology import Aggregate
from scheduler.rules.rows import write
from scheduler.rules.slots import write_slot
from scheduler.state.state import State


def pinned(state: State, aggregate: Aggregate) -> Aggregate:
    """The aggregate with each node in it pinned to its UUID, and under its present name."""
    fleet = state.fleet
    members: dict[str, str | None] = {}
    for member in aggregate.hosts:
        pin = aggregate.pins.get(member)
        node = fleet.hosts.get(pin) if pin else None
        if node and node.name not in state.agent_reports.retired:
            members[node.label] = node.name if node.node_name else None
        else:
            # A new node that has a retired node's name takes its place.
            members[member] = fleet.node_uuids.get(member, pin)
    pins = {member: pin for member, pin in members.items() if pin}
    return dataclasses.replace(aggregate, hosts=tuple(members), pins=pins)


def follow_nodes(state: State, names: list[str]) -> list[Change]:
    """The changes implied by the latest reports of these nodes."""
    fleet = state.fleet
    nodes = [fleet.hosts[name] for name in sorted(names)]
    naming = {a for n in nodes for a in (*fleet.index.naming(n.name), *fleet.index.naming(n.label))}
    edited = {name: pinned(state, fleet.aggregates[name]) for name in naming}
    _apply_reported_aggregates(state, nodes, edited)
    changes = {
        (change.table, change.key): change
        for node in nodes
        for change in _move_to_uuid(state, node)
    }
    for name, aggregate in sorted(edited.items()):
        old, document = fleet.aggregates.get(name), aggregate.to_document()
        if old is None or old.to_document() != document:
            changes["aggregates", name] = Change("aggregates", name, document)
    return list(changes.values())


def _move_to_uuid(state: State, node: HostState) -> Iterator[Change]:
    """Move what the ledger has under a node's name to its UUID, now that the UUID is known."""
    fleet, name = state.fleet, node.node_name
    if name is None or name in fleet.hosts:
        return
    if name in fleet.disabled:
        yield Change("hosts", node.name, {"enabled": False, "reason": fleet.disabled[name]})
        yield Change("hosts", name, None)
        yield Change("forgotten", name, None)
    for slot in fleet.slots.on(name):
        if slot.item.kind == node.kind:
            yield write_slot(slot._replace(host=node.name))
            yield Change("forgotten", name, None)
    for consumer in state.claim_cache.usage.consumers(name):
        claim = state.claims[consumer]
        if claim.item.kind == node.kind:
            moving_to = fleet.resolve(claim.moving_to) if claim.moving_to else None
            yield write(claim._replace(host=fleet.resolve(claim.host), moving_to=moving_to))
            # A scheduler that does not know the UUID yet must not take the name for a free node.
            yield Change("forgotten", name, None)


def _apply_reported_aggregates(
    state: State, nodes: list[HostState], edited: dict[str, Aggregate]
) -> None:
    """Put nodes in the aggregates that their agents name, and out of others of those levels.

    The results go into ``edited``. A name is skipped if its aggregate has another level, or if
    creating it would pass ``limits.AGGREGATES``.
    """
    known = state.fleet.aggregates
    room = limits.AGGREGATES - len(known)
    joining: dict[str, list[str]] = {}
    leaving: dict[str, set[str]] = {}
    for node in nodes:
        for level, name in node.filed_under:
            if name in known:
                edited.setdefault(name, known[name])
            elif name not in edited and room > 0:
                room -= 1
                edited[name] = Aggregate(name, level=level)
            if name not in edited or edited[name].level != level:
                continue
            if all(aggregate.name != name for aggregate in node.aggregates):
                joining.setdefault(name, []).append(node.label)
            for other in node.aggregates:
                if other.level == level and other.name != name:
                    leaving.setdefault(other.name, set()).update((node.name, node.label))
    for name in {*joining, *leaving}:
        staying = [host for host in edited[name].hosts if host not in leaving.get(name, ())]
        hosts = (*staying, *joining.get(name, ()))
        edited[name] = pinned(state, dataclasses.replace(edited[name], hosts=hosts))

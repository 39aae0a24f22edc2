"""Keeps the ledger's names for nodes in step with what their agents call them."""

import dataclasses
from collections.abc import Iterator

from scheduler.model import limits
from scheduler.model.host import HostState
from scheduler.model.journal import Change
from scheduler.model.topology import Aggregate
from scheduler.rules.rows import write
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
        else:  # new hardware under a retired node's name takes its place
            members[member] = fleet.node_uuids.get(member, pin)
    pins = {member: pin for member, pin in members.items() if pin}
    return dataclasses.replace(aggregate, hosts=tuple(members), pins=pins)


def follow_nodes(state: State, names: list[str]) -> list[Change]:
    fleet = state.fleet
    nodes = [fleet.hosts[name] for name in sorted(names)]
    naming = {a for n in nodes for a in (*fleet.index.naming(n.name), *fleet.index.naming(n.label))}
    edited = {name: pinned(state, fleet.aggregates[name]) for name in naming}
    _file(state, nodes, edited)
    changes = {
        (change.table, change.key): change for node in nodes for change in _respell(state, node)
    }
    for name, aggregate in sorted(edited.items()):
        old, document = fleet.aggregates.get(name), aggregate.to_document()
        if old is None or old.to_document() != document:
            changes["aggregates", name] = Change("aggregates", name, document)
    return list(changes.values())


def _respell(state: State, node: HostState) -> Iterator[Change]:
    """What was recorded while a node had only a name passes to its UUID."""
    fleet, name = state.fleet, node.node_name
    if name is None or name in fleet.hosts:
        return
    if name in fleet.disabled:
        yield Change("hosts", node.name, {"enabled": False, "reason": fleet.disabled[name]})
        yield Change("hosts", name, None)
        yield Change("forgotten", name, None)
    for consumer in state.claim_cache.usage.consumers(name):
        claim = state.claims[consumer]
        if claim.item.kind == node.kind:
            host, moving_to = (fleet.resolve(h) if h else h for h in (claim.host, claim.moving_to))
            yield write(claim._replace(host=host or claim.host, moving_to=moving_to))
            # A scheduler that has not yet heard the UUID must not take the name for a free node.
            yield Change("forgotten", name, None)


def _file(state: State, nodes: list[HostState], edited: dict[str, Aggregate]) -> None:
    """Put nodes in the aggregates that their agents name, and out of others of those levels."""
    known = state.fleet.aggregates
    room = limits.AGGREGATES - len(known)
    joining: dict[str, list[str]] = {}
    leaving: dict[str, set[str]] = {}
    for node in nodes:
        for level, name in node.filed_under:
            if name not in edited and (name in known or room > 0):
                room -= name not in known
                edited[name] = known.get(name) or Aggregate(name, level=level)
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

"""Finds claims that later edits, adoptions or reports have put in the wrong."""

import copy
import dataclasses
from collections import ChainMap, Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.engine import greedy
from scheduler.engine.domains import Cell, domains_of
from scheduler.engine.draft import Draft
from scheduler.engine.filters.metadata import MetadataFilter
from scheduler.engine.filters.zone import AvailabilityZoneFilter
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.scene import Scene
from scheduler.engine.shortlist import every
from scheduler.engine.table import CONSUMERS
from scheduler.engine.ties import Ties
from scheduler.model.claim import Claim
from scheduler.model.journal import Document
from scheduler.model.request import Item
from scheduler.model.text import printable
from scheduler.model.topology import Group
from scheduler.rules.aggregate_checks import exclusive_places
from scheduler.rules.call import Call, Outcome
from scheduler.rules.moves import hosts_to_avoid, moving_scene
from scheduler.rules.state import State

MOST_MOVES = 1000  # each costs a decision
MOST_OF_A_TYPE = 10_000


class Finding(NamedTuple):
    type: str
    consumer: str | None
    host: str
    message: str
    # For a member that strayed: its group, and the domains that a move must bring it back to.
    toward: tuple[Group, Cell] | None = None


def audit(state: State, call: Call) -> Outcome:
    state.require_ready(call.now)
    scene = call.scene(state.fleet)
    sources = (
        _broken_groups(state),
        _misplaced(state, scene),
        _on_gone_hosts(state),
        _over_full(state, scene),
        _unclaimed(state),
        _doubly_filed(state),
    )
    findings = [f for source in sources for f in sorted(source, key=str)[:MOST_OF_A_TYPE]]
    moves = _mending_moves(state, call, findings)
    answer = [
        {
            "type": finding.type,
            "consumer": finding.consumer,
            "host": finding.host,
            "message": printable(finding.message),
            "move": moves.get(finding.consumer or ""),
        }
        for finding in findings
    ]
    return Outcome(answer)


def _broken_groups(state: State) -> Iterator[Finding]:
    for name, members in state.fleet.members.items():
        group = state.fleet.groups[name]
        if group.soft:
            continue
        domains = domains_of(state.fleet, group)
        # A move under way is taken to mend what it will mend.
        hosts = {c: state.claims[c].moving_to or state.claims[c].host for c in sorted(members)}
        cells = {consumer: domains.of(host) for consumer, host in hosts.items()}
        home = () if group.apart else _home(cells)
        for consumer, fault in (
            _crowded(group, cells) if group.apart else _strayed(group, cells, home)
        ):
            message = f"{consumer} breaks {group.policy} group {name}: {fault}"
            yield Finding(
                "group", consumer, hosts[consumer], message, (group, home) if home else None
            )


def _crowded(group: Group, cells: dict[str, Cell]) -> Iterator[tuple[str, str]]:
    counts = Counter[str]()
    for consumer, cell in cells.items():
        full = [domain for domain in cell if counts[domain] >= group.max_per_domain]
        if full:
            yield consumer, f"{full[0]} has over {group.max_per_domain} of its members"
        elif group.level and not cell:
            yield consumer, f"its host is in no {group.level}"
        else:
            counts.update(cell)


def _home(cells: dict[str, Cell]) -> Cell:
    """The domains that hold most of an affinity group."""
    counts = Counter(cell for cell in cells.values() if cell)

    def gathered(anchor: Cell) -> int:
        if len(anchor) == 1:
            return counts[anchor]
        return sum(count for cell, count in counts.items() if set(cell) <= set(anchor))

    return max(counts, key=gathered, default=())


def _strayed(group: Group, cells: dict[str, Cell], home: Cell) -> Iterator[tuple[str, str]]:
    for consumer, cell in cells.items():
        if not cell:
            yield consumer, f"its host is in no {group.domain_noun}"
        elif not set(cell) <= set(home):
            yield consumer, f"it is in {'+'.join(cell)}, and the group is in {'+'.join(home)}"


def _misplaced(state: State, scene: Scene) -> Iterator[Finding]:
    by_item: dict[int, list[Claim]] = {}  # alike claims share one item
    for claim in state.claims.values():
        if not claim.moving_to:
            by_item.setdefault(id(claim.item), []).append(claim)
    for claims in by_item.values():
        item = claims[0].item
        hosts = scene.hosts(item.kind)
        for judge in scene.policy.filters[item.kind]:
            zone = isinstance(judge, AvailabilityZoneFilter)
            mask = judge.mask(hosts, item) if zone or isinstance(judge, MetadataFilter) else None
            for claim in claims if mask is not None else ():
                row = hosts.table.rows.get(claim.host)
                if mask is not None and row is not None and not mask[row]:
                    host = hosts.one(row)
                    message = (
                        f"{claim.consumer} is on {host.first.label}, which {judge.why(host, item)}"
                    )
                    yield Finding(
                        "zone" if zone else "isolation", claim.consumer, claim.host, message
                    )


def _on_gone_hosts(state: State) -> Iterator[Finding]:
    for claim in state.claims.values():
        if not claim.moving_to and state.feeds.source(claim.host) is None:
            message = f"{claim.consumer} is on {claim.host}, which no agent lists"
            yield Finding("host_gone", claim.consumer, claim.host, message)


def _over_full(state: State, scene: Scene) -> Iterator[Finding]:
    """On each over-full host, the fewest claims that would have to leave."""
    for kind, rules in KIND_RULES.items():
        hosts = scene.hosts(kind)
        everything = Item(kind, dict.fromkeys(state.fleet.compute_classes, 1))
        rooms = [(limit.resource, limit.room) for limit in rules.limits(hosts, everything)]
        # A node that is in use has no room either, but only a second claim is one too many.
        for resource, room in [(CONSUMERS, 1 - hosts.consumers)] if rules.exclusive else rooms:
            for row in np.flatnonzero((room < 0) & (hosts.consumers > 0)).tolist():
                host, excess = hosts.table.states[row], -room.item(row)
                what = (
                    "has more than one claim"
                    if rules.exclusive
                    else f"is short of {excess:g} {resource}"
                )
                for consumer in _largest(state, host.name, resource, excess):
                    message = f"{consumer} is on {host.label}, which {what}"
                    yield Finding("over_full", consumer, host.name, message)


def _largest(state: State, host: str, resource: str, excess: float) -> Iterator[str]:
    claims = [state.claims[consumer] for consumer in sorted(state.book.accounts.consumers(host))]
    sizes = {c.consumer: c.item.resources.get(resource, int(resource == CONSUMERS)) for c in claims}
    # Those that are leaving count first, and those that the host lists are the last to be moved.
    for claim in sorted(claims, key=lambda c: (not c.moving_to, c.seen, -sizes[c.consumer])):
        if excess > 0 and sizes[claim.consumer]:
            excess -= sizes[claim.consumer]
            if not claim.moving_to:
                yield claim.consumer


def _unclaimed(state: State) -> Iterator[Finding]:
    for consumer, hosts in state.book.sightings.hosts_listing.items():
        if consumer not in state.claims:
            message = f"{state.fleet.hosts[hosts[-1]].label} lists {consumer}, which has no claim"
            yield Finding("unclaimed", consumer, hosts[-1], message)


def _doubly_filed(state: State) -> Iterator[Finding]:
    """Two spellings of a node can be put in two racks before any report shows them to be one."""
    for table in state.fleet.tables.values():
        for code, aggregates in table.membership.values().items():
            places = {
                place for aggregate in aggregates for place in exclusive_places(aggregate).items()
            }
            for what, count in Counter(what for what, _ in places).items():
                for row in (
                    np.flatnonzero(table.membership.codes == code).tolist() if count > 1 else ()
                ):
                    host = table.states[row]
                    yield Finding(
                        "topology", None, host.name, f"{host.label} has more than one {what}"
                    )


def _mending_moves(state: State, call: Call, findings: list[Finding]) -> dict[str, Document]:
    """Moves that can be made in this order, each while those before it are still under way."""
    by_consumer: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.consumer and finding.consumer in state.claims:
            by_consumer.setdefault(finding.consumer, []).append(finding)
    planned: dict[str, tuple[str, ...]] = {}
    fleet = copy.copy(state.fleet)
    fleet.places = ChainMap(planned, state.fleet.places)
    draft, moves = Draft(call.scene(fleet)), {}
    for consumer, faults in list(by_consumer.items())[:MOST_MOVES]:
        claim = state.claims[consumer]
        item = claim.moving_item or claim.item
        hints = {**item.hints, "ignore_hosts": (*hosts_to_avoid(claim), *fleet.places[consumer])}
        item = item._replace(consumers=(consumer,), hints=hints)
        scene = dataclasses.replace(moving_scene(state, call, claim), fleet=fleet)
        homes = (finding.toward for finding in faults if finding.toward)
        masks = (domains_of(fleet, group).inside(item.kind, frozenset(c)) for group, c in homes)
        size = len(fleet.tables[item.kind])
        scene.within = {item.kind: every(size, (mask for mask in masks if mask is not None))}
        draft = draft.carried_into(scene)
        for pick in greedy.fill(draft, [item], Ties(scene, ())).values():
            draft.take(consumer, item, fleet.tables[item.kind].rows[pick.host])
            planned[consumer] = (*fleet.places[consumer], pick.host)
            source = claim.moving_to or claim.host
            moves[consumer] = {"consumer": consumer, "host": pick.host, "from_host": source}
    return moves

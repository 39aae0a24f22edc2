"""Claims that their hosts should not have, and hosts that are not as they should be."""

import functools
from collections import Counter
from collections.abc import Iterator

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.context import Context
from scheduler.engine.filters import Filter
from scheduler.engine.filters.metadata import MetadataFilter, merged_metadata
from scheduler.engine.filters.zone import AvailabilityZoneFilter
from scheduler.engine.fleet.namespaces import is_built_in
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning.draft import Draft
from scheduler.engine.queries.reserved_room import without_reservations
from scheduler.model.claim import Claim
from scheduler.model.request import Item
from scheduler.rules.audit.finding import Finding
from scheduler.rules.topology.aggregate_checks import exclusive_places
from scheduler.state.state import State


def misplaced(state: State, context: Context) -> Iterator[Finding]:
    """Claims on hosts that their zone or an isolation rule would now refuse."""
    by_item: dict[int, list[Claim]] = {}  # Equal items are mostly one object.
    for claim in state.claims.values():
        if not claim.moving_to:
            by_item.setdefault(id(claim.item), []).append(claim)
    judges: dict[tuple[str, str | None], _Judge] = {}
    for claims in by_item.values():
        item = claims[0].item
        if (item.kind, item.profile) not in judges:
            judges[item.kind, item.profile] = _Judge(context, item)
        yield from judges[item.kind, item.profile].findings(item, claims)


class _Judge:
    """Asks one profile's zone and isolation filters about the hosts that claims are on."""

    def __init__(self, context: Context, item: Item) -> None:
        self._hosts = context.hosts(item.kind)
        plugins = context.profile.of(item).filters[item.kind]
        self._plugins = [
            p for p in plugins if isinstance(p, AvailabilityZoneFilter | MetadataFilter)
        ]
        self._metadata = functools.cache(lambda aggregates: dict(merged_metadata(aggregates)))

    def findings(self, item: Item, claims: list[Claim]) -> Iterator[Finding]:
        rows = self._hosts.table.rows
        placed = [(claim, rows[claim.host]) for claim in claims if claim.host in rows]
        for plugin in self._plugins:
            what = "zone" if isinstance(plugin, AvailabilityZoneFilter) else "isolation"
            for claim, row in self._refused(plugin, item, placed):
                host = self._hosts.one(row)
                why = plugin.why(host, item)
                message = f"{claim.consumer} is on {host.first.label}, which {why}"
                yield Finding(what, claim.consumer, claim.host, message)

    def _refused(
        self, plugin: Filter, item: Item, placed: list[tuple[Claim, int]]
    ) -> list[tuple[Claim, int]]:
        # A mask costs a pass over the fleet, and each of thousands of projects would need its own.
        if is_built_in(plugin) and type(plugin).mask is MetadataFilter.mask:
            assert isinstance(plugin, MetadataFilter)
            question, states = plugin.question(self._hosts, item), self._hosts.table.states
            return [
                (claim, row)
                for claim, row in (placed if question is not None else ())
                if plugin.refusal(self._metadata(states[row].aggregates), question)
            ]
        mask = plugin.mask(self._hosts, item)
        return [] if mask is None else [(claim, row) for claim, row in placed if not mask[row]]


def on_gone_hosts(state: State) -> Iterator[Finding]:
    """Claims on hosts that no agent lists."""
    for claim in state.claims.values():
        if not claim.moving_to and state.agent_reports.source(claim.host) is None:
            message = f"{claim.consumer} is on {claim.host}, which no agent lists"
            yield Finding("host_gone", claim.consumer, claim.host, message)


def living_elsewhere(state: State, now: float) -> Iterator[Finding]:
    """Consumers that another host lists, while their claim's host keeps leaving them out."""
    claim_cache, fleet = state.claim_cache, state.fleet
    for consumer in claim_cache.reported_consumers.hosts_listing:
        claim = state.claims.get(consumer)
        source = state.agent_reports.source(claim.host) if claim else None
        if claim is None or source is None or claim.moving_to:
            continue
        # The first list after a move may have been sampled before it, so wait for a second.
        if claim_cache.reported_consumers.absent_for(consumer) < source.interval / 2:
            continue
        # A held claim may have left a half-built copy on a host that it moved from.
        others = [
            h for h in claim_cache.seen_on(claim) if h not in claim.left and fleet.is_up(h, now)
        ]
        if others:
            home, there = fleet.hosts[claim.host].label, fleet.hosts[others[-1]].label
            message = f"{consumer} is claimed on {home}, but is listed on {there} instead"
            yield Finding("elsewhere", consumer, claim.host, message, listed_on=others[-1])


def over_full(state: State, context: Context) -> Iterator[Finding]:
    """On each over-full host, the fewest claims that would have to leave."""
    draft = without_reservations(Draft(context))
    for kind in KIND_RULES:
        hosts = draft.hosts(kind)
        for resource, room in rooms(hosts):
            for row in np.flatnonzero((room < 0) & (hosts.consumers > 0)).tolist():
                host, excess = hosts.table.states[row], -room.item(row)
                what = f"is short of {excess:g} {resource}" if resource else "has several claims"
                for consumer in _largest(state, host.name, resource, excess):
                    message = f"{consumer} is on {host.label}, which {what}"
                    yield Finding("over_full", consumer, host.name, message)


def rooms(hosts: Hosts) -> list[tuple[str, Floats]]:
    """What each host has left of each resource. Below zero, it is over-full."""
    kind = KIND_RULES[hosts.table.kind]
    if kind.exclusive:  # A node in use has no room, but only a second claim is one too many.
        return [(CONSUMERS, 1 - hosts.consumers)]
    everything = Item(hosts.table.kind, dict.fromkeys(hosts.context.fleet.compute_classes, 1))
    return [(limit.resource, limit.room) for limit in kind.limits(hosts, everything)]


def _largest(state: State, host: str, resource: str, excess: float) -> Iterator[str]:
    """The consumers, largest first, that must leave a host to free the excess."""
    claims = [
        state.claims[consumer] for consumer in sorted(state.claim_cache.usage.consumers(host))
    ]
    sizes = {c.consumer: c.item.resources.get(resource, int(resource == CONSUMERS)) for c in claims}
    # Those that are leaving count first, and those that the host lists are the last to be moved.
    for claim in sorted(claims, key=lambda c: (not c.moving_to, c.seen, -sizes[c.consumer])):
        if excess > 0 and sizes[claim.consumer]:
            excess -= sizes[claim.consumer]
            if not claim.moving_to:
                yield claim.consumer


def unclaimed(state: State) -> Iterator[Finding]:
    """Consumers that a host lists, but that have no claim."""
    for consumer, hosts in state.claim_cache.reported_consumers.hosts_listing.items():
        if consumer not in state.claims:
            message = f"{state.fleet.hosts[hosts[-1]].label} lists {consumer}, which has no claim"
            yield Finding("unclaimed", consumer, hosts[-1], message)


def in_conflicting_aggregates(state: State) -> Iterator[Finding]:
    """A node's name and UUID can be put in two racks before a report shows them to be one."""
    for table in state.fleet.tables.values():
        for code, aggregates in table.membership.values().items():
            places = {place for each in aggregates for place in exclusive_places(each).items()}
            counts = Counter(what for what, _ in places)
            repeated = [what for what, count in counts.items() if count > 1]
            for what in repeated:
                for row in np.flatnonzero(table.membership.codes == code).tolist():
                    host = table.states[row]
                    message = f"{host.label} has more than one {what}"
                    yield Finding("topology", None, host.name, message)

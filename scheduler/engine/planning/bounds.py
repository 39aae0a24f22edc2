"""Upper bounds on the room that shared capacity and groups leave. They prove most refusals."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.domains import AggregateDomains, DomainSet, sets_within
from scheduler.engine.affinity.policies import Affinity, AntiAffinity
from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.planning import shared_room
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.feasibility import Need
from scheduler.model.topology import Aggregate

# By new affinity group and then by kind, the hosts on which the group may begin.
Openings = dict[str, dict[str, Mask]]


class GroupStart(NamedTuple):
    """Where a new affinity group could be."""

    # By kind, the hosts whose domain has room for each of the items, and for their sum.
    openings: dict[str, Mask]
    possible: bool
    # The domain that comes nearest, and how many consumers of each item it could take.
    nearest: str | None
    nearest_room: list[float]


class _ResourceDemand(NamedTuple):
    """How much of one resource some items take between them, and each host's room for it."""

    kind: str
    demand: int
    room: Floats


def shared_sets(table: HostTable) -> Floats:
    """A number for each host. Pools with the same number above 0 draw on the same capacity."""
    numbers: dict[str, int] = {}

    def number(aggregates: tuple[Aggregate, ...]) -> float:
        names = [aggregate.name for aggregate in aggregates if aggregate.shares_capacity]
        return float(numbers.setdefault(names[0], len(numbers) + 1)) if names else 0.0

    unshared = np.zeros(len(table))
    if table.kind != "volume":
        return unshared
    return unshared + table.membership.numbers("shared", number)


def independent(need: Need) -> bool:
    """Whether a pick leaves the room on every other host as it was."""
    if any(shared_room.binds(each, need.slots) for each in need.candidates.shared_needs):
        return False
    return not shared_sets(need.candidates.hosts.table)[need.slots > 0].any()


def room_for(candidates: Candidates, among: Mask) -> float:
    """How many of an item's consumers these hosts hold, if no group or plug-in objects."""
    slots = candidates.slots(among)
    served = (shared_room.most_served(need, slots) for need in candidates.shared_needs)
    return min([_room_in_pools(candidates, slots), *served])


def _room_in_pools(candidates: Candidates, slots: Floats) -> float:
    if not candidates.hosts.context.fleet.sharing_aggregates:
        return float(slots.sum())
    sets = shared_sets(candidates.hosts.table)
    # A pool is full once this many consumers are on it and on the pools that share its capacity.
    depth = np.full(len(slots), np.inf)
    for resource, demand, room in candidates.limits():
        if resource in candidates.item.resources:
            np.minimum(depth, np.floor(room / demand), out=depth)
    # The most fit if the pool that would be full soonest takes its consumers first.
    rows = np.flatnonzero((sets > 0) & (slots > 0))
    taken: dict[float, float] = defaultdict(float)
    for row in rows[np.argsort(depth[rows], kind="stable")].tolist():
        number = sets.item(row)
        taken[number] = min(taken[number] + slots.item(row), depth.item(row))
    return float(slots[sets == 0].sum()) + sum(taken.values())


def usable_room(candidates: Candidates, passing: Mask) -> dict[Hashable, tuple[int, Floats]]:
    """By resource, a consumer's demand and each host's room. Anti-affinity is one more resource."""
    found: dict[Hashable, tuple[int, Floats]] = {}
    for resource, demand, room in candidates.limits_with_parts():
        usable = np.where(passing & (room >= demand), room, 0.0)
        if resource in found:
            usable = np.minimum(usable, found[resource][1])
        found[resource] = demand, usable
    for policy in candidates.policies:
        if isinstance(policy, AntiAffinity) and not policy.group.by_aggregate:
            found[policy] = 1, np.where(passing, float(policy.group.max_per_domain), 0.0)
    return found


def where_to_start(policy: Affinity, needs: Sequence[Need]) -> GroupStart:
    if isinstance(policy.domains, AggregateDomains):
        return _start_in_aggregates(policy.domains, needs)
    return _start_on_hosts(needs)


def spread(policy: AntiAffinity, kind_slots: Iterable[tuple[str, Floats]]) -> float:
    """The most members that an anti-affinity group could gain on these slots."""
    most = policy.group.max_per_domain
    if not isinstance(policy.domains, AggregateDomains):
        by_kind: dict[str, Floats] = {}
        for kind, slots in kind_slots:
            by_kind[kind] = by_kind[kind] + slots if kind in by_kind else slots
        return sum(_spread_on_hosts(policy, kind, slots) for kind, slots in by_kind.items())
    room: dict[str, float] = defaultdict(float)
    unbound = 0.0
    for kind, slots in kind_slots:
        for domain_set, count in room_by_domain_set(policy.domains, kind, slots).items():
            unbound += 0 if domain_set else count
            for domain in domain_set:
                room[domain] += min(count, most)
    return unbound + sum(min(count, policy.spare(domain)) for domain, count in room.items())


def room_by_domain_set(
    domains: AggregateDomains, kind: str, slots: Floats
) -> dict[DomainSet, float]:
    domain_sets = domains.domain_sets(kind)
    sums = np.bincount(domain_sets.codes, slots).tolist()
    return {
        domain_set: sums[code] for code, domain_set in domain_sets.values().items() if sums[code]
    }


def _spread_on_hosts(policy: AntiAffinity, kind: str, slots: Floats) -> float:
    capped = np.minimum(slots, policy.group.max_per_domain)
    for host in policy.counts:
        rows = policy.domains.rows(kind, host)
        capped[rows] = np.minimum(capped[rows], policy.spare(host))
    return float(capped.sum())


def _totals(needs: Sequence[Need]) -> list[_ResourceDemand]:
    totals: dict[Hashable, _ResourceDemand] = {}
    for need in needs:
        kind = need.item.kind
        for resource, (demand, room) in usable_room(need.candidates, need.slots > 0).items():
            total = totals.get((kind, resource), _ResourceDemand(kind, 0, room))
            totals[kind, resource] = _ResourceDemand(
                kind, total.demand + demand * need.count, np.maximum(total.room, room)
            )
    return list(totals.values())


def _start_in_aggregates(domains: AggregateDomains, needs: Sequence[Need]) -> GroupStart:
    rooms = [room_by_domain_set(domains, need.item.kind, need.slots) for need in needs]
    room_at = {
        anchor: [
            sum(room[domain_set] for domain_set in sets_within(anchor, room)) for room in rooms
        ]
        for anchor in dict.fromkeys(
            domain_set for room in rooms for domain_set in room if domain_set
        )
    }
    counts = [need.count for need in needs]
    placed_at = {anchor: sum(map(min, room, counts)) for anchor, room in room_at.items()}
    anchors = {anchor for anchor, placed in placed_at.items() if placed == sum(counts)}
    totals = _totals(needs) if anchors else []
    for total in totals:
        room = room_by_domain_set(domains, total.kind, total.room)
        anchors = {
            anchor
            for anchor in anchors
            if sum(room[domain_set] for domain_set in sets_within(anchor, room)) >= total.demand
        }
    openings = {}
    for kind in {need.item.kind for need in needs}:
        domain_sets = domains.domain_sets(kind)
        values = domain_sets.values()
        fits = np.zeros(len(values), bool)
        fits[[code for code, domain_set in values.items() if domain_set in anchors]] = True
        openings[kind] = fits.take(domain_sets.codes)
    nearest = max(placed_at, key=placed_at.__getitem__, default=None)
    if nearest is None:
        return GroupStart(openings, False, None, [])
    return GroupStart(
        openings, bool(anchors), "+".join(nearest), list(map(min, room_at[nearest], counts))
    )


def _start_on_hosts(needs: Sequence[Need]) -> GroupStart:
    hosts = needs[0].candidates.hosts
    if not len(hosts) or any(need.item.kind != hosts.table.kind for need in needs):
        return GroupStart({}, False, None, [])
    placed = sum((np.minimum(need.slots, need.count) for need in needs), np.zeros(len(hosts)))
    fits = placed == sum(need.count for need in needs)
    for total in _totals(needs):
        fits &= total.room >= total.demand
    row = int(placed.argmax())
    room = [min(need.slots.item(row), need.count) for need in needs]
    return GroupStart({hosts.table.kind: fits}, bool(fits.any()), hosts.one(row).first.label, room)

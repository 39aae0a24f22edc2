"""Steps that take claims straight to hosts that have room for them."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.joint_moves import affinity_groups
from scheduler.model import limits
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item
from scheduler.rules.plans.layout import Layout, Step

# Consumers that move in one step, or not at all.
Unit = tuple[str, ...]
# By kind, the hosts that claims may move to.
Destinations = Mapping[str, Mask]


def destinations_but(layout: Layout, names: Collection[str]) -> dict[str, Mask]:
    return {kind: layout.all_but(kind, names) for kind in layout.fleet.tables}


def units_of(layout: Layout, consumers: Collection[str]) -> list[Unit]:
    """Split consumers into those that affinity or ``same_host`` tie together, hardest first."""
    ties: dict[tuple[str, str], set[str]] = {}
    keys: dict[str, list[tuple[str, str]]] = {}
    for consumer in consumers:
        item = layout.item(consumer)
        partners = (c for c in item.hints.get("same_host", ()) if c in consumers)
        keys[consumer] = [("consumer", name) for name in (consumer, *partners)]
        keys[consumer] += [("group", name) for name in affinity_groups(layout.fleet, item)]
        for key in keys[consumer]:
            ties.setdefault(key, set()).add(consumer)
    units = []
    for consumer in sorted(consumers):
        members, waiting = [], [consumer]
        while waiting:
            member = waiting.pop()
            if member in keys:
                members.append(member)
                waiting += [other for key in keys.pop(member) for other in ties.pop(key, ())]
        if members:
            units.append(tuple(sorted(members)))

    largest: dict[str, int] = {}
    for consumer in consumers:
        for name, amount in layout.item(consumer).resources.items():
            largest[name] = max(largest.get(name, 1), amount)

    def size(unit: Unit) -> float:
        return sum(n / largest[name] for c in unit for name, n in layout.item(c).resources.items())

    return sorted(units, key=size, reverse=True)


def widenings(layout: Layout, unit: Unit) -> Iterator[Unit]:
    """A unit alone; then with all who must share its hosts; then with its whole affinity groups.

    None is given that has a member which may not move, or that is too large for one call.
    """
    fleet, last = layout.fleet, 0
    for whole in (None, False, True):
        members, waiting, seen = set(unit), [] if whole is None else list(unit), set()
        while waiting:
            for name in affinity_groups(fleet, layout.item(waiting.pop())):
                if name not in seen and (whole or not fleet.groups[name].by_aggregate):
                    seen.add(name)
                    waiting += fleet.group_members[name] - members
                    members |= fleet.group_members[name]
        if len(members) > limits.MOVES_PER_CALL or not all(map(layout.may_move, members)):
            return
        if len(members) > last:
            last = len(members)
            yield tuple(sorted(members))


def direct_step(layout: Layout, unit: Unit, within: Destinations) -> Step | None:
    """The step with the fewest moves that takes a unit off its hosts, if there is one."""
    for members in widenings(layout, unit):
        if layout.budget.exhausted or not layout.has_moves_for(len(members)):
            return None
        if len(members) == 1:
            item = layout.item(members[0])
            for spare in [False, True] if layout.uses_spare else [False]:
                candidates = layout.candidates(item, [layout.host_of(members[0])], spare=spare)
                row = best_host(candidates, within[item.kind], room_left(candidates))
                if row is not None:
                    return {members[0]: layout.name_of(item.kind, row)}
            continue
        with contextlib.suppress(NoValidHost):
            step = as_step(layout, members, layout.place(items_of(layout, members), dict(within)))
            if layout.allows(step):
                return step
    return None


def items_of(layout: Layout, consumers: Sequence[str], closed: Collection[str] = ()) -> list[Item]:
    """The items that place these consumers elsewhere. ``closed`` hosts are ruled out already."""
    alike: dict[tuple[str, str], list[str]] = {}
    for consumer in consumers:
        host = layout.host_of(consumer)
        key = repr(layout.item(consumer).rules()), "" if host in closed else host
        alike.setdefault(key, []).append(consumer)
    items = []
    for (_, host), names in alike.items():
        item = layout.item(names[0])
        hints = {**item.hints, "ignore_hosts": (host,)} if host else item.hints
        items.append(item._replace(consumers=tuple(names), hints=hints))
    return items


def as_step(layout: Layout, unit: Unit, hosts: Mapping[str, str]) -> Step:
    """A unit's moves, in an order in which each follows those that its ``same_host`` names."""
    waiting = {c: set(layout.item(c).hints.get("same_host", ())) - {c} for c in unit}
    step = {}
    while waiting:
        ready = [c for c, partners in waiting.items() if not partners & waiting.keys()]
        for consumer in ready or list(waiting):
            step[consumer] = hosts[consumer]
            del waiting[consumer]
    return step


def best_host(candidates: Candidates, within: Mask, cost: Floats) -> int | None:
    """The row of the host with the least cost, among those that the soft policies like best."""
    passing = candidates.passing(within)
    if not passing.any():
        return None
    ranks = [policy.rank(candidates.item.kind) for policy in candidates.policies]
    if soft := [rank for rank in ranks if rank is not None]:
        total = sum(soft[1:], soft[0])
        passing = passing & (total == total[passing].max())
    rows = np.flatnonzero(passing)
    return int(rows[cost[rows].argmin()])


def room_left(candidates: Candidates) -> Floats:
    """The cost for a best fit: each host's room, as a share of the most that any has."""
    total = np.zeros(len(candidates.hosts))
    for _, demand, room in candidates.limits():
        most = room.max(initial=0)
        if not np.isfinite(most):
            most = room.max(where=np.isfinite(room), initial=0)
        total += room / max(most, demand, 1)
    return total


def likeness(layout: Layout, unit: Unit) -> object:
    """Equal for units of which, on one layout, none can move if one cannot."""
    item = layout.item(unit[0])
    return unit if len(unit) > 1 or item.groups or item.hints else repr(item.rules())

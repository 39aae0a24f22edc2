"""Makes room for consumers by moving others aside, from the host that needs the fewest moves."""

from collections.abc import Collection, Sequence

import numpy as np

from scheduler.engine.affinity.policies import AntiAffinity
from scheduler.engine.arrays import Floats, Mask, only
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.joint_moves import affinity_groups
from scheduler.engine.planning.parts_filter import PARTS
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item
from scheduler.rules.plans import exact
from scheduler.rules.plans.direct import (
    Destinations,
    best_host,
    destinations_but,
    direct_step,
    room_left,
)
from scheduler.rules.plans.layout import Layout, Step, rows_of

# The most hosts that are cleared on trial for one consumer.
HOSTS_TRIED = 20
# The most domains that are tried for an affinity group.
DOMAINS_TRIED = 8


def make_room(start: Layout, items: Sequence[Item]) -> Layout | None:
    """A layout with as few moves as can be found, on which a request is placed."""

    def fits(layout: Layout) -> bool:
        try:
            layout.place(items)
        except NoValidHost:
            return False
        return True

    if not items or fits(start):
        return start
    found = RoomMaker(start, destinations_but(start, ())).clear_for(start, items)
    best = start.after(found[0]) if found else None
    if best and not fits(best):
        best = None
    if (best and best.moves == 1) or not all(might_fit(start, item) for item in items):
        return best
    most = best.moves - 1 if best else start.max_moves
    return exact.fewest_moves(start, {item.kind for item in items}, most, is_done=fits) or best


def might_fit(layout: Layout, item: Item, closed: Collection[str] = ()) -> bool:
    """Whether some host would take one of an item's consumers, once other claims had left it."""
    candidates = layout.candidates(item._replace(consumers=item.consumers[:1], hints={}), closed)
    rows = rows_of(candidates.passing_but_for("no_capacity", "group_policy"))
    limits = candidates.limits_with_parts()

    def has_room(row: int) -> bool:
        claimed = layout.claimed.get(layout.name_of(item.kind, row), ())
        movable = [layout.item(consumer) for consumer in claimed if layout.may_move(consumer)]
        return all(
            room[row] + sum(_amount(other, name) for other in movable) >= demand
            for name, demand, room in limits
        )

    return any(has_room(row) for row in rows if layout.name_of(item.kind, row) not in closed)


class RoomMaker:
    def __init__(self, start: Layout, within: Destinations) -> None:
        self._start = start
        self._within = within
        self._largest: dict[tuple[str, str], Floats] = {}

    def clear_for(self, base: Layout, items: Sequence[Item]) -> tuple[list[Step], Step] | None:
        """The steps that make room for these consumers, and the host that each would then take."""
        singles = [item._replace(consumers=(c,)) for item in items for c in item.consumers]
        singles.sort(key=lambda item: ("same_host" in item.hints, -sum(item.resources.values())))
        first = singles[0]
        groups = affinity_groups(base.fleet, first) if len(singles) > 1 else ()
        starts, found = self._within[first.kind].copy(), []
        for _ in range(DOMAINS_TRIED if len(singles) > 1 else 1):
            layout, hosts = self._hold_room(base, singles, starts)
            if len(hosts) == len(singles):
                found.append((layout, hosts))
            if not hosts or (found and not groups):
                break
            # The first consumer's host decides much for the rest, so the next try avoids it.
            host = hosts[first.consumers[0]]
            starts &= base.all_but(first.kind, [host])
            if groups:
                domains = base.draft.affinity(groups[0]).domains
                for domain in domains.of(host):
                    starts[domains.rows(first.kind, domain)] = False
        if not found:
            return None
        layout, hosts = min(found, key=lambda each: each[0].moves)
        return layout.steps[len(base.steps) :], hosts

    def _hold_room(self, base: Layout, singles: list[Item], starts: Mask) -> tuple[Layout, Step]:
        """Put each consumer in turn on a host, until one finds none."""
        layout, hosts = base.fork(), Step()
        waiting = {item.consumers[0] for item in singles}
        for consumer in waiting:
            layout.draft.remove(consumer, keep_room=True)
        for item in singles:
            if layout.budget.exhausted:
                break
            within = self._within[item.kind] if hosts else starts
            candidates = layout.candidates(item)
            # The roomiest host leaves the most for the members that must follow.
            sign = -1 if affinity_groups(layout.fleet, item) else 1
            row = best_host(candidates, within, sign * room_left(candidates))
            if row is None:
                cleared = self._clear_best_host(layout, candidates, within, waiting)
                if cleared is None:
                    break
                layout, row = cleared
            host = hosts[item.consumers[0]] = layout.name_of(item.kind, row)
            layout.draft.add(item.consumers[0], layout.allocation(item, host))
        return layout, hosts

    def _clear_best_host(
        self, base: Layout, candidates: Candidates, within: Mask, staying: Collection[str]
    ) -> tuple[Layout, int] | None:
        kind = candidates.item.kind
        suitable = within & candidates.passing_but_for("no_capacity", "group_policy")
        for policy in candidates.policies:
            mask = policy.mask(kind)
            if mask is not None and not isinstance(policy, AntiAffinity):
                suitable &= mask
        # For each host, this is the fewest claims that must leave it, before rounding up.
        fewest = np.zeros(len(suitable))
        for name, demand, room in candidates.limits_with_parts():
            short = np.maximum(demand - room, 0)
            largest = self._largest_claims(kind, name)
            needed = np.divide(short, largest, out=np.full(len(short), np.inf), where=largest > 0)
            fewest = np.maximum(fewest, np.where(short > 0, needed, 0))
        rows = np.flatnonzero(suitable & np.isfinite(fewest))
        best: tuple[Layout, int] | None = None
        for row in rows[np.argsort(fewest[rows], kind="stable")][:HOSTS_TRIED].tolist():
            if best and best[0].moves - base.moves <= max(1, np.ceil(fewest[row])):
                break
            layout = self._clear_host(base, candidates.item, row, staying)
            if layout and (best is None or layout.moves < best[0].moves):
                best = layout, row
        return best

    def _clear_host(
        self, base: Layout, item: Item, row: int, staying: Collection[str]
    ) -> Layout | None:
        """Move claims aside until one host takes the item."""
        layout, tried = base.fork(), set(staying)
        host = layout.name_of(item.kind, row)
        while not layout.budget.exhausted:
            candidates = layout.candidates(item)
            if candidates.passing()[row]:
                return layout
            within = {**self._within}
            within[item.kind] = within[item.kind] & ~only(len(candidates.hosts), [row])
            in_the_way = _crowding(layout, candidates, host, within)
            if in_the_way is None:
                in_the_way = _by_room_freed(layout, candidates, row)
            for consumer in (c for c in in_the_way if c not in tried):
                tried.add(consumer)
                step = direct_step(layout, (consumer,), within)
                if step and not step.keys() & set(staying):
                    layout.take(step)
                    break
            else:
                return None
        return None

    def _largest_claims(self, kind: str, resource_class: str) -> Floats:
        """For each host, the most of a resource class that one move could free."""
        if (kind, resource_class) not in self._largest:
            start, rows = self._start, self._start.fleet.tables[kind].rows
            largest = [0] * len(rows)
            for consumer, claim in start.state.claims.items():
                if claim.host in rows and start.may_move(consumer):
                    row = rows[claim.host]
                    largest[row] = max(largest[row], _amount(claim.item, resource_class))
            self._largest[kind, resource_class] = np.array(largest, float)
        return self._largest[kind, resource_class]


def _crowding(
    layout: Layout, candidates: Candidates, host: str, within: dict[str, Mask]
) -> list[str] | None:
    """The members of an anti-affinity group that fill one of a host's domains, if any do.

    That domain is taken out of ``within``, because a move inside it would not help.
    """
    for policy in candidates.policies:
        if not isinstance(policy, AntiAffinity):
            continue
        for domain in policy.domains.of(host):
            if not policy.spare(domain):
                for kind, mask in within.items():
                    within[kind] = mask.copy()
                    within[kind][policy.domains.rows(kind, domain)] = False
                members = sorted(layout.fleet.group_members.get(policy.group.name, ()))
                return [c for c in members if domain in policy.domains.of(layout.host_of(c))]
    return None


def _by_room_freed(layout: Layout, candidates: Candidates, row: int) -> list[str]:
    """A host's claims that free some of what it lacks: first the most, and then the smallest."""
    short = {name: demand - room[row] for name, demand, room in candidates.limits_with_parts()}
    short = {name: amount for name, amount in short.items() if amount > 0}
    ranked = []
    for consumer in layout.unmoved_on(layout.name_of(candidates.item.kind, row)):
        item = layout.item(consumer)
        shares = [_amount(item, name) / amount for name, amount in short.items()]
        if any(shares):
            is_tied = bool(affinity_groups(layout.fleet, item))
            ranked.append((is_tied, -sum(min(share, 1) for share in shares), sum(shares), consumer))
    return [consumer for *_, consumer in sorted(ranked)]


def _amount(item: Item, resource_class: str) -> int:
    # Any claim's leaving may be what makes room in parts. Only trying it tells.
    if resource_class == CONSUMERS or resource_class.startswith(PARTS):
        return 1
    return item.resources.get(resource_class, 0)

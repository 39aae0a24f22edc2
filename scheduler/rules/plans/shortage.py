"""Counts that prove that no moves complete a drain, so that no search needs to."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.queries.reserved_room import without_reservations
from scheduler.model.request import Item
from scheduler.rules.plans.layout import Layout, rows_of


def cannot_all_leave(layout: Layout, consumers: Sequence[str], closed: Collection[str]) -> bool:
    """Whether the other hosts lack the room, or the domains, for all of these consumers."""
    items = [layout.item(consumer) for consumer in consumers]
    groups = Counter(name for item in items for name in item.groups)
    return any(_lack_room(layout, kind, items, closed) for kind in {i.kind for i in items}) or any(
        _lack_domains(layout, name, leaving, closed) for name, leaving in groups.items()
    )


def _lack_room(layout: Layout, kind: str, items: Sequence[Item], closed: Collection[str]) -> bool:
    # Where hosts share capacity, a claim that leaves one makes room on the others.
    if layout.fleet.sharing_aggregates or layout.fleet.parts.sharing:
        return False
    needed = Counter[str]()
    for item in items:
        needed.update(item.resources if item.kind == kind else {})
    hosts, others = without_reservations(layout.draft).hosts(kind), layout.all_but(kind, closed)
    return any(
        np.maximum(room[others], 0).sum() < needed[name]
        for name, _, room in KIND_RULES[kind].limits(hosts, Item(kind, dict.fromkeys(needed, 1)))
    )


def _lack_domains(layout: Layout, name: str, leaving: int, closed: Collection[str]) -> bool:
    group = layout.fleet.groups[name]
    # Without a level, a host that is in no aggregate takes any number of members.
    if group.soft or not group.apart or (group.by_aggregate and not group.level):
        return False
    domains, members = layout.draft.group(name)[0].domains, layout.fleet.group_members[name]
    staying = (host for host in map(layout.host_of, members) if host not in closed)
    counts = Counter(domain for host in staying for domain in domains.of(host))
    hosts: set[str] = set()
    for item in {repr(each.rules()): each for each in map(layout.item, members)}.values():
        candidates = layout.candidates(item._replace(hints={}))
        suitable = candidates.passing_but_for("no_capacity", "group_policy")
        hosts.update(layout.name_of(item.kind, row) for row in rows_of(suitable))
    open_domains = {domain for host in hosts.difference(closed) for domain in domains.of(host)}
    return sum(max(group.max_per_domain - counts[each], 0) for each in open_domains) < leaving

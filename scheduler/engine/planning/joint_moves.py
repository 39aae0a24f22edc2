"""Affinity among members that move together, and so are judged at their destinations."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.planning.draft import Draft
from scheduler.model.allocation import Allocation
from scheduler.model.request import Item


class Separation(NamedTuple):
    """A move that would part a member from its affinity group."""

    move: Allocation
    # The reason, in words that follow the name of the move's host.
    reason: str
    # The draft on which the group refused it.
    draft: Draft


def affinity_groups(fleet: Fleet, item: Item) -> tuple[str, ...]:
    """The item's groups whose policy is hard affinity."""
    groups = (fleet.groups[name] for name in item.groups)
    return tuple(group.name for group in groups if not group.soft and not group.apart)


def without_affinity(fleet: Fleet, item: Item) -> Item:
    """The item with only the groups that are judged at both ends of every move."""
    together = affinity_groups(fleet, item)
    return item._replace(groups=tuple(name for name in item.groups if name not in together))


def find_separation(
    base: Draft, moves: Sequence[Allocation], under_way: Sequence[Allocation] = ()
) -> Separation | None:
    """The first move that an affinity group refuses, once all of them have left their hosts.

    Each allocation's item names its one consumer. The moves that are ``under_way`` count at their
    destinations too, but are not judged again.
    """
    fleet = base.context.fleet
    by_group: dict[str, list[Allocation]] = {}
    for move in moves:
        for name in affinity_groups(fleet, move.item):
            by_group.setdefault(name, []).append(move)
    for name, members in by_group.items():
        draft = base.fork()
        settled = [move for move in under_way if name in move.item.groups]
        for move in (*members, *settled):
            draft.remove(move.item.consumers[0], keep_room=True)
        policy = draft.affinity(name)
        for move in settled:
            draft.add(move.item.consumers[0], move)
        # The first member to arrive decides which domains the others may be in. Taking the host
        # with the most domains first makes the verdict independent of the caller's order.
        for move in sorted(members, key=lambda move: -len(policy.domains.of(move.host))):
            hosts = draft.hosts(move.item.kind)
            row = hosts.table.rows[move.host]
            mask = policy.mask(move.item.kind)
            if mask is not None and not mask[row]:
                return Separation(move, policy.why(hosts.one(row), move.item), draft)
            draft.add(move.item.consumers[0], move)
    return None

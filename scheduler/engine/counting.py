"""Upper bounds on what a group's policy leaves room for. They prove most refusals at once."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.domains import AggregateDomains, Cell
from scheduler.engine.policies import Affinity, AntiAffinity
from scheduler.engine.survey import Need


class Gathering(NamedTuple):
    """Where a new affinity group could be."""

    # By kind, the hosts whose domain has room for each of the items.
    openings: dict[str, Mask]
    possible: bool
    # The domain that comes nearest, and how many consumers of each item it could take.
    nearest: str | None
    nearest_room: list[float]


def gather(policy: Affinity, needs: Sequence[Need]) -> Gathering:
    if isinstance(policy.domains, AggregateDomains):
        return _gather_in_aggregates(policy.domains, needs)
    return _gather_on_hosts(needs)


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
        for cell, count in room_by_cell(policy.domains, kind, slots).items():
            unbound += 0 if cell else count
            for domain in cell:
                room[domain] += min(count, most)
    return unbound + sum(min(count, policy.spare(domain)) for domain, count in room.items())


def room_by_cell(domains: AggregateDomains, kind: str, slots: Floats) -> dict[Cell, float]:
    cells = domains.cells(kind)
    sums = np.bincount(cells.codes, slots).tolist()
    return {cell: sums[code] for code, cell in cells.values().items() if sums[code]}


def cells_within(anchor: Cell, cells: Mapping[Cell, object]) -> list[Cell]:
    """The cells whose hosts may join a group that began on a host in ``anchor``."""
    if len(anchor) == 1:
        return [anchor] if anchor in cells else []
    if 2 ** len(anchor) > len(cells):
        return [cell for cell in cells if cell and set(cell) <= set(anchor)]
    sizes = range(1, len(anchor) + 1)
    subsets = (subset for size in sizes for subset in itertools.combinations(anchor, size))
    return [subset for subset in subsets if subset in cells]


def _spread_on_hosts(policy: AntiAffinity, kind: str, slots: Floats) -> float:
    capped = np.minimum(slots, policy.group.max_per_domain)
    for host in policy.counts:
        rows = policy.domains.rows(kind, host)
        capped[rows] = np.minimum(capped[rows], policy.spare(host))
    return float(capped.sum())


def _gather_in_aggregates(domains: AggregateDomains, needs: Sequence[Need]) -> Gathering:
    rooms = [room_by_cell(domains, need.item.kind, need.slots) for need in needs]
    room_at = {
        anchor: [sum(room[cell] for cell in cells_within(anchor, room)) for room in rooms]
        for anchor in dict.fromkeys(cell for room in rooms for cell in room if cell)
    }
    counts = [need.count for need in needs]
    placed_at = {anchor: sum(map(min, room, counts)) for anchor, room in room_at.items()}
    openings = {}
    for kind in {need.item.kind for need in needs}:
        cells = domains.cells(kind)
        values = cells.values()
        fits = np.zeros(len(values), bool)
        fits[[code for code, cell in values.items() if placed_at.get(cell) == sum(counts)]] = True
        openings[kind] = fits.take(cells.codes)
    nearest = max(placed_at, key=placed_at.__getitem__, default=None)
    if nearest is None:
        return Gathering(openings, False, None, [])
    possible = placed_at[nearest] == sum(counts)
    return Gathering(
        openings, possible, "+".join(nearest), list(map(min, room_at[nearest], counts))
    )


def _gather_on_hosts(needs: Sequence[Need]) -> Gathering:
    hosts = needs[0].shortlist.hosts
    if not len(hosts) or any(need.item.kind != hosts.table.kind for need in needs):
        return Gathering({}, False, None, [])
    placed = sum((np.minimum(need.slots, need.count) for need in needs), np.zeros(len(hosts)))
    fits = placed == sum(need.count for need in needs)
    row = int(placed.argmax())
    room = [min(need.slots.item(row), need.count) for need in needs]
    return Gathering({hosts.table.kind: fits}, bool(fits[row]), hosts.one(row).first.label, room)

"""Keeps a soft-affinity group's batch in as few domains as it can.

The policy itself sends a consumer to the domain with most members. This module chooses the next
domain once those are full: the one that can take most of what is left of the batch.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.domains import AggregateDomains, DomainSet
from scheduler.engine.affinity.policies import SoftPolicy
from scheduler.engine.arrays import Floats, Mask, Rows, both
from scheduler.engine.planning.bounds import usable_room
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.model.request import Item

# Each choice of a domain counts room for at most this many different kinds of item.
MOST_SHAPES = 16
# The solver is offered at least this many of the roomiest domains for each kind of item.
FEWEST_OFFERED = 20


class FewestDomains:
    """A preference for the greedy pass, and a measure of the plan that it comes to."""

    def __init__(self, draft: Draft, items: Sequence[Item]) -> None:
        self._draft = draft
        self._items = items
        by_group: dict[str, list[Item]] = {}
        for item in items:
            for name in draft.context.unweighed_groups(item):
                by_group.setdefault(name, []).append(item)
        self._batches: dict[str, _Batch] = {}
        for name, joining in by_group.items():
            # A hardened group has a second policy, which already keeps it in one domain.
            match draft.group(name):
                case [SoftPolicy() as policy] if not policy.group.apart:
                    if sum(len(item.consumers) for item in joining) > 1:
                        self._batches[name] = _Batch(draft, policy, joining)

    def __bool__(self) -> bool:
        return bool(self._batches)

    def __call__(self, candidates: Candidates, eligible: Mask, left: int) -> Mask:
        for name in candidates.item.groups:
            if name in self._batches:
                eligible = self._batches[name].roomiest(candidates, eligible, left)
        return eligible

    def scatter(self, hosts: Mapping[str, str]) -> tuple[int, int]:
        """A plan's members in no domain, and the domains that it adds. The draft must be empty."""
        found = [batch.scatter(hosts) for batch in self._batches.values()]
        return sum(outside for outside, _ in found), sum(added for _, added in found)

    def fewest(self) -> int:
        """A lower bound on the domains that any plan adds. The draft must be empty."""
        return sum(batch.fewest() for batch in self._batches.values())

    def promising(self, hosts: Mapping[str, str]) -> list[Mask | None]:
        """For each item, the hosts on which to look for a plan with fewer domains than this one."""
        by_group = {name: batch.promising(hosts) for name, batch in self._batches.items()}
        masks = []
        for item in self._items:
            mask = None
            for name in by_group.keys() & set(item.groups):
                mask = both(mask, by_group[name][item.kind])
            masks.append(mask)
        return masks


class _Shape(NamedTuple):
    """The consumers still to be placed that have the same rules."""

    consumers: int
    slots: Floats  # by domain set
    demands: dict[Hashable, int]  # what each takes, by resource


class _DomainSetNumbers:
    """Numbers a group's domain sets, for hosts of several kinds."""

    def __init__(self, policy: SoftPolicy, kinds: Iterable[str]) -> None:
        self.of_rows: dict[str, Rows] = {}
        self.numbers: dict[DomainSet, int] = {}  # stays empty where the domains are hosts
        self.count = 0
        for kind in kinds:
            if isinstance(policy.domains, AggregateDomains):
                domain_sets = policy.domains.domain_sets(kind)
                by_code = np.zeros(len(domain_sets.values()), np.intp)
                for code, domain_set in domain_sets.values().items():
                    by_code[code] = self.numbers.setdefault(domain_set, len(self.numbers))
                self.of_rows[kind] = by_code.take(domain_sets.codes)
                self.count = len(self.numbers)
            else:
                hosts = len(policy.domains.fleet.tables[kind])
                self.of_rows[kind] = np.arange(self.count, self.count + hosts)
                self.count += hosts

    def total(self, kind: str, column: Floats) -> Floats:
        """A column summed by domain set. Hosts in no domain count for nothing."""
        sums = np.bincount(self.of_rows[kind], column, self.count).astype(float, copy=False)
        if () in self.numbers:
            sums[self.numbers[()]] = 0
        return sums


class _Batch:
    """The items of one request that join one soft-affinity group."""

    def __init__(self, draft: Draft, policy: SoftPolicy, items: list[Item]) -> None:
        self._draft = draft
        self._policy = policy
        self._items = items
        self._rules = [repr(item._replace(consumers=())) for item in items]
        self._sets = _DomainSetNumbers(policy, dict.fromkeys(item.kind for item in items))
        self._candidates_by_rules: dict[str, Candidates] = {}  # by rules

    def roomiest(self, candidates: Candidates, eligible: Mask, left: int) -> Mask:
        """The candidates whose domain takes most of the batch, if the next pick adds a domain."""
        first = candidates.hosts.table.states[int(eligible.argmax())].name
        if self._policy.occupies(self._policy.domains.of(first)):
            return eligible
        shapes, rooms = self._room(candidates, left)
        wanted = _wanted(shapes)
        sizes = [max((n / wanted[r] for r, n in s.demands.items()), default=1.0) for s in shapes]
        taken = np.zeros(self._sets.count)
        for size, shape in sorted(zip(sizes, shapes, strict=True), key=lambda pair: -pair[0]):
            fit = np.minimum(shape.slots, shape.consumers)
            for resource, demand in shape.demands.items():
                np.minimum(fit, np.floor(rooms[resource] / demand), out=fit)
            for resource, demand in shape.demands.items():
                rooms[resource] -= fit * demand
            taken += fit * size
        by_row = taken.take(self._sets.of_rows[candidates.item.kind])
        roomiest: Mask = eligible & (by_row >= by_row[eligible].max() * (1 - 1e-9))
        return roomiest

    def scatter(self, hosts: Mapping[str, str]) -> tuple[int, int]:
        of = self._policy.domains.of
        domain_sets = [of(hosts[consumer]) for item in self._items for consumer in item.consumers]
        added = {
            domain_set
            for domain_set in domain_sets
            if domain_set and not self._policy.occupies(domain_set)
        }
        return domain_sets.count(()), len(added)

    def promising(self, hosts: Mapping[str, str]) -> dict[str, Mask]:
        """By kind, the hosts in the group's domains, in the plan's, and in the roomiest others."""
        offered = self._occupied()
        for item in self._items:
            rows = self._draft.context.fleet.tables[item.kind].rows
            picked = [rows[hosts[consumer]] for consumer in item.consumers]
            offered[self._sets.of_rows[item.kind][picked]] = True
        most = max(FEWEST_OFFERED, self.scatter(hosts)[1])
        shapes, rooms = self._room(None, 0)
        for room in (*(shape.slots for shape in shapes), *rooms.values()):
            offered[np.argsort(-room, kind="stable")[:most]] = True
        return {kind: offered.take(numbers) for kind, numbers in self._sets.of_rows.items()}

    def fewest(self) -> int:
        occupied = self._occupied()
        shapes, rooms = self._room(None, 0)
        needs = [(shape.consumers, shape.slots) for shape in shapes]
        needs += [(amount, rooms[resource]) for resource, amount in _wanted(shapes).items()]
        return max(_sets_needed(amount, room, occupied) for amount, room in needs)

    def _occupied(self) -> Mask:
        occupied = np.zeros(self._sets.count, bool)
        for domain_set, number in self._sets.numbers.items():
            occupied[number] = self._policy.occupies(domain_set)
        if not self._policy.group.by_aggregate:
            for kind, numbers in self._sets.of_rows.items():
                occupied[numbers] = self._policy.rank(kind) > 0
        return occupied

    def _room(
        self, current: Candidates | None, left: int
    ) -> tuple[list[_Shape], dict[Hashable, Floats]]:
        """What is still to be placed, and by resource the room that each domain set has for it."""
        waiting: dict[str, int] = {}
        candidate_sets: dict[str, Candidates] = {}
        for item, rules in zip(self._items, self._rules, strict=True):
            if current and item is current.item:
                candidate_sets[rules] = current
                waiting[rules] = waiting.get(rules, 0) + left
            elif item.consumers[0] not in self._draft.placed and (
                rules in waiting or len(waiting) < MOST_SHAPES
            ):
                if rules not in candidate_sets:
                    candidate_sets[rules] = self._candidates(item, rules)
                waiting[rules] = waiting.get(rules, 0) + len(item.consumers)
        shapes = []
        by_host: dict[tuple[str, Hashable], Floats] = {}
        for rules, candidates in candidate_sets.items():
            kind, passing = candidates.item.kind, candidates.passing()
            slots = np.where(passing, np.inf, 0.0)
            demands: dict[Hashable, int] = {}
            for resource, (demand, room) in usable_room(candidates, passing).items():
                np.minimum(slots, np.floor(room / demand), out=slots)
                demands[kind, resource] = demand
                by_host[kind, resource] = np.maximum(by_host.get((kind, resource), 0), room)
            shapes.append(_Shape(waiting[rules], self._sets.total(kind, slots), demands))
        return shapes, {key: self._sets.total(key[0], room) for key, room in by_host.items()}

    def _candidates(self, item: Item, rules: str) -> Candidates:
        if rules not in self._candidates_by_rules:
            self._candidates_by_rules[rules] = Candidates(self._draft, item)
        return self._candidates_by_rules[rules]


def _wanted(shapes: Sequence[_Shape]) -> dict[Hashable, int]:
    wanted: dict[Hashable, int] = {}
    for shape in shapes:
        for resource, demand in shape.demands.items():
            wanted[resource] = wanted.get(resource, 0) + demand * shape.consumers
    return wanted


def _sets_needed(amount: int, room: Floats, occupied: Mask) -> int:
    """How many of the roomiest domain sets it takes to hold what the occupied ones cannot."""
    missing = amount - room[occupied].sum()
    if missing <= 0:
        return 0
    return int(np.searchsorted(np.cumsum(-np.sort(-room[~occupied])), missing)) + 1

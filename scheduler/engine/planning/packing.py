"""Further greedy passes, for a batch that does not fit in the order in which it was asked for.

The items that the fleet has least room for go first, and those of one affinity group go together.
A group that does not fit in the domain where it began is taken out, and begins in another. Items
that still find no room go to the front for the next pass.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.arrays import Mask
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.planning import bounds, greedy
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.compaction import FewestDomains
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.feasibility import Feasibility, Need
from scheduler.engine.planning.plan import Plan, planned_hosts
from scheduler.model.request import Item

MOST_PASSES = 8
# The passes run under the manager's lock. Once they have tried this many picks in all, the pass
# that is under way is the last, and each of its groups tries one domain.
MOST_PICKS = 1500
DOMAINS_PER_GROUP = 8


class _Gang(NamedTuple):
    """Items that are placed one after the other: a new affinity group's, or a single item."""

    group: str | None
    items: list[Item]


def pack(
    feasibility: Feasibility,
    batch_hints: BatchHints,
    hardened: Collection[str],
    openings: bounds.Openings,
) -> Plan | None:
    """A plan for the whole batch, if one of the passes finds one."""
    gangs = _hardest_first(feasibility, openings)
    # A per-host filter makes each pass slow.
    countable = all(need.candidates.countable for need in feasibility.needs())
    picks_left = MOST_PICKS
    for number in range(MOST_PASSES if countable else min(MOST_PASSES, 2)):
        draft = feasibility.base.fork(hardened=hardened)
        draft.start_within(openings)
        preferences: list[greedy.Preference] = []
        if fewest_domains := FewestDomains(draft, feasibility.items):
            preferences.append(fewest_domains)
        # The first pass leaves the choice of host to the weighers, and so does every third.
        if number % 3:
            preferences.append(_best_fit)
        attempt = _Pass(draft, batch_hints, preferences, picks_left)
        placed: list[_Gang] = []
        failed: list[_Gang] = []
        for gang in gangs:
            (placed if attempt.place(gang) else failed).append(gang)
        if not failed and batch_hints.hold(planned_hosts(attempt.plan)):
            return {c: attempt.plan[c] for item in feasibility.items for c in item.consumers}
        picks_left = attempt.picks_left
        if picks_left <= 0:
            break
        if number > 0:  # The second pass tries the same order with best fit.
            gangs = failed + placed
    return None


def _hardest_first(feasibility: Feasibility, new_groups: Collection[str]) -> list[_Gang]:
    """The items in gangs, those that take the largest share of their room first."""
    sizes = {policy.group.name: len(indexes) for policy, indexes in feasibility.groups()}
    # The share of all the room for an item that one of its consumers takes.
    shares = [1 / max(need.slots.sum(), 1) for need in feasibility.needs()]
    gangs: dict[str | int, _Gang] = {}
    hardness: dict[str | int, float] = {}
    for index in sorted(range(len(shares)), key=lambda index: -shares[index]):
        item = feasibility.items[index]
        groups = [name for name in item.groups if name in new_groups]
        group = min(groups, key=sizes.__getitem__, default=None)
        key = index if group is None else group
        gangs.setdefault(key, _Gang(group, [])).items.append(item)
        together = 1 if group is None else len(item.consumers)
        hardness[key] = hardness.get(key, 0) + shares[index] * together
    return [gangs[key] for key in sorted(gangs, key=lambda key: -hardness[key])]


def _best_fit(candidates: Candidates, eligible: Mask, left: int) -> Mask:
    """The hosts with least room to spare, which leaves large gaps to large consumers."""
    spare = np.zeros(len(eligible))
    for resource, demand, room in candidates.limits():
        if resource != CONSUMERS:
            spare += np.where(eligible, room, 0) / demand
    tightest: Mask = eligible & (spare == spare[eligible].min())
    return tightest


class _Pass:
    def __init__(
        self,
        draft: Draft,
        batch_hints: BatchHints,
        preferences: Sequence[greedy.Preference],
        picks_left: int,
    ) -> None:
        self.plan: Plan = {}
        self.picks_left = picks_left
        self._draft = draft
        self._batch_hints = batch_hints
        self._preferences = preferences

    def place(self, gang: _Gang) -> bool:
        """Add the whole gang to the plan, or none of it."""
        policy = None if gang.group is None else self._draft.affinity(gang.group)
        if policy is None or policy.members:
            return self._keep(gang, self._fill(gang))
        needs = [Need(item, Candidates(self._draft, item)) for item in gang.items]
        start = bounds.where_to_start(policy, needs)
        if not start.possible:
            return False
        policy.openings = {**policy.openings, **start.openings}
        for _ in range(DOMAINS_PER_GROUP):
            picks = self._fill(gang)
            if self._keep(gang, picks):
                return True
            if not picks or self.picks_left <= 0:
                break
            policy.rule_out(next(iter(picks.values())).host)
        return False

    def _fill(self, gang: _Gang) -> Plan:
        picks = greedy.fill(self._draft, gang.items, self._batch_hints, self._preferences)
        self.picks_left -= len(picks) + 1
        return picks

    def _keep(self, gang: _Gang, picks: Plan) -> bool:
        """Keep the picks if the whole gang has one. Otherwise take them out of the draft."""
        if len(picks) == sum(len(item.consumers) for item in gang.items):
            self.plan.update(picks)
            return True
        for consumer in picks:
            self._draft.remove(consumer)
        return False

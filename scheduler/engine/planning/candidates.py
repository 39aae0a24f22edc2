"""The hosts that could take one item: which pass, which do not and why, and which are best."""

import functools
import random
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from scheduler.engine.affinity.policies import GroupPolicy
from scheduler.engine.arrays import Floats, Mask, both
from scheduler.engine.filters.base import Filter, LimitFilter
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import Limit
from scheduler.engine.lazy import cached_property
from scheduler.engine.parts.sharing import SharedNeed
from scheduler.engine.planning import shared_room
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.lookahead import Lookahead
from scheduler.engine.planning.parts_filter import PartsFilter, concerns_parts
from scheduler.engine.planning.scores import Ranking, Scores, declares
from scheduler.engine.weights.base import Weigher
from scheduler.model.allocation import Allocation
from scheduler.model.request import Item

# Which hosts pass the filters that read usage, and each weigher's column.
_Answers = tuple[Mask | None, list[Floats | None]]


class FilterResult(NamedTuple):
    plugin: Filter | PartsFilter | GroupPolicy
    mask: Mask


class FilterCounts(NamedTuple):
    hosts: int
    passed: int
    rejected: dict[str, int]  # by the first filter to refuse


class Candidates:
    def __init__(self, draft: Draft, item: Item, *, only_best: bool = False) -> None:
        """With ``only_best``, a host may seem to have the item's parts until ``best`` finds it."""
        self.item = item
        self.hosts = hosts = draft.hosts(item.kind)
        self.policies = draft.policies(item)
        self._draft = draft
        self._filtered: list[FilterResult] = []
        within = draft.context.within
        # The hosts that pass the filters. The groups' verdicts come on top, pick by pick.
        self.open = np.ones(len(hosts), bool) if within is None else within[item.kind].copy()
        hosts.among = self.open
        # The filters that are asked again after a pick.
        self.usage_filters: list[Filter] = []
        # Whether ``limits`` is all that decides how many consumers a host takes.
        self.countable = True
        for plugin in draft.context.profile.of(item).filters[item.kind]:
            mask = plugin.mask(hosts, item)
            if mask is not None:
                self._filtered.append(FilterResult(plugin, mask))
                self.open &= mask
            if plugin.reads_usage and (mask is not None or not declares(plugin, "none_is_final")):
                self.usage_filters.append(plugin)
                self.countable &= mask is not None and isinstance(plugin, LimitFilter)
        self._only_best = only_best
        self.parts = PartsFilter(draft, hosts, item) if concerns_parts(draft, item) else None
        if self.parts:
            self._filtered.append(FilterResult(self.parts, self.parts.mask))
            self._judge_parts(self.parts)

    @cached_property
    def shared_needs(self) -> list[SharedNeed]:
        """What each consumer takes from sharing providers, on the hosts that depend on them."""
        return shared_room.shared_needs(self._draft, self.item)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.hosts, self.item)

    def verdicts(self) -> list[FilterResult]:
        masks = ((policy, policy.mask(self.item.kind)) for policy in self.policies)
        return self._filtered + [
            FilterResult(policy, mask) for policy, mask in masks if mask is not None
        ]

    def passing(self, also: Mask | None = None) -> Mask:
        for policy in self.policies:
            also = both(also, policy.mask(self.item.kind))
        return self.open if also is None else self.open & also

    def passing_but_for(self, *codes: str) -> Mask:
        """The hosts that would pass without the filters of these refusal codes."""
        return every(
            len(self.hosts), (v.mask for v in self.verdicts() if v.plugin.code not in codes)
        )

    def weigh_now(self) -> None:
        """Ask the weighers about the draft as it stands. Otherwise the first ranking does."""
        _ = self.scores

    def rank(self, also: Mask | None = None) -> Ranking:
        """Order the hosts that pass, and are in ``also``, by failures, soft policies and weight."""
        ranks = []
        for policy in self.policies:
            if (rank := policy.rank(self.item.kind)) is not None:
                ranks.append(rank)
        return self.scores.over(self.passing(also), ranks)

    def best(
        self, count: int, also: Mask | None, shuffle: random.Random | None
    ) -> tuple[Ranking, list[int]]:
        """A ranking, and the positions in it of the best hosts. They have the item's parts."""
        ahead = count
        while True:
            ranking = self.rank(also)
            best = ranking.best(count, shuffle)
            if not self.parts or not self.parts.judge(ranking.rows[best].tolist()):
                return ranking, best
            # Hosts that are ranked alike tend to fail alike, so each round looks further ahead.
            ahead *= 4
            self.parts.judge(ranking.rows[ranking.best(ahead)].tolist())
            self.open &= self.parts.mask

    def filter_counts(self) -> FilterCounts:
        left, mask = len(self.hosts), None
        rejected: dict[str, int] = {}
        for plugin, verdict in self.verdicts():
            mask = verdict if mask is None else mask & verdict
            passed = int(np.count_nonzero(mask))
            if passed < left:
                rejected[plugin.name] = rejected.get(plugin.name, 0) + left - passed
            left = passed
        return FilterCounts(len(self.hosts), left, rejected)

    def limits(self) -> list[Limit]:
        plugins = (plugin for plugin in self.usage_filters if isinstance(plugin, LimitFilter))
        return [limit for plugin in plugins for limit in plugin.limits(self.hosts, self.item)]

    def limits_with_parts(self) -> list[Limit]:
        """The limits, and one more that counts the consumers for which each host has parts."""
        if not self.parts:
            return self.limits()
        room = self.parts.room(self._slots_in_totals(self.open))
        return [*self.limits(), Limit(self.parts.limit_name, 1, room)]

    def slots(self, among: Mask) -> Floats:
        """How many consumers each of these hosts has room for; 0 on the others."""
        slots = self._slots_in_totals(among)
        return np.minimum(slots, self.parts.room(slots)) if self.parts else slots

    def _slots_in_totals(self, among: Mask) -> Floats:
        slots = np.where(among, np.inf, 0.0)
        for _, demand, room in self.limits():
            np.minimum(slots, np.floor(room / demand), out=slots)
        return np.maximum(slots, 0, out=slots)

    def objection(self, row: int) -> Filter | None:
        """The filter, if any, that refuses a host now that usage has changed."""
        host = self.hosts.one(row)
        for plugin in self.usage_filters:
            mask = plugin.mask(host, self.item)
            if mask is not None and not mask[0]:
                return plugin
        return None

    def allocation(self, row: int) -> Allocation:
        """What one more of the item's consumers would take from a host."""
        taken = self.parts.taken(row) if self.parts else None
        return Allocation(self.hosts.table.states[row].name, self.item, taken)

    def take(self, consumer: str, allocation: Allocation) -> None:
        """Add a pick to the draft, and ask the plug-ins again only about the hosts it changes."""
        rows = self.hosts.table.rows
        changed = self._draft.add(consumer, allocation)
        if self.parts and self.parts.follow_pick(allocation.host):
            self._judge_parts(self.parts)
        elif self.parts and self.parts.judge([rows[allocation.host]]):
            self.open[rows[allocation.host]] = False
        if len(changed) == 1 and self._lookahead:
            row = rows[allocation.host]
            self._take_answers(row, *self._lookahead.after_pick(row))
            return
        for name in changed:
            row = rows[name]
            if self.open[row]:
                self._take_answers(row, self._ask(self.hosts.one(row)), 0)

    def drop_columns(self) -> None:
        for policy in self.policies:
            policy.drop_columns()

    def _judge_parts(self, parts: PartsFilter) -> None:
        parts.judge_all(self.open, only_if_few=self._only_best)
        self.open &= parts.mask

    @cached_property
    def _ask(self) -> Callable[[Hosts], _Answers]:
        return functools.partial(_ask_plugins, self.usage_filters, self.scores.weighers, self.item)

    @cached_property
    def _lookahead(self) -> Lookahead[_Answers] | None:
        plugins: list[Filter | Weigher] = [*self.usage_filters, *self.scores.weighers]
        if not self.parts and all(declares(plugin, "by_column") for plugin in plugins):
            return Lookahead(self._draft, self.hosts, self.item, self._ask)
        return None

    def _take_answers(self, row: int, answers: _Answers, position: int) -> None:
        passing, weights = answers
        if passing is None or passing[position]:
            self.scores.refresh(row, [None if w is None else w.item(position) for w in weights])
        else:
            self.open[row] = False


def _ask_plugins(
    filters: list[Filter], weighers: list[Weigher], item: Item, hosts: Hosts
) -> _Answers:
    passing = None
    for plugin in filters:
        passing = both(passing, plugin.mask(hosts, item))
        if passing is not None and len(passing) == 1 and not passing[0]:
            return passing, []  # a plug-in is not asked about a host that is already refused
    return passing, [weigher.weigh(hosts, item) for weigher in weighers]


def every(size: int, masks: Iterable[Mask]) -> Mask:
    result = np.ones(size, bool)
    for mask in masks:
        result &= mask
    return result

"""Every item of a request against the fleet, before any of its picks."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from scheduler.engine.affinity.policies import GroupPolicy
from scheduler.engine.arrays import Floats
from scheduler.engine.lazy import cached_property
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.model import limits
from scheduler.model.request import Item


@dataclasses.dataclass
class Need:
    """One item, and the room that there is for it. A slot is room for one of its consumers."""

    item: Item
    candidates: Candidates

    @property
    def count(self) -> int:
        return len(self.item.consumers)

    @cached_property
    def limits(self) -> dict[str, tuple[int, Floats]]:
        """By resource, what one consumer takes and the room on each host."""
        found: dict[str, tuple[int, Floats]] = {}
        for resource, demand, room in self.candidates.limits_with_parts():
            tightest = np.minimum(room, found[resource][1]) if resource in found else room
            found[resource] = demand, tightest
        return found

    @cached_property
    def slots(self) -> Floats:
        """How many of its consumers each host could take, if the request had no other item."""
        slots = self.candidates.slots(self.candidates.passing())
        self.candidates.drop_columns()
        return slots


class Feasibility:
    def __init__(self, base: Draft, items: Sequence[Item], hardened: Collection[str] = ()) -> None:
        self.base = base
        self.context = base.context
        self.items = items
        self.draft = base.fork(hardened=hardened)
        entries = sum(len(self.context.fleet.tables[item.kind]) for item in items)
        # Whether the columns of all its items can be held in memory at once.
        self.affordable = entries <= limits.SEARCH_CELLS
        self._needs: dict[int, Need] = {}

    def need(self, index: int) -> Need:
        need = self._needs.get(index)
        if need is None:
            need = Need(self.items[index], Candidates(self.draft, self.items[index]))
            if self.affordable:
                self._needs[index] = need
        return need

    def needs(self) -> Iterator[Need]:
        return map(self.need, range(len(self.items)))

    def groups(self) -> Iterator[tuple[GroupPolicy, list[int]]]:
        """Each policy in force, with the indexes of the items under it."""
        indexes: dict[str, list[int]] = {}
        for index, item in enumerate(self.items):
            for name in item.groups:
                indexes.setdefault(name, []).append(index)
        for name, members in indexes.items():
            for policy in self.draft.group(name):
                yield policy, members

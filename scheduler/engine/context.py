"""The setting of one decision: the fleet, the operator's policy, the time and any waivers."""

import dataclasses
import random
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import KIND_RULES, Kind
from scheduler.engine.weights.base import Weigher
from scheduler.model.host import Exclusion
from scheduler.model.request import Item

Exclude = Callable[[Item], Sequence[Exclusion]]


@dataclasses.dataclass(frozen=True, slots=True)
class Profile:
    """The ``[filter_scheduler]`` options, made into plug-ins for each kind of host."""

    filters: Mapping[str, Sequence[Filter]]
    weighers: Mapping[str, Sequence[Weigher]]
    host_subset_size: int = 1
    search_seconds: float = 5.0
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    chance: random.Random = dataclasses.field(default_factory=random.Random)


@dataclasses.dataclass(slots=True)
class Context:
    fleet: Fleet
    profile: Profile
    now: float
    # The consumers being placed. Wherever they are now does not count against them.
    batch: Collection[str] = ()
    # By host, what a moving or growing consumer holds that does not count against it.
    own: Mapping[str, Mapping[str, int]] | None = None
    # Those of them that it may stay on even if they are over-full.
    homes: Collection[str] = ()
    # The one host that a move or resize is about.
    target: str | None = None
    waive_groups: bool = False
    ignore_capacity: bool = False
    exclude: Exclude | None = None
    # By kind, the only hosts to consider.
    within: Mapping[str, Mask] | None = None

    def hosts(self, kind: str, overlay: Mapping[Hashable, Floats] | None = None) -> Hosts:
        table = self.fleet.tables[kind]
        return Hosts(self, table, slice(0, len(table)), {} if overlay is None else overlay)

    def host(self, name: str) -> Hosts:
        hosts = self.hosts(self.fleet.hosts[name].kind)
        return hosts.one(hosts.table.rows[name])

    @staticmethod
    def kind(name: str) -> Kind:
        return KIND_RULES[name]

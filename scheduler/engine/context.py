"""The setting of one decision: the fleet, the plug-ins in force, the time and any waivers."""

import dataclasses
import random
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.namespaces import is_built_in
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import KIND_RULES, Kind
from scheduler.engine.weights.base import Weigher
from scheduler.engine.weights.soft_groups import SoftGroupWeigher
from scheduler.model.host import Exclusion
from scheduler.model.request import Item

Amounts = Mapping[str, int]  # by resource class
# Gives the hosts that something outside the scheduler, such as Placement, rules out for an item.
Exclude = Callable[[Item], Sequence[Exclusion]]
Plugin = TypeVar("Plugin", Filter, Weigher)


@dataclasses.dataclass(frozen=True, slots=True)
class Profile:
    """The ``[filter_scheduler]`` options, made into plug-ins for each kind of host."""

    filters: Mapping[str, Sequence[Filter]]
    weighers: Mapping[str, Sequence[Weigher]]
    host_subset_size: int = 1
    search_seconds: float = 5.0
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    chance: random.Random = dataclasses.field(default_factory=random.Random)
    # This shuffles the hosts that tie for first. With None, the one that was known first wins.
    tie_shuffler: random.Random | None = None
    # This is false if some plug-in cannot have a second instance.
    may_use_snapshots: bool = True
    # These are the other profiles, which an item may name.
    named: Mapping[str, "Profile"] = dataclasses.field(default_factory=dict)
    _for_snapshots: "Profile | None" = dataclasses.field(default=None, init=False, compare=False)

    def of(self, item: Item) -> "Profile":
        """The profile that places an item. A claim may name one that is no longer configured."""
        return self.named.get(item.profile, self) if item.profile else self

    @property
    def has_third_party_plugins(self) -> bool:
        lists = (*self.filters.values(), *self.weighers.values())
        if not all(is_built_in(plugin) for plugins in lists for plugin in plugins):
            return True
        return any(profile.has_third_party_plugins for profile in self.named.values())

    def for_snapshots(self) -> "Profile":
        """This profile with a second instance of each plug-in. They are made on first use."""
        second = self._for_snapshots
        if second is None:
            filters, weighers = self._made_again(self.filters), self._made_again(self.weighers)
            named = {name: profile.for_snapshots() for name, profile in self.named.items()}
            second = dataclasses.replace(self, filters=filters, weighers=weighers, named=named)
            object.__setattr__(self, "_for_snapshots", second)
        return second

    def _made_again(self, plugins: Mapping[str, Sequence[Plugin]]) -> dict[str, list[Plugin]]:
        # A plug-in's own ``options`` attribute will not do: its constructor may not have kept it.
        return {kind: [type(old)(self.options) for old in each] for kind, each in plugins.items()}


@dataclasses.dataclass(slots=True)
class Context:
    fleet: Fleet
    profile: Profile
    now: float
    # The consumers being placed.
    batch: Collection[str] = ()
    # The hosts that a moving or growing consumer is already on, with what it holds on each. It may
    # keep that much there, even if the host is over-full.
    homes: Mapping[str, Amounts] = dataclasses.field(default_factory=dict)
    # The one host that a move or resize is about.
    target: str | None = None
    waive_groups: bool = False
    ignore_capacity: bool = False
    # Whether the consumers may not take their project's slots, as a new reservation's may not.
    ignore_slots: bool = False
    # Whether all the room for an item is being counted, and not just enough for the batch.
    counting: bool = False
    exclude: Exclude | None = None
    # By kind, the only hosts to consider.
    within: Mapping[str, Mask] | None = None

    def placing(self, batch: Collection[str]) -> "Context":
        """A copy of this context, for other consumers."""
        return dataclasses.replace(self, batch=batch)

    def unweighed_groups(self, item: Item) -> Sequence[str]:
        """The item's groups, less those whose soft policy its profile leaves to a weigher."""
        if not item.groups:
            return ()
        weighers = self.profile.of(item).weighers.get(item.kind, ())
        weighed = [each.policy for each in weighers if isinstance(each, SoftGroupWeigher)]
        if not weighed:
            return item.groups
        return [name for name in item.groups if self.fleet.groups[name].policy not in weighed]

    def hosts_of(self, consumer: str) -> tuple[str, ...]:
        """The hosts that a consumer counts on in the fleet as it is."""
        return self.fleet.consumer_hosts.get(consumer, ())

    def hosts(self, kind: str, overlay: Mapping[Hashable, Floats] | None = None) -> Hosts:
        """The hosts of a kind as they are. A draft gives them as they would be."""
        table = self.fleet.tables[kind]
        columns = {} if overlay is None else overlay
        return Hosts(self, table, slice(0, len(table)), columns, self.hosts_of)

    def host(self, name: str) -> Hosts:
        hosts = self.hosts(self.fleet.hosts[name].kind)
        return hosts.one(hosts.table.rows[name])

    @staticmethod
    def kind(name: str) -> Kind:
        return KIND_RULES[name]

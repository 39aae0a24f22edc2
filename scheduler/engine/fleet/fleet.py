"""Everything that a decision reads: hosts, aggregates, groups, and where consumers are."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Protocol, TypeVar

import cachetools

from scheduler.engine.arrays import Rows
from scheduler.engine.fleet.image_index import ImageIndex
from scheduler.engine.fleet.member_index import Index, MemberIndex, add_to_index, remove_from_index
from scheduler.engine.fleet.slot_index import SlotIndex
from scheduler.engine.fleet.sorted_names import SortedNames
from scheduler.engine.fleet.table import UP_UNTIL, HostTable
from scheduler.engine.parts.index import PartsIndex
from scheduler.model.host import KINDS, HostState, copy_host
from scheduler.model.topology import Aggregate, Group, covering_names

K = TypeVar("K")

# By the names under which aggregates list a pool: those aggregates, and whether all are enabled.
_Memberships = dict[tuple[str, ...], tuple[tuple[Aggregate, ...], bool]]

_CACHED_LEVELS = 8


class FigureWriter(Protocol):
    """What the fleet needs from a kind of host. ``engine.kinds`` has one for each."""

    def store(self, table: HostTable, row: int, host: HostState) -> None: ...

    def store_all(self, table: HostTable, rows: Rows, hosts: Sequence[HostState]) -> None: ...


class Fleet:
    def __init__(self, kinds: Mapping[str, FigureWriter]) -> None:
        self.tables = {kind: HostTable(kind) for kind in KINDS}
        self.hosts: dict[str, HostState] = {}
        self.host_order = SortedNames()
        self.node_uuids: dict[str, str] = {}  # by node name
        self.disabled: dict[str, str | None] = {}  # by host, the reason
        self.aggregates: dict[str, Aggregate] = {}
        self.metadata = Counter[tuple[str, str]]()  # how many aggregates have each entry
        self.metadata_version = object()  # This is a new object whenever the metadata may differ.
        self.sharing_aggregates = 0  # how many aggregates share capacity
        self.groups: dict[str, Group] = {}
        self.group_members: dict[str, set[str]] = {}
        # The hosts that each consumer counts on: its own first, and last where it will end up.
        self.consumer_hosts: dict[str, tuple[str, ...]] = {}
        self.compute_classes = Counter[str]()
        self.slots = SlotIndex()
        self.index = MemberIndex()
        self.parts = PartsIndex(self.tables["compute"])
        self.images = ImageIndex(
            {}
        )  # Whoever keeps the claims replaces this, and keeps it current.
        self._kinds = kinds
        self._pools_under: Index = {}  # by host or back end
        self._domain_sets = _new_domain_set_cache()
        self._sharing_pools: dict[str, list[str]] = {}  # by aggregate, dropped with the domain sets

    def snapshot(self) -> "Fleet":
        """A copy for reading. It shares hosts, aggregates and groups, which are never edited."""
        other = copy.copy(self)
        other.tables = {kind: table.snapshot() for kind, table in self.tables.items()}
        other.hosts = self.hosts.copy()
        other.host_order = SortedNames()
        other.node_uuids = self.node_uuids.copy()
        other.disabled = self.disabled.copy()
        other.aggregates = self.aggregates.copy()
        other.metadata = self.metadata.copy()
        other.groups = self.groups.copy()
        other.group_members = {
            group: members.copy() for group, members in self.group_members.items()
        }
        other.consumer_hosts = self.consumer_hosts.copy()
        other.compute_classes = self.compute_classes.copy()
        other.slots = self.slots.snapshot()
        other.index = self.index.snapshot()
        other.parts = self.parts.snapshot(other.tables["compute"])
        other._domain_sets = _new_domain_set_cache()
        other._sharing_pools = {}
        other._pools_under = self._pools_under.copy()
        return other

    def resolve(self, name: str) -> str:
        """A host's own name, given that or its node name."""
        return name if name in self.hosts else self.node_uuids.get(name, name)

    def is_up(self, name: str, now: float) -> bool:
        host = self.hosts.get(name)
        if host is None:
            return False
        table = self.tables[host.kind]
        return bool(table.read(UP_UNTIL)[table.rows[name]] > now)

    def set_up_until(self, name: str, moment: float) -> None:
        table = self.tables[self.hosts[name].kind]
        table.writable(UP_UNTIL)[table.rows[name]] = moment

    def covered(self, member: str, pin: str | None = None) -> list[str]:
        """The known hosts that a name stands for: itself, a node, or the pools under it."""
        names = (member, pin or self.node_uuids.get(member), *self._pools_under.get(member, ()))
        return [name for name in names if name in self.hosts and name]

    def covers_any(self, member: str, pin: str | None = None) -> bool:
        return member in self._pools_under or bool(self.covered(member, pin))

    def hosts_in(self, aggregate: Aggregate) -> set[str]:
        pin = aggregate.pins.get
        names = {name for member in aggregate.hosts for name in self.covered(member, pin(member))}
        return names if aggregate.covers_pools else names - self.tables["volume"].rows.keys()

    def aggregates_of(self, name: str) -> tuple[Aggregate, ...]:
        """A host's aggregates. It need not have reported: a claim on it still counts in a rack."""
        host = self.hosts.get(name)
        return host.aggregates if host else self._find_aggregates(covering_names(name))

    def domain_set_cache(self, level: str | None) -> dict[str, tuple[str, ...]]:
        """Where to keep each host's aggregates of one level. It is dropped when they may change."""
        found = self._domain_sets.get(level)
        if found is None:
            found = self._domain_sets[level] = {}
        return found

    def sharing_aggregate(self, name: str) -> Aggregate | None:
        """The aggregate through which a pool draws on the same capacity as others, if any."""
        is_pool = name in self.tables["volume"].rows or name not in self.hosts
        if self.sharing_aggregates and is_pool:
            return next((each for each in self.aggregates_of(name) if each.shares_capacity), None)
        return None

    def siblings(self, name: str) -> list[str]:
        """The other pools that draw on the same capacity as this one."""
        aggregate = self.sharing_aggregate(name) if self.sharing_aggregates else None
        if aggregate is None:
            return []
        pools = self._sharing_pools.get(aggregate.name)
        if pools is None:
            found = self.hosts_in(aggregate) & self.tables["volume"].rows.keys()
            pools = self._sharing_pools[aggregate.name] = sorted(found)
        return [pool for pool in pools if pool != name]

    def update_groups(self, consumer: str, leaving: Iterable[str], joining: Iterable[str]) -> None:
        for group in leaving:
            self.group_members[group].discard(consumer)
            if not self.group_members[group]:
                del self.group_members[group]
        for group in joining:
            self.group_members.setdefault(group, set()).add(consumer)

    def put_host(self, host: HostState) -> int:
        """Take a host's newest state, in an object that no snapshot has. Returns its row."""
        old = self.hosts.get(host.name)
        self.hosts[host.name] = host
        if old and old.node_name == host.node_name and old.disabled_reason == host.disabled_reason:
            host.aggregates, host.enabled = old.aggregates, old.enabled
        else:
            if old is None:
                self.host_order.add(host.name)
            self._unindex(old)
            self._index(host)
            self._set_membership(host, {})
        table = self.tables[host.kind]
        row = table.put(host)
        if old is None or old.figures != host.figures or old.consumers != host.consumers:
            self._kinds[host.kind].store(table, row, host)
        if host.kind == "compute" and (old is None or old.offers != host.offers):
            self.compute_classes.update(host.figures.keys())
            self._drop_unused_classes(old)
        return row

    def put_figures(self, hosts: Sequence[HostState], up_until: float) -> None:
        """As ``put_host``, for hosts of one kind that are up, and new only in their figures."""
        known = self.hosts
        for host in hosts:
            old = known[host.name]
            host.aggregates, host.enabled = old.aggregates, old.enabled
            known[host.name] = host
        kind = hosts[0].kind
        table = self.tables[kind]
        rows = table.put_figures(hosts)
        self._kinds[kind].store_all(table, rows, hosts)
        table.writable(UP_UNTIL)[rows] = up_until

    def remove_host(self, name: str) -> None:
        host = self.hosts.pop(name)
        self._unindex(host)
        self._drop_domain_sets()
        self.tables[host.kind].remove(name)
        if host.kind == "compute":
            self._drop_unused_classes(host)

    def set_enabled(self, name: str, enabled: bool, reason: str | None = None) -> None:
        if enabled:
            self.disabled.pop(name, None)
        else:
            self.disabled[name] = reason
        self._refresh_hosts([name] if name in self.hosts else [])

    def set_aggregates(self, edits: Mapping[str, Aggregate | None]) -> set[str]:
        """Create, replace or delete aggregates.

        Returns the hosts of those that share capacity, or that did.
        """
        old = [self.aggregates.pop(name) for name in edits if name in self.aggregates]
        new = [aggregate for aggregate in edits.values() if aggregate]
        self.index.replace(old, new)
        for aggregate in old:
            self.sharing_aggregates -= aggregate.shares_capacity
            _subtract(self.metadata, aggregate.metadata.items())
        for aggregate in new:
            self.aggregates[aggregate.name] = aggregate
            self.sharing_aggregates += aggregate.shares_capacity
            self.metadata.update(aggregate.metadata.items())
        self.metadata_version = object()
        self._drop_domain_sets()
        members = {(m, each.pins.get(m)) for each in (*old, *new) for m in each.hosts}
        self._refresh_hosts({name for member in members for name in self.covered(*member)})
        sharing = (each for each in (*old, *new) if each.shares_capacity)
        return {name for each in sharing for name in self.hosts_in(each)}

    def _refresh_hosts(self, names: Iterable[str]) -> None:
        known: _Memberships = {}
        for name in names:
            host = self.hosts[name] = copy_host(self.hosts[name])
            self._set_membership(host, known)
            self.tables[host.kind].put(host)

    def _set_membership(self, host: HostState, known: _Memberships) -> None:
        """Fill in a host's aggregates, and whether it is enabled.

        ``known`` lets the pools of one back end share the work, and the tuple.
        """
        self._drop_domain_sets()
        if host.kind == "volume":
            members = tuple(filter(self.index.naming, covering_names(host.name)))
            if members not in known:
                found = tuple(each for each in self._find_aggregates(members) if each.covers_pools)
                known[members] = found, all(each.enabled for each in found)
            host.aggregates, enabled = known[members]
        else:
            host.aggregates = self._find_aggregates((host.name,), host.node_name)
            enabled = all(aggregate.enabled for aggregate in host.aggregates)
        host.enabled = enabled and not (host.name in self.disabled or host.disabled_reason)

    def _drop_domain_sets(self) -> None:
        self._sharing_pools.clear()
        if self._domain_sets:
            self._domain_sets.clear()

    def _find_aggregates(
        self, members: tuple[str, ...], node_name: str | None = None
    ) -> tuple[Aggregate, ...]:
        names = {name for member in members for name in self.index.naming(member)}
        if node_name:
            # A pinned member goes by its pin, whichever node has the name now.
            naming = self.index.naming(node_name)
            names.update(name for name in naming if node_name not in self.aggregates[name].pins)
        return tuple(self.aggregates[name] for name in sorted(names))

    def _index(self, host: HostState) -> None:
        if host.node_name:
            self.node_uuids[host.node_name] = host.name
        if host.kind == "volume":
            add_to_index(self._pools_under, covering_names(host.name)[1:], host.name)

    def _unindex(self, host: HostState | None) -> None:
        if host and host.node_name and self.node_uuids.get(host.node_name) == host.name:
            del self.node_uuids[host.node_name]
        if host and host.kind == "volume":
            remove_from_index(self._pools_under, covering_names(host.name)[1:], host.name)

    def _drop_unused_classes(self, host: HostState | None) -> None:
        """Drop the columns of classes that no hypervisor has any more."""
        classes: Mapping[str, object] = host.figures if host else {}
        _subtract(self.compute_classes, classes)
        columns = self.tables["compute"].columns
        for name in classes.keys() - self.compute_classes.keys():
            for key in [key for key in columns if isinstance(key, tuple) and key[1] == name]:
                del columns[key]


def _new_domain_set_cache() -> MutableMapping[str | None, dict[str, tuple[str, ...]]]:
    return cachetools.LRUCache(_CACHED_LEVELS)


def _subtract(counter: Counter[K], keys: Iterable[K]) -> None:
    for key in keys:
        counter[key] -= 1
        if not counter[key]:
            del counter[key]

"""What every hypervisor has left of its parts. ``state.accounting.parts`` keeps this current."""

import copy
import functools
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import cachetools

from scheduler.engine.parts.free import FreeParts, number_of, room_in
from scheduler.engine.parts.holds import HostUse, PartsHold, SharedAmounts, use_of, with_holds
from scheduler.model.host import HostState
from scheduler.model.parts.host import ResourceProvider

if TYPE_CHECKING:
    from scheduler.engine.fleet.table import HostTable

# The number of each host's state. It is 0 for a host that reports no parts.
STATE = "parts state"
# These columns rule out most hosts that lack room without a search.
FREE_PCI = "free PCI devices"
CELLS = "NUMA cells"
MOST_DEDICATED_CPUS = "most dedicated CPUs in a cell"
# The answers for this many shapes of item are kept.
_REMEMBERED_SHAPES = 32


@functools.cache
def most_pages(size: int | str) -> str:
    """The column of the most MB that one cell has free in pages of a size, or in large pages."""
    return f"most {size} pages in a cell"


def column_values(free: FreeParts) -> dict[str, float]:
    """A host's values in the columns above. Any that is left out is 0."""
    values: dict[str, float] = {
        STATE: number_of(free),
        CELLS: len(free.cells),
        MOST_DEDICATED_CPUS: max((sum(cell.free_threads) for cell in free.cells), default=0),
        FREE_PCI: sum(max(pool.free, 0) for pool in free.pools),
    }
    for cell in free.cells:
        for position, pages in enumerate(cell.pages):
            for key in [most_pages(pages.size_kb), *([most_pages("large")] if position else [])]:
                values[key] = max(values.get(key, 0), pages.free_kb // 1024)
    return values


class PartsIndex:
    def __init__(self, table: "HostTable") -> None:
        self.use: dict[str, HostUse] = {}  # by host, for those that report parts
        self.nested_classes = Counter[str]()  # how many hosts have each
        self.owners: dict[str, str] = {}  # by child provider, its host
        # Each sharing provider as it is reported, and what its figures lack.
        self.sharing: dict[str, ResourceProvider] = {}
        self.shared_use = Counter[tuple[str, str]]()
        # This is a new object whenever a sharing provider changes in anything but its room.
        self.sharing_version = object()
        self.answers: cachetools.Cache[Hashable, Any] = cachetools.LRUCache(_REMEMBERED_SHAPES)
        self._table = table
        self._hosts: dict[str, HostState] = {}
        self._reached_by = Counter[str]()  # how many hosts reach each sharing provider
        self._columns: set[str] = set()

    def snapshot(self, table: "HostTable") -> "PartsIndex":
        """A copy for reading. It starts with no answers, so that threads share none."""
        other = copy.copy(self)
        other.use = self.use.copy()
        other.nested_classes = self.nested_classes.copy()
        other.owners = self.owners.copy()
        other.sharing = self.sharing.copy()
        other.shared_use = self.shared_use.copy()
        other.answers = cachetools.LRUCache(_REMEMBERED_SHAPES)
        other._table = table
        return other

    def note_sharing(self, provider: ResourceProvider) -> None:
        """Take new figures for a sharing provider that some host reaches."""
        if _rules(self.sharing[provider.name]) != _rules(provider):
            self.sharing_version = object()
        self.sharing[provider.name] = provider

    def set_host(self, name: str, host: HostState | None, holds: tuple[PartsHold, ...]) -> None:
        """Take a host's parts and holds. ``host`` is None once it has left the fleet."""
        parts, old = host.parts if host else None, self._hosts.pop(name, None)
        if host and parts:
            self._hosts[name] = host
            if old and old.parts == parts:
                self._set_holds(host, holds)
                return
            self._count(host, 1)
        if old:
            self._count(old, -1)
            self._share(self.use.pop(name).shared, -1)
        if host and parts:
            self.owners.update((child.name, name) for child in parts.providers[1:])
            self.use[name] = use_of(host, holds)
            self._share(self.use[name].shared, 1)
        if host and host.kind == self._table.kind:
            self._write(name)

    def _set_holds(self, host: HostState, holds: tuple[PartsHold, ...]) -> None:
        """Take the holds of a host whose parts are as they were."""
        name, before = host.name, self.use[host.name]
        if before.holds != holds:
            self.use[name] = with_holds(before, host, holds)
            self._share(before.shared, -1)
            self._share(self.use[name].shared, 1)
            self._write(name)
        elif not self._table.read(STATE)[self._table.rows[name]]:
            self._write(name)  # The host was forgotten and reported again, so its row is new.

    def _write(self, name: str) -> None:
        values = column_values(self.use[name].free) if name in self.use else {}
        self._columns.update(values)
        keys = list(self._columns)
        self._table.write(self._table.rows[name], keys, (values.get(key, 0) for key in keys))

    def _count(self, host: HostState, sign: int) -> None:
        assert host.parts
        _add(self.nested_classes, ((name, sign) for name in host.parts.nested_classes))
        _add(self._reached_by, ((provider.name, sign) for provider in host.parts.sharing))
        for provider in host.parts.sharing:
            if provider.name not in self._reached_by:
                del self.sharing[provider.name]
            elif provider.name not in self.sharing:
                self.sharing[provider.name], self.sharing_version = provider, object()
        for child in host.parts.providers[1:] if sign < 0 else ():
            if self.owners.get(child.name) == host.name:
                del self.owners[child.name]

    def _share(self, amounts: SharedAmounts, sign: int) -> None:
        _add(self.shared_use, ((key, sign * amount) for key, amount in amounts.items()))


def _rules(provider: ResourceProvider) -> object:
    return provider.traits, provider.member_of, [room_in(each, 0) for each in provider.inventories]


def _add(counter: Counter[Any], amounts: Iterable[tuple[Any, int]]) -> None:
    for key, amount in amounts:
        counter[key] += amount
        if not counter[key]:
            del counter[key]

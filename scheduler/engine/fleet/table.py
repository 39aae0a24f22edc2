"""The hosts of one kind, as rows of NumPy columns that are updated in place."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np

from scheduler.engine.arrays import Floats, Rows, with_room_for
from scheduler.engine.fleet.category import Category, Failure, attempt
from scheduler.engine.fleet.namespaces import NAMESPACE
from scheduler.model.host import HostState
from scheduler.model.topology import Aggregate

C = TypeVar("C")
V = TypeVar("V", bound=Hashable)
_Extract = Callable[[HostState], Any]

UP_UNTIL = "up_until"
# These are how many builds a host has failed, and when it failed the last.
FAILED_BUILDS = "failed_builds"
FAILED_AT = "failed_at"
# This is charged like a resource class, once for each consumer. No real class has an empty name.
CONSUMERS = ""
# This is charged likewise, on pools only, for each consumer that the reported figures include.
REPORTED_CONSUMERS = "reported consumers"
# This is charged on hypervisors only, for each consumer that the reported figures may lack.
UNREPORTED_CONSUMERS = "unreported consumers"
CACHED_CATEGORIES = 64
# A derived column is dropped once its upkeep has cost this many times what building it does.
_UNREAD_ROUNDS = 30
_RESERVED = "reserved "

_aggregates = attrgetter("aggregates")


def charged(resource_class: str) -> Hashable:
    """The column of what claims take from a class, over and above the reported figures."""
    return ("charged", resource_class)


def reserved(resource_class: str) -> str:
    """A name to charge like a class: the part of that class's charge that is for reservations."""
    return _RESERVED + resource_class


def reserved_classes(columns: Iterable[Hashable]) -> set[str]:
    """The classes for whose ``reserved`` part there is one of these columns."""
    names = (key[1] for key in columns if isinstance(key, tuple) and key == charged(key[1]))
    return {name.removeprefix(_RESERVED) for name in names if name.startswith(_RESERVED)}


@dataclasses.dataclass(slots=True)
class _Derived(Generic[C]):
    """A column that a function makes of each host, and that is kept for as long as it is read."""

    values: C
    extract: _Extract
    static: bool
    unread_writes: int = 0  # the rows written since it was last read


class HostTable:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.states: list[HostState] = []
        self.rows: dict[str, int] = {}
        self.columns: dict[Hashable, Floats] = {}
        # No host has failed a build since this time, so a fleet without failures reads no column.
        self.last_failed_at = -math.inf
        self._zeros: Floats = np.zeros(0)
        # By namespace and key, the least recently used first.
        self._categories: dict[tuple[object, Hashable], _Derived[Category[Any]]] = {}
        # By key, the columns of ``numbers``, the oldest first.
        self._numbers: dict[Hashable, _Derived[Floats]] = {}

    def __len__(self) -> int:
        return len(self.states)

    def snapshot(self) -> "HostTable":
        """A copy whose columns cannot be written."""
        other = HostTable(self.kind)
        other.states = self.states.copy()
        other.rows = self.rows.copy()
        other.last_failed_at = self.last_failed_at
        other._zeros = self._zeros
        for key, column in self.columns.items():
            other.columns[key] = column.copy()
            other.columns[key].flags.writeable = False
        for key, numbers in self._numbers.items():
            other._numbers[key] = dataclasses.replace(numbers, values=numbers.values.copy())
        for (namespace, key), category in self._categories.items():
            # A plug-in's categories belong to its instance, which never runs on a snapshot.
            if namespace is None:
                values = category.values.snapshot()
                other._categories[namespace, key] = dataclasses.replace(category, values=values)
        return other

    def read(self, key: Hashable) -> Floats:
        """A column, longer than the table. One that was never written is all zeros."""
        return self.columns.get(key, self._zeros)

    def writable(self, key: Hashable) -> Floats:
        column = self.columns.get(key)
        if column is None:
            column = self.columns[key] = np.zeros(len(self._zeros))
        return column

    def write(self, row: int, keys: Iterable[Hashable], values: Iterable[float]) -> None:
        """Set a row in several columns. Surplus values are left out."""
        columns = self.columns
        for key, value in zip(keys, values, strict=False):
            (columns[key] if key in columns else self.writable(key))[row] = value

    def category(
        self, key: Hashable, extract: Callable[[HostState], V], *, static: bool = False
    ) -> Category[V]:
        """The column of ``extract(host)``. It is built on first use, and then kept current.

        It is ``static`` if a host's figures play no part in it. New figures then cost it nothing.
        """
        full_key = NAMESPACE.get(), key
        found = self._categories.pop(full_key, None)
        if found is None:
            values = Category(attempt(extract, host) for host in self.states)
            found = _Derived(values, extract, static)
            if len(self._categories) >= CACHED_CATEGORIES:
                del self._categories[next(iter(self._categories))]
        self._categories[full_key] = found
        found.unread_writes = 0
        return found.values

    def numbers(self, key: Hashable, extract: Callable[[HostState], float]) -> Floats:
        """The same as ``category``, for a number that few hosts share. ``extract`` must not fail.

        The column is longer than the table.
        """
        found = self._numbers.get(key)
        if found is None:
            column = np.zeros(len(self._zeros))
            column[: len(self.states)] = [extract(host) for host in self.states]
            if len(self._numbers) >= CACHED_CATEGORIES:
                del self._numbers[next(iter(self._numbers))]
            found = self._numbers[key] = _Derived(column, extract, static=False)
        found.unread_writes = 0
        return found.values

    def failure(self, row: int) -> Failure | None:
        """How a host made one of the running plug-in's category functions fail, if it did."""
        for (namespace, _), category in self._categories.items():
            if namespace is NAMESPACE.get() and (failure := category.values.failure(row)):
                return failure
        return None

    @property
    def membership(self) -> Category[tuple[Aggregate, ...]]:
        return self.category("aggregates", _aggregates, static=True)

    def put(self, host: HostState) -> int:
        """Add a host, or take note that it changed. Returns its row."""
        row = self.rows.get(host.name)
        if row is not None:
            self.states[row] = host
            self._derive([row], [host], only_figures=False)
            return row
        row = self.rows[host.name] = len(self.states)
        self.states.append(host)
        if row == len(self._zeros):
            self._zeros = with_room_for(self._zeros, row)
            self._zeros.flags.writeable = False
            self.columns = {key: with_room_for(old, row) for key, old in self.columns.items()}
            self._numbers.clear()
        for numbers in self._numbers.values():
            numbers.values[row] = numbers.extract(host)
        for category in self._categories.values():
            category.values.append(attempt(category.extract, host))
        return row

    def put_figures(self, hosts: Sequence[HostState]) -> Rows:
        """Take note that these hosts have new figures, and nothing else. Returns their rows."""
        rows = [self.rows[host.name] for host in hosts]
        for row, host in zip(rows, hosts, strict=True):
            self.states[row] = host
        self._derive(rows, hosts, only_figures=True)
        return np.array(rows, np.intp)

    def remove(self, name: str) -> None:
        """Drop a host. The last row takes its place, so that the columns have no holes."""
        row, last = self.rows.pop(name), len(self.states) - 1
        moved = self.states.pop()
        if row != last:
            self.states[row] = moved
            self.rows[moved.name] = row
        for column in (*self.columns.values(), *(each.values for each in self._numbers.values())):
            column[row] = column[last]
            column[last] = 0
        for category in self._categories.values():
            category.values.remove(row)

    def _derive(self, rows: list[int], hosts: Sequence[HostState], *, only_figures: bool) -> None:
        """Update the derived columns for changed hosts, and drop those that nobody reads."""
        most_unread = _UNREAD_ROUNDS * len(self.states)
        for key, numbers in list(self._numbers.items()):
            numbers.unread_writes += len(rows)
            if numbers.unread_writes > most_unread:
                del self._numbers[key]
                continue
            for row, host in zip(rows, hosts, strict=True):
                numbers.values[row] = numbers.extract(host)
        for full_key, category in list(self._categories.items()):
            if only_figures and category.static:
                continue
            category.unread_writes += len(rows)
            if category.unread_writes > most_unread:
                del self._categories[full_key]
                continue
            for row, host in zip(rows, hosts, strict=True):
                # This runs for many hosts of each report, so it does not pay for ``attempt``.
                try:
                    category.values.set(row, category.extract(host))
                except Exception as error:
                    category.values.set(row, Failure(repr(error)))

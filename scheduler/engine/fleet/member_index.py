"""Finds aggregates by the names in them."""

from collections.abc import Iterable, Iterator

from scheduler.model.topology import Aggregate, covering_names

# The values are tuples, since there are very many and most hold one name.
Index = dict[str, tuple[str, ...]]


def add_to_index(index: Index, keys: Iterable[str], value: str) -> None:
    for key in keys:
        index[key] = (*index.get(key, ()), value)


def remove_from_index(index: Index, keys: Iterable[str], value: str) -> None:
    for key in keys:
        index[key] = tuple(other for other in index[key] if other != value)
        if not index[key]:
            del index[key]


class MemberIndex:
    def __init__(self, aggregates: Iterable[Aggregate] = ()) -> None:
        self._naming: Index = {}  # by member, or by the UUID that it is pinned to
        self._below: Index = {}  # by the host or back end of a member
        for aggregate in aggregates:
            self.add(aggregate)

    def snapshot(self) -> "MemberIndex":
        other = MemberIndex()
        other._naming = self._naming.copy()
        other._below = self._below.copy()
        return other

    def add(self, aggregate: Aggregate) -> None:
        add_to_index(self._naming, _names(aggregate), aggregate.name)
        add_to_index(self._below, _prefixes(aggregate), aggregate.name)

    def remove(self, aggregate: Aggregate) -> None:
        remove_from_index(self._naming, _names(aggregate), aggregate.name)
        remove_from_index(self._below, _prefixes(aggregate), aggregate.name)

    def naming(self, member: str) -> tuple[str, ...]:
        """The aggregates that have this member."""
        return self._naming.get(member, ())

    def overlapping(self, member: str) -> Iterator[str]:
        """Aggregates with a member that could cover some host that this one covers."""
        for name in covering_names(member):
            yield from self.naming(name)
        yield from self._below.get(member, ())


def _names(aggregate: Aggregate) -> set[str]:
    return {*aggregate.hosts, *aggregate.pins.values()}


def _prefixes(aggregate: Aggregate) -> set[str]:
    nested = (member for member in aggregate.hosts if "@" in member or "#" in member)
    return {prefix for member in nested for prefix in covering_names(member)[1:]}

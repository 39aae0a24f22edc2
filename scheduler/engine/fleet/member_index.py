"""Finds aggregates by the names in them."""

from collections.abc import Callable, Iterable, Iterator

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
        self.replace((), aggregates)

    def snapshot(self) -> "MemberIndex":
        other = MemberIndex()
        other._naming = self._naming.copy()
        other._below = self._below.copy()
        return other

    def replace(self, old: Iterable[Aggregate], new: Iterable[Aggregate]) -> None:
        """Rewrite each entry once, since thousands of aggregates may name one back end."""
        leaving, joining = list(old), list(new)
        for index, keys_of in ((self._naming, _names), (self._below, _prefixes)):
            removed, added = _by_key(leaving, keys_of), _by_key(joining, keys_of)
            for key in removed.keys() | added.keys():
                gone = set(removed.get(key, ()))
                kept = (name for name in index.pop(key, ()) if name not in gone)
                if names := (*kept, *added.get(key, ())):
                    index[key] = names

    def naming(self, member: str) -> tuple[str, ...]:
        """The aggregates that have this member."""
        return self._naming.get(member, ())

    def overlapping(self, member: str) -> Iterator[str]:
        """Aggregates with a member that could cover some host that this one covers."""
        for name in covering_names(member):
            yield from self.naming(name)
        yield from self._below.get(member, ())


def _by_key(
    aggregates: list[Aggregate], keys_of: Callable[[Aggregate], set[str]]
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for aggregate in aggregates:
        for key in keys_of(aggregate):
            found.setdefault(key, []).append(aggregate.name)
    return found


def _names(aggregate: Aggregate) -> set[str]:
    return {*aggregate.hosts, *aggregate.pins.values()}


def _prefixes(aggregate: Aggregate) -> set[str]:
    nested = (member for member in aggregate.hosts if "@" in member or "#" in member)
    return {prefix for member in nested for prefix in covering_names(member)[1:]}

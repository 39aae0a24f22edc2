"""What a group's policy keeps members in, or apart from: hosts, or aggregates."""

import abc
import itertools
from collections.abc import Mapping

import numpy as np

from scheduler.engine.arrays import NO_ROWS, Floats, Mask, Rows, only
from scheduler.engine.fleet.category import Category
from scheduler.engine.fleet.fleet import Fleet
from scheduler.model.topology import Aggregate, Group

# The domains that one host is in. Only aggregates without a level put a host in several.
DomainSet = tuple[str, ...]


class Domains(abc.ABC):
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet

    @abc.abstractmethod
    def of(self, host: str) -> DomainSet: ...

    @abc.abstractmethod
    def rows(self, kind: str, domain: str) -> Rows: ...

    @abc.abstractmethod
    def in_some_domain(self, kind: str) -> Mask | None:
        """The hosts that are in some domain."""

    @abc.abstractmethod
    def inside(self, kind: str, allowed: frozenset[str]) -> Mask | None:
        """The hosts that are in some domain, and in none but these."""

    @abc.abstractmethod
    def column(self, kind: str, by_domain: Mapping[str, float], outside: float) -> Floats:
        """For each host, the sum of the values of its domains; or if it has none, ``outside``."""


class HostDomains(Domains):
    def of(self, host: str) -> DomainSet:
        return (host,)

    def rows(self, kind: str, domain: str) -> Rows:
        row = self.fleet.tables[kind].rows.get(domain)
        return NO_ROWS if row is None else np.array([row], np.intp)

    def in_some_domain(self, kind: str) -> Mask | None:
        return None

    def inside(self, kind: str, allowed: frozenset[str]) -> Mask | None:
        rows = self.fleet.tables[kind].rows
        return only(len(rows), [rows[name] for name in allowed if name in rows])

    def column(self, kind: str, by_domain: Mapping[str, float], outside: float) -> Floats:
        rows = self.fleet.tables[kind].rows
        known = [name for name in by_domain if name in rows]
        column = np.zeros(len(rows))
        column[[rows[name] for name in known]] = [by_domain[name] for name in known]
        return column


class AggregateDomains(Domains):
    """The aggregates of one level, or all of them."""

    def __init__(self, fleet: Fleet, level: str | None) -> None:
        super().__init__(fleet)
        self.level = level
        self._rows: dict[str, dict[str, Rows]] = {}
        self._known = fleet.domain_set_cache(level)

    def of(self, host: str) -> DomainSet:
        domain_set = self._known.get(host)
        if domain_set is None:
            domain_set = self._known[host] = self._domain_set(self.fleet.aggregates_of(host))
        return domain_set

    def domain_sets(self, kind: str) -> Category[DomainSet]:
        return self.fleet.tables[kind].membership.map(("domain_sets", self.level), self._domain_set)

    def rows(self, kind: str, domain: str) -> Rows:
        if kind not in self._rows:
            domain_sets = self.domain_sets(kind)
            self._rows[kind] = domain_sets.cached("rows", lambda: _rows_by_domain(domain_sets))
        return self._rows[kind].get(domain, NO_ROWS)

    def in_some_domain(self, kind: str) -> Mask | None:
        return self.domain_sets(kind).where("in_some_domain", bool)

    def inside(self, kind: str, allowed: frozenset[str]) -> Mask | None:
        return self.domain_sets(kind).where(
            allowed, lambda domain_set: bool(domain_set) and allowed.issuperset(domain_set)
        )

    def column(self, kind: str, by_domain: Mapping[str, float], outside: float) -> Floats:
        domain_sets = self.domain_sets(kind)
        blank, codes = domain_sets.cached(
            ("codes", outside), lambda: _codes_by_domain(domain_sets, outside)
        )
        by_code = blank.copy()
        for domain, value in by_domain.items():
            for code in codes.get(domain, ()):
                by_code[code] += value
        return np.array(by_code, float).take(domain_sets.codes)

    def _domain_set(self, aggregates: tuple[Aggregate, ...]) -> DomainSet:
        level = self.level
        return tuple([a.name for a in aggregates if level is None or a.level == level])


def domains_of(fleet: Fleet, group: Group) -> Domains:
    return AggregateDomains(fleet, group.level) if group.by_aggregate else HostDomains(fleet)


def sets_within(anchor: DomainSet, domain_sets: Mapping[DomainSet, object]) -> list[DomainSet]:
    """The cells whose hosts may join a group that began on a host in ``anchor``."""
    if len(anchor) == 1:
        return [anchor] if anchor in domain_sets else []
    if 2 ** len(anchor) > len(domain_sets):
        return [
            domain_set
            for domain_set in domain_sets
            if domain_set and set(domain_set) <= set(anchor)
        ]
    sizes = range(1, len(anchor) + 1)
    subsets = (subset for size in sizes for subset in itertools.combinations(anchor, size))
    return [subset for subset in subsets if subset in domain_sets]


def _codes_by_domain(
    domain_sets: Category[DomainSet], outside: float
) -> tuple[list[float], dict[str, list[int]]]:
    """A number for each code, which is 0 unless it has no domain; and the codes in each domain."""
    values = domain_sets.values()
    codes: dict[str, list[int]] = {}
    for code, domain_set in values.items():
        for domain in domain_set:
            codes.setdefault(domain, []).append(code)
    return [0.0 if values[code] else outside for code in range(len(values))], codes


def _rows_by_domain(domain_sets: Category[DomainSet]) -> dict[str, Rows]:
    by_code = np.argsort(domain_sets.codes, kind="stable")
    runs = np.split(by_code, np.cumsum(np.bincount(domain_sets.codes)))
    found: dict[str, list[Rows]] = {}
    for code, domain_set in domain_sets.values().items():
        for domain in domain_set:
            found.setdefault(domain, []).append(runs[code])
    return {domain: np.concatenate(parts) for domain, parts in found.items()}

"""What a group's policy keeps members in, or apart from: hosts, or aggregates."""

import abc
from collections.abc import Mapping

import numpy as np

from scheduler.engine.arrays import NO_ROWS, Floats, Mask, Rows, only
from scheduler.engine.fleet.category import Category
from scheduler.engine.fleet.fleet import Fleet
from scheduler.model.topology import Aggregate, Group

# The domains that one host is in. Only aggregates without a level put a host in several.
Cell = tuple[str, ...]

_CACHED_LEVELS = 8


class Domains(abc.ABC):
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet

    @abc.abstractmethod
    def of(self, host: str) -> Cell: ...

    @abc.abstractmethod
    def rows(self, kind: str, domain: str) -> Rows: ...

    @abc.abstractmethod
    def housed(self, kind: str) -> Mask | None:
        """The hosts that are in some domain."""

    @abc.abstractmethod
    def inside(self, kind: str, allowed: frozenset[str]) -> Mask | None:
        """The hosts that are in some domain, and in none but these."""

    @abc.abstractmethod
    def column(self, kind: str, worth: Mapping[str, float], unhoused: float) -> Floats:
        """For each host, the sum of what its domains are worth; or if it has none, ``unhoused``."""


class HostDomains(Domains):
    def of(self, host: str) -> Cell:
        return (host,)

    def rows(self, kind: str, domain: str) -> Rows:
        row = self.fleet.tables[kind].rows.get(domain)
        return NO_ROWS if row is None else np.array([row], np.intp)

    def housed(self, kind: str) -> Mask | None:
        return None

    def inside(self, kind: str, allowed: frozenset[str]) -> Mask | None:
        rows = self.fleet.tables[kind].rows
        return only(len(rows), [rows[name] for name in allowed if name in rows])

    def column(self, kind: str, worth: Mapping[str, float], unhoused: float) -> Floats:
        rows = self.fleet.tables[kind].rows
        known = [name for name in worth if name in rows]
        column = np.zeros(len(rows))
        column[[rows[name] for name in known]] = [worth[name] for name in known]
        return column


class AggregateDomains(Domains):
    """The aggregates of one level, or all of them."""

    def __init__(self, fleet: Fleet, level: str | None) -> None:
        super().__init__(fleet)
        self.level = level
        self._rows: dict[str, dict[str, Rows]] = {}
        if len(fleet.cells) > _CACHED_LEVELS:
            fleet.cells.clear()
        self._known = fleet.cells.setdefault(level, {})

    def of(self, host: str) -> Cell:
        cell = self._known.get(host)
        if cell is None:
            cell = self._known[host] = self._cell(self.fleet.aggregates_of(host))
        return cell

    def cells(self, kind: str) -> Category[Cell]:
        return self.fleet.tables[kind].membership.map(("cells", self.level), self._cell)

    def rows(self, kind: str, domain: str) -> Rows:
        if kind not in self._rows:
            cells = self.cells(kind)
            self._rows[kind] = cells.cached("rows", lambda: _rows_by_domain(cells))
        return self._rows[kind].get(domain, NO_ROWS)

    def housed(self, kind: str) -> Mask | None:
        return self.cells(kind).where("housed", bool)

    def inside(self, kind: str, allowed: frozenset[str]) -> Mask | None:
        return self.cells(kind).where(allowed, lambda cell: bool(cell) and allowed.issuperset(cell))

    def column(self, kind: str, worth: Mapping[str, float], unhoused: float) -> Floats:
        cells = self.cells(kind)
        blank, codes = cells.cached(("codes", unhoused), lambda: _codes_by_domain(cells, unhoused))
        by_code = blank.copy()
        for domain, value in worth.items():
            for code in codes.get(domain, ()):
                by_code[code] += value
        return np.array(by_code, float).take(cells.codes)

    def _cell(self, aggregates: tuple[Aggregate, ...]) -> Cell:
        level = self.level
        return tuple([a.name for a in aggregates if level is None or a.level == level])


def domains_of(fleet: Fleet, group: Group) -> Domains:
    return AggregateDomains(fleet, group.level) if group.by_aggregate else HostDomains(fleet)


def _codes_by_domain(
    cells: Category[Cell], unhoused: float
) -> tuple[list[float], dict[str, list[int]]]:
    """A number for each code, which is 0 unless its cell is empty; and the codes in each domain."""
    values = cells.values()
    codes: dict[str, list[int]] = {}
    for code, cell in values.items():
        for domain in cell:
            codes.setdefault(domain, []).append(code)
    return [0.0 if values[code] else unhoused for code in range(len(values))], codes


def _rows_by_domain(cells: Category[Cell]) -> dict[str, Rows]:
    by_code = np.argsort(cells.codes, kind="stable")
    runs = np.split(by_code, np.cumsum(np.bincount(cells.codes)))
    found: dict[str, list[Rows]] = {}
    for code, cell in cells.values().items():
        for domain in cell:
            found.setdefault(domain, []).append(runs[code])
    return {domain: np.concatenate(parts) for domain, parts in found.items()}

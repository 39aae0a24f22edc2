"""Runs a driver function once for all the pools that differ only in their figures.

The figures that the function reads become columns. If that fails for any pool, as a division by
zero does, each of those pools is judged alone.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scheduler.engine import attributes
from scheduler.engine.arrays import Floats, Rows
from scheduler.engine.expressions import driver_functions, functions
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import HostState
from scheduler.model.reports.volume import FIGURE_KEYS
from scheduler.model.request import Item

_POOL_SCOPES = ("stats", "capabilities")
# These differ from pool to pool, or change with claims.
_FIGURES = frozenset([*FIGURE_KEYS, "capacity_utilization", "volume_count"])
_NUMBER = "a number"


class _Inputs(NamedTuple):
    """All that a pool's function depends on, except for the amounts of its figures."""

    function: str
    protocols: Hashable
    # For each name that the function reads of the pool, its value in hashable form, or _NUMBER.
    values: tuple[tuple[str, Hashable], ...]


def ratings(hosts: Hosts, item: Item, key: str, rate: Callable[[Any], Any]) -> Floats | None:
    """For each pool, the best rating of its function's results, or NaN if it reports no function.

    ``rate`` takes a value, a column or a FunctionError. A pool that has been refused already gets
    NaN too. The answer is None if no pool in the fleet reports the function.
    """
    groups = hosts.table.category((key, "inputs"), partial(_inputs, key), static=True)
    without = groups.where("without", lambda inputs: inputs is None)
    if without is None:
        return None
    wanted = ~without[hosts.rows]
    if hosts.among is not None:
        wanted &= hosts.among
    found = np.full(len(hosts), np.nan)
    for positions in _alike(groups.codes[hosts.rows], np.flatnonzero(wanted)):
        together = _results(hosts, positions, item, key) if len(positions) > 1 else None
        if together is not None:
            rated = [np.broadcast_to(rate(result), len(positions)) for result in together]
            found[positions] = np.max(rated, axis=0)
            continue
        for position in positions.tolist():
            pool = hosts.one(hosts.rows.start + position)
            found[position] = max(map(rate, driver_functions.results(pool, item, key)))
    return found


def _inputs(key: str, pool: HostState) -> _Inputs | None:
    function = pool.capabilities.get(key)
    if function in (None, ""):
        return None
    values = []
    reported = {**pool.capabilities, **driver_functions.names(pool)}
    for name in _names_read(str(function)):
        value = reported.get(name)
        is_figure = name in _FIGURES and type(value) in (int, float)
        # For ``host`` and the like, the two scopes have different values.
        both = attributes.frozen(value), attributes.frozen(pool.capabilities.get(name, ...))
        values.append((name, _NUMBER if is_figure else both))
    protocols = attributes.frozen(driver_functions.protocols(pool))
    reads_protocol = any(name == "storage_protocol" for name, _ in values)
    return _Inputs(str(function), protocols if reads_protocol else None, tuple(values))


def _names_read(function: str) -> list[str]:
    return sorted({name for scope, name in functions.variables(function) if scope in _POOL_SCOPES})


def _alike(codes: Rows, positions: Rows) -> Iterator[Rows]:
    if len(positions) == 1:
        yield positions
    elif len(positions):
        in_order = positions[np.argsort(codes[positions], kind="stable")]
        yield from np.split(in_order, np.flatnonzero(np.diff(codes[in_order])) + 1)


def _results(hosts: Hosts, positions: Rows, item: Item, key: str) -> list[Any] | None:
    """As ``driver_functions.results``, with columns. None if each pool must be judged alone."""
    first = hosts.one(hosts.rows.start + positions.item(0))
    function = first.first.capabilities[key]
    read = _FIGURES.intersection(_names_read(str(function)))
    if not read:
        return driver_functions.results(first, item, key)
    columns = {name: _figure(hosts, positions, first.first, name) for name in read}
    if any(column is None for column in columns.values()):
        return None
    reported = {
        name: column for name, column in columns.items() if name in first.first.capabilities
    }
    found = []
    for scopes in driver_functions.scopes_by_protocol(first, item):
        stats = {**scopes["stats"], **columns}
        capabilities = {**scopes["capabilities"], **reported}
        try:
            with np.errstate(all="raise"):
                with_columns = {**scopes, "stats": stats, "capabilities": capabilities}
                found.append(functions.evaluate(function, with_columns))
        except functions.FunctionError:
            return None
    return found


def _figure(hosts: Hosts, positions: Rows, first: HostState, name: str) -> Floats | None:
    """A figure of these pools, with claims, as a function sees it. None if no column can say."""
    reported = first.capabilities.get(name)
    is_allocated = name == "allocated_capacity_gb" or (
        name == "provisioned_capacity_gb" and not hosts.context.fleet.sharing_aggregates
    )
    if type(reported) in (int, float):
        base = hosts.table.numbers(("capability", name), partial(_reported, name))[hosts.rows]
    elif name not in first.capabilities and is_allocated:
        base = hosts.column("allocated")
    else:
        return None
    total = hosts.table.numbers("total", _total)[hosts.rows]
    changes = driver_functions.changes_by_claims(hosts, total)
    column: Floats = np.trunc((base + changes.get(name, 0))[positions])
    return column if np.isfinite(column).all() else None


def _reported(name: str, pool: HostState) -> float:
    return attributes.number(pool.capabilities.get(name), math.nan)


def _total(pool: HostState) -> float:
    return float(pool.figures.total)

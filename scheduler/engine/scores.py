"""Turns the weighers' columns into a ranking of the hosts that pass."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.arrays import NO_ROWS, Floats, Mask, Rows
from scheduler.engine.view import Hosts
from scheduler.engine.weights.base import Weigher
from scheduler.model.request import Item


class Ranked(NamedTuple):
    row: int
    weight: float
    shares: dict[str, float]  # each weigher's part of the weight


@dataclasses.dataclass(slots=True)
class _Column:
    weigher: Weigher
    values: Floats
    multiplier: Floats | float
    copied: bool = False  # until then, the values may be the fleet's own
    passing: Floats | None = None  # the values of the hosts that passed last time


class Scores:
    """What the weighers say of every host, for one item."""

    def __init__(self, hosts: Hosts, item: Item) -> None:
        self._item = item
        self._columns = []
        for weigher in hosts.scene.policy.weighers[item.kind]:
            values = weigher.weigh(hosts, item)
            if values is not None:
                self._columns.append(_Column(weigher, values, weigher.multiplier(hosts)))
        # Most picks of a batch leave the same hosts passing, which saves gathering them again.
        self._passed = b""
        self._rows: Rows = NO_ROWS

    def refresh(self, host: Hosts) -> None:
        """Weigh again the one host whose usage a pick changed."""
        row, rows = host.rows.start, self._rows
        position = int(rows.searchsorted(row))
        passed = position < len(rows) and rows.item(position) == row
        for column in self._columns:
            value = column.weigher.weigh(host, self._item)
            if value is None:
                continue
            if not column.copied:
                column.values, column.copied = column.values.astype(float), True
            column.values[row] = number = value.item()
            if passed and column.passing is not None:
                column.passing[position] = number

    def over(self, passing: Mask, ranks: Sequence[Floats] = ()) -> "Weighing":
        """Scale and add up the weights of some hosts. ``ranks`` come before any weight."""
        if (passed := passing.tobytes()) != self._passed:
            self._passed, self._rows = passed, passing.nonzero()[0]
            for column in self._columns:
                column.passing = None
        rows, shares = self._rows, []
        for column in self._columns if len(rows) else ():
            if column.passing is None:
                column.passing = column.values.take(rows).astype(float, copy=False)
            factor = column.multiplier
            factor = factor if isinstance(factor, float) else factor.take(rows)
            shares.append((column.weigher.name, _scaled(column.passing, factor)))
        return Weighing(rows, shares, [rank.take(rows) for rank in ranks])


class Weighing:
    """The weights of the hosts that pass. Ties go to the host that was known first."""

    def __init__(
        self,
        rows: Rows,
        shares: list[tuple[str, Floats | None]],
        ranks: list[Floats],
    ) -> None:
        self.rows = rows
        self._shares = shares
        self._weight = _sum([share for _, share in shares if share is not None])
        self._rank = _sum(ranks)

    def order(self) -> Floats | None:
        """One number a host, higher being better; None if all are alike."""
        if self._rank is None or self._weight is None:
            return self._weight if self._rank is None else self._rank
        step = float(self._weight.max() - self._weight.min()) + 1
        order: Floats = (self._rank - self._rank.max()) * step + self._weight
        return order

    def best(self, count: int) -> list[int]:
        """Positions in ``rows`` of the best hosts, best first."""
        count = min(count, len(self.rows))
        order = self.order() if count else None
        if order is None:
            return list(range(count))
        if count > 16:
            return list(np.argsort(-order, kind="stable")[:count].tolist())
        found = [int(order.argmax())]
        order = order.copy() if count > 1 else order
        while len(found) < count:
            order[found[-1]] = -np.inf
            found.append(int(order.argmax()))
        return found

    def top_rank(self, positions: list[int]) -> list[int]:
        """Those of the best hosts that the soft policies like as much as the first."""
        rank = self._rank
        return (
            positions if rank is None else [p for p in positions if rank[p] == rank[positions[0]]]
        )

    def ranked(self, position: int) -> Ranked:
        shares = {
            name: 0.0 if share is None else share.item(position) + 0.0  # never -0.0
            for name, share in self._shares
        }
        return Ranked(self.rows.item(position), sum(shares.values(), 0.0), shares)


def _sum(columns: list[Floats]) -> Floats | None:
    return sum(columns[1:], columns[0]) if columns else None


def _scaled(values: Floats, multiplier: Floats | float) -> Floats | None:
    """From 0 to 1, times the multiplier. None if the values are all alike."""
    # Quicker than min() and max(), and a NaN is found just the same.
    low, high = values.item(values.argmin()), values.item(values.argmax())
    if not math.isfinite(high - low):
        values = _unknown_last(values, multiplier)
        low, high = values.min().item(), values.max().item()
    if low == high:
        return None
    scaled = values - low
    scaled *= multiplier / (high - low)
    return scaled


def _unknown_last(values: Floats, multiplier: Floats | float) -> Floats:
    """Cinder's stand-ins for an unsized pool, which put it last under either sign."""
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(len(values))
    low, high = values[known].min(), values[known].max()
    worst = np.where(multiplier > 0, min(-1, low - 1), high + (100 * (high - low) or 10_000))
    return np.where(known, values, worst)

"""Turns the weighers' columns into a ranking of the hosts that pass.

Each weigher's values are scaled from 0 to 1 over those hosts, and multiplied by its multiplier.
That is its share of a host's weight. After a pick only one host's values change, so the shares are
scaled again only if the lowest or the highest value has moved.
"""

import math
import random
from collections.abc import Sequence

import numpy as np

from scheduler.engine.arrays import NO_ROWS, Floats, Mask, Rows
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import Weigher
from scheduler.engine.weights.build_failures import BuildFailureWeigher
from scheduler.model.request import Item


def declares(plugin: object, flag: str) -> bool:
    """Whether a plug-in's own class sets a flag. What a base class says may not hold for it."""
    return bool(vars(type(plugin)).get(flag))


class _Column:
    """One weigher's values, and its shares of the weights of the hosts that pass."""

    def __init__(self, weigher: Weigher, values: Floats, multiplier: Floats | float) -> None:
        self.weigher = weigher
        self.shares: Floats | None = None  # None if the hosts are all alike
        self._values = values
        self._copied = False  # Until they are copied, the values may be the fleet's own column.
        self._multiplier = self._factor = multiplier
        self._passing = values
        self._low = self._high = math.nan
        self._from_zero = declares(weigher, "scales_from_zero")

    def gather(self, rows: Rows) -> None:
        """Take the values of the hosts that pass, and scale them."""
        passing = self._passing = self._values.take(rows).astype(float, copy=False)
        if not isinstance(self._multiplier, float):
            self._factor = self._multiplier.take(rows)
        self._rescale(self._lowest(), _most(passing))

    def store(self, row: int, value: float) -> None:
        """Change a host's value for the next ``gather``."""
        if not self._copied:
            self._values, self._copied = self._values.astype(float), True
        self._values[row] = value

    def update(self, position: int, value: float) -> bool:
        """Change the value of a host that passes. Returns whether the other shares changed too."""
        passing, low, high = self._passing, self._low, self._high
        if value < 0 and self._from_zero:
            value = 0.0
        old, passing[position] = passing.item(position), value
        if not math.isfinite(high - low + value):
            self._rescale(self._lowest(), _most(passing))
            return True
        if value <= low:
            low = value
        elif old == low:
            low = self._lowest()
        if value >= high:
            high = value
        elif old == high:
            high = _most(passing)
        if low != self._low or high != self._high:
            self._rescale(low, high)
            return True
        if self.shares is not None:
            factor = self._factor if isinstance(self._factor, float) else self._factor[position]
            self.shares[position] = (value - low) * (factor / (high - low))
        return False

    def _lowest(self) -> float:
        """The value that scales to 0. If that is 0, any values below it are raised to it."""
        low = _least(self._passing)
        if not self._from_zero or math.isnan(low):
            return low
        if low < 0:
            np.maximum(self._passing, 0, out=self._passing)
        return 0.0

    def _rescale(self, low: float, high: float) -> None:
        """Scale the values from 0 to 1, and multiply them by the multiplier."""
        self._low, self._high, values = low, high, self._passing
        if not math.isfinite(high - low):
            values = _unknown_last(values, self._factor)
            low, high = _least(values), _most(values)
        self.shares = None
        if low == 0 != high:
            self.shares = values * (self._factor / high)
        elif low != high:
            self.shares = values - low
            self.shares *= self._factor / (high - low)


class Scores:
    """What the weighers say of every host, for one item."""

    def __init__(self, hosts: Hosts, item: Item) -> None:
        self._hosts = hosts
        self._item = item
        # The weighers that are asked again after a pick, and the column of each: None for as long
        # as it finds all hosts alike.
        self.weighers: list[Weigher] = []
        self._columns: list[_Column | None] = []
        # This is -1 for each host that comes last because it failed a build. No pick changes it.
        self.failure_rank: Floats | None = None
        for weigher in hosts.context.profile.of(item).weighers[item.kind]:
            column = self._weigh_all(weigher)
            if column or not declares(weigher, "none_is_final"):
                self.weighers.append(weigher)
                self._columns.append(column)
        # Positions in ``weighers`` of those that must be asked about every host again.
        self._outdated: set[int] = set()
        # Most picks of a batch leave the same hosts passing, which saves gathering them again.
        self._passed = b""
        self._rows: Rows = NO_ROWS
        self._shares: list[tuple[str, Floats | None]] = []
        self._weight: Floats | None = None

    def refresh(self, row: int, values: Sequence[float | None]) -> None:
        """Take what ``weighers`` now say of one host. That outdates any earlier ranking."""
        position = int(self._rows.searchsorted(row))
        passed = position < len(self._rows) and self._rows.item(position) == row
        rescaled = False
        for index, column in enumerate(self._columns):
            value = values[index]
            if column is None or value is None:
                # An answer of None has no number, so this host cannot be compared with the rest.
                self._outdated.add(index)
            else:
                column.store(row, value)
                if passed:
                    rescaled |= column.update(position, value)
        if rescaled:
            self._add_up()
        elif passed and self._weight is not None:
            # The shares are added in the same order as in _add_up, so that ties stay ties.
            weight = 0.0
            for _, shares in self._shares:
                weight += 0.0 if shares is None else shares.item(position)
            self._weight[position] = weight

    def over(self, passing: Mask, ranks: Sequence[Floats] = ()) -> "Ranking":
        """Scale and add up the weights of some hosts. ``ranks`` come before any weight."""
        while self._outdated:
            index = self._outdated.pop()
            self._columns[index] = self._weigh_all(self.weighers[index])
            self._passed = b""
        passed = passing.tobytes()
        if passed != self._passed:
            self._passed, self._rows = passed, passing.nonzero()[0]
            if not len(self._rows):
                self._shares, self._weight = [], None
            else:
                for column in filter(None, self._columns):
                    column.gather(self._rows)
                self._add_up()
        rank = _sum([rank.take(self._rows) for rank in ranks]) if ranks else None
        if self.failure_rank is not None:
            rank = ordered_by(self.failure_rank.take(self._rows), rank)
        return Ranking(self._rows, self._shares, self._weight, rank)

    def _weigh_all(self, weigher: Weigher) -> _Column | None:
        values = weigher.weigh(self._hosts, self._item)
        if values is None:
            return None
        multiplier = weigher.multiplier(self._hosts)
        if isinstance(weigher, BuildFailureWeigher):
            self.failure_rank = weigher.rank(values, multiplier, self._item)
        return _Column(weigher, values, multiplier)

    def _add_up(self) -> None:
        self._shares = [(column.weigher.name, column.shares) for column in self._columns if column]
        self._weight = _sum([shares for _, shares in self._shares if shares is not None])


class Ranking:
    """The weights of the hosts that pass. Ties go to the host that was known first."""

    def __init__(
        self,
        rows: Rows,
        shares: list[tuple[str, Floats | None]],
        weight: Floats | None,
        rank: Floats | None,
    ) -> None:
        self.rows = rows
        self._shares = shares
        self._weight = weight
        self._rank = rank

    def order(self) -> Floats | None:
        """One number a host, higher being better; None if all are alike."""
        return self._weight if self._rank is None else ordered_by(self._rank, self._weight)

    def best(self, count: int, shuffle: random.Random | None = None) -> list[int]:
        """Positions in ``rows`` of the best hosts, best first.

        With ``shuffle``, the hosts that tie for first come in random order.
        """
        count = min(count, len(self.rows))
        order = self.order() if count else None
        if shuffle and count:
            tied = (
                np.arange(len(self.rows))
                if order is None
                else np.flatnonzero(order == _most(order))
            )
            drawn = [tied.item(n) for n in shuffle.sample(range(len(tied)), min(count, len(tied)))]
            return drawn if len(drawn) == count else drawn + self.best(count)[len(drawn) :]
        if order is None:
            return list(range(count))
        if count > 16:
            return list(np.argsort(-order, kind="stable")[:count].tolist())
        found = [int(order.argmax())]
        if count > 1:
            order = order.copy()
        while len(found) < count:
            order[found[-1]] = -np.inf
            found.append(int(order.argmax()))
        return found

    def top_rank(self, positions: list[int]) -> list[int]:
        """Those of the best hosts that build failures and soft policies rank with the first."""
        rank = self._rank
        if rank is None:
            return positions
        return [position for position in positions if rank[position] == rank[positions[0]]]

    def shares(self, position: int) -> dict[str, float]:
        """Each weigher's part of one host's weight."""
        found = {}
        for name, column in self._shares:
            # Adding 0.0 turns -0.0 into 0.0.
            found[name] = 0.0 if column is None else column.item(position) + 0.0
        return found


def ordered_by(first: Floats, then: Floats | None) -> Floats:
    """One number a host, which orders hosts by ``first`` (whole numbers), and ties by ``then``."""
    if then is None or not len(first):
        return first
    step = float(then.max() - then.min()) + 1
    order: Floats = (first - first.max()) * step + then
    return order


def _sum(columns: list[Floats]) -> Floats | None:
    if len(columns) < 2:
        return columns[0] if columns else None
    total = columns[0] + columns[1]
    for column in columns[2:]:
        total += column
    return total


# These two are quicker than min() and max(), and find a NaN just the same.
def _least(values: Floats) -> float:
    return values.item(values.argmin())


def _most(values: Floats) -> float:
    return values.item(values.argmax())


def _unknown_last(values: Floats, multiplier: Floats | float) -> Floats:
    """Replace each unknown value, as Cinder does, by one that comes last under either sign."""
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(len(values))
    low, high = values[known].min(), values[known].max()
    worst = np.where(multiplier > 0, min(-1, low - 1), high + (100 * (high - low) or 10_000))
    return np.where(known, values, worst)

"""Each hold's amounts, how they settle, and the columns that add them up for each host.

The package's docstring has the states of a hold. Snapshots share holds, so a hold is replaced when
its amounts change. The fields that only steer settling are edited in place: no snapshot reads them.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.table import (
    CONSUMERS,
    REPORTED_CONSUMERS,
    UNREPORTED_CONSUMERS,
    charged,
)
from scheduler.engine.kinds import KIND_RULES
from scheduler.state.settings import Arrival

Amounts = Mapping[str, int]
# A hold's key is its consumer. On a pool that only shares capacity with the consumer's pool, it is
# the consumer and that pool.
Key = str | tuple[str, str]

_CONSUMERS_COLUMN = charged(CONSUMERS)


@dataclasses.dataclass(slots=True)
class _Part:
    """Amounts that the host's figures may not include yet."""

    amounts: Amounts
    growth: bool = False
    # When the consumer began to use these amounts. Only reports after that count.
    since: float = math.inf
    first_report: float | None = None


@dataclasses.dataclass(slots=True)
class _Hold:
    amounts: Amounts
    parts: tuple[_Part, ...] = ()  # A hold with no parts has settled.
    settled_at: float = -math.inf
    missing: bool = False


class UsageTracker:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._holds: dict[str, dict[Key, _Hold]] = {}  # by host
        # By host, the holds that have parts.
        self._unsettled: dict[str, set[Key]] = {}
        # A snapshot shares each host's dictionary of holds, so that is copied before it is changed.
        # These hosts' have been copied since the last snapshot. None means that none was taken.
        self._copied: set[str] | None = None

    def snapshot(self, fleet: Fleet) -> "UsageTracker":
        other = UsageTracker(fleet)
        other._holds = self._holds.copy()
        self._copied = set()
        return other

    @property
    def unsettled_hosts(self) -> Collection[str]:
        """The hosts with a hold that a report may settle."""
        return self._unsettled.keys()

    def consumers(self, host: str) -> list[str]:
        return [key for key in self._holds.get(host, ()) if isinstance(key, str)]

    def held(self, host: str, key: Key) -> Amounts | None:
        hold = self._holds.get(host, {}).get(key)
        return hold.amounts if hold else None

    def unreported(self, host: str, key: Key, *, growth: bool) -> dict[str, int]:
        """The amounts that the host's figures may lack: a hold's growth, or else the rest of it."""
        return dict(
            _total([part for part in self._holds[host][key].parts if part.growth == growth])
        )

    def has_settled(self, host: str, key: Key, *, ignoring_growth: bool) -> bool:
        return all(ignoring_growth and part.growth for part in self._holds[host][key].parts)

    def settled_before(self, host: str, key: Key, moment: float) -> bool:
        hold = self._holds[host][key]
        return not hold.parts and hold.settled_at < moment

    def open(self, host: str, key: Key, amounts: Amounts, *, reported: bool, missing: bool) -> None:
        parts = () if reported and not missing else (_Part(amounts),)
        hold = self._writable(host)[key] = _Hold(amounts, parts, -math.inf, missing)
        self._charge(host, key, hold, 1)

    def close(self, host: str, key: Key) -> None:
        holds = self._writable(host)
        self._charge(host, key, holds.pop(key), -1)
        if not holds:
            del self._holds[host]
            if self._copied:
                self._copied.discard(host)

    def resize(self, host: str, key: Key, amounts: Amounts) -> None:
        """Growth is a part of its own. Shrinking comes off the newest parts first."""
        hold = self._holds[host][key]
        if hold.amounts == amounts:
            return
        shrinkage = excess(hold.amounts, amounts)
        newest_first = [_Part(excess(amounts, hold.amounts), growth=True)]
        for part in reversed(hold.parts):
            newest_first.append(dataclasses.replace(part, amounts=excess(part.amounts, shrinkage)))
            shrinkage = excess(shrinkage, part.amounts)
        parts = tuple(part for part in reversed(newest_first) if part.amounts)
        self._replace(host, key, _Hold(amounts, parts, hold.settled_at, hold.missing))

    def set_missing(self, host: str, key: Key, *, missing: bool) -> None:
        """Say whether the consumer's copy is missing. If so, the whole hold is subtracted again."""
        hold = self._holds[host][key]
        if missing == hold.missing:
            return
        if not missing:
            hold.missing = False
            return
        growth = [part for part in hold.parts if part.growth]
        base = excess(hold.amounts, self.unreported(host, key, growth=True))
        # Growth settles only after the part before it, so there must be one.
        parts = (_Part(base), *growth) if base else (_Part(hold.amounts),)
        self._replace(host, key, _Hold(hold.amounts, parts, hold.settled_at, missing=True))

    def start_counting(self, host: str, key: Key, now: float, *, only_growth: bool = False) -> None:
        """Let reports that arrive from now on count towards settling a hold."""
        hold = self._holds[host][key]
        for part in hold.parts:
            if part.growth or not (only_growth or hold.missing):
                part.since = min(part.since, now)

    def mark_reported(self, host: str, key: Key, now: float) -> None:
        """Take the host's figures to include a consumer, though not any growth of it."""
        hold = self._holds[host][key]
        growth = tuple(part for part in hold.parts if part.growth)
        if not hold.missing and growth != hold.parts:
            self._replace(host, key, _Hold(hold.amounts, growth, now))

    def settle(self, host: str, listed: Collection[str], arrival: Arrival, interval: float) -> None:
        """Settle the parts that a live report lists, or for which it is the second report."""
        for key in list(self._unsettled.get(host, ())):
            hold = self._holds[host][key]
            waiting: list[_Part] = []
            for part in hold.parts:
                if part.first_report is None and arrival.at >= part.since:
                    part.first_report = arrival.at
                settled = _is_second_report(part, arrival, interval)
                if part.growth:
                    settled = settled and all(earlier.growth for earlier in waiting)
                else:
                    settled = settled or key in listed
                if hold.missing or not settled:
                    waiting.append(part)
            if len(waiting) < len(hold.parts):
                self._replace(host, key, _Hold(hold.amounts, tuple(waiting), arrival.at))

    def unsettle(self, host: str, sampled_after: float, now: float) -> None:
        """Another agent's figures are in use now, and may lack what the last one's included."""
        for key, hold in list(self._holds.get(host, {}).items()):
            for part in hold.parts:
                part.first_report = None
            if hold.settled_at > sampled_after and not hold.missing:
                # It counts as growth, since a listing would not tell its present size.
                since = max((part.since for part in hold.parts), default=now)
                whole = (_Part(hold.amounts, growth=True, since=since),)
                if whole != hold.parts:
                    self._replace(host, key, _Hold(hold.amounts, whole, now))

    def recount(self, name: str) -> None:
        """Add up a host's row afresh: it is new, or its resource classes have changed."""
        table = self._fleet.tables[self._fleet.hosts[name].kind]
        for key, column in table.columns.items():
            if isinstance(key, tuple) and key == charged(key[1]):
                column[table.rows[name]] = 0
        for key, hold in self._holds.get(name, {}).items():
            self._charge(name, key, hold, 1)

    def _writable(self, host: str) -> dict[Key, _Hold]:
        if self._copied is not None and host not in self._copied:
            self._copied.add(host)
            self._holds[host] = self._holds.get(host, {}).copy()
        return self._holds.setdefault(host, {})

    def _replace(self, host: str, key: Key, hold: _Hold) -> None:
        holds = self._writable(host)
        self._charge(host, key, holds[key], -1)
        holds[key] = hold
        self._charge(host, key, hold, 1)

    def _charge(self, name: str, key: Key, hold: _Hold, sign: int) -> None:
        """Add a hold to its host's columns, or with a sign of -1 take it off them."""
        if hold.parts and sign > 0:
            self._unsettled.setdefault(name, set()).add(key)
        elif hold.parts:
            self._unsettled[name].remove(key)
            if not self._unsettled[name]:
                del self._unsettled[name]
        host = self._fleet.hosts.get(name)
        if host is None:
            return
        table = self._fleet.tables[host.kind]
        row = table.rows[name]
        if isinstance(key, str):
            table.writable(_CONSUMERS_COLUMN)[row] += sign
            if count := _other_count(host.kind, hold):
                table.writable(charged(count))[row] += sign
        if KIND_RULES[host.kind].exclusive:
            return
        unreported = _total(hold.parts)
        for resource_class, _, _, _, shows_usage in host.offers:
            # Figures that show no usage leave out all of a hold.
            amount = (unreported if shows_usage else hold.amounts).get(resource_class)
            if amount:
                table.writable(charged(resource_class))[row] += sign * amount


def _total(parts: Sequence[_Part]) -> Amounts:
    if len(parts) == 1:
        return parts[0].amounts
    total: dict[str, int] = {}
    for part in parts:
        for name, amount in part.amounts.items():
            total[name] = total.get(name, 0) + amount
    return total


def _other_count(kind: str, hold: _Hold) -> str | None:
    """The count that a consumer's own hold is in, besides that of all consumers."""
    if kind == "volume":
        return REPORTED_CONSUMERS if _is_reported(hold) else None
    return UNREPORTED_CONSUMERS if kind == "compute" and hold.parts else None


def _is_reported(hold: _Hold) -> bool:
    """Whether the host's figures include a consumer, at its present size or at an earlier one."""
    unreported = 0
    for part in hold.parts:
        unreported += sum(part.amounts.values())
    return unreported < sum(hold.amounts.values())


def _is_second_report(part: _Part, arrival: Arrival, interval: float) -> bool:
    """The first report after a change may have been sampled before it, but the second was not."""
    if part.first_report is None or arrival.at < part.since:
        return False
    return arrival.sent_after >= part.first_report + interval / 2


def excess(amounts: Amounts, over: Amounts) -> dict[str, int]:
    """By how much each amount is larger than its counterpart, for those that are."""
    differences = ((name, amount - over.get(name, 0)) for name, amount in amounts.items())
    return {name: difference for name, difference in differences if difference > 0}

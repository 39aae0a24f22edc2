"""What claims take from each host, and how much of that its reports already show.

This is each scheduler's own knowledge, since each hears reports at its own pace. When in doubt it
subtracts twice rather than not at all.

A hold is one claim's room on one host. Where the host's figures show usage, only the parts of a
hold that those figures may lack are subtracted from them:

    missing ── listed or confirmed ──▶ unshown ── listed, or a second report ──▶ shown
       ▲                                │   ▲                                     │ │
       │                                │   └─── growth, or a change of agent ────┘ │
       └────────────────────────────────┴─────── the host stops listing it ─────────┘

A hold is missing while its host has no copy of the consumer, as far as the scheduler can tell. The
claim still entitles the consumer to the room, so the whole hold is subtracted and no report settles
any of it.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.table import CONSUMERS, REPORTED_CONSUMERS, charged
from scheduler.engine.kinds import KIND_RULES
from scheduler.state.settings import Arrival

Amounts = Mapping[str, int]
# A consumer; or, on a pool that shares capacity, a consumer and the pool that it is really on.
Key = str | tuple[str, str]


@dataclasses.dataclass(slots=True)
class _Part:
    """Amounts that the host's figures may not show yet."""

    amounts: Amounts
    growth: bool = False
    since: float = math.inf  # when it became real; reports count from then
    first_report: float | None = None


@dataclasses.dataclass(slots=True)
class _Hold:
    amounts: Amounts
    parts: tuple[_Part, ...] = ()
    settled_at: float = -math.inf
    missing: bool = False


class UsageTracker:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._holds: dict[str, dict[Key, _Hold]] = {}  # by host
        self._unsettled: dict[str, set[Key]] = {}

    def consumers(self, host: str) -> list[str]:
        return [key for key in self._holds.get(host, ()) if isinstance(key, str)]

    def held(self, host: str, key: Key) -> Amounts | None:
        hold = self._holds.get(host, {}).get(key)
        return hold.amounts if hold else None

    def unreported(self, host: str, key: Key, *, growth: bool) -> dict[str, int]:
        total: dict[str, int] = {}
        for part in self._holds[host][key].parts:
            for name, amount in part.amounts.items() if part.growth == growth else ():
                total[name] = total.get(name, 0) + amount
        return total

    def settled_before(self, host: str, key: Key, moment: float) -> bool:
        hold = self._holds[host][key]
        return not hold.parts and hold.settled_at < moment

    def open(self, host: str, key: Key, amounts: Amounts, *, shown: bool, missing: bool) -> None:
        parts = () if shown and not missing else (_Part(amounts),)
        hold = _Hold(amounts, parts, missing=missing)
        self._holds.setdefault(host, {})[key] = hold
        self._claim_cache(host, key, hold, 1)

    def close(self, host: str, key: Key) -> None:
        holds = self._holds[host]
        self._claim_cache(host, key, holds.pop(key), -1)
        if not holds:
            del self._holds[host]

    def resize(self, host: str, key: Key, amounts: Amounts) -> None:
        """Growth is a part of its own. Shrinking comes off the newest parts first."""
        hold = self._holds[host][key]
        if hold.amounts == amounts:
            return
        self._claim_cache(host, key, hold, -1)
        less = excess(hold.amounts, amounts)
        for part in reversed(hold.parts):
            part.amounts, less = excess(part.amounts, less), excess(less, part.amounts)
        parts = (*hold.parts, _Part(excess(amounts, hold.amounts), growth=True))
        hold.amounts, hold.parts = amounts, tuple(part for part in parts if part.amounts)
        self._claim_cache(host, key, hold, 1)

    def set_missing(self, host: str, key: Key, *, missing: bool) -> None:
        """Say whether the consumer's copy is missing. If so, the whole hold is subtracted again."""
        hold = self._holds[host][key]
        if missing and not hold.missing:
            growth = [part for part in hold.parts if part.growth]
            base = excess(hold.amounts, self.unreported(host, key, growth=True))
            self._claim_cache(host, key, hold, -1)
            # Growth settles only after the part before it, so there must be one.
            hold.parts = (_Part(base), *growth) if base else (_Part(hold.amounts),)
            self._claim_cache(host, key, hold, 1)
        hold.missing = missing

    def start_counting(self, host: str, key: Key, now: float, *, only_growth: bool = False) -> None:
        hold = self._holds[host][key]
        for part in hold.parts:
            if part.growth or not (only_growth or hold.missing):
                part.since = min(part.since, now)

    def show(self, host: str, key: Key, now: float) -> None:
        """Take the host's figures to include a consumer, though not any growth of it."""
        hold = self._holds[host][key]
        if not hold.missing:
            self._keep_parts(host, key, hold, [part for part in hold.parts if part.growth], now)

    def hear(self, host: str, listed: Collection[str], arrival: Arrival, interval: float) -> None:
        """Settle what a live report shows: those that it lists, and all that it is second after."""
        for key in list(self._unsettled.get(host, ())):
            hold = self._holds[host][key]
            waiting: list[_Part] = []
            for part in hold.parts:
                shown = _is_second_report(part, arrival, interval)
                if part.growth:
                    shown &= all(earlier.growth for earlier in waiting)
                if hold.missing or (not shown and (part.growth or key not in listed)):
                    waiting.append(part)
            self._keep_parts(host, key, hold, waiting, arrival.at)

    def doubt(self, host: str, sampled_after: float, now: float) -> None:
        """Another agent's figures are in use now, and may not show what the last one's did."""
        for key, hold in self._holds.get(host, {}).items():
            for part in hold.parts:
                part.first_report = None
            if hold.settled_at > sampled_after and not hold.missing:
                # As growth, since a listing would not tell whether it is at its present size.
                since = max((part.since for part in hold.parts), default=now)
                self._keep_parts(host, key, hold, [_Part(hold.amounts, True, since)], now)

    def recharge(self, name: str) -> None:
        """Add up a host's row afresh: it is new, or its resource classes have changed."""
        table = self._fleet.tables[self._fleet.hosts[name].kind]
        for key, column in table.columns.items():
            if isinstance(key, tuple) and key == charged(key[1]):
                column[table.rows[name]] = 0
        for key, hold in self._holds.get(name, {}).items():
            self._claim_cache(name, key, hold, 1)

    def _keep_parts(self, host: str, key: Key, hold: _Hold, parts: list[_Part], now: float) -> None:
        if tuple(parts) != hold.parts:
            self._claim_cache(host, key, hold, -1)
            hold.parts, hold.settled_at = tuple(parts), now
            self._claim_cache(host, key, hold, 1)

    def _claim_cache(self, name: str, key: Key, hold: _Hold, sign: int) -> None:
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
            table.writable(charged(CONSUMERS))[row] += sign
            if host.kind == "volume" and _is_reported(hold):
                table.writable(charged(REPORTED_CONSUMERS))[row] += sign
        for offer in () if KIND_RULES[host.kind].exclusive else host.offers:
            resource = offer.resource_class
            amount = 0 if offer.shows_usage else hold.amounts.get(resource, 0)
            for part in hold.parts if offer.shows_usage else ():
                amount += part.amounts.get(resource, 0)
            if amount:
                table.writable(charged(resource))[row] += sign * amount


def _is_reported(hold: _Hold) -> bool:
    """Whether the host's figures include a consumer, at its present size or at an earlier one."""
    unreported = sum(sum(part.amounts.values()) for part in hold.parts)
    return unreported < sum(hold.amounts.values())


def _is_second_report(part: _Part, arrival: Arrival, interval: float) -> bool:
    """The first report after a change may have been sampled before it. This notes the first."""
    if arrival.at < part.since:
        return False
    if part.first_report is None:
        part.first_report = arrival.at
    return arrival.sent_after >= part.first_report + interval / 2


def excess(amounts: Amounts, over: Amounts) -> dict[str, int]:
    differences = ((name, amount - over.get(name, 0)) for name, amount in amounts.items())
    return {name: difference for name, difference in differences if difference > 0}

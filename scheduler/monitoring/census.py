"""Counts of hosts, agents, claims and capacity, taken without holding up decisions.

Under the manager's lock, lists and columns are only copied. The counting is done afterwards, a
little at a time, since a thread that never pauses keeps Python's own lock from the others.
"""

import dataclasses
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.context import Context
from scheduler.engine.fleet.table import UP_UNTIL
from scheduler.engine.kinds import KIND_RULES
from scheduler.manager import Manager
from scheduler.model.claim import Claim
from scheduler.model.host import DISK_GB, HostState
from scheduler.model.request import Item
from scheduler.state.agent_reports import LatestReport
from scheduler.state.state import State

T = TypeVar("T")

_AT_ONCE = 200
_PAUSE_SECONDS = 0.001


class Stock(NamedTuple):
    kind: str
    resource_class: str
    zone: str  # empty for none


@dataclasses.dataclass
class Census:
    # While this is false, hosts that look down may only be unheard.
    ready: bool
    # Hosts, agents and claims are counted by kind and state.
    hosts: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    agents: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    claims: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    rejected: Counter[str] = dataclasses.field(default_factory=Counter)
    report_age: dict[str, float] = dataclasses.field(default_factory=dict)
    # Of the hosts that are up and enabled.
    free: dict[Stock, float] = dataclasses.field(default_factory=lambda: defaultdict(float))
    total: dict[Stock, float] = dataclasses.field(default_factory=lambda: defaultdict(float))
    # Names of hosts, by kind.
    up: dict[str, set[str]] = dataclasses.field(default_factory=lambda: defaultdict(set))
    down: dict[str, set[str]] = dataclasses.field(default_factory=lambda: defaultdict(set))


class _Rows(NamedTuple):
    states: list[HostState]
    up: Mask
    room: dict[str, Floats]


class _Copy(NamedTuple):
    now: float
    ready: bool
    tables: dict[str, _Rows]
    retired: list[str]
    feeds: list[LatestReport]
    claims: list[Claim]


def take(manager: Manager) -> Census:
    """Raises Unavailable if the ledger is."""
    copy = manager.read(lambda state: _copy(state, manager))
    census = Census(copy.ready)
    retired = set(copy.retired)
    for rows in copy.tables.values():
        _count_hosts(census, rows, retired)
    _count_agents(census, copy.feeds, copy.now)
    for claim in _gently(copy.claims):
        census.claims[claim.item.kind, "moving" if claim.moving_to else claim.state] += 1
    return census


def _copy(state: State, manager: Manager) -> _Copy:
    now, fleet = manager.clock(), state.fleet
    context = Context(fleet, manager.policy, now)
    tables = {}
    for kind, table in fleet.tables.items():
        hosts = context.hosts(kind)
        classes = fleet.compute_classes if kind == "compute" else [DISK_GB]
        limits = KIND_RULES[kind].limits(hosts, Item(kind, dict.fromkeys(classes, 1)))
        room = {limit.resource: limit.room.copy() for limit in limits}
        tables[kind] = _Rows(table.states.copy(), hosts.column(UP_UNTIL) > now, room)
    ready = state.readiness.waiting(now) is None
    feeds, claims = list(state.agent_reports.by_sender.values()), list(state.claims.values())
    return _Copy(now, ready, tables, list(state.agent_reports.retired), feeds, claims)


def _count_hosts(census: Census, rows: _Rows, retired: set[str]) -> None:
    for row, host in enumerate(_gently(rows.states)):
        if host.name in retired:
            state = "retired"
        elif rows.up[row]:
            state = "up" if host.enabled else "disabled"
            census.up[host.kind].add(host.name)
        else:
            state = "down" if host.enabled else "disabled"
            census.down[host.kind].add(host.name)
        census.hosts[host.kind, state] += 1
        if state == "up":
            _count_capacity(census, host, rows.room, row)


def _count_capacity(census: Census, host: HostState, room: dict[str, Floats], row: int) -> None:
    kind = KIND_RULES[host.kind]
    for name, total in kind.total(host).items():
        # A host that is taken whole has one column, whatever its class.
        free = (next(iter(room.values())) if kind.exclusive else room[name]).item(row)
        if math.isfinite(total) and free < math.inf:  # not a pool of unknown size
            stock = Stock(host.kind, name, host.zone or "")
            census.total[stock] += total
            census.free[stock] += max(free, 0)


def _count_agents(census: Census, feeds: list[LatestReport], now: float) -> None:
    newest: dict[str, LatestReport] = {}  # A large report comes in parts, each with a feed.
    for feed in _gently(feeds):
        sender = feed.report.sender
        census.rejected[sender.service_name] += len(feed.rejected)
        if feed.heard_at >= newest.get(sender.agent, feed).heard_at:
            newest[sender.agent] = feed
    for feed in _gently(list(newest.values())):
        kind, up = feed.report.sender.service_name, feed.up_until > now
        census.agents[kind, "up" if up else "down"] += 1
        if up:
            census.report_age[kind] = max(census.report_age.get(kind, 0), now - feed.heard_at)


def _gently(values: Sequence[T]) -> Iterator[T]:
    for start in range(0, len(values), _AT_ONCE):
        yield from values[start : start + _AT_ONCE]
        time.sleep(_PAUSE_SECONDS)

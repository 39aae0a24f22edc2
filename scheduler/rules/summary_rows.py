"""The scheduler's state as the plain rows that ``scheduler.summaries`` counts."""

import math
import operator
from collections.abc import Iterator, Mapping

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.context import Context, Profile
from scheduler.engine.filters.image import AggregateImagePropertiesIsolation
from scheduler.engine.filters.tenant import AggregateMultiTenancyIsolation
from scheduler.engine.fleet.table import CONSUMERS, UP_UNTIL
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import KIND_RULES
from scheduler.model.host import HostState
from scheduler.model.journal import Document
from scheduler.model.topology import FENCE_PREFIX, TENANT_PREFIX, Aggregate
from scheduler.state.reports.latest_report import LatestReport
from scheduler.state.state import State
from scheduler.summaries import AgentRow, ClaimRow

# Each filter that keeps hosts for certain consumers, and how its keys of metadata begin.
_FENCES = {
    AggregateImagePropertiesIsolation: FENCE_PREFIX,
    AggregateMultiTenancyIsolation: TENANT_PREFIX,
}


class HostRows:
    """Makes the rows of some hosts of one kind. It reads each column once, for all of them."""

    def __init__(self, state: State, hosts: Hosts) -> None:
        self._state = state
        self._hosts = hosts
        self._rules = KIND_RULES[hosts.table.kind]
        self._up = hosts.column(UP_UNTIL) > hosts.context.now
        self._claims = hosts.claims
        self._free: dict[str, Floats] = {}
        self._fence_keys = _fence_keys(hosts.context.profile, hosts.table.kind)
        self._fences: dict[Aggregate, bool] = {}

    def row(self, host: HostState) -> Document:
        place = self._place(host)
        source, up = self._state.agent_reports.source(host.name), self._up.item(place)
        total = self._rules.total(host)
        row: Document = {
            "name": host.name,
            "node_name": host.node_name,
            "kind": host.kind,
            "up": up,
            "status": "up" if up else "down" if source else "retired",
            "enabled": host.enabled,
            "agent": source.report.sender.agent if source else None,
            "availability_zone": host.zone,
            "aggregates": [aggregate.name for aggregate in host.aggregates],
            "total": {name: _finite(amount) for name, amount in total.items()},
            "free": {name: _finite(self._free_column(name).item(place)) for name in total},
        }
        if self._state.fleet.slots and (reserved := self._reserved(total, place)):
            row["reserved"] = reserved
        if any(map(self._is_fence, host.aggregates)):
            row["fenced"] = True
        if host.kind == "volume":
            _add_pool_fields(row, host)
        elif condition := host.condition:
            row["condition"], row["condition_reason"] = condition, _condition_reason(host)
        return row

    def claims(self, host: HostState) -> int:
        return int(self._claims.item(self._place(host)))

    def _place(self, host: HostState) -> int:
        return self._hosts.table.rows[host.name] - int(self._hosts.rows.start)

    def _free_column(self, resource_class: str) -> Floats:
        key = CONSUMERS if self._rules.exclusive else resource_class
        if key not in self._free:
            self._free[key] = self._rules.free_column(self._hosts, resource_class)
        return self._free[key]

    def _reserved(self, classes: Mapping[str, float], place: int) -> dict[str, int] | None:
        """What reservations hold on a host and no consumer is using, if they hold any."""
        amounts = {
            name: int(self._hosts.reserved(CONSUMERS if self._rules.exclusive else name)[place])
            for name in classes
        }
        return amounts if any(amounts.values()) else None

    def _is_fence(self, aggregate: Aggregate) -> bool:
        if aggregate not in self._fences:
            keys = (key.startswith(self._fence_keys) for key in aggregate.metadata)
            self._fences[aggregate] = any(keys)
        return self._fences[aggregate]


def hosts(state: State, context: Context) -> Iterator[Document]:
    for kind, table in state.fleet.tables.items():
        yield from map(HostRows(state, context.hosts(kind)).row, table.states)


def host_counts(state: State, kind: str, now: float) -> dict[str, int]:
    """The counts of ``get_status``, in which a disabled host is also up, down or retired."""
    table = state.fleet.tables[kind]
    up = int(np.count_nonzero(table.read(UP_UNTIL)[: len(table)] > now))
    retired = sum(name in table.rows for name in state.agent_reports.retired)
    disabled = sum(not host.enabled for host in table.states)
    return {"up": up, "down": len(table) - up - retired, "retired": retired, "disabled": disabled}


def claims(state: State) -> Iterator[ClaimRow]:
    return map(operator.attrgetter("item.kind", "state", "moving_to"), state.claims.values())


def agents(state: State, now: float) -> Iterator[AgentRow]:
    for parts in reports_by_agent(state).values():
        newest = max(parts, key=lambda part: part.received_at)
        yield AgentRow(
            kind=newest.report.sender.service_name,
            up=newest.up_until > now,
            report_age=now - newest.received_at,
            rejected_hosts=sum(len(part.rejected) for part in parts),
        )


def reports_by_agent(state: State) -> dict[str, list[LatestReport]]:
    """Each agent's latest report. A large report comes in several parts."""
    found: dict[str, list[LatestReport]] = {}
    for sender, part in state.agent_reports.by_sender.items():
        found.setdefault(sender.agent, []).append(part)
    return found


def _fence_keys(profile: Profile, kind: str) -> tuple[str, ...]:
    """How the keys begin that fence hosts of this kind. Without its filter, a key does nothing."""
    plugins = [p for each in (profile, *profile.named.values()) for p in each.filters[kind]]
    return tuple(key for cls, key in _FENCES.items() if any(isinstance(p, cls) for p in plugins))


def _add_pool_fields(row: Document, pool: HostState) -> None:
    if pool.figures.written is not None:
        row["written"] = round(pool.figures.written, 2)
    if pool.figures.thin_limit is not None:
        row["thin_limit"] = pool.figures.thin_limit
    if shared := next((each.name for each in pool.aggregates if each.shares_capacity), None):
        row["shares_capacity"] = shared


def _condition_reason(node: HostState) -> str:
    if node.figures.maintenance:
        return node.maintenance_reason or node.fault or "no reason was given"
    state = "power state error"
    if node.figures.power_state != "error":
        state = node.figures.provision_state
    # Ironic keeps the last error until the node's next action, so only a failed node's is news.
    return f"{state}: {node.last_error}" if node.last_error and node.condition == "error" else state


def _finite(amount: float) -> float | None:
    """An amount as JSON should have it: null if it is not known, and whole where it is."""
    if not math.isfinite(amount):
        return None
    return int(amount) if amount % 1 == 0 else amount

"""The scheduler's state as the plain rows that ``scheduler.summaries`` counts."""

import itertools
from collections.abc import Iterator

import numpy as np

from scheduler.engine.context import Context
from scheduler.engine.fleet.table import UP_UNTIL, HostTable
from scheduler.engine.kinds import KIND_RULES
from scheduler.model.host import DISK_GB
from scheduler.model.request import Item
from scheduler.state.agent_reports import LatestReport
from scheduler.state.state import State
from scheduler.summaries import AgentRow, CapacityRow, ClaimRow, HostStatusRow


def host_statuses(state: State, table: HostTable, now: float) -> list[str]:
    """``up``, ``down`` or ``retired``, for each row of the table."""
    statuses = ["down"] * len(table)
    for row in _rows_up(table, now):
        statuses[row] = "up"
    for name in state.agent_reports.retired:
        if name in table.rows:
            statuses[table.rows[name]] = "retired"
    return statuses


def hosts(state: State, now: float) -> Iterator[HostStatusRow]:
    tables = (
        zip(
            itertools.repeat(kind),
            host_statuses(state, table, now),
            [host.enabled for host in table.states],
        )
        for kind, table in state.fleet.tables.items()
    )
    return itertools.chain.from_iterable(tables)


def capacity_in_service(state: State, context: Context, now: float) -> Iterator[CapacityRow]:
    """The size of each host that is up and enabled, and what can still be placed on it."""
    for kind, table in state.fleet.tables.items():
        rules = KIND_RULES[kind]
        classes = state.fleet.compute_classes if kind == "compute" else [DISK_GB]
        limits = rules.limits(context.hosts(kind), Item(kind, dict.fromkeys(classes, 1)))
        room = {limit.resource: limit.room for limit in limits}
        for row in _rows_up(table, now):
            host = table.states[row]
            if not host.enabled:
                continue
            total = rules.total(host)
            if rules.exclusive:  # A host that is taken whole has one limit, whatever its class.
                free = dict.fromkeys(total, limits[0].room.item(row))
            else:
                free = {name: room[name].item(row) for name in total}
            yield CapacityRow(kind, host.zone, total, free)


def claims(state: State) -> Iterator[ClaimRow]:
    return ((c.item.kind, c.state, c.moving_to is not None) for c in state.claims.values())


def agents(state: State, now: float) -> Iterator[AgentRow]:
    for parts in reports_by_agent(state).values():
        newest = max(parts, key=lambda part: part.heard_at)
        yield AgentRow(
            kind=newest.report.sender.service_name,
            up=newest.up_until > now,
            report_age=now - newest.heard_at,
            rejected_hosts=sum(len(part.rejected) for part in parts),
        )


def reports_by_agent(state: State) -> dict[str, list[LatestReport]]:
    """Each agent's latest report. A large report comes in several parts."""
    found: dict[str, list[LatestReport]] = {}
    for sender, part in state.agent_reports.by_sender.items():
        found.setdefault(sender.agent, []).append(part)
    return found


def _rows_up(table: HostTable, now: float) -> list[int]:
    return np.flatnonzero(table.read(UP_UNTIL)[: len(table)] > now).tolist()

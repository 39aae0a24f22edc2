"""The scheduler's state as the plain rows that ``scheduler.summaries`` counts."""

import operator
from collections.abc import Iterator

import numpy as np

from scheduler.engine.arrays import Mask
from scheduler.engine.context import Context
from scheduler.engine.fleet.table import UP_UNTIL, HostTable
from scheduler.engine.kinds import KIND_RULES
from scheduler.model.host import DISK_GB
from scheduler.model.request import Item
from scheduler.state.reports.latest_report import LatestReport
from scheduler.state.state import State
from scheduler.summaries import AgentRow, CapacityRow, ClaimRow, HostsRow


def status_masks(state: State, table: HostTable, now: float) -> dict[str, Mask]:
    """Which of the table's hosts are ``up``, which ``down`` and which ``retired``."""
    up = _is_up(table, now)
    retired = np.zeros(len(table), dtype=bool)
    retired[[table.rows[name] for name in state.agent_reports.retired if name in table.rows]] = True
    return {"up": up, "down": ~(up | retired), "retired": retired}


def hosts(state: State, now: float) -> Iterator[HostsRow]:
    for kind, table in state.fleet.tables.items():
        enabled = np.array([host.enabled for host in table.states], dtype=bool)
        for status, mask in status_masks(state, table, now).items():
            yield HostsRow(kind, status, enabled=True, hosts=int((mask & enabled).sum()))
            yield HostsRow(kind, status, enabled=False, hosts=int((mask & ~enabled).sum()))


def capacity_in_service(state: State, context: Context, now: float) -> Iterator[CapacityRow]:
    """The size of each host that is up and enabled, and what can still be placed on it."""
    for kind, table in state.fleet.tables.items():
        rules = KIND_RULES[kind]
        classes = state.fleet.compute_classes if kind == "compute" else [DISK_GB]
        limits = rules.limits(context.hosts(kind), Item(kind, dict.fromkeys(classes, 1)))
        room = {limit.resource: limit.room for limit in limits}
        for row in np.flatnonzero(_is_up(table, now)).tolist():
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


def _is_up(table: HostTable, now: float) -> Mask:
    return table.read(UP_UNTIL)[: len(table)] > now

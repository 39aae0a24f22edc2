"""Hosts, claims and agents, counted by state."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from scheduler.model.host import NODE_CONDITIONS

HOST_STATES = ("up", "down", "disabled", "retired", *NODE_CONDITIONS)

# A row of ``get_hosts``. It may lack what no summary reads, such as traits.
HostRow = Mapping[str, Any]
# A claim's kind, its state (held or confirmed), and the host that it is moving to, if any.
ClaimRow = tuple[str, str, str | None]
# How many there are of each kind and state.
StateCounts = Counter[tuple[str, str]]


class AgentRow(NamedTuple):
    kind: str
    up: bool
    report_age: float
    rejected_hosts: int


@dataclasses.dataclass
class AgentSummary:
    by_state: StateCounts = dataclasses.field(default_factory=Counter)
    # By kind: the hosts left out of reports, and the longest silence of an agent that is up.
    rejected_hosts: Counter[str] = dataclasses.field(default_factory=Counter)
    report_age: dict[str, float] = dataclasses.field(default_factory=dict)


def host_state(host: HostRow) -> str:
    """The one of ``HOST_STATES`` that matters most. Only a host that is "up" is in service.

    What an operator has planned comes before "down", which asks for an operator.
    """
    if host["status"] == "retired":
        return "retired"
    if not host["enabled"]:
        return "disabled"
    condition = host.get("condition")
    if host["up"] or condition == "maintenance":
        return condition or "up"
    return "down"


def count_hosts(hosts: Iterable[HostRow]) -> StateCounts:
    return Counter((host["kind"], host_state(host)) for host in hosts)


def count_claims(claims: Iterable[ClaimRow], *, overlapping: bool) -> StateCounts:
    """Count claims as held, confirmed and moving.

    With ``overlapping``, a claim that is moving is counted under its state too.
    """
    counts: StateCounts = Counter()
    for (kind, state, moving_to), count in Counter(claims).items():
        if moving_to:
            counts[kind, "moving"] += count
        if overlapping or not moving_to:
            counts[kind, state] += count
    return counts


def count_agents(agents: Iterable[AgentRow]) -> AgentSummary:
    summary = AgentSummary()
    for kind, up, report_age, rejected_hosts in agents:
        summary.by_state[kind, "up" if up else "down"] += 1
        summary.rejected_hosts[kind] += rejected_hosts
        if up:
            summary.report_age[kind] = max(summary.report_age.get(kind, 0), report_age)
    return summary


def across_kinds(counts: StateCounts, states: Iterable[str]) -> dict[str, int]:
    """The count of each of these states, whatever the kind."""
    return {
        wanted: sum(count for (_, state), count in counts.items() if state == wanted)
        for wanted in states
    }

"""Summaries of the fleet: counts by state, capacity, and what to fix.

``get_status``, the metrics and the commands all count here. Each function is pure and takes plain
rows. The scheduler makes rows from its state (``rules/summary_rows.py``), and a client makes them
from the listings, so nothing here may need NumPy.
"""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypedDict, TypeVar

from scheduler.model.text import counted, duration, some
from scheduler.state.settings import LIVE_LAG

if TYPE_CHECKING:
    from scheduler.rpc import results

K = TypeVar("K", bound=Hashable)

NODES, VOLUME_GB = "nodes", "volume GB"
_RESOURCE_ORDER = [NODES, VOLUME_GB, "VCPU", "MEMORY_MB"]
_NEARLY_FULL = 0.9
_REJECTIONS_SHOWN = 3

# A claim's kind, its state (held or confirmed), and the host that it is moving to, if any.
ClaimRow = tuple[str, str, str | None]
# How many there are of each kind and state.
StateCounts = Counter[tuple[str, str]]


class HostsRow(NamedTuple):
    """Some hosts that are alike. The scheduler counts them by column, which is much quicker."""

    kind: str
    status: str  # "up", "down" or "retired"
    enabled: bool
    hosts: int


class AgentRow(NamedTuple):
    kind: str
    up: bool
    report_age: float
    rejected_hosts: int


class CapacityRow(NamedTuple):
    """One host's amounts, by resource class. An unknown amount is None or not finite."""

    kind: str
    zone: str | None
    total: Mapping[str, float | None]
    free: Mapping[str, float | None]


class Amounts(TypedDict):
    free: float
    total: float


class ClassInZone(NamedTuple):
    kind: str
    resource_class: str
    zone: str  # Empty for hosts that have no zone.


class RackSummary(TypedDict):
    name: str | None  # None for the hosts that are in no rack.
    enabled: bool
    hosts: int
    up: int
    usage: dict[str, Amounts]
    members: list[str]


@dataclasses.dataclass
class AgentSummary:
    by_state: StateCounts = dataclasses.field(default_factory=Counter)
    # By kind: the hosts left out of reports, and the longest silence of an agent that is up.
    rejected_hosts: Counter[str] = dataclasses.field(default_factory=Counter)
    report_age: dict[str, float] = dataclasses.field(default_factory=dict)


def count_hosts(rows: Iterable[HostsRow], *, overlapping: bool) -> StateCounts:
    """Count hosts as up, down, retired and disabled.

    With ``overlapping``, a disabled host is counted under its status too. Without it, each host
    is counted once: as retired, or else as disabled, or else as up or down.
    """
    counts: StateCounts = Counter()
    for kind, status, enabled, count in rows:
        if enabled:
            counts[kind, status] += count
        elif overlapping:
            counts[kind, status] += count
            counts[kind, "disabled"] += count
        else:
            counts[kind, "retired" if status == "retired" else "disabled"] += count
    return counts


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


def capacity_by_zone(hosts: Iterable[CapacityRow]) -> dict[ClassInZone, Amounts]:
    """Free capacity and real size. Thin pools can have more free than their size."""
    found = _add_up(hosts, lambda host, name: (host.kind, name, host.zone or ""), real_size=True)
    return {ClassInZone(*key): amounts for key, amounts in found.items()}


def capacity_by_class(hosts: Iterable["results.Host"]) -> dict[str, Amounts]:
    """The capacity of the listed hosts that are up and enabled, in the order for display."""
    in_service = (_capacity_row(host) for host in hosts if host["up"] and host["enabled"])
    found = _add_up(in_service, _class_label)
    return {name: found[name] for name in in_display_order(found)}


def by_rack(
    racks: Iterable["results.Aggregate"],
    hosts: Iterable["results.Host"],
    members: Iterable["results.Claim"] = (),
) -> list[RackSummary]:
    """Sum up each aggregate of one level, with every host but the retired ones.

    Hosts that are in none of the aggregates come last, under no name.
    """
    enabled: dict[str | None, bool] = {rack["name"]: rack["enabled"] for rack in racks}
    rack_of, hosts_in, members_in = {}, defaultdict(list), defaultdict(list)
    for host in hosts:
        name = next((name for name in host["aggregates"] if name in enabled), None)
        rack_of[host["name"]] = name
        if host["status"] != "retired":
            hosts_in[name].append(host)
    for claim in members:
        members_in[rack_of.get(claim["host"])].append(claim["consumer"])
    if None in hosts_in or None in members_in:
        enabled[None] = True
    return [
        {
            "name": name,
            "enabled": enabled[name],
            "hosts": len(hosts_in[name]),
            "up": sum(host["up"] for host in hosts_in[name]),
            "usage": _add_up(map(_capacity_row, hosts_in[name]), _rack_label),
            "members": members_in[name],
        }
        for name in enabled
    ]


def in_display_order(labels: Iterable[str]) -> list[str]:
    """Nodes, volumes, CPUs and memory, and then the other classes by name."""
    labels = set(labels)
    first = [label for label in _RESOURCE_ORDER if label in labels]
    return first + sorted(labels.difference(first))


def what_to_fix(
    status: "results.Status", agents: list["results.AgentStatus"], capacity: Mapping[str, Amounts]
) -> list[str]:
    """Each problem, with what to do about it. ``capacity`` is from ``capacity_by_class``."""
    return [
        *_scheduler_problems(status),
        *_agent_problems(agents),
        *_empty_agents(status, agents),
        *_fleet_problems(status, capacity),
    ]


def _add_up(
    hosts: Iterable[CapacityRow], key: Callable[[CapacityRow, str], K], real_size: bool = False
) -> dict[K, Amounts]:
    """Add each host's amounts under ``key(host, resource_class)``, leaving out unknown ones.

    Unless ``real_size`` is set, a host's total is at least what it has free. The share that is
    used is then never negative, even on a thin pool.
    """
    found: dict[K, Amounts] = defaultdict(lambda: Amounts(free=0, total=0))
    for host in hosts:
        for resource_class, total in host.total.items():
            free = host.free.get(resource_class)
            if total is None or free is None or not math.isfinite(total + free):
                continue
            amounts = found[key(host, resource_class)]
            if free > 0:
                amounts["free"] += free
            amounts["total"] += total if real_size else max(total, free)
    return dict(found)


def _capacity_row(host: "results.Host") -> CapacityRow:
    return CapacityRow(host["kind"], host["availability_zone"], host["total"], host["free"])


def _class_label(host: CapacityRow, resource_class: str) -> str:
    """Pools have a label of their own, since hypervisors have DISK_GB too."""
    return VOLUME_GB if host.kind == "volume" else resource_class


def _rack_label(host: CapacityRow, resource_class: str) -> str:
    """A rack's nodes are counted together, whatever their classes."""
    return NODES if host.kind == "baremetal" else _class_label(host, resource_class)


def _scheduler_problems(status: "results.Status") -> Iterator[str]:
    schedulers_with = defaultdict(list)
    for fault in status.get("faults", ()):  # An earlier release reports none.
        schedulers_with[fault["problem"], fault["cure"]].append(fault["scheduler"])
    for (problem, cure), schedulers in schedulers_with.items():
        yield f"On {some(schedulers)}: {problem}. {cure}"
    if not status["ready"]:
        awaited = some(status["waiting_for"]) or "the first reports"
        yield f"The scheduler is waiting for {awaited}. Until then a refusal is NotReady."
    if (status["lag"] or 0) > LIVE_LAG:
        yield (
            f"The scheduler is {duration(status['lag'])} behind on reports. "
            "Check its CPU and the broker, or raise the agents' report_interval."
        )


def _agent_problems(agents: list["results.AgentStatus"]) -> Iterator[str]:
    if not agents:
        yield "No agent has reported. Start one with the same transport_url."
    if down := [agent["name"] for agent in agents if not agent["up"]]:
        yield (
            f"{counted(len(down), 'agent')} down: {some(down)}. "
            "An agent's log says if it cannot read its source or reach the broker."
        )
    rejected = [(agent["name"], each) for agent in agents for each in agent["rejected"]]
    for agent, each in rejected[:_REJECTIONS_SHOWN]:
        yield f"{each['host']} was left out of the report from {agent}: {each['reason']}"
    if len(rejected) > _REJECTIONS_SHOWN:
        yield f"{len(rejected) - _REJECTIONS_SHOWN} more were left out. See 'billet agent list'."


def _empty_agents(status: "results.Status", agents: list["results.AgentStatus"]) -> Iterator[str]:
    """An agent that has lost its hosts is among the faults. This is for one that never had any."""
    # The Nova front end reports both kinds of host, even in a cloud that has only one.
    empty = [
        agent["name"]
        for agent in agents
        if agent["up"]
        and not (agent["hosts"] or agent["rejected"] or agent["host"] == "nova")
        and not status["hosts"].get(agent["service_name"], {}).get("retired")
    ]
    if empty:
        yield f"No host is listed by {some(empty)}. Check the agent's source and its credentials."


def _fleet_problems(status: "results.Status", capacity: Mapping[str, Amounts]) -> Iterator[str]:
    if down := sum(counts["down"] for counts in status["hosts"].values()):
        yield f"{counted(down, 'host')} down. See 'billet host list'."
    if retired := sum(counts["retired"] for counts in status["hosts"].values()):
        yield f"{counted(retired, 'host')} no longer reported. Use 'billet host delete' if gone."
    full = [
        label
        for label, amounts in capacity.items()
        if amounts["free"] < amounts["total"] * (1 - _NEARLY_FULL)
    ]
    if full:
        yield f"Over {_NEARLY_FULL:.0%} used: {some(full)}. Add hosts or release claims."

"""What to fix. Planned downtime is not: a disabled host, or a node in maintenance."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from scheduler.model.text import counted, duration, natural, printable, some
from scheduler.state.settings import LIVE_LAG
from scheduler.summaries.capacity import (
    ClassInZone,
    capacity_by_zone,
    class_label,
    labelled,
    thin_pool_written,
)
from scheduler.summaries.counts import HostRow, host_state

if TYPE_CHECKING:
    from scheduler.rpc.results import AgentStatus, Amounts, Status

NEARLY_FULL = 0.9
_SHOWN = 3
_REASON_LENGTH = 200


def what_to_fix(
    status: "Status",
    agents: list["AgentStatus"],
    hosts: Sequence[HostRow],
    by_zone: dict[ClassInZone, "Amounts"] | None = None,
) -> list[str]:
    """Each problem, with what to do about it. Give ``capacity_by_zone(hosts)`` if you have it."""
    problems = [
        *_scheduler_problems(status),
        *_agent_problems(agents, hosts),
        *_empty_agents(status, agents),
        *_host_problems(hosts),
        *_nearly_written(hosts),
        *_nearly_promised(capacity_by_zone(hosts) if by_zone is None else by_zone),
    ]
    if stranded := status.get("slots", {}).get("stranded"):
        problems.append(f"{counted(stranded, 'reserved slot')} unusable. See 'billet audit'.")
    return [printable(problem) for problem in problems]


def _scheduler_problems(status: "Status") -> Iterator[str]:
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


def _agent_problems(agents: list["AgentStatus"], hosts: Sequence[HostRow]) -> Iterator[str]:
    if not agents:
        yield "No agent has reported. Start one with the same transport_url."
    down = [agent["name"] for agent in agents if not agent["up"]]
    if down:
        planned = {host["agent"] for host in hosts if not host["enabled"]}
        planned.difference_update(host["agent"] for host in hosts if host["enabled"])
        down = [name for name in down if name not in planned]
    if down:
        yield (
            f"{counted(len(down), 'agent')} down: {some(down)}. "
            "An agent's log says if it cannot read its source or reach the broker."
        )
    rejected = [(agent["name"], each) for agent in agents for each in agent["rejected"]]
    for agent, each in rejected[:_SHOWN]:
        yield f"{each['host']} was left out of the report from {agent}: {each['reason']}"
    if len(rejected) > _SHOWN:
        yield f"{len(rejected) - _SHOWN} more were left out. See 'billet agent list'."


def _empty_agents(status: "Status", agents: list["AgentStatus"]) -> Iterator[str]:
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


def _host_problems(hosts: Sequence[HostRow]) -> Iterator[str]:
    in_state = defaultdict(list)
    for host in hosts:
        if host["enabled"]:
            in_state[host_state(host)].append(host)
    if down := _labels(in_state["down"]):
        yield f"{counted(len(down), 'host')} down: {some(down)}. See 'billet host list'."
    failed = sorted(in_state["error"], key=lambda node: natural(_label(node)))
    for node in failed[:_SHOWN]:
        reason = node.get("condition_reason", "")[:_REASON_LENGTH].rstrip(".")
        yield f"Node {_label(node)} is in error: {reason}. Mend it in Ironic, or set maintenance."
    if len(failed) > _SHOWN:
        yield f"{len(failed) - _SHOWN} more in error. See 'billet host list --state error'."
    if retired := _labels(in_state["retired"]):
        yield (
            f"{counted(len(retired), 'host')} no longer reported: {some(retired)}. "
            "Use 'billet host delete' if gone."
        )


def _nearly_written(hosts: Sequence[HostRow]) -> Iterator[str]:
    """Each thin pool counts alone: free space on another does not keep its writes from failing."""
    full: dict[str, float] = {}
    for pool in hosts:
        if (share := thin_pool_written(pool) or 0) > NEARLY_FULL:
            name = pool.get("shares_capacity", pool["name"])
            full[name] = max(share, full.get(name, 0))
    if full:
        fullest = sorted(full, key=lambda name: (-full[name], natural(name)))
        yield (
            f"Thin storage over {NEARLY_FULL:.0%} written: "
            f"{some([f'{name} ({full[name]:.0%})' for name in fullest])}. "
            "Writes fail when it is full, so add disks or move volumes away."
        )


def _nearly_promised(by_zone: dict[ClassInZone, "Amounts"]) -> Iterator[str]:
    """Each zone is judged alone too, as the alert does: room in another is of no use to it."""
    full = []
    for label, amounts in labelled(by_zone).items():
        if shortage := _shortage(label, amounts):
            full.append(shortage)
            continue
        zones = {key.zone: each for key, each in by_zone.items() if class_label(key) == label}
        for zone in sorted(zones, key=natural):
            place = f"in zone {zone}" if zone else "in no zone"
            if shortage := _shortage(f"{label} {place}", zones[zone]):
                full.append(shortage)
    if full:
        yield f"Over {NEARLY_FULL:.0%} promised: {some(full)}. Add hosts or release claims."


def _shortage(name: str, amounts: "Amounts") -> str | None:
    """The name of this capacity, or of its part on one side of the fences, if that is low."""

    def is_low(free: float, total: float) -> bool:
        return free < total * (1 - NEARLY_FULL)

    free, total = amounts["free"], amounts["total"]
    fenced_free, fenced_total = amounts["fenced_free"], amounts["fenced_total"]
    if is_low(free, total):
        return name
    if is_low(free - fenced_free, total - fenced_total):
        return f"{name} outside fences"
    if is_low(fenced_free, fenced_total):
        return f"{name} inside fences"
    return None


def _label(host: HostRow) -> str:
    return str(host["node_name"] or host["name"])


def _labels(hosts: list[HostRow]) -> list[str]:
    return sorted(map(_label, hosts), key=natural)

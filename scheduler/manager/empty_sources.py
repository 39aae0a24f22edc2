"""Notices an agent that lists no host where it listed some. Its source is most likely broken.

The report is applied all the same, so nothing is placed on those hosts.
"""

from collections.abc import Collection

from scheduler.common.faults import HealthCheck
from scheduler.model.reports import Report, Sender
from scheduler.model.text import counted
from scheduler.state.state import State

_CURE = "Check its source and its credentials. If the hosts are gone, use 'billet host delete'."


class EmptySources:
    """Both methods run in a turn."""

    def __init__(self, check: HealthCheck) -> None:
        self._check = check
        self._lost: dict[str, set[str]] = {}  # For each agent, these are the hosts that it had.

    def before_applying(self, state: State, report: Report) -> None:
        if report.hosts or report.rejected:
            if self._lost:
                self._forget(report.sender.agent)
            return
        is_whole = report.hosts is not None and report.parts == 1
        if is_whole and (hosts := _hosts_of(state, report.sender)):
            self._lost[report.sender.agent] = hosts

    def review(self, state: State) -> Collection[str]:
        """Update the faults, and return the agents that have one.

        Their last hosts should stay in the ledger, so that a restart finds the fault again.
        """
        retired = state.agent_reports.retired
        for agent, hosts in list(self._lost.items()):
            # The hosts may have been deleted, or another agent may have taken them over.
            if any(host in retired for host in hosts):
                problem = f"{agent} lists nothing, where it listed {counted(len(hosts), 'host')}"
                self._check.fail(problem, _CURE, subject=agent)
            else:
                self._forget(agent)
        return self._lost.keys()

    def _forget(self, agent: str) -> None:
        self._lost.pop(agent, None)
        self._check.clear(agent)


def _hosts_of(state: State, sender: Sender) -> set[str]:
    """The hosts in all the parts of an agent's last report."""
    hosts, part = set[str](), 0
    while latest := state.agent_reports.by_sender.get(sender._replace(part=part)):
        hosts.update(latest.hosts)
        part += 1
    return hosts

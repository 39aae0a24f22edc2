"""The way of an agent's report into the state: parsed off the lock, then applied in a turn."""

import logging
from collections.abc import Callable

from scheduler.manager.empty_sources import EmptySources
from scheduler.manager.replica import Replica
from scheduler.manager.report_gate import ReportGate
from scheduler.model.errors import InvalidRequest
from scheduler.model.host import HostState
from scheduler.model.reports import Sender, parse_report
from scheduler.model.text import printable
from scheduler.state.settings import Arrival

LOG = logging.getLogger(__name__)

_MOST_LOGGED_REJECTIONS = 10


class ReportIntake:
    def __init__(
        self,
        replica: Replica,
        gate: ReportGate,
        empty_sources: EmptySources,
        clock: Callable[[], float],
    ) -> None:
        self._empty_sources = empty_sources
        self._replica = replica
        self._state = replica.state
        self._gate = gate
        self._clock = clock

    def receive(
        self,
        service_name: object,
        host: object,
        capabilities: object,
        timestamp: object,
        cluster_name: object,
        sent_after: float | None,
    ) -> None:
        """Apply a report, and commit what it implies for claims. A bad report is only logged."""
        now = self._clock()
        arrival = Arrival(now, now if sent_after is None else min(sent_after, now))
        ratio = self._state.settings.max_over_subscription_ratio
        try:
            with self._gate.behind_calls():
                report = parse_report(
                    service_name,
                    host,
                    capabilities,
                    timestamp,
                    cluster_name,
                    over_subscription=ratio,
                    last_hosts=self._last_hosts,
                )
        except InvalidRequest as error:
            LOG.warning("Ignoring a report: %s", printable(error))
            return
        with self._replica.turn():
            self._empty_sources.before_applying(self._state, report)
            rejected = self._state.apply_report(report, arrival)
            if self._state.claim_cache.dirty or self._state.agent_reports.dirty_nodes:
                self._replica.commit_due()
        for label, reason in rejected[:_MOST_LOGGED_REJECTIONS]:
            LOG.warning("Leaving out %s", printable(f"{label} of {report.sender.agent}: {reason}"))

    def _last_hosts(self, sender: Sender) -> list[HostState]:
        """This needs no lock: the list is made in one step, and any earlier state would do."""
        latest = self._state.agent_reports.by_sender.get(sender)
        return list(latest.hosts.values()) if latest else []

    # These two wait for the lock however long it takes, because neither may be refused.

    def mark_interrupted(self, since: float) -> None:
        with self._replica.lock:
            self._state.lose_reports(since)

    def mark_resumed(self) -> None:
        with self._replica.lock:
            self._state.readiness.resume(self._clock(), self._state.settings)

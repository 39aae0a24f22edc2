"""The driver's background work: forwarding reports, and having claims follow their volumes.

It has threads of its own so that a slow or absent Billet never holds up Cinder's RPC workers.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import oslo_messaging
from oslo_config import cfg

from scheduler.agent.parts import without_oversized_lists
from scheduler.cinder import reports
from scheduler.cinder.claims import REVIEW_SECONDS, ClaimKeeper
from scheduler.cinder.records import Backend, Records
from scheduler.client import SchedulerClient
from scheduler.common.background import BackgroundLoop, FailureLog
from scheduler.model.text import printable
from scheduler.rpc import api, transport

LOG = logging.getLogger(__name__)

# Each poll goes back this much further, to allow for clock skew and for transactions that commit
# late. A full review finds whatever is still missed.
_OVERLAP_SECONDS = 60


class Forwarder:
    """Forwards each service's newest report. Copies share a timestamp, so Billet counts one."""

    def __init__(
        self, client: SchedulerClient, records: Records, completer: reports.Completer
    ) -> None:
        self._client, self._records, self._completer = client, records, completer
        self._changed = threading.Condition()
        self._waiting: dict[str, reports.ServiceReport] = {}
        self._hosts: set[str] = set()
        self._idle = True
        self._failures: dict[str, FailureLog] = {}  # Each host has its own.

    def offer(self, report: reports.ServiceReport) -> None:
        """Take a report, which nothing else may change afterwards."""
        with self._changed:
            waiting = self._waiting.get(report.host)
            if waiting is None or waiting.timestamp <= report.timestamp:
                self._waiting[report.host] = report
            self._hosts.add(report.host)
            self._idle = False
            self._changed.notify_all()

    def has_been_heard(self) -> bool:
        """Whether Billet has a live report from every service that has reported here."""
        up = {agent["host"] for agent in self._client.iter_agents() if agent["up"]}
        with self._changed:
            return self._hosts <= up

    def wait_until_idle(self, timeout: float) -> None:
        """Wait until no report is waiting or being forwarded."""
        with self._changed:
            self._changed.wait_for(lambda: self._idle, timeout)

    def run(self) -> None:
        BackgroundLoop("Forwarding reports", self.forward_next, pause=0).run()

    def forward_next(self) -> None:
        """Wait for a report, and forward it."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            report = self._waiting.pop(next(iter(self._waiting)))
        if report.host not in self._failures:
            subject = f"the report of {printable(report.host)}"
            self._failures[report.host] = FailureLog(
                f"Forwarding {subject}", heading=f"Could not forward {subject}"
            )
        with self._failures[report.host].attempt():
            self._forward(report)
        with self._changed:
            self._idle = not self._waiting
            self._changed.notify_all()

    def _forward(self, report: reports.ServiceReport) -> None:
        backend = self._records.backends().get(report.backend)
        if backend is None:
            LOG.warning("Not forwarding the report of %s: no such service", printable(report.host))
            return
        self._records.set_pools(report.backend, list(report.pools()))
        volumes = self._records.volumes_on(report.backend)
        self._completer.complete(report, backend, volumes)
        self._client.update_service_capabilities(
            "volume",
            report.host,
            without_oversized_lists(report.host, report.capabilities),
            report.timestamp.isoformat(),
            report.cluster_name,
        )


class Watcher:
    """Polls Cinder's database for volumes and services that have changed."""

    def __init__(
        self,
        keeper: ClaimKeeper,
        records: Records,
        ask_for_reports: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._keeper, self._records = keeper, records
        self._ask_for_reports, self._clock = ask_for_reports, clock
        self._disabled: set[str] | None = None
        self._polled_at = self._reviewed_at = float("-inf")
        self._backend_failures = FailureLog("Checking for disabled back ends")
        self._claim_failures = FailureLog("Bringing claims up to date")

    def run(self, interval: float) -> None:
        BackgroundLoop("Polling Cinder's database", self.look, interval).run()

    def look(self) -> None:
        """Poll once. A failure is logged, and the next poll tries again."""
        with self._backend_failures.attempt():
            self._notice_disabled(self._records.backends())
        with self._claim_failures.attempt():
            self._follow_volumes()

    def _notice_disabled(self, backends: Mapping[str, Backend]) -> None:
        # The state travels in reports, and the next may be a minute away.
        disabled = {name for name, backend in backends.items() if backend.disabled_reason}
        if self._disabled not in (None, disabled):
            self._ask_for_reports()
        self._disabled = disabled

    def _follow_volumes(self) -> None:
        now = self._clock()
        if now - self._reviewed_at >= REVIEW_SECONDS:
            self._keeper.review_all()
            self._reviewed_at = now
        else:
            since = now - self._polled_at + _OVERLAP_SECONDS
            self._keeper.follow(self._records.changed_since(since))
        self._polled_at = now


class _ReportRequestEndpoint:
    target = oslo_messaging.Target(version=api.AGENT_VERSION)

    def __init__(self, ask_for_reports: Callable[[], None]) -> None:
        self._ask_for_reports = ask_for_reports

    def publish_service_capabilities(self, context: Any) -> None:
        self._ask_for_reports()


def listen(broker: cfg.ConfigOpts, name: str, ask_for_reports: Callable[[], None]) -> Any:
    """Serve as an agent, so that a Billet that has just started gets its reports at once."""
    connection = transport.connect(broker)
    target = oslo_messaging.Target(api.EXCHANGE, api.AGENT_TOPIC, server=name)
    return transport.listen(
        lambda: oslo_messaging.get_rpc_server(
            connection, target, [_ReportRequestEndpoint(ask_for_reports)]
        ),
        "Billet's broker",
        stopping=threading.Event(),  # Cinder never tells its driver to stop.
    )

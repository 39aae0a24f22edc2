"""Each agent's last report, kept so that a restarted scheduler knows whom to wait for."""

import math
from collections.abc import Collection
from typing import NamedTuple

from scheduler.ledger.reports import ReportStore
from scheduler.model.host import HostState
from scheduler.model.reports import Report, Sender, parse_report, write_report
from scheduler.state.reports.latest_report import LatestReport
from scheduler.state.settings import Arrival
from scheduler.state.state import State

STORE_SECONDS = 60
_HOSTS_AT_ONCE = 4000


class _Stored(NamedTuple):
    """What was true of an agent when its report was last stored."""

    at: float
    received_at: float
    up: bool


class DueReport(NamedTuple):
    report: Report
    hosts: list[HostState]
    stored: _Stored


class StoredReports:
    def __init__(self, store: ReportStore) -> None:
        self._store = store
        self._stored: dict[Sender, _Stored] = {}
        self._to_forget: set[Sender] = set()  # A sender stays here until its row is deleted.

    def restore(self, state: State, now: float) -> None:
        ratio = state.settings.max_over_subscription_ratio
        were_up = []
        for _, document, age in self._store.load():
            report = parse_report(**document["report"], over_subscription=ratio)
            received_at = now - age - document["silent"]
            if report.sender not in state.agent_reports.by_sender:
                state.apply_report(report, Arrival(received_at, -math.inf))
                # It counts as stored long ago, so that the first live report is stored at once.
                self._stored[report.sender] = _Stored(-math.inf, received_at, document["up"])
                if document["up"]:
                    were_up.append(report.sender)
        state.readiness.interrupt(were_up)

    def due(self, state: State, now: float, keeping: Collection[str] = ()) -> list[DueReport]:
        """In a turn, choose the reports for ``write`` to store, and note the agents to forget.

        The agents in ``keeping`` keep the first part of what they have stored.
        """
        reports = state.agent_reports
        changed = self._to_forget | reports.dirty_senders
        self._to_forget = {sender for sender in changed if sender not in reports.by_sender}
        for sender in reports.dirty_senders:
            self._stored.pop(sender, None)
        reports.dirty_senders.clear()

        # While reports cannot arrive, an agent's silence says nothing about it.
        if state.readiness.waiting(now) is not None:
            return []
        due, budget = [], _HOSTS_AT_ONCE
        for latest in reports.by_sender.values():
            if keeping and latest.report.sender.agent in keeping:
                continue
            if budget > 0 and self._is_due(latest, now):
                budget -= len(latest.hosts) + 1
                stored = _Stored(now, latest.received_at, latest.up_until > now)
                due.append(DueReport(latest.report, list(latest.hosts.values()), stored))
        return due

    def write(self, due: list[DueReport]) -> None:
        """Off the lock, delete the rows of forgotten agents and store the reports that are due."""
        gone = list(self._to_forget)
        if gone:
            self._store.forget([_key(sender) for sender in gone])
            self._to_forget.difference_update(gone)
        documents = {
            _key(report.sender): {
                "report": write_report(report, hosts),
                "silent": stored.at - stored.received_at,
                "up": stored.up,
            }
            for report, hosts, stored in due
        }
        if documents:
            self._store.save(documents)
        self._stored.update((report.sender, stored) for report, _, stored in due)

    def _is_due(self, latest: LatestReport, now: float) -> bool:
        stored = self._stored.get(latest.report.sender)
        if stored is None:
            return latest.received_at > -math.inf
        if stored.up != (latest.up_until > now):
            return True
        return latest.received_at > stored.received_at and now - stored.at >= STORE_SECONDS


def _key(sender: Sender) -> str:
    return f"{sender.service_name}:{sender.part}:{sender.host}"

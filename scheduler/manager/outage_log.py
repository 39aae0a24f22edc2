"""Notices hosts going down and coming back, for the history.

Every scheduler records what it sees, and the ledger keeps only the first record of each change.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.engine.fleet.table import UP_UNTIL
from scheduler.manager import history_events
from scheduler.manager.history import History
from scheduler.model import limits
from scheduler.model.claim import Claim
from scheduler.model.history import period, timestamp
from scheduler.model.journal import Document
from scheduler.state.reports.latest_report import lifetime
from scheduler.state.state import State

# One look holds the lock, so it deals with about this many hosts and claims. The rest wait.
_ROWS_AT_ONCE = 10_000


class _Transition(NamedTuple):
    host: str
    seconds_ago: float
    cause: str | None = None  # This is None for a host that has come back.
    claims: tuple[Claim, ...] = ()
    claim_count: int = 0


class OutageLog:
    def __init__(self, history: History) -> None:
        self.loaded = False
        self._history = history
        self._recorded: set[str] = set()  # As far as is known, the history has these as down.

    def look(self, state: State, now: float) -> None:
        """In a turn, record each host that is not as the history has it."""
        # While reports cannot arrive, a host's silence says nothing about it.
        if state.readiness.waiting(now) is not None:
            return
        changes, budget = [], _ROWS_AT_ONCE
        for change in self._changes(state, now):
            changes.append(change)
            budget -= 1 + change.claim_count
            if budget <= 0:
                break
        if not changes:
            return
        self._recorded = self._recorded.symmetric_difference(change.host for change in changes)
        wall_time = self._history.wall_clock()
        self._history.record_own(lambda: (_event(c, wall_time) for c in changes), len(changes))

    def reload(self, known_hosts: set[str] | None) -> None:
        """Off the lock, learn what the history has from other schedulers and earlier runs.

        The outage of a host that is not among ``known_hosts`` has no end to wait for.
        """
        recorded = self._history.store.hosts_down()
        gone = set() if known_hosts is None else recorded - known_hosts
        self._history.store.end_periods(period("down", "host", name) for name in gone)
        self._recorded, self.loaded = recorded - gone, True

    def _changes(self, state: State, now: float) -> Iterator[_Transition]:
        down = {
            table.states[row].name
            for table in state.fleet.tables.values()
            for row in np.flatnonzero(table.read(UP_UNTIL)[: len(table)] <= now).tolist()
        }
        for name in sorted(self._recorded - down):
            if source := state.agent_reports.source(name):
                yield _Transition(name, now - source.received_at)
        for name in sorted(down - self._recorded):
            if change := _gone_down(state, name, now):
                yield change


def _gone_down(state: State, name: str, now: float) -> _Transition | None:
    source = state.agent_reports.source(name)
    if source is None:
        since, cause = now, "no agent lists it any more"
    elif state.fleet.hosts[name].down:
        since, cause = source.received_at, f"its agent, {source.report.sender.agent}, says so"
    else:
        since = source.received_at + lifetime(source.report, state.settings)
        cause = f"its agent, {source.report.sender.agent}, stopped reporting"
    if since > now:  # Its report waited in a queue, and the next one will bring it up.
        return None
    consumers = state.claim_cache.usage.consumers(name)
    listed = itertools.islice(consumers, limits.CLAIMS_PER_EVENT)
    claims = tuple(state.claims[consumer] for consumer in listed)
    return _Transition(name, min(now - since, limits.SILENT_SECONDS), cause, claims, len(consumers))


def _event(change: _Transition, wall_time: float) -> Document:
    host, seconds_ago, cause, claims, count = change
    if cause is None:
        event = history_events.of_host_up(host)
    else:
        event = history_events.of_host_down(host, cause, claims, count)
    return {**event, "time": timestamp(wall_time - seconds_ago)}

"""Each agent's last report, kept so that a restarted scheduler knows whom to wait for."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from scheduler.model.journal import Document
from scheduler.model.reports import Sender, parse_report, write_report
from scheduler.state.agent_reports import LatestReport
from scheduler.state.settings import Arrival
from scheduler.state.state import State

STORE_SECONDS = 60
_HOSTS_AT_ONCE = 4000


class Store(Protocol):
    def save(self, reports: Mapping[str, Document], /) -> None: ...
    def load(self) -> Iterable[tuple[str, Document, float]]: ...
    def forget(self, keys: list[str], /) -> None: ...


class _Stored(NamedTuple):
    at: float
    heard_at: float
    up: bool


class ReportStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._stored: dict[Sender, _Stored] = {}
        self._to_forget: set[Sender] = set()  # until the store has forgotten them

    def restore(self, state: State, now: float) -> None:
        ratio = state.settings.max_over_subscription_ratio
        were_up = []
        for _, document, age in self._store.load():
            report = parse_report(**document["report"], over_subscription=ratio)
            heard_at = now - age - document["silent"]
            if report.sender not in state.agent_reports.by_sender:
                state.hear(report, Arrival(heard_at, -math.inf))
                # As if stored long ago, so that its first live report is stored at once.
                self._stored[report.sender] = _Stored(-math.inf, heard_at, document["up"])
                were_up += [report.sender] * document["up"]
        state.readiness.lose(were_up)

    def due(self, state: State, now: float) -> Callable[[], None]:
        """Pick what to store, under the manager's lock. The function returned writes it."""
        feeds = state.agent_reports
        self._to_forget = {s for s in self._to_forget | feeds.altered if s not in feeds.by_sender}
        gone = list(self._to_forget)
        for sender in feeds.altered:
            self._stored.pop(sender, None)
        feeds.altered.clear()

        picked, budget = [], _HOSTS_AT_ONCE
        # While reports cannot be heard, an agent's silence says nothing about it.
        for feed in feeds.by_sender.values() if state.readiness.waiting(now) is None else ():
            if budget > 0 and self._is_due(feed, now):
                budget -= len(feed.hosts) + 1
                stored = _Stored(now, feed.heard_at, feed.up_until > now)
                picked.append((feed.report, list(feed.hosts.values()), stored))

        def write() -> None:
            if gone:
                self._store.forget([_key(sender) for sender in gone])
                self._to_forget.difference_update(gone)
            documents = {
                _key(report.sender): {
                    "report": write_report(report, hosts),
                    "silent": now - stored.heard_at,
                    "up": stored.up,
                }
                for report, hosts, stored in picked
            }
            if documents:
                self._store.save(documents)
            self._stored.update((report.sender, stored) for report, _, stored in picked)

        return write

    def _is_due(self, feed: LatestReport, now: float) -> bool:
        stored = self._stored.get(feed.report.sender)
        if stored is None:
            return feed.heard_at > -math.inf
        if stored.up != (feed.up_until > now):
            return True
        return feed.heard_at > stored.heard_at and now - stored.at >= STORE_SECONDS


def _key(sender: Sender) -> str:
    return f"{sender.service_name}:{sender.part}:{sender.host}"

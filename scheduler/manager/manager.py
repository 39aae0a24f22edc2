"""A scheduler without its messaging: each method is a rule, run as a step of the replica."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from scheduler.common import concurrency
from scheduler.engine.context import Exclude, Profile
from scheduler.engine.planning.searches import Searches, SearchNeeded
from scheduler.ledger.journal import Ledger
from scheduler.manager.group_commit import GroupCommit
from scheduler.manager.history import History
from scheduler.manager.replica import Replica, held
from scheduler.manager.report_gate import ReportGate
from scheduler.manager.stored_reports import ReportStore
from scheduler.model import events
from scheduler.model.claim import Claim
from scheduler.model.errors import InvalidRequest, NoValidHost
from scheduler.model.journal import Document
from scheduler.model.reports import parse_report
from scheduler.model.text import printable, quoted
from scheduler.rules import batch, methods
from scheduler.rules.call import Call, Outcome
from scheduler.rules.claims import lifecycle
from scheduler.state.settings import Arrival, Settings
from scheduler.state.state import State, Watcher

LOG = logging.getLogger(__name__)

T = TypeVar("T")

_TRIM_SECONDS = 60


class Manager:
    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        policy: Profile,
        clock: Callable[[], float] = time.monotonic,
        name: str = "",
    ) -> None:
        self.policy = policy
        self.clock = clock
        self.history = History(ledger.decisions, name)
        # More for get_status to say, from whoever knows of the broker.
        self.link_status: Callable[[], Document] = lambda: {"lag": 0.0, "peers": []}
        self._name = name
        self._ledger = ledger
        self._state = State(settings)
        self._stored = ReportStore(ledger.reports)
        self._replica = Replica(ledger, self._state, clock, self._tell)
        self._trimmed_at = clock()
        self._listeners: list[Callable[[events.Event], None]] = []
        self._searching = threading.Lock()
        self._report_gate = ReportGate()
        self._group_commit = GroupCommit(self._select_together)
        self._methods: dict[str, Callable[..., Any]] = {
            "update_service_capabilities": self.report,
            "get_decisions": self.history.find,
        }
        self.signatures = {
            **{name: methods.Signature(function) for name, function in self._methods.items()},
            **methods.SIGNATURES,
        }

    @property
    def position(self) -> tuple[str, int]:
        """The ledger's id, and the last entry applied."""
        return self._ledger.id, self._replica.number

    def call(
        self,
        method: str,
        arguments: Mapping[str, Any],
        exclude: Exclude | None = None,
        request_id: str | None = None,
    ) -> Any:
        """Serve one RPC method. ``exclude`` rules out hosts for this call only."""
        if method not in self.signatures:
            raise InvalidRequest(f"there is no method {quoted(method)}")
        self.signatures[method].check(method, arguments)
        if method in self._methods:
            return self._methods[method](**arguments)
        began = self.clock()
        with self._report_gate:
            outcome = self._run(method, arguments, exclude, commit=True)
        if outcome.decision:
            self.history.note(method, outcome.decision, request_id)
            if self._listeners:
                self._tell(outcome.decision.event(method, self.clock() - began, request_id))
        answer = self._answer(outcome)
        if method == "get_status":
            ledger_id, entry = self.position
            ledger = {"id": ledger_id, "entry": entry, "most_tries": self._replica.most_tries}
            answer.update(scheduler=self._name, ledger=ledger, **self.link_status())
        return answer

    def preview(
        self, method: str, arguments: Mapping[str, Any], exclude: Exclude | None = None
    ) -> dict[str, Claim | None]:
        """The claims that a call would write, by consumer. Nothing is committed or recorded."""
        self.signatures[method].check(method, arguments)
        outcome = self._run(method, arguments, exclude, commit=False)
        self._answer(outcome)
        written = ((key, value) for table, key, value in outcome.changes if table == "claims")
        return {key: Claim.from_document(key, value) if value else None for key, value in written}

    def amend(self, edits: Sequence[tuple[Claim, Document | None]]) -> bool:
        """If all these claims are unchanged, give each its notes, or with None take it back."""
        return bool(
            self._answer(self._replica.transact(lambda _: lifecycle.swap_notes(self._state, edits)))
        )

    def read(self, look: Callable[[State], T]) -> T:
        """Look at the state, caught up and under the lock."""
        found: T = self._answer(self._replica.transact(lambda _: Outcome(look(self._state))))
        return found

    def watch(self, watcher: Watcher) -> None:
        """Be told, under the lock, of each claim before and after any scheduler changes it."""
        self._state.watchers.append(watcher)

    def listen(self, listener: Callable[[events.Event], None]) -> None:
        """Be told of what this scheduler does. The lock may be held, so return at once."""
        self._listeners.append(listener)

    def report(
        self,
        service_name: object,
        host: object,
        capabilities: object,
        timestamp: object = None,
        cluster_name: object = None,
        *,
        sent_after: float | None = None,
    ) -> None:
        """Take a report. One from a queue comes with the earliest that it can have been sent."""
        now = self.clock()
        arrival = Arrival(now, now if sent_after is None else min(sent_after, now))
        ratio = self._state.settings.max_over_subscription_ratio
        try:
            with self._report_gate.behind_calls():
                report = parse_report(
                    service_name,
                    host,
                    capabilities,
                    timestamp,
                    cluster_name,
                    over_subscription=ratio,
                )
        except InvalidRequest as error:
            LOG.warning("Ignoring a report: %s", printable(error))
            return
        with self._replica.turn():
            rejected = self._state.hear(report, arrival)
            if self._state.claim_cache.dirty or self._state.agent_reports.unfiled:
                self._replica.reconcile()
        for label, reason in rejected[:10]:
            LOG.warning("Leaving out %s", printable(f"{label} of {report.sender.agent}: {reason}"))

    def start(self) -> None:
        """Read the ledger, and list the hosts of its stored reports. None of them is up yet."""
        self.read(lambda _: None)
        with self._replica.turn():
            self._stored.restore(self._state, self.clock())

    def configure(self, settings: Settings, policy: Profile) -> None:
        with self._replica.turn():
            self._state.claim_cache.settings, self.policy = settings, policy

    def lose_reports(self, since: float) -> None:
        """Reports have not been heard since then, so a refusal could be false."""
        with self._replica.lock:
            self._state.lose_reports(since)

    def regain_reports(self) -> None:
        with self._replica.lock:
            self._state.readiness.regain(self.clock(), self._state.settings)

    def tick(self) -> None:
        """Follow the journal, and commit what time and reports have made due."""
        self.read(lambda _: None)

    def keep_records(self) -> None:
        """The writes that no caller waits for: history, stored reports and trimming."""
        self.history.flush()
        now = self.clock()
        trimming = now - self._trimmed_at >= _TRIM_SECONDS
        with self._replica.turn():
            if trimming:
                self._state.agent_reports.forget_silent(now)
            write = self._stored.due(self._state, now)
        write()
        if trimming:
            self._trimmed_at = now
            self.history.trim()
            self._ledger.trim()

    def _run(
        self, method: str, arguments: Mapping[str, Any], exclude: Exclude | None, commit: bool
    ) -> Outcome:
        rule = methods.RULES[method]
        searches: Searches = {}

        def step(now: float) -> Outcome:
            return rule(self._state, Call(now, self.policy, searches, exclude), **arguments)

        # In an outage, a party would wait for its leader's probe.
        sharing = commit and not self._replica.outage
        ask = batch.ask_for(method, arguments, searches, exclude) if sharing else None
        outcome = (ask and self._group_commit.join(ask)) or self._replica.transact(step, commit)
        while isinstance(outcome.error, SearchNeeded):
            self._off_lock(outcome.error.run)
            outcome = self._replica.transact(step, commit)
        return outcome

    def _select_together(self, asks: Callable[[], Sequence[batch.Ask]]) -> Sequence[Outcome | None]:
        """One commit for the small requests that are waiting by the time that the lock is free."""
        # The calls are taken before the journal is read. A read proves that memory is current only
        # for calls that had already arrived.
        with self._replica.turn():
            waiting = asks()
        outcomes: Sequence[Outcome | None] = self._replica.transact(
            lambda now: batch.select_together(self._state, now, self.clock, self.policy, waiting)
        ).answer
        return outcomes

    def _answer(self, outcome: Outcome) -> Any:
        if outcome.error:
            raise outcome.error
        if outcome.decision and isinstance(outcome.decision.result, NoValidHost):
            raise outcome.decision.result
        return self._off_lock(outcome.finish) if outcome.finish else outcome.answer

    def _off_lock(self, work: Callable[[], T]) -> T:
        """One piece of slow work at a time, so that it takes one core and bounded memory."""
        with held(self._searching, "its search is busy"):
            return concurrency.run_native(work)

    def _tell(self, event: events.Event) -> None:
        for listener in self._listeners:
            listener(event)

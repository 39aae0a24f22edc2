"""A scheduler without its messaging. Every call takes one way down from here:

Manager.call -> GroupCommit.submit -> Replica.transact -> rules.batch.decide -> the rule
"""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from scheduler.common.faults import Faults
from scheduler.engine.context import Exclude, Profile
from scheduler.engine.planning.searches import SearchNeeded
from scheduler.ledger.journal import Ledger
from scheduler.manager import process_methods, refusals
from scheduler.manager.empty_sources import EmptySources
from scheduler.manager.group_commit import GroupCommit
from scheduler.manager.history import History
from scheduler.manager.listeners import Listeners
from scheduler.manager.outage_log import OutageLog
from scheduler.manager.replica import Replica
from scheduler.manager.report_gate import ReportGate
from scheduler.manager.report_intake import ReportIntake
from scheduler.manager.shadow_log import ShadowLog
from scheduler.manager.stored_reports import StoredReports
from scheduler.manager.worker import Worker
from scheduler.model import events
from scheduler.model.claim import Claim
from scheduler.model.errors import InvalidRequest, NoValidHost
from scheduler.model.journal import Document
from scheduler.model.text import quoted
from scheduler.rules import methods
from scheduler.rules.batch import PendingCall
from scheduler.rules.call import Call, DecisionRecord, Outcome, Replacement
from scheduler.rules.claims import lifecycle
from scheduler.rules.registry import Rule
from scheduler.state.settings import Settings
from scheduler.state.state import State, Watcher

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
        self.name = name
        self.clock = clock
        self._report_gate = ReportGate()
        self.history = History(ledger.decisions, name, self._node_name, self._report_gate)
        self.shadow_log = ShadowLog(ledger.shadowed_requests)
        self.signatures = {**process_methods.SIGNATURES, **methods.SIGNATURES}
        # The daemon replaces these with what its heartbeats tell of the broker and of its peers.
        self.link_status: Callable[[], Document] = lambda: {"lag": 0.0, "peers": []}
        self.peer_faults: Callable[[], list[Document]] = list
        self.options_in_force: Callable[[], list[Document]] = list  # The daemon replaces this too.
        self.faults = Faults()
        self._ledger = ledger
        self._state = State(settings)
        self._listeners = Listeners()
        self._replica = Replica(ledger, self._state, policy, clock, self._listeners, self.history)
        self._group_commit = GroupCommit(self._replica)
        # There are two workers so that a long audit or listing never holds up a placement's search.
        self._search_worker = Worker("its search")
        self._question_worker = Worker("its worker for slow questions")
        self._empty_sources = EmptySources(self.faults.check("sources", warning=True))
        self._report_intake = ReportIntake(
            self._replica, self._report_gate, self._empty_sources, clock
        )
        self._stored_reports = StoredReports(ledger.reports)
        self._outage_log = OutageLog(self.history)
        self._trimmed_at = clock()

    @property
    def policy(self) -> Profile:
        """The filters, weighers and options in force."""
        return self._replica.profile

    @policy.setter
    def policy(self, profile: Profile) -> None:
        self._replica.profile = profile

    @property
    def position(self) -> tuple[str, int]:
        """The ledger's id, and the number of the last entry applied."""
        return self._ledger.id, self._replica.last_entry

    @property
    def most_tries(self) -> int:
        """The most tries that any one commit has taken."""
        return self._replica.most_tries

    # Calls

    def call(
        self,
        method: str,
        arguments: Mapping[str, Any],
        exclude: Exclude | None = None,
        request_id: str | None = None,
        provisional: bool = False,
    ) -> Any:
        """Serve one RPC method. ``exclude`` rules out hosts for this call only.

        A caller that may try again asks for a ``provisional`` refusal, and records only its last.
        """
        if method not in self.signatures:
            raise InvalidRequest(f"there is no method {quoted(method)}")
        self.signatures[method].check(method, arguments)
        if method in process_methods.FUNCTIONS:
            return process_methods.FUNCTIONS[method](self, **arguments)

        began = self.clock()
        with self._report_gate:
            outcome = self._decide(PendingCall(methods.RULES[method], arguments, exclude))
        outcome = self._finish(outcome)
        if decision := outcome.decision:
            seconds = self.clock() - began
            if provisional and isinstance(decision.result, NoValidHost):
                record = functools.partial(self._record, method, decision, seconds, request_id)
                raise refusals.ProvisionalRefusal(decision.result, record)
            self._record(method, decision, seconds, request_id, outcome.replaced)
        elif outcome.replaced:
            self.history.record_changes(method, outcome.replaced, request_id)
        return _answer_or_raise(outcome)

    def record_refusal(
        self, request: Document, refusal: NoValidHost, request_id: str | None
    ) -> None:
        """Record and announce a provisional refusal, or one that its caller made of ``request``."""
        if isinstance(refusal, refusals.ProvisionalRefusal):
            refusal.record()
        else:
            decision = refusals.without_judging_hosts(request, refusal)
            self._record("select_destinations", decision, 0, request_id)

    def preview(
        self, method: str, arguments: Mapping[str, Any], exclude: Exclude | None = None
    ) -> dict[str, Claim | None]:
        """The claims that a call would write, by consumer. Nothing is committed or recorded."""
        self.signatures[method].check(method, arguments)
        if method in process_methods.FUNCTIONS:
            return {}
        outcome = self._decide(PendingCall(methods.RULES[method], arguments, exclude, dry_run=True))
        _answer_or_raise(self._finish(outcome))
        written = ((key, value) for table, key, value in outcome.changes if table == "claims")
        return {key: Claim.from_document(key, value) if value else None for key, value in written}

    def amend(self, edits: Sequence[tuple[Claim, Document | None]]) -> bool:
        """If all these claims are unchanged, give each its notes, or with None take it back."""
        rule = Rule(lifecycle.swap_notes, changes_claims=True)
        outcome = self._decide(PendingCall(rule, {"edits": edits}))
        if outcome.replaced:
            self.history.record_changes(None, outcome.replaced, None)
        return bool(_answer_or_raise(outcome))

    def read(self, look: Callable[[State], T]) -> T:
        """Apply a function to the state, which is caught up with the ledger and under the lock."""
        found: T = self.run(PendingCall(Rule(_read_state), {"reader": look}))
        return found

    def tick(self) -> None:
        """Follow the journal, and commit what time and reports have made due."""
        self.run(PendingCall(Rule(_do_nothing), {}))

    def run(self, call: PendingCall) -> Any:
        """The answer of a rule that is no RPC method. It leaves no record in the history."""
        return _answer_or_raise(self._finish(self._decide(call)))

    def _record(
        self,
        method: str,
        decision: DecisionRecord,
        seconds: float,
        request_id: str | None,
        replaced: Sequence[Replacement] = (),
    ) -> None:
        self.history.record(method, decision, request_id, replaced)
        if self._listeners:
            self._listeners.notify(decision.event(method, seconds, request_id))

    def _decide(self, call: PendingCall) -> Outcome:
        """Submit a call, and again after any screening or search that it needs off the lock."""
        outcome = self._group_commit.submit(call)
        if outcome.screening:
            call.screening.begun = True
            self._question_worker.run_if_idle(outcome.screening.run)
            outcome = self._group_commit.submit(call, alone=True)
        while isinstance(outcome.error, SearchNeeded):
            self._search_worker.run(outcome.error.run)
            outcome = self._group_commit.submit(call, alone=True)
        return outcome

    def _finish(self, outcome: Outcome) -> Outcome:
        """Do the slow work, if any, that a rule left for after its turn."""
        while outcome.remainder:
            run, third_party = outcome.remainder
            try:
                outcome = self._question_worker.run(run, may_be_native=not third_party)
            except SearchNeeded as needed:
                self._search_worker.run(needed.run)
        return outcome

    # Reports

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
        """Take an agent's report. ``sent_after`` is the earliest that a queued one was sent."""
        self._report_intake.receive(
            service_name, host, capabilities, timestamp, cluster_name, sent_after
        )

    def lose_reports(self, since: float) -> None:
        """Note that no reports have been able to arrive since then, so a refusal could be false."""
        self._report_intake.mark_interrupted(since)

    def regain_reports(self) -> None:
        """Note that reports can arrive again."""
        self._report_intake.mark_resumed()

    # Setting up, and upkeep

    def start(self) -> None:
        """Read the ledger, and list the hosts of its stored reports. None of them is up yet."""
        self.tick()
        with self._replica.turn():
            self._stored_reports.restore(self._state, self.clock())

    def configure(self, settings: Settings, policy: Profile) -> None:
        with self._replica.turn():
            self._state.claim_cache.settings = settings
            self.policy = policy

    def watch(self, watcher: Watcher) -> None:
        """Be told, under the lock, of each claim before and after any scheduler changes it."""
        self._state.watchers.append(watcher)

    def listen(self, listener: Callable[[events.Event], None]) -> None:
        """Be told of what this scheduler does. The lock may be held, so return at once."""
        self._listeners.append(listener)

    def note_outages(self) -> None:
        """Queue, for the history, the hosts that have gone down or come back."""
        with self._replica.turn():
            self._outage_log.look(self._state, self.clock())

    def keep_records(self) -> None:
        """Make the writes that no caller waits for: history, stored reports and trimming."""
        self.note_outages()
        self.history.flush_between_calls()
        now = self.clock()
        trimming = now - self._trimmed_at >= _TRIM_SECONDS
        with self._replica.turn():
            if trimming:
                self._state.agent_reports.forget_silent(now)
            emptied = self._empty_sources.review(self._state)
            due = self._stored_reports.due(self._state, now, keeping=emptied)
            is_ready = self._state.readiness.waiting(now) is None
            known_hosts = set(self._state.fleet.hosts) if trimming and is_ready else None
        if trimming or not self._outage_log.loaded:
            self._outage_log.reload(known_hosts)
        self._stored_reports.write(due)
        if trimming:
            self._trimmed_at = now
            self.history.trim()
            self.shadow_log.trim()
            self._ledger.trim()

    def _node_name(self, host: str) -> str | None:
        """This needs no lock: it is one look-up, and a host is never edited once it is there."""
        found = self._state.fleet.hosts.get(host)
        return found.node_name if found else None


def _answer_or_raise(outcome: Outcome) -> Any:
    if outcome.error:
        raise outcome.error
    if outcome.decision and isinstance(outcome.decision.result, NoValidHost):
        raise outcome.decision.result
    return outcome.answer


def _read_state(state: State, call: Call, reader: Callable[[State], object]) -> Outcome:
    return Outcome(reader(state))


def _do_nothing(state: State, call: Call) -> Outcome:
    return Outcome()

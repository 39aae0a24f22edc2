"""One loop for every method: catch up, decide, commit, apply. It knows no rule."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from scheduler import concurrency
from scheduler.engine.scene import Exclude, Policy
from scheduler.engine.searches import Searches, SearchNeeded
from scheduler.ledger.journal import Ledger
from scheduler.model import events, limits
from scheduler.model.claim import Claim
from scheduler.model.errors import InvalidRequest, NoValidHost, Unavailable
from scheduler.model.journal import Change, Document, Entry
from scheduler.model.reports import parse_report
from scheduler.model.text import printable, quoted
from scheduler.parties import Parties
from scheduler.records.history import History
from scheduler.records.reports import ReportStore
from scheduler.rules import claims, methods, together
from scheduler.rules.call import Call, Outcome, attempt
from scheduler.rules.chores import cross_off, find_chores
from scheduler.rules.settings import Hearing, Settings
from scheduler.rules.state import State, Watcher

LOG = logging.getLogger(__name__)

T = TypeVar("T")
Step = Callable[[float], Outcome]  # a rule with its arguments, given the time

_UNLOADED = -1
_TRIM_SECONDS = 60
# After another scheduler has written, catch up before deciding: it has probably written again.
_COMPANY_SECONDS = 1.0


class Manager:
    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        policy: Policy,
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
        self._number = _UNLOADED
        self._most_tries = 1  # that any one commit has taken
        self._company_until = self._trimmed_at = clock()
        self._listeners: list[Callable[[events.Event], None]] = []
        self._outage: Unavailable | None = None
        self._lock = threading.Lock()
        self._probing = threading.Lock()
        self._searching = threading.Lock()
        self._parties = Parties(self._select_together)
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
        return self._ledger.id, self._number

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
        outcome = self._run(method, arguments, exclude, commit=True)
        if outcome.decision:
            self.history.note(method, outcome.decision, request_id)
            if self._listeners:
                self._tell(outcome.decision.event(method, self.clock() - began, request_id))
        answer = self._answer(outcome)
        if method == "get_status":
            ledger = {"id": self._ledger.id, "entry": self._number, "most_tries": self._most_tries}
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
        return bool(self._answer(self._transact(lambda _: claims.swap_notes(self._state, edits))))

    def read(self, look: Callable[[State], T]) -> T:
        """Look at the state, caught up and under the lock."""
        found: T = self._answer(self._transact(lambda _: Outcome(look(self._state))))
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
        hearing = Hearing(now, now if sent_after is None else min(sent_after, now))
        ratio = self._state.settings.max_over_subscription_ratio
        try:
            report = parse_report(
                service_name, host, capabilities, timestamp, cluster_name, over_subscription=ratio
            )
        except InvalidRequest as error:
            LOG.warning("Ignoring a report: %s", printable(error))
            return
        with self._turn():
            rejected = self._state.hear(report, hearing)
            if self._outage is None and (self._state.book.suspects or self._state.feeds.unfiled):
                # Failing this, it stays due, and no decision is made until it is committed.
                with contextlib.suppress(Unavailable):
                    self._with_ledger(lambda _: Outcome(), commit=True)
        for label, reason in rejected[:10]:
            LOG.warning("Leaving out %s", printable(f"{label} of {report.sender.agent}: {reason}"))

    def start(self) -> None:
        """Read the ledger, and list the hosts of its stored reports. None of them is up yet."""
        self.read(lambda _: None)
        with self._turn():
            self._stored.restore(self._state, self.clock())

    def configure(self, settings: Settings, policy: Policy) -> None:
        with self._turn():
            self._state.book.settings, self.policy = settings, policy

    def lose_reports(self, since: float) -> None:
        """Reports have not been heard since then, so a refusal could be false."""
        with self._lock:
            self._state.lose_reports(since)

    def regain_reports(self) -> None:
        with self._lock:
            self._state.readiness.regain(self.clock(), self._state.settings)

    def tick(self) -> None:
        """Follow the journal, and commit what time and reports have made due."""
        self.read(lambda _: None)

    def keep_records(self) -> None:
        """The writes that no caller waits for: history, stored reports and trimming."""
        self.history.flush()
        now = self.clock()
        trimming = now - self._trimmed_at >= _TRIM_SECONDS
        with self._turn():
            if trimming:
                self._state.feeds.forget_silent(now)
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
        sharing = commit and not self._outage
        ask = together.ask_for(method, arguments, searches, exclude) if sharing else None
        outcome = (ask and self._parties.join(ask)) or self._transact(step, commit)
        while isinstance(outcome.error, SearchNeeded):
            self._off_lock(outcome.error.run)
            outcome = self._transact(step, commit)
        return outcome

    def _select_together(
        self, asks: Callable[[], Sequence[together.Ask]]
    ) -> Sequence[Outcome | None]:
        """One commit for the small requests that are waiting by the time that the lock is free."""
        outcomes: Sequence[Outcome | None] = self._transact(
            lambda now: together.select_together(self._state, now, self.policy, asks())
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
        with _held(self._searching, "its search is busy"):
            return concurrency.run_native(work)

    def _tell(self, event: events.Event) -> None:
        for listener in self._listeners:
            listener(event)

    def _turn(self) -> contextlib.AbstractContextManager[None]:
        return _held(self._lock, "it is busy")

    def _transact(self, step: Step, commit: bool = True) -> Outcome:
        if self._outage:
            self._probe()
        with self._turn():
            if self._outage:
                raise Unavailable(str(self._outage))
            return self._with_ledger(step, commit)

    def _probe(self) -> None:
        """One caller waits for an absent ledger, without the lock. The others are told at once."""
        if self._probing.acquire(blocking=False):
            try:
                if self._outage:
                    self._ledger.since(max(self._number, 0))
                    self._outage = None
                    LOG.info("The ledger is back")
            finally:
                self._probing.release()

    def _with_ledger(self, step: Step, commit: bool) -> Outcome:
        try:
            return self._loop(step, commit)
        except Unavailable as error:
            self._outage = error
            LOG.error("The ledger is unavailable: %s", error)
            raise

    def _loop(self, step: Step, commit: bool) -> Outcome:
        """Decide on memory alone; a commit, or failing that a read, proves that it was current."""
        current, lost = False, 0
        while True:
            if self._number == _UNLOADED or (not current and self.clock() < self._company_until):
                self._catch_up()
                current = True
            # After a lost race, take the head first, or a large batch could lose for ever.
            with self._ledger.locked() if lost else contextlib.nullcontext() as head:
                if head and not self._follow(head.since(self._number)):
                    continue
                chores = find_chores(self._state, self.clock())
                outcome = Outcome(changes=chores.changes) if chores else attempt(step, self.clock())
                writes = outcome.changes and (commit or chores is not None)
                if writes and not self._commit(head or self._ledger, outcome.changes):
                    self._tell(events.LostRace())
                    current, lost = True, lost + 1
                    self._most_tries = max(self._most_tries, lost + 1)
                    continue
            if chores:
                cross_off(self._state, chores)
                for claim in chores.lapsed:
                    self._tell(events.Lapsed(claim))
            if writes:
                self._apply(self._number + 1, outcome.changes)
                current = True
            if not chores and (current or not self._catch_up()):
                return outcome.settled()
            current = current or not chores

    def _commit(self, journal: Any, changes: Sequence[Change]) -> bool:
        return journal.commit(Entry(self._number + 1, list(changes))) is not False

    def _catch_up(self) -> bool:
        """Apply what others have committed. Returns whether there was any."""
        before = self._number
        if before != _UNLOADED and self._follow(self._ledger.since(before)):
            return self._number != before
        number, rows = self._ledger.snapshot()
        self._state.load(rows, self.clock())
        self._number = number
        return True

    def _follow(self, entries: list[Entry] | None) -> bool:
        """Apply entries; with None, note that the journal no longer reaches back far enough."""
        if entries is None:
            LOG.warning("The journal does not continue from entry %d; reloading", self._number)
            self._number = _UNLOADED
            return False
        for entry in entries:
            self._apply(*entry)
            self._company_until = self.clock() + _COMPANY_SECONDS
        return True

    def _apply(self, number: int, changes: Sequence[Change]) -> None:
        self._number = _UNLOADED  # so that a failure half way through ends in a reload
        self._state.apply(changes, self.clock())
        self._number = number


@contextlib.contextmanager
def _held(lock: threading.Lock, excuse: str) -> Iterator[None]:
    if not lock.acquire(timeout=limits.WAIT_SECONDS):
        raise Unavailable(f"the scheduler is overloaded: {excuse} with other calls")
    try:
        yield
    finally:
        lock.release()

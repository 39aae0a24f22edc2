"""The commit loop, which keeps this scheduler's state in step with the ledger. It knows no rule.

A batch is decided on memory alone, which may be behind the ledger. Its outcomes stand only once
something proves that memory was current after its calls arrived: a commit on top of the last entry
applied or, for a batch that writes nothing, a read of the journal. Changes that time and reports
have made due, such as lapses, are committed first, as entries of their own.

        ┌───────────────────── an entry was due ──────────────────────┐
        ▼                                                             │
    ─▶ decide ── changes ──▶ commit ── the head had not moved ──▶ apply ──▶ answer
       ▲ ▲ │                    │ another scheduler wrote first               ▲
       │ └─│── catch up ◀── lock the head                                     │
       │   └─ no changes ──▶ read the journal ── nothing new ─────────────────┘
       └────────── new entries ──────┘

The head stays locked from then until the commit, or a large batch could lose the race for ever.
For a second after another scheduler has written, the journal is read before deciding instead.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

from scheduler.engine.context import Profile
from scheduler.ledger.journal import Ledger
from scheduler.manager.history import History
from scheduler.manager.listeners import Listeners
from scheduler.manager.locks import hold_or_refuse
from scheduler.model import events
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Change, Entry
from scheduler.rules import batch
from scheduler.rules.batch import BatchResult, PendingCall
from scheduler.rules.call import Outcome
from scheduler.rules.reconcile.reconciliation import Reconciliation, find_due, mark_done
from scheduler.rules.replacements import replacements
from scheduler.state.state import State

LOG = logging.getLogger(__name__)

_UNLOADED = -1
# A scheduler that wrote within this time has probably written again, so it pays to read first.
_READ_FIRST_SECONDS = 1.0


class Replica:
    """The state and the profile may be touched only in a ``turn``."""

    def __init__(
        self,
        ledger: Ledger,
        state: State,
        profile: Profile,
        clock: Callable[[], float],
        listeners: Listeners,
        history: History,
    ) -> None:
        self.state = state
        self.profile = profile
        self.last_entry = _UNLOADED  # This is the number of the last entry applied.
        self.most_tries = 1  # No commit so far has taken more tries than this.
        self.lock = threading.Lock()
        self._ledger = ledger
        self._clock = clock
        self._listeners = listeners
        self._history = history
        self._read_first_until = clock()
        self._outage: Unavailable | None = None
        self._probing = threading.Lock()

    def turn(self) -> contextlib.AbstractContextManager[None]:
        """Hold the lock, or raise Unavailable after too long a wait for it."""
        return hold_or_refuse(self.lock, what_is_busy="it")

    def probe_in_outage(self) -> None:
        """Before a turn, see whether an absent ledger is back.

        One caller waits for the ledger, without the lock. ``transact`` refuses the others at once.
        """
        if self._outage is None or not self._probing.acquire(blocking=False):
            return
        try:
            if self._outage:
                self._ledger.probe()
                self._outage = None
                LOG.info("The ledger is back")
        finally:
            self._probing.release()

    def transact(self, calls: Sequence[PendingCall]) -> dict[PendingCall, Outcome]:
        """In a turn, decide a batch on the current state and commit its changes as one entry."""
        if self._outage:
            raise Unavailable(str(self._outage))
        try:
            outcomes = self._ledger.despite_races(lambda: self._commit_loop(calls))
        except Unavailable as error:
            self._outage = error
            LOG.error("The ledger is unavailable: %s", error)
            raise
        return {call: outcome.after_commit() for call, outcome in outcomes.items()}

    def commit_due(self) -> None:
        """In a turn, commit what is due. If that fails, it stays due and precedes any decision."""
        with contextlib.suppress(Unavailable):
            self.transact([])

    def _commit_loop(self, calls: Sequence[PendingCall]) -> dict[PendingCall, Outcome]:
        proven_current = False
        races_lost = 0
        while True:
            read_first = not proven_current and self._clock() < self._read_first_until
            if read_first or self.last_entry == _UNLOADED:
                self._catch_up()
                proven_current = True

            with self._ledger.locked() if races_lost else contextlib.nullcontext() as locked:
                if locked:
                    self._follow(locked.since(self.last_entry))
                    if self.last_entry == _UNLOADED:
                        continue
                due = find_due(self.state, self.profile, self._clock())
                outcomes, changes = (
                    BatchResult({}, due.changes)
                    if due
                    else batch.decide(self.state, calls, self.profile, self._clock)
                )
                changes = self.state.unknown_fields.restore(changes)
                won = self._commit(locked or self._ledger, changes)

            if not won:
                self._listeners.notify(events.LostRace())
                races_lost += 1
                self.most_tries = max(self.most_tries, races_lost + 1)
                proven_current = True  # The next round catches up with the head locked.
                continue
            if due:
                self._apply_due(due, changes)
                proven_current = proven_current or bool(changes)
                continue
            if changes:
                self._apply(self.last_entry + 1, changes)
                return outcomes
            if proven_current:
                return outcomes
            was_behind = self._catch_up()
            if not was_behind:
                return outcomes
            proven_current = True

    def _apply_due(self, due: Reconciliation, changes: Sequence[Change]) -> None:
        mark_done(self.state, due)
        for claim in due.lapsed:
            self._listeners.notify(events.Lapsed(claim))
        # Following a node to its UUID rewrites its claims, but moves nothing.
        if not due.nodes and (replaced := replacements(self.state, due.changes)):
            self._history.record_reconciliation(replaced, due.lapsed)
        if changes:
            self._apply(self.last_entry + 1, changes)

    def _commit(self, journal: Any, changes: Sequence[Change]) -> bool:
        """Write the changes, if there are any. False means that another scheduler wrote first."""
        if not changes:
            return True
        return journal.commit(Entry(self.last_entry + 1, list(changes))) is not False

    def _catch_up(self) -> bool:
        """Apply what others have committed, and return whether there was any."""
        before = self.last_entry
        if before != _UNLOADED:
            self._follow(self._ledger.since(before))
        if self.last_entry != _UNLOADED:
            return self.last_entry != before
        number, rows = self._ledger.snapshot()
        self.state.load(rows, self._clock())
        self.last_entry = number
        return True

    def _follow(self, entries: list[Entry] | None) -> None:
        """Apply entries. None means a gap in the journal, so the state must be loaded again."""
        if entries is None:
            LOG.warning("The journal does not continue from entry %d; reloading", self.last_entry)
            self.last_entry = _UNLOADED
            return
        for entry in entries:
            self._apply(*entry)
            self._read_first_until = self._clock() + _READ_FIRST_SECONDS

    def _apply(self, number: int, changes: Sequence[Change]) -> None:
        self.last_entry = _UNLOADED  # A failure half way through then ends in a reload.
        self.state.apply(changes, self._clock())
        self.last_entry = number

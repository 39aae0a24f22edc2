"""One loop for every change: catch up, decide, commit, apply. It knows no rule."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from scheduler.ledger.journal import Ledger
from scheduler.model import events, limits
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Change, Entry
from scheduler.rules.call import Outcome, attempt
from scheduler.rules.reconcile.reconciliation import find_due, mark_done
from scheduler.state.state import State

LOG = logging.getLogger(__name__)

Step = Callable[[float], Outcome]  # a rule with its arguments, given the time

_UNLOADED = -1
# After another scheduler has written, catch up before deciding: it has probably written again.
_COMPANY_SECONDS = 1.0


class Replica:
    """Keeps a state in step with the ledger. The state may be touched only in a ``turn``."""

    def __init__(
        self,
        ledger: Ledger,
        state: State,
        clock: Callable[[], float],
        tell: Callable[[events.Event], None],
    ) -> None:
        self.number = _UNLOADED  # of the last entry applied
        self.most_tries = 1  # that any one commit has taken
        self.outage: Unavailable | None = None
        self.lock = threading.Lock()
        self._ledger = ledger
        self._state = state
        self._clock = clock
        self._tell = tell
        self._company_until = clock()
        self._probing = threading.Lock()

    def turn(self) -> contextlib.AbstractContextManager[None]:
        """The lock, or Unavailable after too long a wait."""
        return held(self.lock, "it is busy")

    def transact(self, step: Step, commit: bool = True) -> Outcome:
        """Take a step on the current state, and commit its changes unless told not to."""
        if self.outage:
            self._probe()
        with self.turn():
            if self.outage:
                raise Unavailable(str(self.outage))
            return self._with_ledger(step, commit)

    def reconcile(self) -> None:
        """In a turn, commit what is due. Failing that it stays due, and holds up every decision."""
        if self.outage is None:
            with contextlib.suppress(Unavailable):
                self._with_ledger(lambda _: Outcome(), commit=True)

    def _probe(self) -> None:
        """One caller waits for an absent ledger, without the lock. The others are told at once."""
        if self._probing.acquire(blocking=False):
            try:
                if self.outage:
                    self._ledger.probe()
                    self.outage = None
                    LOG.info("The ledger is back")
            finally:
                self._probing.release()

    def _with_ledger(self, step: Step, commit: bool) -> Outcome:
        try:
            return self._loop(step, commit)
        except Unavailable as error:
            self.outage = error
            LOG.error("The ledger is unavailable: %s", error)
            raise

    def _loop(self, step: Step, commit: bool) -> Outcome:
        """Decide on memory alone; a commit, or failing that a read, proves that it was current."""
        current, lost = False, 0
        while True:
            if self.number == _UNLOADED or (not current and self._clock() < self._company_until):
                self._catch_up()
                current = True
            # After a lost race, take the head first, or a large batch could lose for ever.
            with self._ledger.locked() if lost else contextlib.nullcontext() as head:
                if head and not self._follow(head.since(self.number)):
                    continue
                due = find_due(self._state, self._clock())
                outcome = Outcome(changes=due.changes) if due else attempt(step, self._clock())
                writes = outcome.changes and (commit or due is not None)
                if writes and not self._commit(head or self._ledger, outcome.changes):
                    self._tell(events.LostRace())
                    current, lost = True, lost + 1
                    self.most_tries = max(self.most_tries, lost + 1)
                    continue
            if due:
                mark_done(self._state, due)
                for claim in due.lapsed:
                    self._tell(events.Lapsed(claim))
            if writes:
                self._apply(self.number + 1, outcome.changes)
                current = True
            if not due and (current or not self._catch_up()):
                return outcome.settled()
            current = current or not due

    def _commit(self, journal: Any, changes: Sequence[Change]) -> bool:
        return journal.commit(Entry(self.number + 1, list(changes))) is not False

    def _catch_up(self) -> bool:
        """Apply what others have committed. Returns whether there was any."""
        before = self.number
        if before != _UNLOADED and self._follow(self._ledger.since(before)):
            return self.number != before
        number, rows = self._ledger.snapshot()
        self._state.load(rows, self._clock())
        self.number = number
        return True

    def _follow(self, entries: list[Entry] | None) -> bool:
        """Apply entries; with None, note that the journal no longer reaches back far enough."""
        if entries is None:
            LOG.warning("The journal does not continue from entry %d; reloading", self.number)
            self.number = _UNLOADED
            return False
        for entry in entries:
            self._apply(*entry)
            self._company_until = self._clock() + _COMPANY_SECONDS
        return True

    def _apply(self, number: int, changes: Sequence[Change]) -> None:
        self.number = _UNLOADED  # so that a failure half way through ends in a reload
        self._state.apply(changes, self._clock())
        self.number = number


@contextlib.contextmanager
def held(lock: threading.Lock, excuse: str) -> Iterator[None]:
    if not lock.acquire(timeout=limits.WAIT_SECONDS):
        raise Unavailable(f"the scheduler is overloaded: {excuse} with other calls")
    try:
        yield
    finally:
        lock.release()

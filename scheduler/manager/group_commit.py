"""Puts calls into batches, so that small calls which wait at the same time share a commit.

The first such call opens a batch and is its leader. Those that arrive while the leader waits for
the replica's turn are its followers, so nobody waits for others to arrive. The leader's thread
does the work of the whole batch. Any other call is a batch of one, and its own leader.

    open ── the leader gets the turn ──▶ closed ── Replica.transact ──▶ done
      │                                    │                             ▲
      └────── the leader gives up or fails ┴─────────────────────────────┘

A batch is closed before the journal is read, because a read proves that memory is current only for
the calls that had already arrived. A follower that is left without an outcome tries again alone.
"""

import threading

from scheduler.manager.replica import Replica
from scheduler.rules.batch import PendingCall
from scheduler.rules.call import Outcome


class _CallBatch:
    def __init__(self, leader: PendingCall) -> None:
        self.calls = [leader]
        self.outcomes: dict[PendingCall, Outcome] = {}
        # Each follower waits on a lock of its own, which the leader releases. So a follower never
        # queues for the turn behind the next batch's leader.
        self.wakeups: list[threading.Lock] = []


class GroupCommit:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._open: _CallBatch | None = None
        self._joining = threading.Lock()  # It guards the open batch.

    def submit(self, call: PendingCall, *, alone: bool = False) -> Outcome:
        """Decide a call and commit its changes, in a shared batch if it may join one."""
        self._replica.probe_in_outage()
        if call.may_share and not alone:
            batch, wakeup = self._join(call)
        else:
            batch, wakeup = _CallBatch(call), None

        if wakeup:
            wakeup.acquire()  # This needs no timeout, because the leader's own waits have one.
        else:
            try:
                with self._replica.turn():
                    self._close(batch)
                    batch.outcomes = self._replica.transact(batch.calls)
            finally:
                self._wake_followers(batch)

        if call in batch.outcomes:
            return batch.outcomes[call]
        return self.submit(call, alone=True)

    def _join(self, call: PendingCall) -> tuple[_CallBatch, "threading.Lock | None"]:
        """Add a call to the open batch, or open one. A follower also gets a lock to wait on."""
        with self._joining:
            if self._open is None:
                self._open = _CallBatch(call)
                return self._open, None
            wakeup = threading.Lock()
            wakeup.acquire()
            self._open.calls.append(call)
            self._open.wakeups.append(wakeup)
            return self._open, wakeup

    def _close(self, batch: _CallBatch) -> None:
        # Only a batch's own leader closes it, so this test needs no lock.
        if self._open is batch:
            with self._joining:
                self._open = None

    def _wake_followers(self, batch: _CallBatch) -> None:
        self._close(batch)  # It is still open if the leader never got the turn.
        for wakeup in batch.wakeups:
            wakeup.release()

"""The head's lock, stretched over a Galera cluster.

A row lock holds on one node only, and a commit through another node aborts its holder. A scheduler
that is slower to decide than the others are to commit would therefore never win. So it first writes
a lease, for which the others wait. The lease only keeps the peace: if it is ignored or runs out,
the head's compare-and-swap still lets just one writer win.
"""

import contextlib
import random
import time
import uuid
from collections.abc import Iterator

import sqlalchemy as sa

from scheduler.ledger.backends import DatabaseTime, Fault
from scheduler.ledger.connection import Connection, Transaction, fault_of
from scheduler.ledger.tables import lease
from scheduler.model.errors import Unavailable

_LONGEST_PAUSE = 0.01


class Lease:
    """One scheduler's use of the lease. Outside a cluster it does nothing."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._holder = uuid.uuid4().hex
        self._is_held = False
        # The age is taken both ways, since the nodes' clocks may differ.
        age = sa.func.abs(DatabaseTime() - lease.c.written)
        lasts = connection.backend.timeouts.holder
        self._is_anothers = (lease.c.holder != self._holder) & (age < lasts)
        self._another_holder = sa.select(lease.c.holder).where(self._is_anothers)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lease. After a lost race it is kept for the next try, until ``release``."""
        if self._connection.backend.clustered:
            self._connection.despite_races(self._take)
        try:
            yield
        except Unavailable as error:
            if fault_of(error) is not Fault.RACE:
                self._is_held = False  # The database is failing, so the lease is left to run out.
            raise
        except BaseException:
            self.release()
            raise
        self.release()

    def wait_for_others(self) -> None:
        """Return once no other scheduler holds the lease."""
        if self._connection.backend.clustered:
            for _ in self._tries():
                if not self._connection.query(self._another_holder):
                    return

    def release(self) -> None:
        """Give the lease up, if it is held. If that fails, it soon runs out."""
        if not self._is_held:
            return
        self._is_held = False
        with (
            contextlib.suppress(Unavailable),
            self._connection.transaction(write=True) as transaction,
        ):
            transaction.execute(lease.delete().where(lease.c.holder == self._holder))
            transaction.commit()

    def _take(self) -> None:
        for _ in self._tries():
            with self._connection.transaction(write=True) as transaction:
                if not transaction.query(self._another_holder):
                    self._write(transaction)
                    return

    def _write(self, transaction: Transaction) -> None:
        # A lease that was written since the check stays, and makes the insert a lost race.
        transaction.execute(lease.delete().where(~self._is_anothers))
        transaction.execute(lease.insert().values(id=1, holder=self._holder))
        transaction.commit()
        self._is_held = True

    def _tries(self) -> Iterator[None]:
        """Yield at short intervals, for as long as a lock is waited for."""
        backend = self._connection.backend
        deadline = time.monotonic() + backend.timeouts.lock
        while time.monotonic() < deadline:
            yield
            time.sleep(random.uniform(0, _LONGEST_PAUSE))
        raise Unavailable(f"Other schedulers keep the ledger at {backend.name} locked.")

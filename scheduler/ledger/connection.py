"""A connection to the database that stays open, reconnects, and raises only Unavailable."""

import contextlib
import functools
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from scheduler.ledger import codec, direct
from scheduler.ledger.backends import DatabaseBackend, Fault
from scheduler.model.errors import Unavailable

T = TypeVar("T")
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

# After a timeout, calls fail at once for this long. Otherwise each of the callers that queued
# meanwhile would wait for a timeout of its own, one after another.
FAIL_FAST_SECONDS = 1.0
_LONGEST_RACE_PAUSE = 0.02


def unavailable(message: str, fault: Fault) -> Unavailable:
    error = Unavailable(message)
    error.fault = fault  # type: ignore[attr-defined]
    return error


def fault_of(error: Unavailable) -> Fault:
    """Why a connection failed.

    It is an attribute and not a subclass, because an error's class name goes out over RPC.
    """
    return getattr(error, "fault", Fault.OTHER)


class Connection:
    """One database connection, which threads use one at a time.

    It replaces oslo.db's pool, whose checkout and ping cost more than a commit does. Its errors
    call the database ``title``, and point to ``option`` when the URL is at fault.
    """

    def __init__(
        self,
        backend: DatabaseBackend,
        title: str = "The ledger",
        option: str = "[database] connection",
    ) -> None:
        self.backend = backend
        self._title, self._option = title, option
        self.before_connecting: Callable[[], None] = lambda: None  # It may raise Unavailable.
        self._lock = threading.Lock()
        self._sql_connection: sa.Connection | None = None
        self._closed = False
        self._fail_fast_until = 0.0
        self._last_reason = ""

    def query(self, statement: sa.Executable, parameters: Parameters = None) -> Sequence[Any]:
        """The rows of one statement, outside any transaction."""
        with self._exclusive():
            return self._start(
                lambda sql_connection: sql_connection.execute(statement, parameters).all()
            )

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator["Transaction"]:
        """A transaction that rolls back unless it is committed."""
        statements = self.backend.begin_write if write else self.backend.begin_read

        def begin(sql_connection: sa.Connection) -> sa.Connection:
            for statement in statements:
                direct.execute(sql_connection, statement)
            return sql_connection

        with self._exclusive():
            transaction = Transaction(self, self._start(begin))
            try:
                yield transaction
            finally:
                if not transaction.committed:
                    self._roll_back()
                transaction.ended = True

    def write_batches(self, batches: Iterable[T], write: Callable[["Transaction", T], Any]) -> None:
        """Do background work in short transactions, leaving the database free half the time."""

        def write_one(batch: T) -> None:
            with self.transaction(write=True) as transaction:
                write(transaction, batch)
                transaction.commit()

        for batch in self.paced(batches):
            self.despite_races(functools.partial(write_one, batch))

    def despite_races(self, work: Callable[[], T]) -> T:
        """Repeat ``work`` while other writers undo it, for as long as a lock is waited for."""
        deadline = time.monotonic() + self.backend.timeouts.lock
        while True:
            started = time.monotonic()
            try:
                return work()
            except Unavailable as error:
                if fault_of(error) is not Fault.RACE or started >= deadline:
                    raise
            # The pause is random, so that two writers do not meet again and again.
            time.sleep(random.uniform(0, min(time.monotonic() - started, _LONGEST_RACE_PAUSE)))

    @staticmethod
    def paced(steps: Iterable[T]) -> Iterator[T]:
        """Pause between steps for as long as the last one took, up to a tenth of a second."""
        pause = 0.0
        for step in steps:
            if pause:
                time.sleep(pause)
            started = time.monotonic()
            yield step
            pause = min(time.monotonic() - started, 0.1)

    @contextlib.contextmanager
    def disconnected(self) -> Iterator[None]:
        """Close the connection, and open no other until the block ends."""
        with self._exclusive():
            self._disconnect()
            yield

    def close(self) -> None:
        self._closed = True
        with self._lock:
            self._disconnect()

    def failure(self, error: sa.exc.DBAPIError, started: float) -> Unavailable:
        """Translate a driver's error, and give up the connection if it may be to blame."""
        cause = error.orig or error
        fault = self.backend.classify(cause)
        self._last_reason = self.backend.explain(cause)
        if error.connection_invalidated and fault is Fault.OTHER:
            fault = Fault.LOST
        # After a failover the old server may go on answering, read-only, on this connection.
        if fault not in (Fault.BUSY, Fault.RACE) and not self.backend.in_memory:
            self._disconnect()
        if time.monotonic() - started >= self.backend.timeouts.lock:
            self._fail_fast_until = time.monotonic() + FAIL_FAST_SECONDS
        return self._unavailable(self._last_reason, fault)

    def _unavailable(self, reason: str, fault: Fault = Fault.OTHER) -> Unavailable:
        return unavailable(f"{self._title} at {self.backend.name} cannot be used: {reason}", fault)

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=self.backend.timeouts.answer):
            raise self._unavailable("earlier calls are still waiting for it")
        try:
            if self._closed:
                raise self._unavailable("it has been closed")
            if time.monotonic() < self._fail_fast_until:
                raise self._unavailable(self._last_reason)
            yield
        finally:
            self._lock.release()

    def _start(self, first: Callable[[sa.Connection], T]) -> T:
        """Run a call's first statement, which is always safe to repeat."""
        if self._sql_connection is not None and self._sql_connection.invalidated:
            self._disconnect()  # Its last statement was interrupted.
        started = time.monotonic()
        while True:
            reused = self._sql_connection is not None
            try:
                return first(self._sql_connection or self._connect())
            except sa.exc.DBAPIError as error:
                failure = self.failure(error, started)
            fault = fault_of(failure)
            waited = time.monotonic() - started
            self._roll_back()
            stale = reused and fault is Fault.LOST
            passing = stale or fault in (Fault.BUSY, Fault.RACE)
            if waited >= self.backend.timeouts.lock or not passing:
                raise failure
            time.sleep(min(0.0005 + waited / 10, 0.02))

    def _connect(self) -> sa.Connection:
        self.before_connecting()
        try:
            sql_connection = self.backend.engine.connect()
        except sa.exc.DBAPIError:
            raise
        except Exception as error:  # An unknown parameter or a missing certificate, for example.
            reason = f"{self.backend.explain(error)} (see {self._option})"
            raise self._unavailable(reason, Fault.SETUP) from None
        try:
            self.backend.set_up_session(sql_connection)
        except BaseException:
            sql_connection.invalidate()
            raise
        self._sql_connection = sql_connection
        return sql_connection

    def _roll_back(self) -> None:
        if self._sql_connection is None:
            return
        try:
            self.backend.roll_back(self._sql_connection)
        except sa.exc.SQLAlchemyError:
            self._disconnect()

    def _disconnect(self) -> None:
        sql_connection, self._sql_connection = self._sql_connection, None
        if sql_connection is not None:
            sql_connection.invalidate()  # close() alone would wait on a frozen server.
            sql_connection.close()


class Transaction:
    """Statements between a connection's BEGIN and its COMMIT."""

    def __init__(self, connection: Connection, sql_connection: sa.Connection) -> None:
        self._connection = connection
        self._sql_connection = sql_connection
        self._failure: Unavailable | None = None
        self.committed = False
        self.ended = False

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        if self.committed or self.ended:  # A further statement would commit by itself.
            raise RuntimeError("the transaction has ended")
        if self._failure:  # PostgreSQL would now answer a COMMIT by rolling back, silently.
            raise self._failure
        started = time.monotonic()
        try:
            return work(self._sql_connection)
        except sa.exc.DBAPIError as error:
            self._failure = self._connection.failure(error, started)
            raise self._failure from None

    def query(self, statement: sa.Executable, parameters: Parameters = None) -> Sequence[Any]:
        return self.run(lambda sql_connection: sql_connection.execute(statement, parameters).all())

    def execute(self, statement: sa.Executable, parameters: Parameters = None) -> int:
        """Returns the number of rows matched. A list of parameters makes it an executemany."""
        return self.run(
            lambda sql_connection: sql_connection.execute(statement, parameters).rowcount
        )

    def write(self, sql: str, values: Sequence[Any] = ()) -> int:
        """As ``execute``, but quicker: see ``direct``."""
        return self.run(lambda sql_connection: direct.execute(sql_connection, sql, values))

    def insert(self, into: str, rows: Iterable[tuple[Any, ...]], width: int) -> None:
        """Add rows, whose last value is their body, to ``table (columns)`` in few statements."""
        for some in codec.batches(((r, len(r[-1])) for r in rows), direct.MOST_VALUES // width):
            values = [value for row in some for value in row]
            self.write(f"INSERT INTO {into} VALUES {direct.placeholders(width, len(some))}", values)

    def commit(self) -> None:
        self.write("COMMIT")
        self.committed = True

"""One connection, kept open, that mends itself and fails only as Unavailable."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from scheduler.ledger import codec, direct
from scheduler.ledger.backends import Backend, Fault
from scheduler.model.errors import Unavailable

T = TypeVar("T")
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

# After a timeout, calls fail at once for this long. Otherwise each of the callers that queued
# meanwhile would sit out a timeout of its own, one after another.
REST_SECONDS = 1.0
# A race is lost only to a writer that won, so even many schedulers all get their turn.
_RACE_ATTEMPTS = 32


def fault_of(error: Unavailable) -> Fault:
    """Why a link failed. Not a subclass for each, since the class's name goes out over RPC."""
    return getattr(error, "fault", Fault.OTHER)


class Connection:
    """Threads take turns on it. It stands in for oslo.db's pool, whose checkout and ping cost
    more than a commit does."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.before_connecting: Callable[[], None] = lambda: None  # may raise Unavailable
        self._turn = threading.Lock()
        self._connection: sa.Connection | None = None
        self._closed = False
        self._resting_until = 0.0
        self._last_reason = ""

    def query(self, statement: sa.Executable, parameters: Parameters = None) -> Sequence[Any]:
        """The rows of one statement, outside any transaction."""
        with self._my_turn():
            return self._start(lambda connection: connection.execute(statement, parameters).all())

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator["Transaction"]:
        """A transaction that rolls back unless it is committed."""
        statements = self.backend.begin_write if write else self.backend.begin_read

        def begin(connection: sa.Connection) -> sa.Connection:
            for statement in statements:
                direct.execute(connection, statement)
            return connection

        with self._my_turn():
            transaction = Transaction(self, self._start(begin))
            try:
                yield transaction
            finally:
                if not transaction.committed:
                    self._roll_back()
                transaction.ended = True

    def write_batches(self, batches: Iterable[T], write: Callable[["Transaction", T], Any]) -> None:
        """Do background work in short transactions, leaving the database free half the time."""
        for batch in self.paced(batches):
            for attempts_left in self.paced(reversed(range(_RACE_ATTEMPTS))):
                try:
                    with self.transaction(write=True) as transaction:
                        write(transaction, batch)
                        transaction.commit()
                    break
                except Unavailable as error:
                    if fault_of(error) is not Fault.RACE or not attempts_left:
                        raise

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
        with self._my_turn():
            self._disconnect()
            yield

    def close(self) -> None:
        self._closed = True
        with self._turn:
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
            self._resting_until = time.monotonic() + REST_SECONDS
        return self._unavailable(self._last_reason, fault)

    def _unavailable(self, reason: str, fault: Fault = Fault.OTHER) -> Unavailable:
        error = Unavailable(f"The ledger at {self.backend.name} cannot be used: {reason}")
        error.fault = fault  # type: ignore[attr-defined]
        return error

    @contextlib.contextmanager
    def _my_turn(self) -> Iterator[None]:
        if not self._turn.acquire(timeout=self.backend.timeouts.answer):
            raise self._unavailable("earlier calls are still waiting for it")
        try:
            if self._closed:
                raise self._unavailable("it has been closed")
            if time.monotonic() < self._resting_until:
                raise self._unavailable(self._last_reason)
            yield
        finally:
            self._turn.release()

    def _start(self, first: Callable[[sa.Connection], T]) -> T:
        """Run a call's first statement, which is always safe to repeat."""
        if self._connection is not None and self._connection.invalidated:
            self._disconnect()  # its last statement was interrupted
        started = time.monotonic()
        while True:
            reused = self._connection is not None
            try:
                return first(self._connection or self._connect())
            except sa.exc.DBAPIError as error:
                failure = self.failure(error, started)
            fault = fault_of(failure)
            waited = time.monotonic() - started
            self._roll_back()
            stale = reused and fault is Fault.LOST
            if waited >= self.backend.timeouts.lock or not (stale or fault is Fault.BUSY):
                raise failure
            time.sleep(min(0.0005 + waited / 10, 0.02))

    def _connect(self) -> sa.Connection:
        self.before_connecting()
        try:
            connection = self.backend.engine.connect()
        except sa.exc.DBAPIError:
            raise
        except Exception as error:  # an unknown parameter, a missing certificate
            reason = f"{self.backend.explain(error)} (see [database] connection)"
            raise self._unavailable(reason, Fault.SETUP) from None
        try:
            for statement in self.backend.session_setup:
                connection.exec_driver_sql(statement)
        except BaseException:
            connection.invalidate()
            raise
        self._connection = connection
        return connection

    def _roll_back(self) -> None:
        if self._connection is None:
            return
        try:
            self.backend.roll_back(self._connection)
        except sa.exc.SQLAlchemyError:
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.invalidate()  # close() alone would talk to a server that may be frozen
            connection.close()


class Transaction:
    """Statements between a link's BEGIN and its COMMIT."""

    def __init__(self, link: Connection, connection: sa.Connection) -> None:
        self._link = link
        self._connection = connection
        self._failure: Unavailable | None = None
        self.committed = False
        self.ended = False

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        if self.committed or self.ended:  # a further statement would commit by itself
            raise RuntimeError("the transaction has ended")
        if self._failure:  # PostgreSQL would answer a COMMIT now by rolling back, with no error
            raise self._failure
        started = time.monotonic()
        try:
            return work(self._connection)
        except sa.exc.DBAPIError as error:
            self._failure = self._link.failure(error, started)
            raise self._failure from None

    def query(self, statement: sa.Executable, parameters: Parameters = None) -> Sequence[Any]:
        return self.run(lambda connection: connection.execute(statement, parameters).all())

    def execute(self, statement: sa.Executable, parameters: Parameters = None) -> int:
        """Returns the number of rows matched. A list of parameters makes it an executemany."""
        return self.run(lambda connection: connection.execute(statement, parameters).rowcount)

    def write(self, sql: str, values: Sequence[Any] = ()) -> int:
        """As ``execute``, but quicker: see ``direct``."""
        return self.run(lambda connection: direct.execute(connection, sql, values))

    def insert(self, into: str, rows: Iterable[tuple[Any, ...]], width: int) -> None:
        """Add rows, whose last value is their body, to ``table (columns)`` in few statements."""
        for some in codec.batches(((r, len(r[-1])) for r in rows), direct.MOST_VALUES // width):
            values = [value for row in some for value in row]
            self.write(f"INSERT INTO {into} VALUES {direct.marks(width, len(some))}", values)

    def commit(self) -> None:
        self.write("COMMIT")
        self.committed = True

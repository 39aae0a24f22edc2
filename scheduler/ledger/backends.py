"""All that differs between SQLite, the kinds of MySQL, and PostgreSQL."""

import select
import sqlite3
from collections.abc import Callable, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import registry
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from scheduler.common import concurrency
from scheduler.ledger import direct
from scheduler.model.passwords import without_passwords
from scheduler.model.text import printable

Query = Callable[[sa.Executable], Sequence[Any]]

SQLITE_LOG_BYTES = 16 * 2**20  # SQLite cuts a longer write-ahead log back to this size.

registry.register("mysql.billet", "scheduler.ledger.mysql_dialect", "Dialect")


class Timeouts(NamedTuple):
    """Timeouts in seconds.

    Each is longer than the one before, so a client that freezes while it holds a lock is cut off
    before anyone else's call fails.
    """

    holder: int = 5  # The server ends a transaction whose client is silent for this long.
    lock: int = 8  # A client waits this long for a lock.
    answer: int = 10  # A client waits this long for the server to accept it, or to answer.


class Fault(Enum):
    """What a driver's error means."""

    BUSY = auto()  # SQLite's lock is taken, so the statement should be tried again.
    RACE = auto()  # Another writer has undone the transaction, as by a deadlock or a duplicate key.
    LOST = auto()  # The connection is gone.
    SETUP = auto()  # Waiting will not help, as with a wrong password or a damaged file.
    OTHER = auto()


class DatabaseTime(sa.sql.functions.FunctionElement[float]):
    """Seconds since 1970 by the database's clock."""

    type = sa.Double()
    inherit_cache = True


# The migrations are frozen, and the first one imports the class under this name.
Now = DatabaseTime


@compiles(DatabaseTime)
def _compile_database_time(element: DatabaseTime, compiler: SQLCompiler, **_: Any) -> str:
    return {
        "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
        "mysql": "(unix_timestamp(now(6)))",
        "postgresql": "(date_part('epoch', statement_timestamp()))",
    }[compiler.dialect.name]


class DatabaseBackend:
    """One database, and the SQL that is particular to its kind.

    Its connections are in autocommit mode, and transactions are begun in SQL. A lone query is then
    one round trip, and it does not matter how each driver would manage transactions.
    """

    driver: ClassVar[str]
    begin_read: ClassVar[tuple[str, ...]]  # A read transaction sees one moment.
    begin_write: ClassVar[tuple[str, ...]]  # In a write, each statement sees every commit.
    # This statement waits until nobody else is changing the schema, and then selects 1.
    schema_lock: ClassVar[str] = "SELECT 1"
    schema_unlock: ClassVar[str | None] = None  # It is set if that lock outlasts a transaction.
    # This expression's value changes when the head's table is created again, as by a restore.
    generation: ClassVar[str]
    # In a cluster each connection may reach another node, and a lock holds on one node only.
    # Writers do not wait for each other: the later commit fails. It is known once connected.
    clustered = False

    def __init__(self, url: sa.URL, timeouts: Timeouts) -> None:
        self.url = url.set(drivername=self.driver)
        self.in_memory = not url.database
        self.timeouts = timeouts
        self.session_setup = self._session_setup()
        self.engine = sa.create_engine(
            self.url,
            poolclass=sa.NullPool,
            pool_reset_on_return=None,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            **self._engine_options(),
        )

    @property
    def name(self) -> str:
        """Where the ledger is, without credentials."""
        url = self.url
        place = sa.URL.create(url.get_backend_name(), None, None, url.host, url.port, url.database)
        return printable(place)

    def explain(self, error: BaseException) -> str:
        """A driver's error as one line, without credentials."""
        text = str(error.args[-1] if error.args else "").strip().partition("\n")[0]
        return printable(without_passwords(text)[:300]) or type(error).__name__

    def set_up_session(self, connection: sa.Connection) -> None:
        for statement in self.session_setup:
            connection.exec_driver_sql(statement)

    def unfinished_restore(self, query: Query) -> str | None:
        """What in the catalog shows that a dump has been only partly restored, if anything."""
        return None

    def rows_just_created(self, query: Query) -> bool:
        """Whether a restore may have made the table of rows, and be about to fill it."""
        return False

    def roll_back(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("ROLLBACK")

    def classify(self, error: BaseException) -> Fault:
        raise NotImplementedError

    def _session_setup(self) -> list[str]:
        raise NotImplementedError

    def _engine_options(self) -> dict[str, Any]:
        raise NotImplementedError


class SQLite(DatabaseBackend):
    driver = "sqlite+pysqlite"
    begin_read = ("BEGIN", "PRAGMA schema_version")  # The first read fixes what is seen.
    begin_write = ("BEGIN IMMEDIATE",)
    generation = "(SELECT CAST(schema_version AS TEXT) FROM pragma_schema_version)"

    @property
    def path(self) -> Path | None:
        """The file, or None for a database in memory."""
        return Path(self.url.database).absolute() if self.url.database else None

    @property
    def name(self) -> str:
        return printable(self.path or "memory")

    def roll_back(self, connection: sa.Connection) -> None:
        # Unlike the statement, this is no error if SQLite has already rolled back.
        direct.on_driver(connection, sqlite3.Connection.rollback)

    def classify(self, error: BaseException) -> Fault:
        # Python 3.10 gives no error code, only SQLite's fixed text for that code.
        if str(error) == "database is locked":
            return Fault.BUSY
        temporary = ("database or disk is full", "disk I/O error", "locking protocol")
        return Fault.OTHER if str(error) in temporary else Fault.SETUP

    def _session_setup(self) -> list[str]:
        return ["PRAGMA synchronous = FULL", f"PRAGMA journal_size_limit = {SQLITE_LOG_BYTES}"]

    def _engine_options(self) -> dict[str, Any]:
        # mode=rw never creates a file. SQLite's own wait for a lock is off, because it would stall
        # every green thread, even the one that holds the lock. Connection does the waiting instead.
        target = f"{self.path.as_uri()}?mode=rw" if self.path else ":memory:"
        return {
            "creator": lambda: sqlite3.connect(target, timeout=0, check_same_thread=False, uri=True)
        }


def _created(table: str) -> str:
    """When MySQL made a table, to the second."""
    return (
        "(SELECT unix_timestamp(create_time) FROM information_schema.tables"
        f" WHERE table_schema = database() AND table_name = '{table}')"
    )


class MySQL(DatabaseBackend):
    """MariaDB or Oracle's MySQL, alone or as a node of a Galera cluster."""

    driver = "mysql+billet"
    begin_read = (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT",
    )
    begin_write = ("START TRANSACTION",)
    schema_lock = "SELECT get_lock(md5(concat('billet ', database())), @@lock_wait_timeout)"
    schema_unlock = "SELECT release_lock(md5(concat('billet ', database())))"
    generation = f"concat({_created('billet_head')})"
    sync_wait: int | None = None  # This is [database] mysql_wsrep_sync_wait.

    def set_up_session(self, connection: sa.Connection) -> None:
        super().set_up_session(connection)
        shown = connection.exec_driver_sql(
            "SHOW VARIABLES WHERE variable_name IN ('wsrep_on', 'wsrep_sync_wait')"
        )
        galera = {row[0]: row[1] for row in shown}
        self.clustered = galera.get("wsrep_on") == "ON"
        if self.clustered:
            # With the lowest bit set, a read or a new transaction first waits for the node to
            # apply all that the cluster has committed. Otherwise a call that changes nothing,
            # such as the release of a claim that seems not to exist, is answered from the past.
            wait = int(galera["wsrep_sync_wait"]) | 1 if self.sync_wait is None else self.sync_wait
            connection.exec_driver_sql(f"SET wsrep_sync_wait = {wait:d}")

    def unfinished_restore(self, query: Query) -> str | None:
        # A dump replaces the head first and the rows last. Rebuilding or copying the head's table
        # looks the same, so this evidence counts for ten minutes only.
        head, rows = _created("billet_head"), _created("billet_rows")
        if query(sa.text(f"SELECT {head} > greatest({rows}, unix_timestamp() - 600)"))[0][0]:
            return "the table billet_head has just been replaced, and billet_rows has not"
        return None

    def rows_just_created(self, query: Query) -> bool:
        return bool(
            query(sa.text(f"SELECT {_created('billet_rows')} > unix_timestamp() - 5"))[0][0]
        )

    def classify(self, error: BaseException) -> Fault:
        code = error.args[0] if error.args else None
        if code in (1020, 1062, 1213):  # A changed row, a duplicate key or a deadlock.
            return Fault.RACE
        # Through another node, a second migration has made a table, column or index first.
        if self.clustered and code in (1050, 1060, 1061, 1412):
            return Fault.RACE
        if code == 1047:  # This node has left its cluster. A new connection may reach another.
            return Fault.LOST
        # These codes mean that access is denied, or that a database or column does not exist.
        if code in (1044, 1045, 1046, 1049, 1054, 1130, 1142, 1698):
            return Fault.SETUP
        return Fault.OTHER

    def _session_setup(self) -> list[str]:
        holder, lock, _ = self.timeouts
        return [
            "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",  # It takes no gap locks.
            "SET time_zone = '+00:00', sql_mode = 'TRADITIONAL',"
            f" innodb_lock_wait_timeout = {lock}, lock_wait_timeout = {lock},"
            f" net_read_timeout = {holder}, net_write_timeout = {holder}"
            # Only MariaDB runs the first comment, and only Oracle's MySQL the second. MySQL's
            # timeout also ends a connection that is idle outside a transaction, which is reopened.
            f" /*M! , idle_transaction_timeout = {holder} */"
            f" /*!80000 , wait_timeout = {holder}, information_schema_stats_expiry = 0 */",
        ]

    def _engine_options(self) -> dict[str, Any]:
        names = ("connect_timeout", "read_timeout", "write_timeout")
        return {"connect_args": dict.fromkeys(names, self.timeouts.answer)}


class PostgreSQL(DatabaseBackend):
    driver = "postgresql+psycopg2"
    begin_read = ("BEGIN ISOLATION LEVEL REPEATABLE READ",)
    begin_write = ("BEGIN ISOLATION LEVEL READ COMMITTED",)
    schema_lock = f"SELECT 1 FROM pg_advisory_xact_lock({int.from_bytes(b'billet', 'big')})"
    generation = (
        "concat(pg_relation_filenode('billet_head'), ' ', pg_relation_filenode('billet_rows'))"
    )

    def unfinished_restore(self, query: Query) -> str | None:
        # A dump drops the primary keys first, and adds each back only after its table's data.
        keyless = query(
            sa.text(
                "SELECT relname FROM pg_class WHERE pg_table_is_visible(oid) AND relname IN"
                " ('billet_decisions', 'billet_head', 'billet_journal', 'billet_reports',"
                " 'billet_rows') AND NOT EXISTS"
                " (SELECT 1 FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)"
            )
        )
        return f"the table {min(keyless)[0]} has no primary key" if keyless else None

    def classify(self, error: BaseException) -> Fault:
        code = getattr(error, "pgcode", None)
        if code in ("23505", "40001", "40P01"):  # A duplicate key, a conflict or a deadlock.
            return Fault.RACE
        if code:  # Class 42 is a missing privilege, table or column.
            return Fault.SETUP if code.startswith("42") else Fault.OTHER
        # An error while connecting has no code.
        phrases = ("password", "does not exist", "pg_hba.conf", "invalid dsn", "permission denied")
        return Fault.SETUP if any(phrase in str(error) for phrase in phrases) else Fault.OTHER

    def _session_setup(self) -> list[str]:
        holder, lock, _ = self.timeouts
        return [
            f"SET lock_timeout = '{lock}s'; SET tcp_user_timeout = '{holder}s';"
            f" SET idle_in_transaction_session_timeout = '{holder}s'"
        ]

    def _engine_options(self) -> dict[str, Any]:
        from psycopg2 import extensions

        class TimedConnection(extensions.connection):  # type: ignore[misc]
            answer_timeout = self.timeouts.answer

        extensions.set_wait_callback(_wait_for_postgresql)
        return {"connect_args": {"connection_factory": TimedConnection}, "use_native_hstore": False}


def _wait_for_postgresql(connection: Any) -> None:
    """Do psycopg2's waiting. Its own has no timeout, and would stall every green thread."""
    from psycopg2 import OperationalError, extensions

    timeout = getattr(connection, "answer_timeout", None)  # Only Billet's connections have one.
    while (state := connection.poll()) != extensions.POLL_OK:
        if not _ready(connection.fileno(), state == extensions.POLL_WRITE, timeout):
            raise OperationalError(f"no answer in {timeout} seconds")


def _ready(socket: int, to_write: bool, timeout: float | None) -> bool:
    if concurrency.is_green():
        # eventlet has no poll(), but its select() has no limit on descriptors.
        return any(select.select([socket], [socket] if to_write else [], [], timeout))
    poller = select.poll()
    poller.register(socket, select.POLLIN | (select.POLLOUT if to_write else 0))
    return bool(poller.poll(None if timeout is None else timeout * 1000))

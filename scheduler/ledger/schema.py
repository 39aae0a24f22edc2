"""What a database holds, and bringing it to this release's format."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from scheduler.ledger import tables
from scheduler.ledger.backends import DatabaseBackend
from scheduler.ledger.checksum import Checksum, new_token
from scheduler.ledger.connection import Connection, Transaction
from scheduler.ledger.tables import FORMAT, OLDEST_FORMAT, head
from scheduler.model.errors import BadInput, Unavailable
from scheduler.model.text import quoted

T = TypeVar("T")

MIGRATIONS = Path(__file__).with_name("migrations")
_ALEMBIC = threading.Lock()  # Alembic keeps the running migration in a global.
_LOOKS_AT_DAMAGE = 4


class LedgerVersion(NamedTuple):
    ledger_id: str
    format: int
    oldest_format: int
    number: int


READ_VERSION = sa.select(*(head.c[field] for field in LedgerVersion._fields))


def too_new(what: str, oldest_format: int) -> str:
    return (
        f"{what} needs a release with format {oldest_format} or later, and this one has"
        f" format {FORMAT}. Upgrade Billet."
    )


def not_whole(backend: DatabaseBackend, evidence: str) -> Unavailable:
    return Unavailable(
        f"The ledger at {backend.name} is not whole: {evidence}. If a restore is under way, let it"
        " finish. If not, restore the ledger from a backup."
    )


def require_restored(transaction: Transaction, backend: DatabaseBackend) -> None:
    if evidence := backend.unfinished_restore(transaction.query):
        raise not_whole(backend, evidence)


def version(connection: Connection) -> LedgerVersion | None:
    """The ledger's id, format and newest entry, or None if the database has no ledger yet."""

    def look() -> LedgerVersion | None:
        with _schema_locked(connection) as transaction:
            return _version(transaction, connection.backend.name)

    return _despite_migrations(connection, look)


def sync(connection: Connection) -> LedgerVersion:
    """Create the ledger or migrate it, even if others try at once. A newer one is left alone."""
    return _despite_migrations(connection, lambda: _sync(connection))


def _despite_migrations(connection: Connection, work: Callable[[], T]) -> T:
    """In a cluster no lock keeps others from changing the schema, so a failure is tried again.

    Damage is believed only once it has been seen several times, since a ledger that grows between
    two queries looks damaged.
    """
    for _ in range(_LOOKS_AT_DAMAGE - 1):
        try:
            return connection.despite_races(work)
        except BadInput:
            if not connection.backend.clustered:
                raise
    return connection.despite_races(work)


def _keep_newest_revision(sql_connection: sa.Connection) -> None:
    """Two migrations at once can each leave a revision, and Alembic refuses to go on from two."""
    if sa.inspect(sql_connection).has_table(tables.VERSION_TABLE):
        table = sa.table(tables.VERSION_TABLE, sa.column("version_num"))
        revision = table.c.version_num
        if newest := sql_connection.scalar(sa.select(sa.func.max(revision))):
            sql_connection.execute(table.delete().where(revision < newest))


def _sync(connection: Connection) -> LedgerVersion:
    # Most starts have nothing to migrate, and Alembic is slow to import.
    from alembic import command, config, util

    def upgrade(sql_connection: sa.Connection) -> None:
        if connection.backend.clustered:
            _keep_newest_revision(sql_connection)
        settings = config.Config(attributes={"connection": sql_connection})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(settings, "head")
        except util.CommandError as error:
            raise BadInput(f"The ledger cannot be migrated: {error}") from None

    with _ALEMBIC, _schema_locked(connection) as transaction:
        before = _version(transaction, connection.backend.name)
        if before is None:
            transaction.run(upgrade)
            add_head(transaction)
        elif before.format < FORMAT:
            transaction.run(upgrade)
            oldest = max(before.oldest_format, OLDEST_FORMAT)
            transaction.execute(head.update().values(format=FORMAT, oldest_format=oldest))
        after = _version(transaction, connection.backend.name)
        transaction.commit()
    assert after is not None
    return after


def add_head(transaction: Transaction) -> str:
    """The last step in making a ledger. Returns its id."""
    ledger_id = str(uuid.uuid4())
    formats = {"format": FORMAT, "oldest_format": OLDEST_FORMAT}
    first = {"id": 1, "ledger_id": ledger_id, "number": 0, "token": new_token(Checksum())}
    transaction.execute(head.insert(), first | formats)
    return ledger_id


def has_records(transaction: Transaction, table: sa.Table) -> bool:
    return bool(transaction.query(sa.select(sa.literal(1)).select_from(table).limit(1)))


@contextlib.contextmanager
def _schema_locked(connection: Connection) -> Iterator[Transaction]:
    """A transaction during which nobody else changes the schema.

    Even a reader needs one, because on MariaDB a ledger that is half made would look damaged.
    """
    backend = connection.backend
    with connection.transaction(write=True) as transaction:
        # A cluster's nodes do not share this lock, and some refuse to give it.
        locking = not backend.clustered
        if locking and transaction.query(sa.text(backend.schema_lock))[0][0] != 1:
            raise Unavailable(f"Another process is migrating the ledger at {backend.name}.")
        require_restored(transaction, backend)  # Or else empty tables would be given a head.
        yield transaction
    if locking and backend.schema_unlock:  # After an error, closing the connection releases it.
        connection.query(sa.text(backend.schema_unlock))


def _version(transaction: Transaction, name: str) -> LedgerVersion | None:
    present = set(transaction.run(lambda connection: sa.inspect(connection).get_table_names()))
    ours = [table for table in tables.metadata.sorted_tables if table.name in present]
    if head.name in present and (heads := transaction.query(READ_VERSION)):
        found = LedgerVersion(*heads[0])
        missing = sorted(tables.metadata.tables.keys() - present)
        if missing and found.oldest_format <= FORMAT <= found.format:
            raise _damaged(name, f"the table {missing[0]}")
        return found
    if any(has_records(transaction, table) for table in ours):
        raise _damaged(name, "its head")
    if others := present - tables.metadata.tables.keys() - {tables.VERSION_TABLE}:
        raise BadInput(
            f"The database at {name} is not a Billet ledger: it has the table"
            f" {quoted(min(others))}. Give Billet a database of its own."
        )
    return None  # The database is empty, or the ledger's creation was cut short.


def _damaged(name: str, part: str) -> BadInput:
    return BadInput(f"The ledger at {name} has lost {part}. Restore it from a backup.")

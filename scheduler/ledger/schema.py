"""What a database holds, and bringing it to this release's format."""

import contextlib
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from scheduler.ledger import tables
from scheduler.ledger.backends import Backend
from scheduler.ledger.checksum import Checksum, new_token
from scheduler.ledger.connection import Connection, Transaction
from scheduler.ledger.tables import FORMAT, OLDEST_FORMAT, head
from scheduler.model.errors import BadInput, Unavailable
from scheduler.model.text import quoted

MIGRATIONS = Path(__file__).with_name("migrations")
_ALEMBIC = threading.Lock()  # it keeps the running migration in a global


class Version(NamedTuple):
    ledger_id: str
    format: int
    oldest_format: int
    number: int


READ_VERSION = sa.select(*(head.c[field] for field in Version._fields))


def too_new(what: str, oldest_format: int) -> str:
    return (
        f"{what} needs a release with format {oldest_format} or later, and this one has"
        f" format {FORMAT}. Upgrade Billet."
    )


def not_whole(backend: Backend, sign: str) -> Unavailable:
    return Unavailable(
        f"The ledger at {backend.name} is not whole: {sign}. If a restore is under way, let it"
        " finish. If not, restore the ledger from a backup."
    )


def require_restored(transaction: Transaction, backend: Backend) -> None:
    if sign := backend.unfinished_restore(transaction.query):
        raise not_whole(backend, sign)


def version(link: Connection) -> Version | None:
    """What the ledger says of itself, or None if the database is yet to be given one."""
    with _schema_locked(link) as transaction:
        return _version(transaction, link.backend.name)


def sync(link: Connection) -> Version:
    """Create the ledger or migrate it, even if others try at once. A newer one is left alone."""
    # Most starts have nothing to migrate, and Alembic is slow to import.
    from alembic import command, config, util

    def upgrade(connection: sa.Connection) -> None:
        if not getattr(connection.dialect, "is_mariadb", True):
            raise BadInput("Oracle's MySQL cannot hold the ledger. Use MariaDB or PostgreSQL.")
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(settings, "head")
        except util.CommandError as error:
            raise BadInput(f"The ledger cannot be migrated: {error}") from None

    with _ALEMBIC, _schema_locked(link) as transaction:
        before = _version(transaction, link.backend.name)
        if before is None:
            transaction.run(upgrade)
            add_head(transaction)
        elif before.format < FORMAT:
            transaction.run(upgrade)
            transaction.execute(head.update().values(format=FORMAT, oldest_format=OLDEST_FORMAT))
        after = _version(transaction, link.backend.name)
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
def _schema_locked(link: Connection) -> Iterator[Transaction]:
    """Even a reader needs this: on MariaDB, a ledger that is half made would look damaged."""
    backend = link.backend
    with link.transaction(write=True) as transaction:
        if transaction.query(sa.text(backend.schema_lock))[0][0] != 1:
            raise Unavailable(f"Another process is migrating the ledger at {backend.name}.")
        require_restored(transaction, backend)  # or its empty tables would be given a head
        yield transaction
    if backend.schema_unlock:  # after an error, closing the link does it
        link.query(sa.text(backend.schema_unlock))


def _version(transaction: Transaction, name: str) -> Version | None:
    present = set(transaction.run(lambda connection: sa.inspect(connection).get_table_names()))
    ours = [table for table in tables.metadata.sorted_tables if table.name in present]
    if head.name in present and (heads := transaction.query(READ_VERSION)):
        found = Version(*heads[0])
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
    return None  # empty, or its creation was cut short


def _damaged(name: str, part: str) -> BadInput:
    return BadInput(f"The ledger at {name} has lost {part}. Restore it from a backup.")

"""What a database holds, and bringing it to this release's format."""

import uuid
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from scheduler.ledger import tables
from scheduler.ledger.entries import new_token
from scheduler.ledger.link import Link, Transaction
from scheduler.ledger.tables import FORMAT, OLDEST_FORMAT, head
from scheduler.model.errors import BadInput, Unavailable
from scheduler.model.text import quoted

MIGRATIONS = Path(__file__).with_name("migrations")


class Version(NamedTuple):
    ledger_id: str
    format: int
    oldest_format: int
    number: int


def too_new(oldest_format: int) -> str:
    return (
        f"The ledger needs a release with format {oldest_format} or later, and this one has"
        f" format {FORMAT}. Upgrade Billet."
    )


def version(link: Link) -> Version | None:
    """What the ledger says of itself, or None if the database is yet to be given one."""
    with link.transaction(write=False) as transaction:
        return _version(transaction, link.backend.name)


def sync(link: Link) -> Version:
    """Create the ledger or migrate it, even if others try at once. A newer one is left alone."""
    name = link.backend.name
    with link.transaction(write=True) as transaction:
        if transaction.query(sa.text(link.backend.schema_lock))[0][0] != 1:
            raise Unavailable(f"Another process is changing the schema of the ledger at {name}.")
        before = _version(transaction, name)
        if before is None or before.format < FORMAT:
            transaction.run(upgrade)
            if before is None:
                add_head(transaction)
            else:
                transaction.execute(
                    head.update().values(format=FORMAT, oldest_format=OLDEST_FORMAT)
                )
        after = _version(transaction, name)
        transaction.commit()
    assert after is not None
    return after


def upgrade(connection: sa.Connection) -> None:
    # Most starts have nothing to migrate, and Alembic is slow to import.
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise BadInput(f"The ledger cannot be migrated: {error}") from None


def add_head(transaction: Transaction) -> str:
    """The last step in making a ledger. Returns its id."""
    ledger_id = str(uuid.uuid4())
    formats = {"format": FORMAT, "oldest_format": OLDEST_FORMAT}
    first = {"id": 1, "ledger_id": ledger_id, "number": 0, "token": new_token()}
    transaction.execute(head.insert(), first | formats)
    return ledger_id


def has_records(transaction: Transaction, table: sa.Table) -> bool:
    return bool(transaction.query(sa.select(sa.literal(1)).select_from(table).limit(1)))


def _version(transaction: Transaction, name: str) -> Version | None:
    present = set(transaction.run(lambda connection: sa.inspect(connection).get_table_names()))
    ours = [table for table in tables.metadata.sorted_tables if table.name in present]
    columns = sa.select(*(head.c[field] for field in Version._fields))
    if head.name in present and (heads := transaction.query(columns)):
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

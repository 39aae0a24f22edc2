"""Reading all the rows, and refusing them unless they belong with the head.

A dump comes back table by table, so for a while, or for good if the restore fails, the head is of
one moment and the rows are of another, or are only partly there. Three things can show it:

- The database's catalog says that tables are still to be restored.
- The rows' names do not add up to the checksum in the head's token.
- The journal goes past the head, or its newest entries wrote something other than the rows hold.
"""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from scheduler.ledger import codec, schema
from scheduler.ledger.backends import DatabaseBackend
from scheduler.ledger.checksum import Checksum, RowNames
from scheduler.ledger.connection import Transaction
from scheduler.ledger.document_table import ROWS, StoredDocument
from scheduler.ledger.entries import load_changes, rows_written, table_and_key
from scheduler.ledger.tables import journal
from scheduler.model.errors import Unavailable
from scheduler.model.text import quoted

_ENTRIES_PER_READ = 50
_NEWEST = sa.select(sa.func.max(journal.c.number))
_ENTRIES = (
    sa.select(journal)
    .where(journal.c.number.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(journal.c.number.desc(), journal.c.part)
)


def read_rows(
    transaction: Transaction, backend: DatabaseBackend, number: int, token: str
) -> tuple[Iterable[StoredDocument], RowNames]:
    """The rows and their names, given the head that this transaction has read."""
    schema.require_restored(transaction, backend)
    if (transaction.query(_NEWEST)[0][0] or 0) > number:
        raise schema.not_whole(backend, f"its journal goes past its head, at entry {number}")
    expected = Checksum.in_token(token)
    # An older release leaves no checksum, and then all of the journal has to stand in for one.
    oldest = max(number - _ENTRIES_PER_READ, 0) if expected else 0
    written, reached = _last_written(transaction, number, token, oldest)
    if not expected and reached > 0 and backend.rows_just_created(transaction.query):
        raise schema.not_whole(backend, "its table of rows has only just been created")

    stored = ROWS.read(transaction)
    found = []
    for name, body, _ in stored:
        found.append(name)
        if name in written and written.pop(name) != _digest(_load(name, body)):
            raise _differs(backend, name)
    for name, digest in written.items():
        if digest is not None:
            raise _differs(backend, name)
    names = RowNames(found)
    if expected and names.checksum != expected:
        raise schema.not_whole(
            backend, f"its {len(found)} rows are not the {expected.rows} that its head records"
        )
    return stored, names


def _last_written(
    transaction: Transaction, number: int, token: str, oldest: int
) -> tuple[dict[bytes, int | None], int]:
    """A digest of what the entries after ``oldest`` left in each row, and how far back they went.

    They end early where the journal was trimmed, or where an import moved the head.
    """
    written: dict[bytes, int | None] = {}
    while number > oldest:
        first = max(number - _ENTRIES_PER_READ, oldest) + 1
        records = transaction.query(_ENTRIES, {"first": first, "last": number})
        for _, group in groupby(records, attrgetter("number")):
            parts = list(group)
            if (parts[0].number, parts[0].token) != (number, token):
                return written, number
            try:
                changes = load_changes(parts)
            except Unavailable:  # The rows can be used without a damaged entry.
                return written, number
            for name, value in rows_written(changes).items():
                if name not in written:
                    written[name] = _digest(value)
            number, token = number - 1, parts[0].parent
        if number >= first:
            break
    return written, number


def _digest(value: Any) -> int | None:
    return None if value is None else hash(codec.dump(value))


def _load(name: bytes, body: bytes) -> Any:
    table, key = table_and_key(name)
    return codec.load(body, f"{table} row", key)


def _differs(backend: DatabaseBackend, name: bytes) -> Unavailable:
    table, key = table_and_key(name)
    return schema.not_whole(backend, f"its {table} row {quoted(key)} is not as its journal left it")

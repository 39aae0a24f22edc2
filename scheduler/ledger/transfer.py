"""Copying a ledger's content out to an archive, and in from one."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import sqlalchemy as sa

from scheduler.ledger import archive, codec, consistency, schema, tables
from scheduler.ledger.archive import Record
from scheduler.ledger.backends import DatabaseTime
from scheduler.ledger.checksum import RowNames, new_token
from scheduler.ledger.connection import Connection
from scheduler.ledger.document_table import REPORTS, ROWS, StoredDocument
from scheduler.ledger.entries import row_name, table_and_key
from scheduler.ledger.tables import decisions, head
from scheduler.model.errors import Conflict

_DECISIONS_PER_STATEMENT = 500


def export(connection: Connection, out: BinaryIO, *, check: bool = True) -> Counter[str]:
    """Write everything but the journal, and return how many records of each table there were.

    Rows and reports are as of one moment. No transaction is open while ``out`` is written to.
    With ``check``, a ledger whose rows do not belong with its head is refused.
    """
    with connection.transaction(write=False) as transaction:
        version = schema.LedgerVersion(*transaction.query(schema.READ_VERSION)[0])
        if check:
            token = transaction.query(sa.select(head.c.token))[0].token
            rows, _ = consistency.read_rows(transaction, connection.backend, version.number, token)
        else:
            rows = ROWS.read(transaction)
        reports = REPORTS.read(transaction)
        last_decision = transaction.query(sa.select(sa.func.max(decisions.c.id)))[0][0] or 0
    counts: Counter[str] = Counter()

    def records() -> Iterator[Record]:
        for table, key, body, age in chain(
            ((*table_and_key(name), body, age) for name, body, age in rows),
            (("reports", codec.to_text(name), body, age) for name, body, age in reports),
            _decisions(connection, last_decision, version.format),
        ):
            counts[table] += 1
            yield Record(table, key, age, codec.load(body, f"{table} row", key))

    archive.write(out, version, records())
    return counts


def _decisions(
    connection: Connection, last: int, ledger_format: int
) -> Iterator[tuple[str, str, bytes, float]]:
    """The history. Its search columns are read off the events again, except for ``ongoing``."""
    age = (DatabaseTime() - decisions.c.written).label("age")
    ongoing = decisions.c.ongoing if ledger_format > 1 else sa.null().label("ongoing")
    page = (
        sa.select(decisions.c.id, decisions.c.consumer, decisions.c.body, age, ongoing)
        .where(decisions.c.id > sa.bindparam("after"), decisions.c.id <= last)
        .order_by(decisions.c.id)
        .limit(_DECISIONS_PER_STATEMENT)
    )
    after = 0
    while found := connection.query(page, {"after": after}):
        for row in found:
            body = row.body
            if row.ongoing:
                event = codec.load(body, "event", row.id)
                body = codec.dump({**event, "ongoing": codec.to_text(row.ongoing)})
            yield "decisions", codec.to_text(row.consumer), body, max(0.0, float(row.age))
        after = found[-1].id


class LoadedArchive:
    """An archive, read to its end and found whole before any database is touched."""

    def __init__(self, source: BinaryIO, name: str) -> None:
        reader = archive.ArchiveReader(source, name)
        self.entry, self._oldest_format = reader.entry, reader.oldest_format
        self.counts: Counter[str] = Counter()
        self._rows: list[StoredDocument] = []
        self._reports: list[StoredDocument] = []
        self._decisions: list[StoredDocument] = []
        self._ongoing: dict[int, bytes] = {}  # by position in the history
        outside_the_journal = {"reports": self._reports, "decisions": self._decisions}
        for table, key, age, value in reader:
            self.counts[table] += 1
            if table == "decisions" and "ongoing" in value:
                self._ongoing[len(self._decisions)] = codec.to_bytes(value.pop("ongoing"))
            body = codec.pack(codec.dump(value))
            if table in outside_the_journal:
                outside_the_journal[table].append((codec.to_bytes(key), body, age))
            else:
                self._rows.append((row_name(table, key), body, age))

    def import_into(self, connection: Connection) -> None:
        """Add all of it to a ledger that has no rows, in one transaction.

        That ledger keeps its own id. The original may still exist, and a scheduler that still
        uses it must not be mistaken for one that shares the copy.
        """
        with connection.transaction(write=True) as transaction:
            found = transaction.query(schema.READ_VERSION.with_for_update())[0]
            if schema.has_records(transaction, tables.rows):
                raise Conflict(
                    f"The ledger at {connection.backend.name} is not empty. Import into a new one."
                )
            # No journal entry has this number, so any scheduler that is running reloads.
            number = max(found.number, self.entry) + 1
            token = new_token(RowNames(name for name, _, _ in self._rows).checksum)
            oldest = max(found.oldest_format, self._oldest_format)
            transaction.execute(
                head.update().values(number=number, token=token, oldest_format=oldest)
            )
            now = float(transaction.query(sa.select(DatabaseTime()))[0][0])
            ROWS.add(transaction, self._rows, now)
            # A report that is there already is newer than the archive's.
            newer = {row.name for row in transaction.query(sa.select(tables.reports.c.name))}
            REPORTS.add(transaction, (each for each in self._reports if each[0] not in newer), now)
            # The archive knows better than a scheduler that is running since when a host is down.
            begun = decisions.c.ongoing.is_not(None)
            transaction.execute(decisions.update().where(begun).values(ongoing=None))
            history = (
                (consumer, now - age, self._ongoing.get(position), body)
                for position, (consumer, body, age) in enumerate(self._decisions)
            )
            columns = f"{decisions.name} (consumer, written, ongoing, body)"
            transaction.insert(columns, history, width=4)
            transaction.commit()

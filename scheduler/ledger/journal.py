"""The ledger: numbered entries, each committed together with the rows that it changes."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from scheduler.ledger import consistency, schema
from scheduler.ledger.backends import Fault, SQLite
from scheduler.ledger.background import BackgroundWriter
from scheduler.ledger.checksum import Checksum, RowNames
from scheduler.ledger.connection import Connection, Transaction, fault_of
from scheduler.ledger.decisions import Decisions
from scheduler.ledger.direct import marks
from scheduler.ledger.document_table import ROWS, Stored
from scheduler.ledger.entries import Encoded, decode_entries, decode_rows
from scheduler.ledger.reports import Reports
from scheduler.ledger.sqlite_watch import FileWatch
from scheduler.ledger.tables import FORMAT, head, journal, rows
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Entry, Row

LOG = logging.getLogger(__name__)

# What trim() keeps. A scheduler that is further behind reloads.
KEPT_ENTRIES = 20_000
KEPT_BYTES = 64 * 2**20
_ENTRIES_PER_DELETE = 500
# The rows are counted once a second, or less often if that would be more than this many a second.
_ROWS_COUNTED_PER_SECOND = 2000

_ROW_COUNT = sa.select(sa.func.count()).where(rows.c.part == 0).scalar_subquery().label("rows")
_ADVANCE = (
    f"UPDATE {head.name} SET number = ?, token = ?"
    f" WHERE id = 1 AND number = ? AND token = ? AND oldest_format <= {FORMAT}"
)
_APPEND = f"INSERT INTO {journal.name} (number, part, token, parent, size, body) VALUES {marks(6)}"
_ENTRIES = (
    sa.select(journal.c.number, journal.c.token, journal.c.parent, journal.c.body)
    .where(journal.c.number.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(journal.c.number, journal.c.part)
)
_WRITER = sa.select(journal.c.token).where(
    journal.c.number == sa.bindparam("number"), journal.c.part == 0
)


class Ledger:
    """One scheduler's use of the ledger. A database's failure is raised as Unavailable.

    ``snapshot``, ``probe``, ``since``, ``commit`` and ``locked`` are for one thread at a time. The
    rest has a connection of its own, and may be called from any thread meanwhile.
    """

    def __init__(self, ledger_id: str, link: Connection, background: Connection) -> None:
        self.id = ledger_id
        self._link = link
        self._background = background
        self._writer = BackgroundWriter(background, self._guard_background)
        self.reports = Reports(self._writer)
        self.decisions = Decisions(self._writer)
        backend = link.backend
        self._files: FileWatch | None = None
        if isinstance(backend, SQLite) and backend.path:
            self._files = FileWatch(backend, backend.path)
            link.before_connecting = background.before_connecting = self._files.require_unchanged
        generation = sa.literal_column(backend.generation, sa.String).label("generation")
        self._read_head = sa.select(
            head.c.number, head.c.token, head.c.ledger_id, head.c.oldest_format, generation
        )
        self._lock_head = self._read_head.with_for_update()
        self._count_rows = self._read_head.add_columns(_ROW_COUNT)
        self._advance_if_same_tables = f"{_ADVANCE} AND {backend.generation} = ?"
        # The newest entry handed out or written. After a restore its number may come round
        # again, but never with its token.
        self._known = (-1, "")
        self._names: RowNames | None = None  # as of that entry
        # Which tables the last snapshot read. A restore may bring back the very same head.
        self._generation: str | None = None
        self._needs_snapshot = False  # nothing is written until one finds the ledger whole
        self._count_at = 0.0
        self._in_doubt = False  # a commit of ours may still be under way on the server

    def snapshot(self) -> tuple[int, Iterator[Row]]:
        """The newest entry's number, and every row as of that entry, if the ledger is whole."""
        top, stored, self._names = self._read_whole()
        if top.ledger_id != self.id or top.number < self._known[0]:
            LOG.error(
                "Ledger %s at entry %d has been replaced by ledger %s at entry %d."
                " Claims that it lacks are lost until they are adopted again.",
                *(self.id, self._known[0], top.ledger_id, top.number),
            )
        self.id, self._known = top.ledger_id, (top.number, top.token)
        self._generation, self._needs_snapshot = top.generation, False
        return top.number, decode_rows(stored)

    def probe(self) -> None:
        """Raise Unavailable if the ledger still cannot be used."""
        self._follow_files()
        self._end_doubt()
        top = _head(self._link, self._read_head)
        if self._was_replaced(top):
            self._read_whole()

    def since(self, number: int) -> list[Entry] | None:
        """The entries after ``number``, or None if the caller must take a new snapshot."""
        self._follow_files()
        self._end_doubt()
        if self._names is None or time.monotonic() < self._count_at:
            return self._since(self._link, _head(self._link, self._read_head), number)
        # Rows that were added or deleted by hand, or by a dump of data alone, show only in this.
        top = _head(self._link, self._count_rows)
        self._count_at = time.monotonic() + max(1, top.rows / _ROWS_COUNTED_PER_SECOND)
        entries = self._since(self._link, top, number)
        if entries is not None and self._names and self._names.checksum.rows != top.rows:
            self._needs_snapshot = True
            return None
        return entries

    def commit(self, entry: Entry) -> bool:
        """Write the entry durably if it is next in line. False: not written, so catch up."""
        number, parent = self._known
        if number != entry.number - 1:
            parent = _head(self._link, self._read_head).token
        encoded = Encoded(entry, self._names_at(parent))
        with contextlib.ExitStack() as stack:
            transaction = stack.enter_context(self._link.transaction(write=True))
            return self._commit(transaction, stack, encoded, parent)

    @contextlib.contextmanager
    def locked(self) -> Iterator["Locked"]:
        """Keep other writers out until the block commits or ends. They wait, so be brief."""
        self._follow_files()
        with contextlib.ExitStack() as stack:
            transaction = stack.enter_context(self._link.transaction(write=True))
            yield Locked(self, transaction, stack)

    def trim(self, entries: int = KEPT_ENTRIES, size: int = KEPT_BYTES) -> None:
        """Drop the oldest entries, down to a count and a size in bytes. The newest stays."""
        number = journal.c.number
        bounds = sa.select(sa.func.min(number), sa.func.max(number))
        oldest, newest = self._background.query(bounds)[0]
        if oldest is None:
            return
        running = (
            sa.select(number, sa.func.sum(journal.c.size).over(order_by=number.desc()).label("sum"))
            .where(journal.c.part == 0, number > newest - entries)
            .subquery()
        )
        overflow = sa.select(sa.func.max(running.c.number)).where(running.c.sum > size)
        last = min(self._background.query(overflow)[0][0] or newest - entries, newest - 1)
        self._writer.write_batches(
            range(oldest, last + 1, _ENTRIES_PER_DELETE),
            lambda transaction, first: transaction.execute(
                journal.delete().where(number <= min(first + _ENTRIES_PER_DELETE - 1, last))
            ),
        )

    def close(self) -> None:
        if self._files:
            self._files.close(self._link, self._background)
        else:
            self._link.close()
            self._background.close()

    def _read_whole(self) -> tuple[Any, Iterable[Stored], RowNames]:
        self._follow_files()
        self._end_doubt()
        with self._link.transaction(write=False) as transaction:
            top = _head(transaction, self._read_head)
            try:
                stored, names = consistency.read_rows(
                    transaction, self._link.backend, top.number, top.token
                )
            except Unavailable:
                self._needs_snapshot = True
                raise
        return top, stored, names

    def _follow_files(self) -> None:
        if self._files and self._files.changed():
            self._needs_snapshot = True
            self._files.reopen(self._link, self._background)
            LOG.warning("The ledger's files changed while in use, and have been opened again")

    def _require_same_files(self) -> None:
        if self._files:
            self._files.require_unchanged()

    def _was_replaced(self, top: Any) -> bool:
        same_tables = self._generation in (None, top.generation)
        return self._needs_snapshot or top.ledger_id != self.id or not same_tables

    def _guard_background(self, transaction: Transaction) -> None:
        self._require_same_files()
        if self._was_replaced(_head(transaction, self._read_head)):
            raise Unavailable("The ledger has yet to be reloaded.")

    def _names_at(self, token: str) -> RowNames | None:
        return self._names if token == self._known[1] else None

    def _move_to(self, number: int, token: str, parent: str, written: dict[bytes, Any]) -> None:
        """Note that the entries from ``parent`` to ``token`` wrote these rows."""
        self._names = self._names_at(parent)
        if self._names:
            self._names.apply(written)
        self._known = (number, token)

    def _since(self, source: Connection | Transaction, top: Any, number: int) -> list[Entry] | None:
        if self._was_replaced(top) or top.number < number:
            return None
        entries: list[Entry] = []
        written: dict[bytes, Any] = {}
        parent = top.token
        if top.number > number:
            parts = source.query(_ENTRIES, {"first": number + 1, "last": top.number})
            if len({part.number for part in parts}) != top.number - number:
                return None
            if parts[-1].token != top.token:  # The journal is of another history than the head.
                return None
            (entries, written), parent = decode_entries(parts), parts[0].parent
        if self._known[0] == number and self._known[1] != parent:
            return None
        self._move_to(top.number, top.token, parent, written)
        if self._names and Checksum.in_token(top.token) not in (None, self._names.checksum):
            self._needs_snapshot = True
            return None
        return entries

    def _commit(
        self, transaction: Transaction, held: contextlib.ExitStack, entry: Encoded, parent: str
    ) -> bool:
        """Write and commit. Closing ``held`` ends the transaction and frees the link."""
        sent = False
        try:
            with held:
                if self._needs_snapshot or (self._files and self._files.changed()):
                    return False
                if not self._write(transaction, entry, parent):
                    return False
                sent = True
                transaction.commit()
        except Unavailable as error:
            if fault_of(error) is Fault.RACE:
                return False
            if not sent or not self._was_written(entry):
                raise
        self._require_same_files()
        self._move_to(entry.number, entry.token, parent, entry.rows)
        return True

    def _write(self, transaction: Transaction, entry: Encoded, parent: str) -> bool:
        advance, values = _ADVANCE, [entry.number, entry.token, entry.number - 1, parent]
        if self._generation is not None and not self._link.backend.in_memory:
            advance, values = self._advance_if_same_tables, [*values, self._generation]
        if not transaction.write(advance, values):
            return False
        for part, body in enumerate(entry.parts):
            transaction.write(_APPEND, (entry.number, part, entry.token, parent, entry.size, body))
        ROWS.write(transaction, entry.rows)
        return True

    def _was_written(self, entry: Encoded) -> bool:
        """Settle a commit whose answer never came."""
        self._in_doubt = True
        self._end_doubt()
        writers = self._link.query(_WRITER, {"number": entry.number})
        return bool(writers) and writers[0].token == entry.token

    def _end_doubt(self) -> None:
        # A commit in flight holds the head's lock. Once we have had that lock, the commit has
        # either landed or never will, and what we read next cannot be overtaken by it.
        if self._in_doubt:
            with self._link.transaction(write=True) as transaction:
                _head(transaction, self._lock_head)
            self._in_doubt = False


class Locked:
    """The ledger while its head is locked."""

    def __init__(self, ledger: Ledger, transaction: Transaction, held: contextlib.ExitStack):
        self._ledger = ledger
        self._transaction = transaction
        self._held = held
        self._top = _head(transaction, ledger._lock_head)

    def since(self, number: int) -> list[Entry] | None:
        """As ``Ledger.since``. Leave the block before taking a snapshot."""
        return self._ledger._since(self._transaction, self._top, number)

    def commit(self, entry: Entry) -> None:
        """Write the next entry, and release the lock."""
        if entry.number != self._top.number + 1:
            raise ValueError(f"entry {entry.number} does not follow {self._top.number}")
        encoded = Encoded(entry, self._ledger._names_at(self._top.token))
        if not self._ledger._commit(self._transaction, self._held, encoded, self._top.token):
            # A Galera cluster locks on one node only.
            raise Unavailable("Another scheduler wrote to the ledger through another server.")


def _head(source: Connection | Transaction, statement: sa.Executable) -> Any:
    found = source.query(statement)
    if not found:
        raise Unavailable("The ledger's head is missing. Restore the ledger from a backup.")
    if found[0].oldest_format > FORMAT:
        raise Unavailable(schema.too_new("The ledger", found[0].oldest_format))
    return found[0]

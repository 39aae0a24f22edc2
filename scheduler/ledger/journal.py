"""The ledger: numbered entries, each committed together with the rows that it changes."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import sqlalchemy as sa

from scheduler.ledger import consistency, schema
from scheduler.ledger.backends import Fault, SQLite
from scheduler.ledger.background import BackgroundWriter
from scheduler.ledger.checksum import Checksum, RowNames
from scheduler.ledger.connection import Connection, Transaction, fault_of, unavailable
from scheduler.ledger.decisions import DecisionStore
from scheduler.ledger.direct import placeholders
from scheduler.ledger.document_table import ROWS, StoredDocument
from scheduler.ledger.entries import EncodedEntry, decode_entries, decode_rows
from scheduler.ledger.lease import Lease
from scheduler.ledger.reports import ReportStore
from scheduler.ledger.shadowed_requests import ShadowedRequestStore
from scheduler.ledger.sqlite_watch import FileWatch
from scheduler.ledger.tables import FORMAT, head, journal, rows
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Entry, Row

LOG = logging.getLogger(__name__)

T = TypeVar("T")

# What trim() keeps. A scheduler that is further behind reloads.
KEPT_ENTRIES = 20_000
KEPT_BYTES = 64 * 2**20
_ENTRIES_PER_DELETE = 500
# The rows are counted once a second, or less often if that would be more than this many a second.
_ROWS_COUNTED_PER_SECOND = 2000

_ROW_COUNT = sa.select(sa.func.count()).where(rows.c.part == 0).scalar_subquery().label("rows")
# One statement both takes the entry's number and shuts out the releases that must not read it.
_ADVANCE = (
    f"UPDATE {head.name} SET number = ?, token = ?,"
    " oldest_format = CASE WHEN oldest_format < ? THEN ? ELSE oldest_format END"
    f" WHERE id = 1 AND number = ? AND token = ? AND oldest_format <= {FORMAT}"
)
_APPEND = (
    f"INSERT INTO {journal.name} (number, part, token, parent, size, body) VALUES {placeholders(6)}"
)
_ENTRIES = (
    sa.select(journal.c.number, journal.c.token, journal.c.parent, journal.c.body)
    .where(journal.c.number.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(journal.c.number, journal.c.part)
)
_ENTRY_TOKEN = sa.select(journal.c.token).where(
    journal.c.number == sa.bindparam("number"), journal.c.part == 0
)


class Ledger:
    """One scheduler's use of the ledger. A database's failure is raised as Unavailable.

    ``snapshot``, ``probe``, ``since``, ``commit`` and ``locked`` are for one thread at a time. The
    rest has a connection of its own, and may be called from any thread meanwhile.
    """

    def __init__(self, ledger_id: str, connection: Connection, background: Connection) -> None:
        self.id = ledger_id
        self._connection = connection
        self._background = background
        self._lease = Lease(connection)
        self._writer = BackgroundWriter(background, self._guard_background)
        self.reports = ReportStore(self._writer)
        self.decisions = DecisionStore(self._writer)
        self.shadowed_requests = ShadowedRequestStore(self._writer)
        backend = connection.backend
        self._files: FileWatch | None = None
        if isinstance(backend, SQLite) and backend.path:
            self._files = FileWatch(backend, backend.path)
            connection.before_connecting = background.before_connecting = (
                self._files.require_unchanged
            )
        generation = sa.literal_column(backend.generation, sa.String).label("generation")
        self._read_head = sa.select(
            head.c.number, head.c.token, head.c.ledger_id, head.c.oldest_format, generation
        )
        self._lock_head = self._read_head.with_for_update()
        self._count_rows = self._read_head.add_columns(_ROW_COUNT)
        self._advance_if_same_tables = f"{_ADVANCE} AND {backend.generation} = ?"
        # The newest entry handed out or written. After a restore its number may be used
        # again, but its token never is.
        self._newest = (-1, "")
        self._row_names: RowNames | None = None  # The rows that exist as of that entry.
        # Which tables the last snapshot read. A restore may bring back the very same head.
        self._generation: str | None = None
        self._needs_snapshot = False  # If set, nothing is written until a snapshot succeeds.
        self._next_count_at = 0.0
        self._commit_in_doubt = False  # If set, the server may still be running a commit.

    def snapshot(self) -> tuple[int, Iterator[Row]]:
        """The newest entry's number, and every row as of that entry, if the ledger is whole."""
        head_row, stored, self._row_names = self._read_checked_rows()
        if head_row.ledger_id != self.id or head_row.number < self._newest[0]:
            LOG.error(
                "Ledger %s at entry %d has been replaced by ledger %s at entry %d."
                " Claims that it lacks are lost until they are adopted again.",
                *(self.id, self._newest[0], head_row.ledger_id, head_row.number),
            )
        self.id, self._newest = head_row.ledger_id, (head_row.number, head_row.token)
        self._generation, self._needs_snapshot = head_row.generation, False
        if self._files:
            self._files.loaded_version = int(head_row.generation)
        return head_row.number, decode_rows(stored)

    def probe(self) -> None:
        """Raise Unavailable if the ledger still cannot be used."""
        self._reopen_changed_files()
        self._settle_commit_in_doubt()
        head_row = _query_head(self._connection, self._read_head)
        if self._was_replaced(head_row):
            self._read_checked_rows()

    def since(self, number: int) -> list[Entry] | None:
        """The entries after ``number``, or None if the caller must take a new snapshot."""
        self._reopen_changed_files()
        self._settle_commit_in_doubt()
        if self._row_names is None or time.monotonic() < self._next_count_at:
            return self._since(
                self._connection, _query_head(self._connection, self._read_head), number
            )
        # Rows that were added or deleted by hand, or by a dump of data alone, show only in this.
        head_row = _query_head(self._connection, self._count_rows)
        self._next_count_at = time.monotonic() + max(1, head_row.rows / _ROWS_COUNTED_PER_SECOND)
        entries = self._since(self._connection, head_row, number)
        if (
            entries is not None
            and self._row_names
            and self._row_names.checksum.rows != head_row.rows
        ):
            self._needs_snapshot = True
            return None
        return entries

    def commit(self, entry: Entry) -> bool:
        """Write the entry durably if its number is next. If not, return False: catch up first."""
        self._lease.wait_for_others()
        number, parent = self._newest
        if number != entry.number - 1:
            parent = _query_head(self._connection, self._read_head).token
        encoded = EncodedEntry(entry, self._row_names_at(parent))
        with contextlib.ExitStack() as stack:
            transaction = stack.enter_context(self._connection.transaction(write=True))
            return self._commit(transaction, stack, encoded, parent)

    @contextlib.contextmanager
    def locked(self) -> Iterator["LockedLedger"]:
        """Keep other writers out until the block commits or ends. They wait, so be brief.

        In a cluster, a commit that was already on its way can still undo the block. So run it in
        ``despite_races``.
        """
        self._reopen_changed_files()
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._lease.held())
            transaction = stack.enter_context(self._connection.transaction(write=True))
            yield LockedLedger(self, transaction, stack)

    def despite_races(self, work: Callable[[], T]) -> T:
        """Repeat ``work`` for a while, if it fails only because another scheduler has written."""
        try:
            return self._connection.despite_races(work)
        finally:
            self._lease.release()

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
            self._files.close(self._connection, self._background)
        else:
            self._connection.close()
            self._background.close()

    def _read_checked_rows(self) -> tuple[Any, Iterable[StoredDocument], RowNames]:
        self._reopen_changed_files()
        self._settle_commit_in_doubt()
        with self._connection.transaction(write=False) as transaction:
            head_row = _query_head(transaction, self._read_head)
            try:
                stored, names = consistency.read_rows(
                    transaction, self._connection.backend, head_row.number, head_row.token
                )
            except Unavailable:
                self._needs_snapshot = True
                raise
        return head_row, stored, names

    def _reopen_changed_files(self) -> None:
        if self._files and self._files.changed():
            self._needs_snapshot = True
            self._files.reopen(self._connection, self._background)
            LOG.warning("The ledger's files changed while in use, and have been opened again")

    def _require_same_files(self) -> None:
        if self._files:
            self._files.require_unchanged()

    def _was_replaced(self, head_row: Any) -> bool:
        same_tables = self._generation in (None, head_row.generation)
        return self._needs_snapshot or head_row.ledger_id != self.id or not same_tables

    def _guard_background(self, transaction: Transaction) -> None:
        self._require_same_files()
        head_row = _query_head(transaction, self._read_head)
        backend = self._background.backend
        if backend.clustered:
            # This connection may reach another node, which made its tables at another moment.
            schema.require_restored(transaction, backend)
            replaced = self._needs_snapshot or head_row.ledger_id != self.id
        else:
            replaced = self._was_replaced(head_row)
        if replaced:
            raise Unavailable("The ledger has yet to be reloaded.")

    def _row_names_at(self, token: str) -> RowNames | None:
        return self._row_names if token == self._newest[1] else None

    def _move_to(self, number: int, token: str, parent: str, written: dict[bytes, Any]) -> None:
        """Note that the entries from ``parent`` to ``token`` wrote these rows."""
        self._row_names = self._row_names_at(parent)
        if self._row_names:
            self._row_names.apply(written)
        self._newest = (number, token)

    def _since(
        self, source: Connection | Transaction, head_row: Any, number: int
    ) -> list[Entry] | None:
        if self._was_replaced(head_row) or head_row.number < number:
            return None
        entries: list[Entry] = []
        written: dict[bytes, Any] = {}
        parent = head_row.token
        if head_row.number > number:
            parts = source.query(_ENTRIES, {"first": number + 1, "last": head_row.number})
            if len({part.number for part in parts}) != head_row.number - number:
                return None
            if (
                parts[-1].token != head_row.token
            ):  # The journal is from another history than the head.
                return None
            (entries, written), parent = decode_entries(parts), parts[0].parent
        if self._newest[0] == number and self._newest[1] != parent:
            return None
        self._move_to(head_row.number, head_row.token, parent, written)
        if self._row_names and Checksum.in_token(head_row.token) not in (
            None,
            self._row_names.checksum,
        ):
            self._needs_snapshot = True
            return None
        return entries

    def _commit(
        self, transaction: Transaction, held: contextlib.ExitStack, entry: EncodedEntry, parent: str
    ) -> bool:
        """Write and commit. Closing ``held`` ends the transaction and frees the connection."""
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

    def _write(self, transaction: Transaction, entry: EncodedEntry, parent: str) -> bool:
        advance, oldest = _ADVANCE, entry.oldest_format
        values = [entry.number, entry.token, oldest, oldest, entry.number - 1, parent]
        if self._generation is not None and not self._connection.backend.in_memory:
            advance, values = self._advance_if_same_tables, [*values, self._generation]
        if not transaction.write(advance, values):
            return False
        for part, body in enumerate(entry.parts):
            transaction.write(_APPEND, (entry.number, part, entry.token, parent, entry.size, body))
        ROWS.write(transaction, entry.rows)
        return True

    def _was_written(self, entry: EncodedEntry) -> bool:
        """Find out whether a commit took effect, when its answer never came."""
        self._commit_in_doubt = True
        self._settle_commit_in_doubt()
        found = self._connection.query(_ENTRY_TOKEN, {"number": entry.number})
        return bool(found) and found[0].token == entry.token

    def _settle_commit_in_doubt(self) -> None:
        # A commit in flight holds the head's lock. Once that lock has been free, the commit has
        # either taken effect or never will, so it cannot change what is read next.
        if self._commit_in_doubt:
            self._connection.despite_races(self._pass_through_lock)
            self._commit_in_doubt = False

    def _pass_through_lock(self) -> None:
        with self._connection.transaction(write=True) as transaction:
            _query_head(transaction, self._lock_head)
            if self._connection.backend.clustered:
                # Only a write is felt on other nodes, where it aborts the commit in flight.
                for step in (1, -1):
                    transaction.execute(head.update().values(number=head.c.number + step))
                transaction.commit()


class LockedLedger:
    """The ledger while its head is locked."""

    def __init__(self, ledger: Ledger, transaction: Transaction, held: contextlib.ExitStack):
        self._ledger = ledger
        self._transaction = transaction
        self._held = held
        self._top = _query_head(transaction, ledger._lock_head)

    def since(self, number: int) -> list[Entry] | None:
        """As ``Ledger.since``. Leave the block before taking a snapshot."""
        return self._ledger._since(self._transaction, self._top, number)

    def commit(self, entry: Entry) -> None:
        """Write the next entry, and release the lock."""
        if entry.number != self._top.number + 1:
            raise ValueError(f"entry {entry.number} does not follow {self._top.number}")
        encoded = EncodedEntry(entry, self._ledger._row_names_at(self._top.token))
        if not self._ledger._commit(self._transaction, self._held, encoded, self._top.token):
            raise unavailable("The ledger changed although its head was locked.", Fault.RACE)


def _query_head(source: Connection | Transaction, statement: sa.Executable) -> Any:
    found = source.query(statement)
    if not found:
        raise Unavailable("The ledger's head is missing. Restore the ledger from a backup.")
    if found[0].oldest_format > FORMAT:
        raise Unavailable(schema.too_new("The ledger", found[0].oldest_format))
    return found[0]

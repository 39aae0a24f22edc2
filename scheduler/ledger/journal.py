"""The ledger: numbered entries, each committed together with the rows that it changes."""

import contextlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from scheduler.ledger import schema
from scheduler.ledger.backends import Fault
from scheduler.ledger.decisions import Decisions
from scheduler.ledger.direct import marks
from scheduler.ledger.entries import Encoded, decode_entries, decode_rows
from scheduler.ledger.link import Link, Transaction, fault_of
from scheduler.ledger.reports import Reports
from scheduler.ledger.shelf import ROWS
from scheduler.ledger.tables import FORMAT, head, journal
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Entry, Row

# What trim() keeps. A scheduler that is further behind reloads.
KEPT_ENTRIES = 20_000
KEPT_BYTES = 64 * 2**20
_ENTRIES_PER_DELETE = 500

_HEAD = sa.select(head.c.number, head.c.token, head.c.ledger_id, head.c.oldest_format)
_LOCK_HEAD = _HEAD.with_for_update()
_ADVANCE = (
    f"UPDATE {head.name} SET number = ?, token = ?"
    f" WHERE id = 1 AND number = ? AND token = ? AND oldest_format <= {FORMAT}"
)
_APPEND = f"INSERT INTO {journal.name} (number, part, token, parent, size, body) VALUES {marks(6)}"
_ENTRIES = (
    sa.select(journal.c.number, journal.c.parent, journal.c.body)
    .where(journal.c.number.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(journal.c.number, journal.c.part)
)
_WRITER = sa.select(journal.c.token).where(
    journal.c.number == sa.bindparam("number"), journal.c.part == 0
)


class Ledger:
    """One scheduler's use of the ledger. A database's failure is raised as Unavailable.

    ``snapshot``, ``since``, ``commit`` and ``locked`` are for one thread at a time. The rest has a
    connection of its own, and may be called from any thread meanwhile.
    """

    def __init__(self, ledger_id: str, link: Link, background: Link) -> None:
        self.id = ledger_id
        self.reports = Reports(background)
        self.decisions = Decisions(background)
        self._link = link
        self._background = background
        # The newest entry handed out or written. After a restore its number may come round
        # again, but never with its token.
        self._known = (-1, "")
        self._in_doubt = False  # a commit of ours may still be under way on the server

    def snapshot(self) -> tuple[int, Iterator[Row]]:
        """The newest entry's number, and every row as of that entry."""
        self._end_doubt()
        with self._link.transaction(write=False) as transaction:
            top = _head(transaction, _HEAD)
            stored = ROWS.read(transaction)
        self.id, self._known = top.ledger_id, (top.number, top.token)
        return top.number, decode_rows(stored)

    def since(self, number: int) -> list[Entry] | None:
        """The entries after ``number``, or None if the caller must take a new snapshot."""
        self._end_doubt()
        return self._since(self._link, _head(self._link, _HEAD), number)

    def commit(self, entry: Entry) -> bool:
        """Write the entry durably if it is next in line. False: not written, so catch up."""
        encoded = Encoded(entry)
        number, parent = self._known
        if number != entry.number - 1:
            parent = _head(self._link, _HEAD).token
        with contextlib.ExitStack() as stack:
            transaction = stack.enter_context(self._link.transaction(write=True))
            return self._commit(transaction, stack, encoded, parent)

    @contextlib.contextmanager
    def locked(self) -> Iterator["Locked"]:
        """Keep other writers out until the block commits or ends. They wait, so be brief."""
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
        self._background.write_batches(
            range(oldest, last + 1, _ENTRIES_PER_DELETE),
            lambda transaction, first: transaction.execute(
                journal.delete().where(number <= min(first + _ENTRIES_PER_DELETE - 1, last))
            ),
        )

    def close(self) -> None:
        self._link.close()
        self._background.close()

    def _since(self, source: Link | Transaction, top: Any, number: int) -> list[Entry] | None:
        if top.ledger_id != self.id or top.number < number:
            return None
        entries, token = [], top.token
        if top.number > number:
            parts = source.query(_ENTRIES, {"first": number + 1, "last": top.number})
            if len({part.number for part in parts}) != top.number - number:
                return None
            entries, token = decode_entries(parts), parts[0].parent
        if self._known[0] == number and self._known[1] != token:
            return None
        self._known = (top.number, top.token)
        return entries

    def _commit(
        self, transaction: Transaction, held: contextlib.ExitStack, entry: Encoded, parent: str
    ) -> bool:
        """Write and commit. Closing ``held`` ends the transaction and frees the link."""
        sent = False
        try:
            with held:
                if not _write(transaction, entry, parent):
                    return False
                sent = True
                transaction.commit()
        except Unavailable as error:
            if fault_of(error) is Fault.RACE:
                return False
            if not sent or not self._was_written(entry):
                raise
        self._known = (entry.number, entry.token)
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
                _head(transaction, _LOCK_HEAD)
            self._in_doubt = False


class Locked:
    """The ledger while its head is locked."""

    def __init__(self, ledger: Ledger, transaction: Transaction, held: contextlib.ExitStack):
        self._ledger = ledger
        self._transaction = transaction
        self._held = held
        self._top = _head(transaction, _LOCK_HEAD)

    def since(self, number: int) -> list[Entry] | None:
        """As ``Ledger.since``. Leave the block before taking a snapshot."""
        return self._ledger._since(self._transaction, self._top, number)

    def commit(self, entry: Entry) -> None:
        """Write the next entry, and release the lock."""
        if entry.number != self._top.number + 1:
            raise ValueError(f"entry {entry.number} does not follow {self._top.number}")
        if not self._ledger._commit(self._transaction, self._held, Encoded(entry), self._top.token):
            # A Galera cluster locks on one node only.
            raise Unavailable("Another scheduler wrote to the ledger through another server.")


def _head(source: Link | Transaction, statement: sa.Executable) -> Any:
    found = source.query(statement)
    if not found:
        raise Unavailable("The ledger's head is missing. Restore the ledger from a backup.")
    if found[0].oldest_format > FORMAT:
        raise Unavailable(schema.too_new("The ledger", found[0].oldest_format))
    return found[0]


def _write(transaction: Transaction, entry: Encoded, parent: str) -> bool:
    if not transaction.write(_ADVANCE, (entry.number, entry.token, entry.number - 1, parent)):
        return False
    for part, body in enumerate(entry.parts):
        transaction.write(_APPEND, (entry.number, part, entry.token, parent, entry.size, body))
    ROWS.write(transaction, entry.rows)
    return True

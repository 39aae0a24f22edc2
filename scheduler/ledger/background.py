"""The writes that no caller waits for: history, stored reports and trimming."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from scheduler.ledger.connection import Connection, Transaction
from scheduler.model.errors import Unavailable

LOG = logging.getLogger(__name__)

T = TypeVar("T")

_TRIES_ALONE = 2


class BackgroundWriter:
    def __init__(self, connection: Connection, guard: Callable[[Transaction], None]) -> None:
        """``guard`` raises Unavailable during a restore, because a new row could break that."""
        self.connection = connection
        self._guard = guard

    def write_batches(self, batches: Iterable[T], write: Callable[[Transaction, T], Any]) -> None:
        def guarded(transaction: Transaction, batch: T) -> None:
            self._guard(transaction)
            write(transaction, batch)

        self.connection.write_batches(batches, guarded)

    def write_records(
        self,
        batches: Iterable[list[T]],
        write: Callable[[Transaction, list[T]], Any],
        trial: Callable[[Transaction], Any],
        describe: Callable[[T], str],
        done: Callable[[T], None] = lambda record: None,
    ) -> None:
        """Write records in order, leaving out any that the database refuses while it takes others.

        ``trial`` writes a small record and deletes it. If that fails too, the fault is not a
        record's, and Unavailable is raised. ``done`` is told of the last record dealt with so far.
        """

        def try_writing(records: list[T]) -> Unavailable | None:
            try:
                self.write_batches([records], write)
            except Unavailable as error:
                try:
                    self.write_batches([None], lambda transaction, _: trial(transaction))
                except Unavailable:
                    raise error from None
                return error
            return None

        for batch in self.connection.paced(batches):
            if try_writing(batch) is None:
                done(batch[-1])
                continue
            for record in batch:
                for _ in range(_TRIES_ALONE):
                    error = try_writing([record])
                    if error is None:
                        break
                else:
                    LOG.warning("Leaving out %s: %s", describe(record), error)
                done(record)

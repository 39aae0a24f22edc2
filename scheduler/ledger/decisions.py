"""The history of decisions, kept outside the journal."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from scheduler.ledger import codec
from scheduler.ledger.backends import DatabaseTime
from scheduler.ledger.background import BackgroundWriter
from scheduler.ledger.connection import Transaction
from scheduler.ledger.tables import decisions
from scheduler.model.journal import Document
from scheduler.model.text import quoted

LOG = logging.getLogger(__name__)

LARGEST_BYTES = 2 * 2**20  # The limit on one decision, once it is compressed.
_PER_TRANSACTION = 200
_TRIAL_KEY = "?" * 256  # No consumer's name is this long.

_COLUMNS = f"{decisions.name} (consumer, body)"
_FIND = (
    sa.select(decisions.c.body)
    .where(decisions.c.consumer == sa.bindparam("consumer"))
    .order_by(decisions.c.id.desc())
)


class _PackedDecision(NamedTuple):
    position: int  # Its place among the decisions that ``save`` was given, from 1.
    consumer: str
    body: bytes


class DecisionStore:
    def __init__(self, writer: BackgroundWriter) -> None:
        self._writer = writer
        self._connection = writer.connection

    def save(
        self,
        made: Iterable[tuple[str, Document]],
        progress: Callable[[int], None] = lambda count: None,
    ) -> None:
        """Add (consumer, decision) pairs, oldest first, except any that can never be written.

        A call that fails may have added some: ``progress`` is told how many need no repeating.
        """
        self._writer.write_records(
            codec.batches(_records(made), _PER_TRANSACTION),
            _insert,
            _try_writing,
            describe=lambda record: f"the decision on {quoted(record.consumer)}",
            done=lambda record: progress(record.position),
        )

    def find(self, consumer: str, limit: int) -> list[Document]:
        """The consumer's latest decisions, newest first."""
        statement = _FIND.limit(min(limit, 2**31 - 1))
        found = self._connection.query(statement, {"consumer": codec.to_bytes(consumer)})
        return [codec.load(row.body, "decision on", consumer) for row in found]

    def trim(self, max_age: float, max_count: int) -> None:
        """Keep the newest ``max_count`` decisions, except those over ``max_age`` seconds old."""
        self._writer.write_batches(
            self._unwanted(max_age, max_count),
            lambda transaction, ids: transaction.execute(
                decisions.delete().where(decisions.c.id.between(*ids))
            ),
        )

    def _unwanted(self, max_age: float, max_count: int) -> Iterator[tuple[int, int]]:
        """Ranges of ids from the oldest on. Ids rise with time, so age needs no index."""
        id_ = decisions.c.id
        surplus = self._connection.query(
            sa.select(id_).order_by(id_.desc()).offset(max_count).limit(1)
        )
        unwanted = decisions.c.written <= DatabaseTime() - max_age
        if surplus:
            unwanted |= id_ <= surplus[0].id
        oldest = sa.select(id_, unwanted).order_by(id_).limit(_PER_TRANSACTION)
        while ids := [
            number for number, is_unwanted in self._connection.query(oldest) if is_unwanted
        ]:
            yield ids[0], ids[-1]


def _insert(transaction: Transaction, records: list[_PackedDecision]) -> None:
    values = ((codec.to_bytes(record.consumer), record.body) for record in records)
    transaction.insert(_COLUMNS, values, width=2)


def _try_writing(transaction: Transaction) -> None:
    _insert(transaction, [_PackedDecision(0, _TRIAL_KEY, b"{}")])
    transaction.execute(
        decisions.delete().where(decisions.c.consumer == codec.to_bytes(_TRIAL_KEY))
    )


def _records(made: Iterable[tuple[str, Document]]) -> Iterator[tuple[_PackedDecision, int]]:
    previous, body = None, None
    for position, (consumer, decision) in enumerate(made, 1):
        if decision is not previous:  # The consumers of a refused batch share one decision.
            previous, body = decision, codec.pack_or_warn(decision, "decision on", consumer)
        if body is None:
            continue
        if len(body) > LARGEST_BYTES:
            LOG.warning("The decision on %s is too large for the history.", quoted(consumer))
        else:
            yield _PackedDecision(position, consumer, body), len(body)

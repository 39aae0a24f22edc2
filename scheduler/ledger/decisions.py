"""The history of decisions, kept outside the journal."""

import logging
from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from scheduler.ledger import codec
from scheduler.ledger.backends import Now
from scheduler.ledger.link import Link
from scheduler.ledger.tables import decisions
from scheduler.model.journal import Document
from scheduler.model.text import quoted

LOG = logging.getLogger(__name__)

LARGEST_BYTES = 2 * 2**20  # compressed
_PER_TRANSACTION = 200

_COLUMNS = f"{decisions.name} (consumer, body)"
_FIND = (
    sa.select(decisions.c.body)
    .where(decisions.c.consumer == sa.bindparam("consumer"))
    .order_by(decisions.c.id.desc())
)


class Decisions:
    def __init__(self, link: Link) -> None:
        self._link = link

    def save(self, made: Iterable[tuple[str, Document]]) -> None:
        """Add (consumer, decision) pairs, oldest first. A call that fails may have added some."""
        self._link.write_batches(
            codec.batches(_records(made), _PER_TRANSACTION),
            lambda transaction, batch: transaction.insert(_COLUMNS, batch, width=2),
        )

    def find(self, consumer: str, limit: int) -> list[Document]:
        """The consumer's latest decisions, newest first."""
        statement = _FIND.limit(min(limit, 2**31 - 1))
        found = self._link.query(statement, {"consumer": codec.to_bytes(consumer)})
        return [codec.load(row.body, "decision on", consumer) for row in found]

    def trim(self, max_age: float, max_count: int) -> None:
        """Keep the newest ``max_count`` decisions, less those over ``max_age`` seconds old."""
        self._link.write_batches(
            self._unwanted(max_age, max_count),
            lambda transaction, ids: transaction.execute(
                decisions.delete().where(decisions.c.id.between(*ids))
            ),
        )

    def _unwanted(self, max_age: float, max_count: int) -> Iterator[tuple[int, int]]:
        """Ranges of ids from the oldest on. Ids rise with time, so age needs no index."""
        id_ = decisions.c.id
        surplus = self._link.query(sa.select(id_).order_by(id_.desc()).offset(max_count).limit(1))
        unwanted = decisions.c.written <= Now() - max_age
        if surplus:
            unwanted |= id_ <= surplus[0].id
        oldest = sa.select(id_, unwanted).order_by(id_).limit(_PER_TRANSACTION)
        while ids := [number for number, goes in self._link.query(oldest) if goes]:
            yield ids[0], ids[-1]


def _records(made: Iterable[tuple[str, Document]]) -> Iterator[tuple[tuple[bytes, bytes], int]]:
    previous, body = None, b""
    for consumer, decision in made:
        if decision is not previous:  # the consumers of a refused batch share one
            previous, body = decision, codec.pack(codec.dump(decision))
        if len(body) > LARGEST_BYTES:
            LOG.warning("The decision on %s is too large for the history.", quoted(consumer))
        else:
            yield (codec.to_bytes(consumer), body), len(body)

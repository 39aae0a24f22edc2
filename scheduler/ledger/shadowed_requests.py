"""The records of shadowed requests, kept outside the journal.

Beside them is one record of each service's shadow itself, which has the outcome ``_SHADOW``.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from scheduler.ledger import codec, direct
from scheduler.ledger.backends import DatabaseTime
from scheduler.ledger.background import BackgroundWriter
from scheduler.ledger.connection import Transaction
from scheduler.ledger.tables import shadowed_requests as table
from scheduler.model.journal import Document

_SHADOW = "shadow"
_PER_TRANSACTION = 200
_COLUMNS = f"{table.name} (name, service, outcome, asked, microseconds, body)"
_IS_REQUEST = table.c.outcome != _SHADOW


class Period(NamedTuple):
    """The requests of these services from ``since`` until before ``until``, as Unix times."""

    services: Collection[str]
    since: float
    until: float


class OutcomeCount(NamedTuple):
    """So many requests had this outcome, and took this long to decide."""

    outcome: str
    microseconds: int | None
    requests: int
    first: float


class ShadowedRequestStore:
    def __init__(self, writer: BackgroundWriter) -> None:
        self._writer = writer
        self._connection = writer.connection

    def save(self, service: str, records: Sequence[tuple[float, Document]]) -> None:
        """Add (time, record) pairs. A record replaces any with its id, so a repeat is harmless."""
        by_name = {f"{service}/{record['id']}": (asked, record) for asked, record in records}
        rows = (
            _row(name, service, record["outcome"], asked, _rounded(record["seconds"]), record)
            for name, (asked, record) in by_name.items()
        )
        sized = ((row, len(row[-1])) for row in rows)
        self._writer.write_batches(codec.batches(sized, _PER_TRANSACTION), _replace)

    def save_shadow(self, service: str, now: float, status: Document) -> None:
        self._writer.write_batches([[_row(service, service, _SHADOW, now, None, status)]], _replace)

    def shadow(self, service: str) -> Document | None:
        found = self._bodies(sa.select(table).where(table.c.name == codec.to_bytes(service)))
        return found[0] if found else None

    def count(self, period: Period) -> list[OutcomeCount]:
        keys = (table.c.outcome, table.c.microseconds)
        counts = sa.select(*keys, sa.func.count(), sa.func.min(table.c.asked)).group_by(*keys)
        return [OutcomeCount(*row) for row in self._connection.query(_within(counts, period))]

    def newest(self, period: Period, outcome: str | None, limit: int | None) -> list[Document]:
        """The records of one outcome, or of all if that is None, newest first."""
        statement = _within(sa.select(table), period).order_by(table.c.asked.desc()).limit(limit)
        return self._bodies(statement.where(table.c.outcome == outcome) if outcome else statement)

    def trim(self, max_age: float, max_count: int) -> None:
        """Keep the newest ``max_count`` records, except those over ``max_age`` seconds old."""
        self._writer.write_batches(self._unwanted(max_age, max_count), _delete)

    def _unwanted(self, max_age: float, max_count: int) -> Iterator[list[bytes]]:
        asked = table.c.asked
        cutoff = float(self._connection.query(sa.select(DatabaseTime()))[0][0]) - max_age
        newest_first = sa.select(asked).where(_IS_REQUEST).order_by(asked.desc())
        if surplus := self._connection.query(newest_first.offset(max_count).limit(1)):
            cutoff = max(cutoff, surplus[0].asked)
        oldest = sa.select(table.c.name).where(asked <= cutoff).limit(_PER_TRANSACTION)
        while names := [bytes(row.name) for row in self._connection.query(oldest)]:
            yield names

    def _bodies(self, statement: sa.Select[Any]) -> list[Document]:
        return [
            {"service": row.service, **codec.load(row.body, "shadowed request of", row.service)}
            for row in self._connection.query(statement)
        ]


def _within(statement: Any, period: Period) -> Any:
    return statement.where(
        _IS_REQUEST,
        table.c.service.in_(period.services),
        table.c.asked >= period.since,
        table.c.asked < period.until,
    )


def _rounded(seconds: float | None) -> int | None:
    """Microseconds, to two significant figures, so that few distinct values must be counted."""
    return None if seconds is None else round(float(f"{seconds:.2g}") * 1e6)


def _row(
    name: str, service: str, outcome: str, asked: float, microseconds: int | None, body: Document
) -> tuple[Any, ...]:
    packed = codec.pack(codec.dump(body))
    return codec.to_bytes(name), service, outcome, asked, microseconds, packed


def _replace(transaction: Transaction, rows: list[tuple[Any, ...]]) -> None:
    _delete(transaction, [row[0] for row in rows])
    transaction.insert(_COLUMNS, rows, width=6)


def _delete(transaction: Transaction, names: list[bytes]) -> None:
    where = f"name IN {direct.placeholders(len(names))}"
    transaction.write(f"DELETE FROM {table.name} WHERE {where}", names)

"""Named documents of any size in one SQL table, each as one or more parts."""

import marshal
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from scheduler.ledger import codec, direct, tables
from scheduler.ledger.backends import DatabaseTime
from scheduler.ledger.connection import Transaction

StoredDocument = tuple[bytes, bytes, float]  # The name, the packed document and its age.

_MOST_COMPRESSED_BYTES = 8 * 2**20


class DocumentTable:
    def __init__(self, table: sa.Table, parts_per_read: int) -> None:
        name, part = table.c.name, table.c.part
        self._name = table.name
        self._page = (
            sa.select(name, part, table.c.body, table.c.written)
            .where(name >= sa.bindparam("name"))
            .where((name > sa.bindparam("name")) | (part > sa.bindparam("part")))
            .order_by(name, part)
            .limit(parts_per_read)
        )

    def write(self, transaction: Transaction, bodies: Mapping[bytes, bytes | None]) -> None:
        """Replace documents, and delete those given as None."""
        names = list(bodies)
        for start in range(0, len(names), direct.MOST_VALUES):
            some = names[start : start + direct.MOST_VALUES]
            where = f"name IN {direct.placeholders(len(some))}"
            transaction.write(f"DELETE FROM {self._name} WHERE {where}", some)
        kept = ((name, body) for name, body in bodies.items() if body is not None)
        self._insert(transaction, ["name"], kept)

    def add(
        self, transaction: Transaction, documents: Iterable[StoredDocument], now: float
    ) -> None:
        """Insert new documents, which keep their ages. ``now`` is the database's time."""
        dated = ((name, now - age, body) for name, body, age in documents)
        self._insert(transaction, ["name", "written"], dated)

    def read(self, transaction: Transaction) -> Iterable[StoredDocument]:
        """Every document, in order of name.

        Everything is fetched now, so a slow caller does not keep the transaction open. The pages
        are compressed, so that the ledger is not in memory twice over while a caller loads it.
        """
        now = float(transaction.query(sa.select(DatabaseTime()))[0][0])
        pages: list[bytes] = []
        after = {"name": b"", "part": -1}
        while page := transaction.query(self._page, after):
            # Long documents are compressed already. Trying again would take so long that the
            # server might end the transaction for being idle.
            long = sum(len(row.body) for row in page) > _MOST_COMPRESSED_BYTES
            data = marshal.dumps([tuple(row) for row in page])
            pages.append(zlib.compress(data, level=0 if long else 1))
            after = {"name": page[-1].name, "part": page[-1].part}
        return _Pages(pages, now)

    def _insert(
        self, transaction: Transaction, columns: list[str], documents: Iterable[tuple[Any, ...]]
    ) -> None:
        """Insert a record for each part. A document is a value for each column, then its body."""
        into = f"{self._name} (part, {', '.join(columns)}, body)"
        transaction.insert(into, _parts(documents), width=len(columns) + 2)


def _parts(documents: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    for document in documents:
        if len(document[-1]) <= codec.PART_BYTES:
            yield 0, *document
        else:
            for number, part in enumerate(codec.split(document[-1])):
                yield number, *document[:-1], part


class _Pages:
    """Fetched documents, which can be gone through more than once."""

    def __init__(self, pages: list[bytes], now: float) -> None:
        self._pages = pages
        self._now = now

    def __iter__(self) -> Iterator[StoredDocument]:
        parts = (part for page in self._pages for part in marshal.loads(zlib.decompress(page)))
        for name, group in groupby(parts, itemgetter(0)):
            _, _, bodies, written = zip(*group, strict=True)
            yield name, b"".join(bodies), max(0.0, self._now - written[0])


ROWS = DocumentTable(tables.rows, parts_per_read=2000)
REPORTS = DocumentTable(tables.reports, parts_per_read=200)

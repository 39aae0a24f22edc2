"""Named documents of any size in one SQL table, each as one or more parts."""

import marshal
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from scheduler.ledger import codec, direct, tables
from scheduler.ledger.backends import Now
from scheduler.ledger.connection import Transaction

Stored = tuple[bytes, bytes, float]  # name, packed document, age

_PARTS_PER_INSERT = 1000


class DocumentTable:
    def __init__(self, table: sa.Table, parts_per_read: int) -> None:
        name, part = table.c.name, table.c.part
        self._insert = table.insert()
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
            where = f"name IN {direct.marks(len(some))}"
            transaction.write(f"DELETE FROM {self._name} WHERE {where}", some)
        parts = (
            (name, number, part)
            for name, body in bodies.items()
            if body is not None
            for number, part in enumerate(codec.split(body))
        )
        transaction.insert(f"{self._name} (name, part, body)", parts, width=3)

    def add(self, transaction: Transaction, records: Iterable[dict[str, Any]]) -> None:
        """Insert new documents, each given as values for the table's columns less ``part``."""
        parts = (
            (record | {"part": number, "body": part}, len(part))
            for record in records
            for number, part in enumerate(codec.split(record["body"]))
        )
        for batch in codec.batches(parts, _PARTS_PER_INSERT):
            transaction.execute(self._insert, batch)

    def read(self, transaction: Transaction) -> Iterable[Stored]:
        """Every document, in order of name.

        All is fetched now, so the transaction can end however slow the caller is. Pages wait
        compressed, so that the ledger is not in memory twice over while a caller loads it.
        """
        now = float(transaction.query(sa.select(Now()))[0][0])
        pages: list[bytes] = []
        after = {"name": b"", "part": -1}
        while page := transaction.query(self._page, after):
            pages.append(zlib.compress(marshal.dumps([tuple(row) for row in page]), 1))
            after = {"name": page[-1].name, "part": page[-1].part}
        return _Pages(pages, now)


class _Pages:
    """Fetched documents, which can be gone through more than once."""

    def __init__(self, pages: list[bytes], now: float) -> None:
        self._pages = pages
        self._now = now

    def __iter__(self) -> Iterator[Stored]:
        parts = (part for page in self._pages for part in marshal.loads(zlib.decompress(page)))
        for name, group in groupby(parts, itemgetter(0)):
            _, _, bodies, written = zip(*group, strict=True)
            yield name, b"".join(bodies), max(0.0, self._now - written[0])


ROWS = DocumentTable(tables.rows, parts_per_read=2000)
REPORTS = DocumentTable(tables.reports, parts_per_read=200)

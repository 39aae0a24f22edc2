"""Journal entries and rows, to and from their stored form."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, cast, get_args

from scheduler.ledger import codec
from scheduler.ledger.shelf import Stored
from scheduler.model.journal import Change, Entry, Row, Table

# A newer release that shares the ledger may have further tables. They are left alone.
_KNOWN_TABLES = frozenset(get_args(Table))


def new_token() -> str:
    return secrets.token_hex(16)


def row_name(table: str, key: str) -> bytes:
    return codec.to_bytes(f"{table}/{key}")


def table_and_key(name: bytes) -> tuple[str, str]:
    table, _, key = codec.to_text(name).partition("/")
    return table, key


class Encoded:
    """An entry ready to write. Each document is serialised once, for its row and the journal."""

    def __init__(self, entry: Entry) -> None:
        self.number = entry.number
        self.token = new_token()
        self.rows: dict[bytes, bytes | None] = {}
        changes = []
        for table, key, value in entry.changes:
            text = codec.dump(value)
            self.rows[row_name(table, key)] = None if value is None else codec.pack(text)
            changes.append(b'["%s",%s,%s]' % (table.encode(), codec.dump(key), text))
        text = b"[%s]" % b",".join(changes)
        self.size = len(text)
        self.parts = codec.split(codec.pack(text))


def decode_entries(parts: Sequence[Any]) -> list[Entry]:
    """Entries from the journal's records, which come in order of number and part."""
    entries = []
    for number, group in groupby(parts, attrgetter("number")):
        changes = codec.load(b"".join(part.body for part in group), "journal entry", number)
        entries.append(Entry(number, [Change(*c) for c in changes if c[0] in _KNOWN_TABLES]))
    return entries


def decode_rows(stored: Iterable[Stored]) -> Iterator[Row]:
    for name, body, age in stored:
        table, key = table_and_key(name)
        if table in _KNOWN_TABLES:
            yield Row(cast(Table, table), key, codec.load(body, f"{table} row", key), age)

"""Journal entries and rows, to and from their stored form."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, cast, get_args

from scheduler.ledger import codec
from scheduler.ledger.checksum import RowNames, new_token
from scheduler.ledger.document_table import StoredDocument
from scheduler.model.formats import format_needed
from scheduler.model.journal import Change, Document, Entry, Row, Table

# A newer release that shares the ledger may have further tables. They are left alone.
_KNOWN_TABLES = frozenset(get_args(Table))
_HOST_FIRST = b'{"host":'


def row_name(table: str, key: str) -> bytes:
    return codec.to_bytes(f"{table}/{key}")


def table_and_key(name: bytes) -> tuple[str, str]:
    table, _, key = codec.to_text(name).partition("/")
    return table, key


class EncodedEntry:
    """An entry ready to write. Each document is serialised once, for its row and the journal."""

    def __init__(self, entry: Entry, names: RowNames | None) -> None:
        self.number = entry.number
        self.rows: dict[bytes, bytes | None] = {}
        self.oldest_format = 1  # Releases of an earlier format would misread or damage the entry.
        changes = []
        last_claim: Document = {}
        after_host = b""  # This is the text of the last claim, from the end of its host on.
        for table, key, value in entry.changes:
            if table == "claims" and value and _differs_only_in_host(value, last_claim):
                text = _HOST_FIRST + codec.dump(value["host"]) + after_host
            else:
                text = codec.dump(value)
                self.oldest_format = max(self.oldest_format, format_needed(table, value))
                if table == "claims" and value and text.startswith(_HOST_FIRST):
                    last_claim = value
                    after_host = text[len(_HOST_FIRST + codec.dump(value["host"])) :]
            self.rows[row_name(table, key)] = None if value is None else codec.pack(text)
            changes.append(b'["%s",%s,%s]' % (table.encode(), codec.dump(key), text))
        text = b"[%s]" % b",".join(changes)
        self.token = new_token(names.after(self.rows) if names else None)
        self.size = len(text)
        self.parts = codec.split(codec.pack(text))


def _differs_only_in_host(claim: Document, other: Document) -> bool:
    """Most claims of a large request do, and share the document of their item."""
    return (
        bool(other)
        and claim.get("item") is other.get("item")
        and claim == {**other, "host": claim.get("host")}
    )


def load_changes(parts: Sequence[Any]) -> list[Change]:
    """One entry's changes, to any table, from its records in the journal."""
    body = b"".join(part.body for part in parts)
    return [Change(*change) for change in codec.load(body, "journal entry", parts[0].number)]


def rows_written(changes: Iterable[Change]) -> dict[bytes, Any]:
    """What these changes leave in each row, by its name."""
    return {row_name(table, key): value for table, key, value in changes}


def decode_entries(parts: Sequence[Any]) -> tuple[list[Entry], dict[bytes, Any]]:
    """Entries from the journal's records, in order of number and part, and the rows they wrote."""
    entries, written = [], {}
    for number, group in groupby(parts, attrgetter("number")):
        changes = load_changes(list(group))
        written.update(rows_written(changes))
        entries.append(Entry(number, [c for c in changes if c.table in _KNOWN_TABLES]))
    return entries, written


def decode_rows(stored: Iterable[StoredDocument]) -> Iterator[Row]:
    for name, body, age in stored:
        table, key = table_and_key(name)
        if table in _KNOWN_TABLES:
            yield Row(cast(Table, table), key, codec.load(body, f"{table} row", key), age)

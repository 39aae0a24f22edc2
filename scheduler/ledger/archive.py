"""The file that ``billet db export`` writes: JSON lines, between a header and a checksum."""

import codecs
import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from scheduler.ledger import codec, schema
from scheduler.ledger.tables import FORMAT
from scheduler.model import limits
from scheduler.model.errors import BadInput
from scheduler.model.journal import Document

MARK = b'{"billet_ledger":'


class Record(NamedTuple):
    """One line of the file. It is a row, unless ``table`` is "reports" or "decisions"."""

    table: str
    key: str
    age: float
    value: Document


def write(out: BinaryIO, version: schema.LedgerVersion, records: Iterable[Record]) -> None:
    header = {
        "billet_ledger": version.format,
        "oldest_format": version.oldest_format,
        "id": version.ledger_id,
        "entry": version.number,
    }
    digest = hashlib.sha256()

    def put(fields: dict[str, Any]) -> None:
        line = codec.dump(fields) + b"\n"
        digest.update(line)
        out.write(line)

    put(header)
    for record in records:
        put(record._asdict() | {"age": round(record.age, 3)})
    put({"sha256": digest.hexdigest()})


class ArchiveReader:
    """Reads an archive's records. ``entry`` and ``oldest_format`` are from the header.

    The checksum comes last, so no record can be trusted until iteration has ended.
    """

    def __init__(self, source: BinaryIO, name: str) -> None:
        self._source = source
        self._name = name
        self._line_number = 0
        self._digest = hashlib.sha256()
        line = self._next_line()
        if not line.startswith(MARK):
            raise BadInput(f"{name} is not a file from billet db export.")
        header = self._parse(line)
        oldest, entry = header.get("oldest_format"), header.get("entry")
        if not (isinstance(oldest, int) and isinstance(entry, int) and 0 <= entry < 2**62):
            raise self._damaged("is not a valid header")
        if oldest > FORMAT:
            raise BadInput(schema.too_new(name, oldest))
        self.entry, self.oldest_format = entry, oldest

    def __iter__(self) -> Iterator[Record]:
        while line := self._next_line():
            expected = self._digest.hexdigest()
            fields = self._parse(line)
            if "sha256" not in fields:
                yield self._record(fields)
            elif fields["sha256"] != expected:
                raise self._damaged("has a checksum that the lines before it do not match")
            elif self._next_line():
                raise self._damaged("comes after the end of the export")
            else:
                return
        raise BadInput(f"{self._name} is cut short: it ends at line {self._line_number}.")

    def _next_line(self) -> bytes:
        """The next line that is not blank, without white space or a byte-order mark."""
        while line := self._source.readline(limits.FILE_BYTES):
            self._line_number += 1
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                return line
        return b""

    def _parse(self, line: bytes) -> dict[str, Any]:
        self._digest.update(line + b"\n")
        try:
            fields = json.loads(codec.to_text(line))
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise self._damaged("is cut short or damaged")
        return fields

    def _record(self, fields: dict[str, Any]) -> Record:
        match fields:
            case {"table": str(table), "key": str(key), "age": float(age), "value": dict(value)}:
                return Record(table, key, age, value)
        raise self._damaged("is not a valid record")

    def _damaged(self, how: str) -> BadInput:
        return BadInput(f"{self._name}: line {self._line_number} {how}.")

"""Each agent's last report, kept outside the journal."""

from collections.abc import Iterable, Iterator, Mapping

from scheduler.ledger import codec
from scheduler.ledger.background import BackgroundWriter
from scheduler.ledger.connection import Transaction
from scheduler.ledger.document_table import REPORTS, StoredDocument
from scheduler.model.journal import Document
from scheduler.model.text import quoted

_PER_TRANSACTION = 200
_TRIAL_KEY = b"trial"  # No report has this key, since theirs have colons.


class ReportStore:
    """Each report is saved whole, but a call that fails may have saved some of its reports."""

    def __init__(self, writer: BackgroundWriter) -> None:
        self._writer = writer
        self._connection = writer.connection

    def save(self, reports: Mapping[str, Document]) -> None:
        """Save all but those that can never be written."""
        bodies = ((key, codec.pack_or_warn(reports[key], "report", key)) for key in sorted(reports))
        self._write((key, body) for key, body in bodies if body is not None)

    def forget(self, keys: Iterable[str]) -> None:
        self._write((key, None) for key in sorted(keys))

    def load(self) -> Iterator[tuple[str, Document, float]]:
        """Each key and report, and the seconds since it was saved."""
        with self._connection.transaction(write=False) as transaction:
            return map(_decoded, REPORTS.read(transaction))

    def _write(self, bodies: Iterable[tuple[str, bytes | None]]) -> None:
        sized = (((codec.to_bytes(key), body), len(body or b"")) for key, body in bodies)
        self._writer.write_records(
            codec.batches(sized, _PER_TRANSACTION),
            lambda transaction, batch: REPORTS.write(transaction, dict(batch)),
            _try_writing,
            describe=lambda record: f"the report {quoted(codec.to_text(record[0]))}",
        )


def _try_writing(transaction: Transaction) -> None:
    REPORTS.write(transaction, {_TRIAL_KEY: b"{}"})
    REPORTS.write(transaction, {_TRIAL_KEY: None})


def _decoded(stored: StoredDocument) -> tuple[str, Document, float]:
    name, body, age = stored
    key = codec.to_text(name)
    return key, codec.load(body, "report", key), age

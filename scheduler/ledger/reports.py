"""Each agent's last report, kept outside the journal."""

from collections.abc import Iterable, Iterator, Mapping

from scheduler.ledger import codec
from scheduler.ledger.link import Link
from scheduler.ledger.shelf import REPORTS, Stored
from scheduler.model.journal import Document

_PER_TRANSACTION = 200


class Reports:
    """Each report is saved whole, but a call that fails may have saved some of its reports."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def save(self, reports: Mapping[str, Document]) -> None:
        self._write((key, codec.pack(codec.dump(reports[key]))) for key in sorted(reports))

    def forget(self, keys: Iterable[str]) -> None:
        self._write((key, None) for key in sorted(keys))

    def load(self) -> Iterator[tuple[str, Document, float]]:
        """Each key and report, and the seconds since it was saved."""
        with self._link.transaction(write=False) as transaction:
            return map(_decoded, REPORTS.read(transaction))

    def _write(self, bodies: Iterable[tuple[str, bytes | None]]) -> None:
        sized = (((codec.to_bytes(key), body), len(body or b"")) for key, body in bodies)
        self._link.write_batches(map(dict, codec.batches(sized, _PER_TRANSACTION)), REPORTS.write)


def _decoded(stored: Stored) -> tuple[str, Document, float]:
    name, body, age = stored
    key = codec.to_text(name)
    return key, codec.load(body, "report", key), age

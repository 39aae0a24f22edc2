"""Making a SQLite ledger's file, and refusing one that is damaged."""

import contextlib
import os
import tempfile
from pathlib import Path

import sqlalchemy as sa

from scheduler.ledger import schema
from scheduler.ledger.backends import DatabaseBackend, SQLite
from scheduler.ledger.connection import Connection
from scheduler.model.errors import BadInput
from scheduler.model.text import printable

_PAGE_BYTES = 4096


def prepare(backend: SQLite, *, create: bool) -> None:
    """See that the file is there and whole.

    SQLite takes an empty file for a new database, and deletes the log beside it. So a ledger gets
    its name only when complete, and an empty file, or a log alone, is what is left of a lost one.
    """
    path = backend.path
    assert path is not None
    try:
        # The log is checked before the file, because another process may be creating both.
        had_log = Path(f"{path}-wal").exists()
        if not path.exists():
            if had_log:
                raise _damaged(backend, f"is missing, though {printable(path.name)}-wal is there")
            if not create:
                raise BadInput(f"There is no ledger at {backend.name}.")
            _create(path.resolve(), backend)
        if not path.is_file():
            raise BadInput(f"The ledger at {backend.name} is not a file.")
        size = path.stat().st_size
    except OSError as error:
        raise BadInput(
            f"The ledger at {backend.name} cannot be used: {error.strerror}."
            " See [DEFAULT] state_path and [database] connection."
        ) from None
    if not size:
        raise _damaged(backend, "is empty")
    if size % _PAGE_BYTES:  # SQLite would fill the last page with zeros.
        raise _damaged(backend, "is cut short, or is not a SQLite file")
    if not os.access(path, os.R_OK | os.W_OK):
        raise BadInput(f"This user may not read and write the ledger at {backend.name}.")


def check(connection: Connection) -> None:
    """Read every page, and see that the file is in WAL mode, which a backup may not be."""
    outcome = connection.query(sa.text("PRAGMA quick_check(1)"))[0][0]
    if outcome != "ok":
        raise _damaged(connection.backend, f"is damaged ({printable(outcome.splitlines()[-1])})")
    connection.query(sa.text("PRAGMA journal_mode = WAL"))


def _create(path: Path, backend: SQLite) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".new-ledger-", dir=path.parent) as directory:
        new_file = Path(directory, path.name)
        new_file.touch(mode=0o640)
        connection = Connection(SQLite(backend.url.set(database=str(new_file)), backend.timeouts))
        with contextlib.closing(connection):
            schema.sync(connection)
            check(connection)
        with contextlib.suppress(FileExistsError):  # If another process was first, use its file.
            os.link(new_file, path)
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _damaged(backend: DatabaseBackend, how: str) -> BadInput:
    return BadInput(
        f"The ledger at {backend.name} {how}. Restore it from a backup, or move its files away"
        " to start with no claims."
    )

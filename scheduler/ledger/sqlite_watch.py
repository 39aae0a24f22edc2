"""Noticing that a SQLite ledger's files were deleted, replaced or overwritten while in use.

SQLite notices none of these. It goes on committing to files that have no name any more, and it
applies the old file's log to whichever file has the name now.
"""

import contextlib
import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scheduler.ledger import sqlite_file
from scheduler.ledger.backends import SQLITE_LOG_BYTES, SQLite
from scheduler.ledger.connection import Connection
from scheduler.ledger.tables import head
from scheduler.model.errors import BadInput, Unavailable

_READ_HEAD = f"SELECT ledger_id, number, token FROM {head.name}"


class _Checkpointed(NamedTuple):
    """What the main file holds without its log."""

    schema_version: int
    ledger_id: str
    number: int
    token: str

    def can_follow(self, earlier: "_Checkpointed", loaded_version: int) -> bool:
        """Whether a checkpoint could have led here. The log may hold a VACUUM or an ANALYZE."""
        newest_version = max(earlier.schema_version, loaded_version)
        if not earlier.schema_version <= self.schema_version <= newest_version:
            return False
        same_head = (self.number, self.token) == (earlier.number, earlier.token)
        return self.ledger_id == earlier.ledger_id and (same_head or self.number > earlier.number)


class FileWatch:
    """Watches a ledger's three files.

    Two connections of its own keep the files open, so that no other file can take their inodes.
    """

    def __init__(self, backend: SQLite, path: Path) -> None:
        self._backend = backend
        self._path = path
        self._lock = threading.Lock()
        self._started = False
        self._writer: sqlite3.Connection | None = None
        # The last connection to close copies the log into the file, unless it is read-only.
        self._reader: sqlite3.Connection | None = None
        self._names: list[str] = []  # The main file, its log and the log's index.
        self._seen: list[os.stat_result | None] = []
        self._checkpointed: _Checkpointed | None = None
        self._overwritten = False
        # The schema's version when the rows were last loaded. The main file may not have it yet.
        self.loaded_version = 0

    def changed(self) -> bool:
        """Whether the files in use are no longer the ledger's. It costs three ``stat`` calls."""
        with self._lock:
            if not self._started:
                with self._explained():
                    self._open(verify=False)
                self._started = True
            return self._reader is None or not all(self._compare()) or self._overwritten

    def require_unchanged(self) -> None:
        if self.changed():
            raise self._unavailable("its files were deleted, replaced or overwritten while in use")

    def reopen(self, *connections: Connection) -> None:
        """Close the old files and open those that now have their names, or raise Unavailable."""
        with contextlib.ExitStack() as stack:
            for connection in connections:
                stack.enter_context(connection.disconnected())
            with self._lock, self._explained():
                if not self._path.exists():  # The old files stay open: they may be moved back.
                    raise self._unavailable("its file was deleted or moved while in use")
                if self._reader is not None:
                    self._settle_log()
                    self._close()
                sqlite_file.prepare(self._backend, create=False)
                self._open(verify=True)

    def close(self, *connections: Connection) -> None:
        """Close the connections too. The log is copied into the file only if it belongs there."""
        if self._started and not self.changed():
            with self._lock:
                self._close()
        for connection in connections:
            connection.close()
        with self._lock:
            self._started = True
            self._close()

    def _compare(self) -> list[bool]:
        """For each file, whether its name still leads to it. Also notes any overwriting."""
        main, log, index = map(_stat, self._names)
        old_main, old_log, old_index = self._seen
        same = [_same(main, old_main), _same(log, old_log), _same(index, old_index)]
        if same[0] and main and old_main and main.st_mtime_ns != old_main.st_mtime_ns:
            # A checkpoint also writes to the file, but never takes it back. It makes the file
            # smaller only after a VACUUM, which raises the schema's version.
            before, after = self._checkpointed, self._read_checkpointed()
            follows = after and (before is None or after.can_follow(before, self.loaded_version))
            may_shrink = before and after and after.schema_version > before.schema_version
            self._overwritten |= not follows or (main.st_size < old_main.st_size and not may_shrink)
            self._seen[0], self._checkpointed = main, after
        if same[1] and log and old_log:
            self._overwritten |= log.st_size < min(old_log.st_size, SQLITE_LOG_BYTES)
            self._seen[1] = log
        return same

    def _settle_log(self) -> None:
        """Save a log's commits in the file that they belong to, and keep them from any other."""
        with _locked(self._path.parent):  # Other schedulers are doing the same.
            same_main, same_log, same_index = self._compare()
            log_deleted = _stat(self._names[1]) is None
            log_left_behind = not same_main and same_log
            if self._writer and not self._overwritten and (log_deleted or log_left_behind):
                busy, _, _ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if busy:
                    raise self._unavailable("another process is still using its old files")
            if not same_main:
                for name, same in zip(self._names[1:], (same_log, same_index), strict=True):
                    if same:
                        Path(name).unlink(missing_ok=True)

    def _open(self, *, verify: bool) -> None:
        if verify:
            with contextlib.closing(self._connect("mode=ro")) as trial:
                trial.execute(_READ_HEAD).fetchall()
                if trial.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                    raise sqlite3.DatabaseError("the file is damaged")
        real = self._path.resolve()  # SQLite keeps the log beside the file, not beside a symlink.
        self._names = [str(self._path), f"{real}-wal", f"{real}-shm"]
        main = _stat(self._names[0])
        try:
            self._writer = self._connect("mode=rw")
            self._writer.execute("PRAGMA journal_mode = WAL").fetchall()
            self._writer.execute("PRAGMA schema_version").fetchall()
            self._reader = self._connect("mode=ro")
            self._reader.execute("PRAGMA schema_version").fetchall()
        except sqlite3.Error:
            self._close()
            raise
        self._seen = [main, *map(_stat, self._names[1:])]
        self._checkpointed, self._overwritten = self._read_checkpointed(), False

    def _close(self) -> None:
        for own in (self._writer, self._reader):
            if own is not None:
                own.close()
        self._writer = self._reader = None

    def _connect(self, options: str) -> sqlite3.Connection:
        # Only SQLite may open the file: closing any other descriptor would drop its locks.
        # The wait is short because it stalls every green thread.
        target = f"{self._path.as_uri()}?{options}"
        return sqlite3.connect(target, timeout=1, check_same_thread=False, uri=True)

    def _read_checkpointed(self) -> _Checkpointed | None:
        try:
            with contextlib.closing(self._connect("mode=ro&immutable=1")) as bare:
                # During a checkpoint the file is shorter than its header says. This allows that.
                bare.execute("PRAGMA writable_schema = ON")
                [(version,)] = bare.execute("PRAGMA schema_version").fetchall()
                heads = bare.execute(_READ_HEAD).fetchall()
        except sqlite3.Error:
            return None
        return _Checkpointed(version, *heads[0]) if heads else None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            raise Unavailable(str(error)) from None
        except (sqlite3.Error, OSError) as error:
            raise self._unavailable(
                f"{self._backend.explain(error)}. To restore it, move away the file and its -wal"
                " and -shm files, then put a backup in its place"
            ) from None

    def _unavailable(self, reason: str) -> Unavailable:
        return Unavailable(f"The ledger at {self._backend.name} cannot be used: {reason}.")


def _stat(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)
    except OSError:
        return None


def _same(new: os.stat_result | None, old: os.stat_result | None) -> bool:
    return os.path.samestat(new, old) if new and old else new is old


@contextlib.contextmanager
def _locked(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)

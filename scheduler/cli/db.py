"""billet db: the commands that go to the ledger's database, not to a scheduler."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, get_args

from scheduler.cli.base import Args, Command, Parser
from scheduler.ledger import archive, opening, schema, transfer
from scheduler.ledger.connection import Connection
from scheduler.ledger.tables import FORMAT
from scheduler.model.errors import BadInput
from scheduler.model.journal import RowTable


class _DatabaseCommand(Command):
    progress_text = "Waiting for the database"

    def connected(self, *, create: bool) -> contextlib.AbstractContextManager[Connection]:
        opening.register_opts(self.app.conf)
        return opening.connected(opening.configured(self.app.conf), create=create)


class Sync(_DatabaseCommand):
    """Create the ledger, or bring it to this release's format."""

    def take_action(self, args: Args) -> dict[str, Any]:
        with self.connected(create=True) as connection:
            return _version_fields(
                connection, opening.require_usable(connection, create=True, migrate=True)
            )


class Version(_DatabaseCommand):
    """Show the ledger's format, and whether this release can use it."""

    def take_action(self, args: Args) -> dict[str, Any]:
        with self.connected(create=False) as connection:
            version = schema.version(connection)
            if version is None:
                raise BadInput(f"There is no ledger at {connection.backend.name}.")
            return _version_fields(connection, version)


class Export(_DatabaseCommand):
    """Write the ledger to a file, as a backup or to move it. Schedulers may keep running."""

    progress_text = "Exporting"

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "file", metavar="FILE", help="a new file or an earlier export; - for standard output"
        )
        parser.add_argument(
            "--unchecked",
            action="store_true",
            help="export the rows even if they do not belong with the ledger's head",
        )

    def take_action(self, args: Args) -> dict[str, int]:
        with self.connected(create=False) as connection:
            # The backup comes before the migration, so an earlier format is exported as it is.
            with contextlib.suppress(opening.OldFormat):
                opening.require_usable(connection, create=False)
            if args.file == "-":
                return _row_counts(
                    transfer.export(connection, sys.stdout.buffer, check=not args.unchecked)
                )
            with _errors_naming(args.file), _replacing(args.file) as out:
                return _row_counts(transfer.export(connection, out, check=not args.unchecked))

    def render(self, result: Any, args: Args) -> str:
        return "" if args.file == "-" else super().render(result, args)


class Import(_DatabaseCommand):
    """Fill a new or empty ledger from an export: all of it, or nothing."""

    progress_text = "Importing"

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("file", metavar="FILE", help="from db export; - for standard input")

    def take_action(self, args: Args) -> dict[str, int]:
        if args.file == "-":
            content = transfer.LoadedArchive(sys.stdin.buffer, "standard input")
        else:
            with _errors_naming(args.file), open(args.file, "rb") as source:
                content = transfer.LoadedArchive(source, args.file)
        with self.connected(create=True) as connection:
            opening.require_usable(connection, create=True)
            content.import_into(connection)
        return _row_counts(content.counts)


def _version_fields(connection: Connection, version: schema.LedgerVersion) -> dict[str, Any]:
    if version.oldest_format > FORMAT:
        state = "too_new"
    else:
        state = "needs_sync" if version.format < FORMAT else "usable"
    return {
        "database": connection.backend.name,
        "id": version.ledger_id,
        "entry": version.number,
        "format": version.format,
        "oldest_format": version.oldest_format,
        "release_format": FORMAT,
        "state": state,
    }


def _row_counts(counts: Mapping[str, int]) -> dict[str, int]:
    return dict.fromkeys([*get_args(RowTable), "reports", "decisions"], 0) | dict(counts)


@contextlib.contextmanager
def _errors_naming(file: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None


@contextlib.contextmanager
def _replacing(file: str) -> Iterator[BinaryIO]:
    """Write a file that takes its name only when whole, so that last night's backup survives."""
    if os.path.exists(file) and not _may_replace(file):
        raise BadInput(f"{file} exists and is not an earlier export. Choose another name.")
    path = Path(file).resolve()
    descriptor, temporary = tempfile.mkstemp(prefix=".export-", dir=path.parent)
    try:
        with open(descriptor, "wb") as out:
            yield out
            out.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _may_replace(file: str) -> bool:
    # An empty file may be replaced, unless it could be the write-ahead log of the ledger itself.
    if not os.path.isfile(file) or file.endswith("-wal"):
        return False
    with open(file, "rb") as existing:
        return existing.read(len(archive.MARK)) in (archive.MARK, b"")

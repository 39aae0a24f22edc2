"""From configuration to an open ledger."""

import contextlib
import functools
import logging
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa
from oslo_config import cfg
from oslo_db import options

from scheduler.ledger import schema, sqlite_file, tables, urls
from scheduler.ledger.backends import DatabaseBackend, Fault, MySQL, SQLite, Timeouts
from scheduler.ledger.connection import Connection, fault_of
from scheduler.ledger.journal import Ledger
from scheduler.model.errors import BadInput, Unavailable

LOG = logging.getLogger(__name__)

FILE_NAME = "ledger.sqlite"
TIMEOUTS = Timeouts()


class OldFormat(BadInput):
    """The ledger is sound, but ``billet db sync`` must migrate it before this release uses it."""

    def __init__(self, message: str, found_format: int) -> None:
        super().__init__(message)
        self.found_format = found_format


def register_opts(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(options.database_opts, group="database")


def open_ledger(conf: cfg.ConfigOpts) -> Ledger:
    """Open the configured ledger, making it if there is none.

    Raises Unavailable if the database is away, and BadInput if waiting would not help.
    """
    return _open(configured(conf))


def open_url(url: str, timeouts: Timeouts = TIMEOUTS) -> Ledger:
    """As ``open_ledger``, given a value for ``[database] connection``."""
    return _open(urls.backend_for(url, timeouts))


def private_ledger() -> Ledger:
    """A new ledger in memory."""
    connection = Connection(_memory())
    with connection.transaction(write=True) as transaction:
        transaction.run(functools.partial(tables.metadata.create_all, checkfirst=False))
        ledger_id = schema.add_head(transaction)
        transaction.commit()
    return Ledger(ledger_id, connection, connection)


def configured(conf: cfg.ConfigOpts, timeouts: Timeouts = TIMEOUTS) -> DatabaseBackend:
    """The database that the configuration names."""
    try:
        url, parameters = conf.database.connection, conf.database.connection_parameters
        sync_wait = conf.database.mysql_wsrep_sync_wait
    except (cfg.Error, ValueError):  # Its text may quote part of a password.
        raise BadInput(
            "[database] connection, connection_parameters or mysql_wsrep_sync_wait cannot be read."
            " Write a $ in a password as $$."
        ) from None
    if not url:
        path = Path(conf.state_path, FILE_NAME)
        return SQLite(sa.URL.create("sqlite", database=str(path)), timeouts)
    if parameters:
        url += ("&" if "?" in url else "?") + parameters
    backend = urls.backend_for(url, timeouts)
    if isinstance(backend, MySQL):
        backend.sync_wait = sync_wait
    return backend


@contextlib.contextmanager
def connected(backend: DatabaseBackend, *, create: bool) -> Iterator[Connection]:
    """A connection for one job. A failure that waiting would not cure becomes BadInput."""
    try:
        if isinstance(backend, SQLite):
            sqlite_file.prepare(backend, create=create)
        with contextlib.closing(Connection(backend)) as connection:
            yield connection
    except Unavailable as error:
        if fault_of(error) is Fault.SETUP:
            raise BadInput(str(error)) from None
        raise


def require_usable(
    connection: Connection, *, create: bool, migrate: bool = False
) -> schema.LedgerVersion:
    """See that this release can use the ledger, after creating or migrating it if allowed."""
    name = connection.backend.name
    found = schema.version(connection)
    if found is None and not create:
        raise BadInput(f"There is no ledger at {name}.")
    if isinstance(connection.backend, SQLite):
        sqlite_file.check(connection)
    if found is None or (migrate and found.format < tables.FORMAT):
        found = schema.sync(connection)
    if found.oldest_format > tables.FORMAT:
        raise BadInput(schema.too_new("The ledger", found.oldest_format))
    if found.format < tables.FORMAT:
        raise OldFormat(
            f"The ledger at {name} has format {found.format}, and this release needs"
            f" {tables.FORMAT}. Run: billet db sync",
            found.format,
        )
    return found


def _open(backend: DatabaseBackend) -> Ledger:
    with connected(backend, create=True) as connection:
        # On a server, older schedulers may still be at work: the operator chooses when to migrate.
        found = require_usable(connection, create=True, migrate=isinstance(backend, SQLite))
    LOG.info("Ledger %s at %s is at entry %d.", found.ledger_id, backend.name, found.number)
    return Ledger(found.ledger_id, Connection(backend), Connection(backend))


@functools.cache
def _memory() -> SQLite:
    """The backend of private ledgers, which share its compiled statements but no data."""
    return SQLite(sa.URL.create("sqlite"), TIMEOUTS)

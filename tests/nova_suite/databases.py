"""Copies of the running test's databases, which are in memory, as files that Billet can open."""

import contextlib
import sqlite3
import time

from nova import objects
from nova.db.api import api as api_database


class DatabaseCopies:
    """``cells`` is the test's ``CellDatabases`` fixture."""

    def __init__(self, cells, directory):
        self._cells = cells
        self._directory = directory
        self.api_url = f"sqlite:///{directory / 'api'}"

    def update(self):
        with self._copy_of(api_database.get_engine(), "api") as api:
            mappings = api.execute("SELECT uuid, database_connection FROM cell_mappings")
            for uuid, key in mappings.fetchall():
                if uuid != objects.CellMapping.CELL0_UUID:
                    with self._copy_of(self._cells._ctxt_mgrs[key].writer.get_engine(), uuid):
                        pass
            folder = f"sqlite:///{self._directory}/"
            api.execute("UPDATE cell_mappings SET database_connection = ? || uuid", [folder])

    @contextlib.contextmanager
    def _copy_of(self, engine, name):
        # All of a test's threads share one connection, and returning it would roll it back.
        source = _only_connection(engine)
        while source.in_transaction:
            time.sleep(0.001)
        copy = sqlite3.connect(self._directory / name, isolation_level=None)
        with contextlib.closing(copy):
            copy.execute("PRAGMA synchronous = OFF")
            copy.execute("PRAGMA journal_mode = OFF")
            source.backup(copy)
            yield copy


def _only_connection(engine):
    return engine.pool.connection.dbapi_connection

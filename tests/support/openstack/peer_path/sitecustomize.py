"""Runs first in every peer process, to make it fit for a test on one machine.

Patches wait for their module's import: Cinder must start eventlet before much else is loaded.
"""

from pathlib import Path

import wrapt


@wrapt.when_imported("oslo_utils.netutils")
def _stay_on_loopback(netutils):
    # The originals connect a socket to an outside address when Nova, Cinder or Ironic is imported.
    netutils.get_my_ipv4 = lambda: "127.0.0.1"
    netutils.get_my_ipv6 = lambda: "::1"


@wrapt.when_imported("sqlalchemy")
def _queue_sqlite_writers(sqlalchemy):
    # SQLite fails a reader that turns writer with "database is locked" at once. One that asks
    # for the lock when it begins waits its turn, and a busy machine needs more than 5 s for that.
    @sqlalchemy.event.listens_for(sqlalchemy.engine.Engine, "before_cursor_execute", retval=True)
    def begin_immediately(connection, cursor, statement, parameters, context, many):
        if statement == "BEGIN" and connection.dialect.name == "sqlite":
            cursor.execute("PRAGMA busy_timeout = 60000")
            return "BEGIN IMMEDIATE", parameters
        return statement, parameters


@wrapt.when_imported("nova.virt")
def _offer_our_drivers(virt):
    # Nova loads a compute driver only from this package.
    virt.__path__.append(str(Path(__file__).parents[1] / "nova_peer_path" / "virt"))

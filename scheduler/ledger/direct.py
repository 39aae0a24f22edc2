"""Statements given straight to the database's driver.

For the few small writes of a commit, SQLAlchemy's work costs more than the database's. These
statements are the same on every database, and their values are numbers, text and bytes.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

T = TypeVar("T")

MOST_VALUES = 999  # SQLite before 3.32 takes no more in one statement.


def execute(connection: sa.Connection, sql: str, values: Sequence[Any] = ()) -> int:
    """Run SQL that has a ``?`` for each value. Returns the number of rows matched."""
    if connection.dialect.paramstyle != "qmark":
        sql = sql.replace("?", "%s")

    def run(driver: Any) -> int:
        # An open cursor would keep SQLite's locks even after its connection is closed.
        with contextlib.closing(driver.cursor()) as cursor:
            cursor.execute(sql, values)
            return int(cursor.rowcount)

    return on_driver(connection, run)


def on_driver(connection: sa.Connection, work: Callable[[Any], T]) -> T:
    """Use the driver's own connection, and fail as SQLAlchemy would."""
    driver, dialect = connection.connection.dbapi_connection, connection.dialect
    errors = dialect.loaded_dbapi.Error
    try:
        return work(driver)
    except errors as error:
        lost = dialect.is_disconnect(error, driver, None)
        if lost:
            connection.invalidate()
        raise sa.exc.DBAPIError(None, None, error, connection_invalidated=lost) from error
    except BaseException as error:
        if not isinstance(error, Exception):  # After an interrupt, an answer may still arrive.
            connection.invalidate()
        raise


@functools.lru_cache(maxsize=256)
def placeholders(width: int, rows: int = 1) -> str:
    """Placeholders for ``rows`` rows of ``width`` values: ``(?,?),(?,?)``."""
    return ",".join([f"({','.join('?' * width)})"] * rows)

"""SQLAlchemy's dialect for PyMySQL, made to ask the server itself for its version."""

import contextlib

import sqlalchemy as sa
from sqlalchemy.dialects.mysql.pymysql import MySQLDialect_pymysql


class Dialect(MySQLDialect_pymysql):
    supports_statement_cache = True

    def _get_server_version_info(self, connection: sa.Connection) -> tuple[int, ...]:
        # ProxySQL can answer a plain SELECT VERSION() itself, with whatever version it was told to
        # give. SQLAlchemy would then send MySQL's statements to MariaDB, or the other way round.
        with contextlib.closing(connection.connection.cursor()) as cursor:
            cursor.execute("SELECT concat(@@global.version)")
            [(version,)] = cursor.fetchall()
        return self._parse_server_version(version)

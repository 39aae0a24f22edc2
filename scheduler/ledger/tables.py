"""The ledger's tables as the current format has them. A change here needs a migration."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from scheduler.ledger.backends import DatabaseTime

# This release writes this format. Format N is Alembic revision N, padded to four digits.
FORMAT = 2
# A release whose own format is at least this may share a ledger of FORMAT, until a row is written
# that needs a later one. ``model/formats.py`` says which rows those are.
OLDEST_FORMAT = 1
VERSION_TABLE = "billet_revision"

# Keys and documents are bytes: as text, each database has its own idea of letter case, trailing
# space, NUL and surrogates. 600 characters of UTF-8 fit the index of all three.
_KEY = sa.LargeBinary().with_variant(mysql.VARBINARY(2400), "mysql")
_BODY = sa.LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql")
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

metadata = sa.MetaData()

# The head is one row. Every writer updates it first, which puts all commits in one order.
head = sa.Table(
    "billet_head",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("ledger_id", sa.String(36), nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("oldest_format", sa.Integer, nullable=False),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("token", sa.String(32), nullable=False),
    mysql_engine="InnoDB",
)

# An entry's token is unique. It tells a writer whether an entry is its own and, as the next
# entry's parent, tells a reader whether the history that it knows was replaced by a restore.
journal = sa.Table(
    "billet_journal",
    metadata,
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("token", sa.String(32), nullable=False),
    sa.Column("parent", sa.String(32), nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),  # The whole entry's size, uncompressed.
    sa.Column("body", _BODY, nullable=False),
    mysql_engine="InnoDB",
)


def _documents(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("name", _KEY, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("written", sa.Double, nullable=False, server_default=DatabaseTime()),
        sa.Column("body", _BODY, nullable=False),
        mysql_engine="InnoDB",
    )


# A row's name is "table/key". With one SQL table, an entry takes the same few statements whatever
# it touches, and a new kind of row needs no migration.
rows = _documents("billet_rows")
reports = _documents("billet_reports")


_SEARCHED = ("subject", "project", "host", "from_host", "request_id")


def _sparse_index(column: str, *others: str, unique: bool = False) -> sa.Index:
    """An index of the history that leaves out null values, where the database can."""
    is_set = sa.text(f"{column} IS NOT NULL")
    name = f"billet_decisions_by_{column}"
    return sa.Index(
        name, column, *others, unique=unique, sqlite_where=is_set, postgresql_where=is_set
    )


decisions = sa.Table(
    "billet_decisions",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("consumer", _KEY, nullable=False),
    sa.Column("written", sa.Double, nullable=False, server_default=DatabaseTime()),
    sa.Column("body", _BODY, nullable=False),
    # The rest is for searches, and ``decisions.py`` explains it. Format 1 leaves it all null.
    sa.Column("happened", sa.BigInteger),  # Milliseconds since 1970, by the scheduler's clock.
    sa.Column("outcome", sa.String(16)),
    *(sa.Column(name, _KEY) for name in (*_SEARCHED, "ongoing")),
    sa.Index("billet_decisions_by_consumer", "consumer", "id"),
    sa.Index("billet_decisions_by_time", "happened"),
    sa.Index("billet_decisions_by_outcome", "outcome", "happened"),
    *(_sparse_index(name, "happened") for name in _SEARCHED),
    _sparse_index("ongoing", unique=True),
    mysql_engine="InnoDB",
)

shadowed_requests = sa.Table(
    "billet_shadowed_requests",
    metadata,
    sa.Column("name", _KEY, primary_key=True),
    sa.Column("service", sa.String(16), nullable=False),
    sa.Column("outcome", sa.String(32), nullable=False),
    sa.Column("asked", sa.Double, nullable=False),
    sa.Column("microseconds", sa.BigInteger),
    sa.Column("body", _BODY, nullable=False),
    # A report's counts are read from this index alone.
    sa.Index("billet_shadowed_by_time", "asked", "service", "outcome", "microseconds"),
    mysql_engine="InnoDB",
)

# In a Galera cluster, its one row says which scheduler the others wait for: see ``lease``.
lease = sa.Table(
    "billet_lease",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("holder", sa.String(32), nullable=False),
    sa.Column("written", sa.Double, nullable=False, server_default=DatabaseTime()),
    mysql_engine="InnoDB",
)

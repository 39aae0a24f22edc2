"""Format 2: reservations, and the parts of hosts that claims hold.

Both are documents in ``billet_rows``, so no stored row changes. Releases of format 1 ignore the
tables that are added here.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

from scheduler.ledger.backends import DatabaseTime
from scheduler.ledger.migrations.versions.format_0001 import BODY, KEY

revision = "0002"
down_revision = "0001"


def create(name: str, *columns: sa.Column[Any] | sa.Index) -> None:
    """Add a table and its indexes, or whichever of them a run that was cut short has not.

    MariaDB and MySQL commit each statement by itself, and MySQL has no IF NOT EXISTS for an index.
    """
    table = sa.Table(name, sa.MetaData(), *columns, mysql_engine="InnoDB")
    table.create(op.get_bind(), checkfirst=True)
    for index in table.indexes:
        index.create(op.get_bind(), checkfirst=True)


def make_history_searchable() -> None:
    """Add columns that may be null, so that a release of format 1 can still add its decisions."""
    name, keys = "billet_decisions", ("subject", "project", "host", "from_host", "request_id")
    columns = {"happened": sa.BigInteger(), "outcome": sa.String(16)}
    present = {column["name"] for column in sa.inspect(op.get_bind()).get_columns(name)}
    types: dict[str, Any] = {**columns, **dict.fromkeys([*keys, "ongoing"], KEY)}
    for column, column_type in types.items():
        if column not in present:
            op.add_column(name, sa.Column(column, column_type))

    def sparse(column: str, *others: str, unique: bool = False) -> sa.Index:
        is_set = sa.text(f"{column} IS NOT NULL")
        where: dict[str, Any] = {"sqlite_where": is_set, "postgresql_where": is_set}
        return sa.Index(f"{name}_by_{column}", column, *others, unique=unique, **where)

    create(
        name,
        *(sa.Column(column, column_type) for column, column_type in types.items()),
        sa.Index(f"{name}_by_time", "happened"),
        sa.Index(f"{name}_by_outcome", "outcome", "happened"),
        *(sparse(column, "happened") for column in keys),
        sparse("ongoing", unique=True),
    )


def upgrade() -> None:
    make_history_searchable()
    create(
        "billet_shadowed_requests",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("service", sa.String(16), nullable=False),
        sa.Column("outcome", sa.String(32), nullable=False),
        sa.Column("asked", sa.Double, nullable=False),
        sa.Column("microseconds", sa.BigInteger),
        sa.Column("body", BODY, nullable=False),
        sa.Index("billet_shadowed_by_time", "asked", "service", "outcome", "microseconds"),
    )
    create(
        "billet_lease",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("holder", sa.String(32), nullable=False),
        sa.Column("written", sa.Double, nullable=False, server_default=DatabaseTime()),
    )

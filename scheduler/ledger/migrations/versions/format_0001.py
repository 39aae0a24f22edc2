"""Format 1: the head, the journal, current rows, stored reports and decisions."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

from scheduler.ledger.backends import Now

revision = "0001"
down_revision = None

KEY = sa.LargeBinary().with_variant(mysql.VARBINARY(2400), "mysql")
BODY = sa.LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql")


def create(name: str, *columns: sa.Column[Any]) -> None:
    # MariaDB commits each table by itself, so a run that was cut short must be able to go on.
    op.create_table(name, *columns, if_not_exists=True, mysql_engine="InnoDB")


def upgrade() -> None:
    create(
        "billet_head",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("ledger_id", sa.String(36), nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("oldest_format", sa.Integer, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("token", sa.String(32), nullable=False),
    )
    create(
        "billet_journal",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("token", sa.String(32), nullable=False),
        sa.Column("parent", sa.String(32), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("body", BODY, nullable=False),
    )
    for name in ("billet_rows", "billet_reports"):
        create(
            name,
            sa.Column("name", KEY, primary_key=True),
            sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("written", sa.Double, nullable=False, server_default=Now()),
            sa.Column("body", BODY, nullable=False),
        )
    create(
        "billet_decisions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("consumer", KEY, nullable=False),
        sa.Column("written", sa.Double, nullable=False, server_default=Now()),
        sa.Column("body", BODY, nullable=False),
    )
    # Oracle's MySQL has no CREATE INDEX IF NOT EXISTS.
    if not sa.inspect(op.get_bind()).has_index("billet_decisions", "billet_decisions_by_consumer"):
        op.create_index("billet_decisions_by_consumer", "billet_decisions", ["consumer", "id"])

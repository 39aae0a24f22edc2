"""Alembic's entry point. ``schema.upgrade`` supplies the connection and the transaction."""

from alembic import context

from scheduler.ledger import tables

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=tables.metadata,
    version_table=tables.VERSION_TABLE,
)
context.run_migrations()

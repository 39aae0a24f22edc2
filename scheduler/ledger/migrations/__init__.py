"""Alembic's scripts: one revision for each ledger format."""

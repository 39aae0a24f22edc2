"""A scheduler's memory. It follows the ledger and the reports, and no call writes to it.

``state.py`` applies both. ``accounting/`` has the claims and the room that they take, and
``reports/`` has what agents have said. Both write to the fleet's columns, which decisions read.
"""

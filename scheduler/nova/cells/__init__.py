"""Reads what no API of Nova's shows from its databases. Nothing here ever writes to one.

``database`` opens a database, ``mappings`` finds the cells, and ``cells`` keeps a ``reader``
running for each. ``servers`` works out whose use a node's row counts, and ``request_specs``
finds what existing servers asked for.
"""

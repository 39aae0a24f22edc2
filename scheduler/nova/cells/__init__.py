"""Reads what no API of Nova's shows from its databases. Nothing here ever writes to one.

``database`` opens a database, ``mappings`` finds the cells, ``reader`` follows one cell's tables,
and ``cells`` keeps a reader running for each cell.
"""

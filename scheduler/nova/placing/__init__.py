"""Answering one of Nova's requests.

``attempt`` shows the whole path. ``deciding`` turns the request into an item and the item into
hosts, and writes nothing. ``committing`` makes the claims and allocations, and takes them back.
"""

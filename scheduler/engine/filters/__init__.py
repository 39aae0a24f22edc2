"""Filters, one to a file. They are plug-ins in the ``billet.filters`` namespace."""

from scheduler.engine.filters.base import Filter, HostFilter, LimitFilter

__all__ = ["Filter", "HostFilter", "LimitFilter"]

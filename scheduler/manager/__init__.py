"""A scheduler without its messaging. It owns the lock and the clock, and the rules decide."""

from scheduler.manager.manager import Manager

__all__ = ["Manager"]

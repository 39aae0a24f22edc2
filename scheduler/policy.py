"""The public name for the loader of filters and weighers. Its code is in ``manager.profiles``."""

from scheduler.manager.profiles import PolicySource

__all__ = ["PolicySource"]

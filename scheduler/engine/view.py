"""The public name for what plug-ins are given. Its code is in ``fleet.view``."""

from scheduler.engine.fleet.view import Hosts

__all__ = ["Hosts"]

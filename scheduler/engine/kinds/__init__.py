"""What differs between kinds of host once they are parsed: capacity, and the words for it."""

from scheduler.engine.kinds.baremetal import BareMetal
from scheduler.engine.kinds.base import Kind, Limit
from scheduler.engine.kinds.compute import Compute
from scheduler.engine.kinds.volume import Volume

KIND_RULES: dict[str, Kind] = {"volume": Volume(), "baremetal": BareMetal(), "compute": Compute()}

__all__ = ["KIND_RULES", "Kind", "Limit"]

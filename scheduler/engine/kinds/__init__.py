"""What differs between kinds of host once they are parsed: capacity, and the words for it."""

from scheduler.engine.kinds.baremetal import BareMetalKind
from scheduler.engine.kinds.base import Kind, Limit
from scheduler.engine.kinds.compute import ComputeKind
from scheduler.engine.kinds.volume import VolumeKind

KIND_RULES: dict[str, Kind] = {
    "volume": VolumeKind(),
    "baremetal": BareMetalKind(),
    "compute": ComputeKind(),
}

__all__ = ["KIND_RULES", "Kind", "Limit"]

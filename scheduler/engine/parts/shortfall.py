"""What a host lacks for a consumer."""

import enum
from typing import NamedTuple

from scheduler.model import limits

# No amount reaches this, so a later stage always counts for more than a larger amount.
_STAGE = 2.0**40
_STEPS_PER_CONSUMER = 50


class Stage(enum.IntEnum):
    """The checks of a fit, in order. A host that fails a later one came closer."""

    PCI_POOLS = 1  # There are too few devices of any sort.
    CELLS = enum.auto()
    DEDICATED_CPUS = enum.auto()
    THREADS = enum.auto()
    SHARED_CPUS = enum.auto()
    MEMORY = enum.auto()
    CELLS_TOGETHER = enum.auto()
    NETWORKS = enum.auto()
    PROVIDERS = enum.auto()
    PROVIDERS_TOGETHER = enum.auto()
    DEVICES = enum.auto()
    DEVICES_TOGETHER = enum.auto()
    SEARCH_LIMIT = enum.auto()

    @property
    def closeness(self) -> float:
        return self * _STAGE


class Shortfall(NamedTuple):
    stage: Stage
    # In words that follow "needs".
    needs: str
    # How many of those the host has, where that is a number.
    has: int | None = None

    @property
    def closeness(self) -> float:
        return self.stage.closeness + min(self.has or 0, _STAGE - 1)

    @property
    def reason(self) -> str:
        """In words that follow the host's name."""
        if self.stage is Stage.SEARCH_LIMIT:
            return "has too many ways to try"
        return f"lacks {self.needs}" if self.has is None else f"has {self.has} of {self.needs}"


class OutOfSteps(Exception):
    pass


class Steps:
    """Counts the steps of one search, so that no request can keep the scheduler busy for long."""

    def __init__(self, consumers: int = 0) -> None:
        """A search for many consumers at once gets a few more steps for each."""
        self._left = limits.FIT_STEPS + _STEPS_PER_CONSUMER * consumers

    @property
    def exhausted(self) -> bool:
        return self._left < 0

    def take(self, count: int = 1) -> None:
        self._left -= count
        if self._left < 0:
            raise OutOfSteps

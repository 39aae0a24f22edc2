"""A port of the weigher with which many of Nova's tests rank hosts by name."""

from typing import ClassVar

from scheduler.engine.weights import HostWeigher


class HostNameWeigher(HostWeigher):
    weights: ClassVar = {}  # This is the running test's own table.

    def host_weight(self, host_state, item):
        return self.weights.get(host_state.capabilities["host"], 0)

"""Puts the hosts that have lately failed a build after those that have not."""

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.table import FAILED_AT, FAILED_BUILDS
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import Weigher
from scheduler.model.request import Item


class BuildFailureWeigher(Weigher):
    """Its value is minus the number of failures, so a positive multiplier avoids them.

    Nova has the minus sign on the multiplier instead. That ranks hosts differently only where their
    aggregates give them different multipliers.
    """

    by_column = True
    none_is_final = True
    multiplier_name = "build_failure_weight_multiplier"
    default_multiplier = 1e6

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        since = hosts.context.now - self.options["build_failure_time"]
        if hosts.table.last_failed_at <= since:
            return None
        failures = np.where(hosts.column(FAILED_AT) > since, hosts.column(FAILED_BUILDS), 0.0)
        return failures if self.options.get("nova_semantics") else -failures

    def multiplier(self, hosts: Hosts) -> Floats | float:
        configured = super().multiplier(hosts)
        return -configured if self.options.get("nova_semantics") else configured

    def rank(self, values: Floats, multiplier: Floats | float, item: Item) -> Floats | None:
        """A failing host stays empty, so soft anti-affinity would otherwise always choose it."""
        # In Nova, staying in a cell weighs as much, and an aggregate's multiplier may weigh more.
        contested = "prefer_cell" in item.scheduler_hints or not isinstance(multiplier, float)
        if contested and self.options.get("nova_semantics"):
            return None
        last = np.sign(values) * multiplier <= -BuildFailureWeigher.default_multiplier
        return np.where(last, -1.0, 0.0) if last.any() else None

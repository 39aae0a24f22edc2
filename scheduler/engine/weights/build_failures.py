"""Puts the hosts that have lately failed a build after those that have not."""

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.table import FAILED_AT, FAILED_BUILDS
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import Weigher
from scheduler.model.request import Item


class BuildFailureWeigher(Weigher):
    """Its value is minus the number of failures, so a positive multiplier avoids them."""

    by_column = True
    none_is_final = True
    multiplier_name = "build_failure_weight_multiplier"
    default_multiplier = 1e6

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        since = hosts.context.now - self.options["build_failure_time"]
        if hosts.table.last_failed_at <= since:
            return None
        return np.where(hosts.column(FAILED_AT) > since, -hosts.column(FAILED_BUILDS), 0.0)

    def rank(self, values: Floats, multiplier: Floats | float) -> Floats | None:
        """A failing host stays empty, so soft anti-affinity would otherwise always choose it."""
        last = (values < 0) & (multiplier >= BuildFailureWeigher.default_multiplier)
        return np.where(last, -1.0, 0.0) if last.any() else None

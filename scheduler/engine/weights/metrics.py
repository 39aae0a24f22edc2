"""Weighs hosts by what their monitors measure."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from scheduler.engine import attributes
from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import Weigher, ratios
from scheduler.model.host import HostState
from scheduler.model.request import Item


def metrics_of(host: HostState) -> Mapping[str, Any]:
    found = host.capabilities.get("metrics")
    return found if isinstance(found, dict) else {}


class MetricsWeigher(Weigher):
    """Its value is the sum of the metrics in ``metrics_weight_setting``, each times its ratio."""

    by_column = True
    none_is_final = True
    multiplier_name = "metrics_weight_multiplier"

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        required = options["metrics_required"]
        listed = ratios(options["metrics_weight_setting"])
        self._ratios = tuple(entry for entry in listed if required or entry[1])
        self._unavailable = math.nan if required else options["metrics_weight_of_unavailable"]

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        if not self._ratios:
            return None
        sums = hosts.table.numbers(("metrics", self._ratios), self._sum)[hosts.rows]
        missing = np.isnan(sums)
        if not missing.any():
            return sums
        # A host whose multiplier is 0 must not stretch the scale for the others.
        partial = hosts.table.numbers(("known metrics", self._ratios), self._known_sum)[hosts.rows]
        stand_in = np.where(self.multiplier(hosts) == 0, partial, self._unavailable)
        return np.where(missing, stand_in, sums)

    def _sum(self, host: HostState, missing: float = math.nan) -> float:
        metrics = metrics_of(host)
        return sum(attributes.number(metrics.get(name), missing) * r for name, r in self._ratios)

    def _known_sum(self, host: HostState) -> float:
        return self._sum(host, missing=0)

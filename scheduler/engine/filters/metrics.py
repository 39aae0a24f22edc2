"""Whether a host reports all the metrics that it would be weighed by."""

from collections.abc import Mapping
from typing import Any

from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import ratios
from scheduler.engine.weights.metrics import metrics_of
from scheduler.model.host import HostState
from scheduler.model.request import Item


class MetricsFilter(Filter):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._needed = frozenset(name for name, _ in ratios(options["metrics_weight_setting"]))

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        return hosts.table.category("metrics", _names, static=True).where(
            self._needed, self._needed.issubset
        )

    def why(self, host: Hosts, item: Item) -> str:
        return f"does not report {', '.join(sorted(self._needed - _names(host.first))[:5])}"


def _names(host: HostState) -> frozenset[str]:
    return frozenset(metrics_of(host))

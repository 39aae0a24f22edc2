"""A cap on consumers per host, from an option or from a host's aggregates."""

import math

from scheduler.engine.arrays import Floats
from scheduler.engine.filters.base import LimitFilter
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import Limit
from scheduler.engine.weights.base import aggregate_count, aggregate_setting
from scheduler.model.request import Item
from scheduler.model.topology import CAP_KEY


class NumInstancesFilter(LimitFilter):
    by_column = True
    none_is_final = True

    def raw_limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        cap = self._cap(hosts)
        if isinstance(cap, float) and cap == math.inf:
            return []
        return [Limit(CONSUMERS, 1, cap - hosts.consumers)]

    def why(self, host: Hosts, item: Item) -> str:
        return f"already has {host.consumers[0]:.0f} consumers, which is its cap"

    def _cap(self, hosts: Hosts) -> Floats | float:
        cap = float(self.options[CAP_KEY] or math.inf)
        # Nova leaves the aggregates to a filter of another name.
        if self.options.get("nova_semantics") and hosts.table.kind != "volume":
            return cap
        return aggregate_setting(hosts, CAP_KEY, cap)


class AggregateNumInstancesFilter(NumInstancesFilter):
    by_column = True
    none_is_final = True

    def _cap(self, hosts: Hosts) -> Floats | float:
        return aggregate_count(hosts, CAP_KEY, self.options[CAP_KEY] or math.inf)

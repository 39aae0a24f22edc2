"""A cap on the builds, resizes, snapshots and the like that a host has under way."""

from scheduler.engine import attributes
from scheduler.engine.arrays import Floats
from scheduler.engine.filters.base import LimitFilter
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import Limit
from scheduler.engine.weights.base import aggregate_count
from scheduler.model.request import Item

_KEY = "max_io_ops_per_host"


class IoOpsFilter(LimitFilter):
    by_column = True

    def raw_limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        return [Limit(CONSUMERS, 1, self._cap(hosts) - attributes.num_io_ops(hosts))]

    def why(self, host: Hosts, item: Item) -> str:
        return (
            f"has {attributes.num_io_ops(host)[0]:.0f} operations under way, and may have no more"
        )

    def _cap(self, hosts: Hosts) -> Floats | float:
        return float(self.options[_KEY])


class AggregateIoOpsFilter(IoOpsFilter):
    """The host's aggregates may set another cap."""

    by_column = True

    def _cap(self, hosts: Hosts) -> Floats | float:
        return aggregate_count(hosts, _KEY, self.options[_KEY])

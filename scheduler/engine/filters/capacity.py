"""Whether a host has room, after what is claimed on it."""

from scheduler.engine.filters.base import LimitFilter
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import KIND_RULES, Limit
from scheduler.model.request import Item


class CapacityFilter(LimitFilter):
    by_column = True
    none_is_final = True

    def raw_limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        return KIND_RULES[item.kind].limits(hosts, item)

    def why(self, host: Hosts, item: Item) -> str:
        return KIND_RULES[item.kind].why_no_room(host, item)

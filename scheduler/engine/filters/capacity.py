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
        kind = KIND_RULES[item.kind]
        reason = kind.why_no_room(host, item)
        short = (name for name, demand, room in kind.limits(host, item) if room[0] < demand)
        held = {name: int(host.reserved(name)[0]) for name in short if host.reserved(name)[0] > 0}
        if held and not kind.exclusive:
            reason += f" besides {kind.describe(Item(item.kind, held), 1)} reserved"
        return reason

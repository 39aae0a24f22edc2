"""Whether a host is in service."""

from operator import attrgetter

from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.table import UP_UNTIL
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item

_enabled = attrgetter("enabled")


class UpFilter(Filter):
    code = "hosts_down"

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        return hosts.column(UP_UNTIL) > hosts.context.now

    def why(self, host: Hosts, item: Item) -> str:
        return "is reported as down" if host.first.down else "is down: no recent report lists it"


class EnabledFilter(Filter):
    code = "hosts_down"

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        return hosts.table.category("enabled", _enabled, static=True).where("enabled", bool)

    def why(self, host: Hosts, item: Item) -> str:
        disabled = host.context.fleet.disabled
        if host.first.name in disabled:
            what, reason = "is disabled", disabled[host.first.name]
        elif host.first.disabled_reason:
            what, reason = "is disabled by its agent", host.first.disabled_reason
        else:
            aggregate = next(a for a in host.first.aggregates if not a.enabled)
            what, reason = f"is in disabled aggregate {aggregate.name}", aggregate.reason
        return f"{what} ({reason})" if reason else what

"""An item's hints, as far as they name hosts or consumers that are already placed."""

from collections.abc import Iterable

from scheduler.engine.arrays import Mask, only
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item


def named(hosts: Hosts, names: Iterable[str]) -> Mask:
    rows = hosts.table.rows
    return only(len(hosts.table), [rows[name] for name in names if name in rows])


def hosts_of(hosts: Hosts, consumers: Iterable[str]) -> list[str]:
    """The hosts of these consumers, leaving out any consumer that is being placed."""
    batch = hosts.context.batch
    return [name for c in consumers if c not in batch for name in hosts.hosts_of(c)]


def _covered(hosts: Hosts, members: Iterable[str]) -> Mask:
    return named(
        hosts, (name for member in members for name in hosts.context.fleet.covered(member))
    )


class IgnoreHostsFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        members = item.hints.get("ignore_hosts")
        return ~_covered(hosts, members) if members else None

    def why(self, host: Hosts, item: Item) -> str:
        if host.first.name in host.context.homes:
            return "is the one that it is leaving"
        return "is among the hosts to ignore"


class ForceHostsFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        if hosts.context.target:
            return named(hosts, [hosts.context.target])
        members = item.hints.get("force_hosts")
        return _covered(hosts, members) if members else None

    def why(self, host: Hosts, item: Item) -> str:
        return "is not among the hosts asked for"


class SameHostFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        if "same_host" not in item.hints:
            return None
        others = [other for other in item.hints["same_host"] if (other,) != item.consumers]
        # A hint that names consumers of the same request is left to BatchHints.
        if not others or any(other in hosts.context.batch for other in others):
            return None
        return named(hosts, hosts_of(hosts, others))

    def why(self, host: Hosts, item: Item) -> str:
        return "has none of the consumers in same_host"


class DifferentHostFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        consumers = item.hints.get("different_host")
        return ~named(hosts, hosts_of(hosts, consumers)) if consumers else None

    def why(self, host: Hosts, item: Item) -> str:
        return "has one of the consumers in different_host"

"""Whether a host is in one of the availability zones that an item names."""

from operator import attrgetter

from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.category import Category
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item

_zone = attrgetter("zone")


def zones(table: HostTable) -> Category[str | None]:
    return table.category("zone", _zone, static=True)


class AvailabilityZoneFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        wanted = item.availability_zone
        return zones(hosts.table).where(wanted, wanted.__contains__) if wanted else None

    def why(self, host: Hosts, item: Item) -> str:
        where = f"zone {host.first.zone}" if host.first.zone else "no zone"
        return f"is in {where}, not in {' or '.join(item.availability_zone[:5])}"

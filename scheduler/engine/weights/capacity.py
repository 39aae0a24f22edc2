"""Cinder's weighers of pools by their space."""

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import volume
from scheduler.engine.weights.base import Weigher
from scheduler.model.host import DISK_GB
from scheduler.model.request import Item


class CapacityWeigher(Weigher):
    by_column = True
    none_is_final = True
    multiplier_name = "capacity_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        return volume.room(hosts, item) if item.kind == "volume" else None


class AllocatedCapacityWeigher(Weigher):
    by_column = True
    multiplier_name = "allocated_capacity_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        return hosts.column("allocated") + hosts.charged(DISK_GB)

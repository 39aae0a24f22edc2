"""Weighers of hosts by how many claims they have."""

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import Weigher
from scheduler.model.request import Item


class NumInstancesWeigher(Weigher):
    by_column = True
    multiplier_name = "num_instances_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        return hosts.consumers


class VolumeNumberWeigher(NumInstancesWeigher):
    by_column = True
    multiplier_name = "volume_number_multiplier"

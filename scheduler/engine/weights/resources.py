"""Weighers of hypervisors by their free resources."""

from scheduler.engine import attributes
from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import compute
from scheduler.engine.weights.base import Weigher
from scheduler.model.request import Item

# Nova applies an allocation ratio only to CPUs.
_AS_NOVA = {
    "MEMORY_MB": attributes.free_ram_mb,
    "VCPU": attributes.free_vcpus,
    "DISK_GB": attributes.free_disk_mb,
}


class _ClassWeigher(Weigher):
    resource_class: str

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        if item.kind != "compute":
            return None
        if self.options.get("nova_semantics"):
            return _AS_NOVA[self.resource_class](hosts)
        if self.resource_class not in hosts.context.fleet.compute_classes:
            return None
        return compute.room(hosts, self.resource_class)


class RAMWeigher(_ClassWeigher):
    by_column = True
    none_is_final = True
    scales_from_zero = True
    resource_class = "MEMORY_MB"
    multiplier_name = "ram_weight_multiplier"


class CPUWeigher(_ClassWeigher):
    by_column = True
    none_is_final = True
    scales_from_zero = True
    resource_class = "VCPU"
    multiplier_name = "cpu_weight_multiplier"


class DiskWeigher(_ClassWeigher):
    by_column = True
    none_is_final = True
    scales_from_zero = True
    resource_class = "DISK_GB"
    multiplier_name = "disk_weight_multiplier"


_WEIGHED_ABOVE = {weigher.resource_class for weigher in (RAMWeigher, CPUWeigher, DiskWeigher)}


class FreeResourcesWeigher(Weigher):
    """Weighs the item's other resource classes, by how many times a host could supply each."""

    by_column = True
    none_is_final = True
    multiplier_name = "free_resources_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        if item.kind != "compute":
            return None
        total = None
        for name in item.resources.keys() - _WEIGHED_ABOVE:
            times = compute.room(hosts, name) / item.resources[name]
            total = times if total is None else total + times
        return total

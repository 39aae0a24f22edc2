"""Soft policies between hosts as Nova has them: one weight among others.

A profile without these weighers ranks hosts by such a policy first, and weighs only to break ties.
"""

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import Weigher
from scheduler.model.request import Item


class SoftGroupWeigher(Weigher):
    policy: str

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        total = None
        for name in item.groups:
            if hosts.context.fleet.groups[name].policy == self.policy and hosts.soft_rank:
                rank = hosts.soft_rank(name, item.kind)
                if rank is not None:
                    total = rank[hosts.rows] + (0 if total is None else total)
        return total


class ServerGroupSoftAffinityWeigher(SoftGroupWeigher):
    none_is_final = True
    policy = "soft-affinity"
    multiplier_name = "soft_affinity_weight_multiplier"


class ServerGroupSoftAntiAffinityWeigher(SoftGroupWeigher):
    none_is_final = True
    policy = "soft-anti-affinity"
    multiplier_name = "soft_anti_affinity_weight_multiplier"

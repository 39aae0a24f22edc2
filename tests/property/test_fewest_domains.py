"""Soft-affinity batches on small fleets, against a search of every set of domains."""

import itertools
from collections import Counter

from scheduler.model.errors import NoValidHost
from tests.property.examples import example, seeds
from tests.support.recording import Scheduler


class Racks:
    """Small hypervisors in racks, and a soft-affinity group that may have members."""

    def __init__(self, chance):
        self.chance = chance
        self.scheduler = Scheduler({"filter_scheduler": {"search_time_limit": 60}})
        self.free = {f"h{n}": chance.randint(1, 7) for n in range(7)}
        self.fast = set(chance.sample(list(self.free), 4))
        hosts = [
            {
                "name": name,
                "inventories": {"VCPU": {"total": total}},
                "traits": ["CUSTOM_FAST"] if name in self.fast else [],
            }
            for name, total in self.free.items()
        ]
        self.scheduler.report("compute", "nova", {"hosts": hosts})
        if chance.random() < 0.5:
            self.domain = {host: host for host in self.free}
            self.scheduler.set_group(name="g", policy="soft-affinity")
        else:
            self.domain = {host: f"r{chance.randrange(5)}" for host in self.free}
            for rack in sorted(set(self.domain.values())):
                members = [host for host in self.free if self.domain[host] == rack]
                self.scheduler.set_aggregate(name=rack, hosts=members, level="rack")
            self.scheduler.set_group(name="g", policy="aggregate-soft-affinity", level="rack")
        self.occupied = set()
        for host in chance.sample(list(self.free), chance.choice([0, 0, 1, 2])):
            claim = {"consumer": f"on-{host}", "host": host, "resources": {"VCPU": 1}}
            self.scheduler.adopt_claims(claims=[{**claim, "groups": ["g"]}])
            self.free[host] -= 1
            self.occupied.add(self.domain[host])

    def items(self):
        return [
            {
                "consumers": [f"s{number}-{n}" for n in range(self.chance.randint(1, 3))],
                "kind": "compute",
                "resources": {"VCPU": self.chance.randint(1, 3)},
                "traits": self.chance.choice([[], [], ["CUSTOM_FAST"]]),
            }
            for number in range(self.chance.randint(1, 3))
        ]

    def fewest_added(self, items):
        """The fewest further domains that hold the batch; None if it does not fit at all."""
        servers = [item for item in items for _ in item["consumers"]]
        servers.sort(key=lambda item: -item["resources"]["VCPU"])
        others = set(self.domain.values()) - self.occupied
        for count in range(len(others) + 1):
            for added in itertools.combinations(others, count):
                domains = self.occupied.union(added)
                free = {host: n for host, n in self.free.items() if self.domain[host] in domains}
                if self._fit(servers, free):
                    return count
        return None

    def _fit(self, servers, free):
        if not servers:
            return True
        cores, traits = servers[0]["resources"]["VCPU"], servers[0]["traits"]
        return any(
            self._fit(servers[1:], {**free, host: room - cores})
            for host, room in free.items()
            if room >= cores and (host in self.fast or not traits)
        )


def test_a_soft_affinity_batch_adds_as_few_domains_as_it_can():
    added = Counter()
    for seed in seeds(100):
        with example(seed, Racks) as world:
            items = world.items()
            request = {"items": items, "group": "g"}
            plan = world.scheduler.would_place("select_destinations", request=request)
            fewest = world.fewest_added(items)
            if isinstance(plan, NoValidHost):
                assert fewest is None
            else:
                assert (
                    len({world.domain[host] for host in plan.values()} - world.occupied) == fewest
                )
                added[min(fewest, 2)] += 1
    assert added[2] >= 0.2 * added.total()

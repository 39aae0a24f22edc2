"""Batches of mixed servers in small groups, on a nearly full fleet that is known to hold them.

Every host is filled with servers. Some of them are then taken out, and those are the batch.
"""

import random
from collections import Counter, defaultdict

from tests.support.simulated import Simulated

HOST = {"VCPU": 64, "MEMORY_MB": 196_608}
SIZES = [(1, 2), (2, 4), (2, 8), (4, 8), (4, 16), (8, 16), (8, 32), (16, 32), (16, 64)]
FLAVORS = [{"VCPU": cores, "MEMORY_MB": gib * 1024} for cores, gib in SIZES]
HOSTS_PER_RACK = 10
LARGEST_GROUP = 5
# The policies that a batch's groups are drawn from.
MIXES = {
    "rack affinity": ["aggregate-affinity"],
    "rack anti-affinity": ["aggregate-anti-affinity"],
    "all four policies": [
        "aggregate-affinity",
        "aggregate-anti-affinity",
        "affinity",
        "anti-affinity",
    ],
}


class MixedBatch:
    def __init__(self, seed, policies, hosts=300, servers=100):
        chance = random.Random(seed)
        self.racks = {f"hv{n}": f"r{n // HOSTS_PER_RACK}" for n in range(hosts)}
        running = [(host, flavor) for host in self.racks for flavor in _fill_host(chance)]
        chance.shuffle(running)
        self.used = defaultdict(Counter)
        for host, flavor in running[servers:]:
            self.used[host].update(flavor)
        self.planted = {f"vm{n}": host for n, (host, _) in enumerate(running[:servers])}
        self.flavors = {f"vm{n}": flavor for n, (_, flavor) in enumerate(running[:servers])}
        self.groups = {}  # by name, the policy and the members
        waiting = list(self.planted)
        while waiting:
            policy = chance.choice(policies)
            members = self._members(policy, waiting, chance.randint(2, LARGEST_GROUP))
            self.groups[f"g{len(self.groups)}"] = policy, members
            waiting = [server for server in waiting if server not in members]
        self.items = self._items()
        chance.shuffle(self.items)

    def cloud(self):
        """A scheduler with default options, which has the fleet and the groups."""
        cloud = Simulated()
        inventories = {name: {"total": total} for name, total in HOST.items()}
        cloud.hypervisors(**{host: {"inventories": inventories} for host in self.racks})
        racks = defaultdict(list)
        for host, rack in self.racks.items():
            racks[rack].append(host)
        cloud.apply_topology(
            aggregates=[{"name": r, "level": "rack", "hosts": h} for r, h in racks.items()]
        )
        cloud.adopt_claims(
            claims=[
                {"consumer": f"on-{host}", "host": host, "resources": dict(used)}
                for host, used in self.used.items()
            ]
        )
        for name, (policy, _) in self.groups.items():
            level = "rack" if policy.startswith("aggregate-") else None
            cloud.set_group(name=name, policy=policy, level=level)
        return cloud

    def faults(self, hosts):
        """Every rule that a placement, given as each server's host, breaks."""
        used = {host: self.used[host].copy() for host in self.racks}
        for server, flavor in self.flavors.items():
            used[hosts[server]].update(flavor)
        faults = [f"{host} is overfull" for host in used if not used[host] <= Counter(HOST)]
        for name, (policy, members) in self.groups.items():
            domains = {self._domain(policy, hosts[server]) for server in members}
            if len(domains) != (len(members) if "anti" in policy else 1):
                faults.append(f"{name} breaks {policy}")
        return faults

    def _domain(self, policy, host):
        return self.racks[host] if policy.startswith("aggregate-") else host

    def _members(self, policy, waiting, most):
        """The first waiting server, and others whose planted hosts suit a group with it."""
        members, domains = [], set()
        for server in waiting:
            domain = self._domain(policy, self.planted[server])
            suits = domain not in domains if "anti" in policy else domain in domains
            if suits or not members:
                members.append(server)
                domains.add(domain)
        return members[:most]

    def _items(self):
        items = {}
        for name, (_, members) in self.groups.items():
            for server in members:
                flavor = self.flavors[server]
                item = {"consumers": [], "kind": "compute", "resources": flavor, "groups": [name]}
                items.setdefault((name, *flavor.values()), item)["consumers"].append(server)
        return list(items.values())


def _fill_host(chance):
    """Random flavors, until the second that does not fit."""
    used, misses = Counter(), 0
    while misses < 2:
        flavor = chance.choice(FLAVORS)
        if used + Counter(flavor) <= Counter(HOST):
            used.update(flavor)
            yield flavor
        else:
            misses += 1

"""Small, tight, random clouds, each built in a scheduler and in the oracle's terms."""

import itertools

from scheduler.model.errors import NoValidHost
from tests.property import oracle
from tests.property.oracle import CAP, STRICT, Claim, Cloud, Host
from tests.support.recording import Scheduler

KINDS = ("volume", "baremetal", "compute")
HARD = ("affinity", "anti-affinity", "aggregate-affinity", "aggregate-anti-affinity")
SOFT = tuple(
    scope + policy
    for scope in ("", "aggregate-")
    for policy in ("soft-affinity", "soft-anti-affinity")
)
MOST_CONSUMERS = 5  # in a batch; the oracle tries every host for each
ZONES = ("east", "west")
METADATA = {
    "os": ["linux", "windows", "linux,windows"],
    "tier": ["gold"],
    "exclusive_image:licence": ["paid"],
    "filter_tenant_id": ["p1", "p1,p2"],
    STRICT: ["true", "false"],
    CAP: ["1", "2", "3"],
}


class World:
    def __init__(self, chance, policies=HARD * 2 + SOFT, subset_sizes=(1, 1, 3)):
        self.chance = chance
        self.kinds = chance.sample(KINDS, chance.choice([1, 1, 2, 2, 3]))
        self._names = (f"c{number}" for number in itertools.count())
        options = {
            "host_subset_size": chance.choice(subset_sizes),
            "capacity_weight_multiplier": chance.choice([1, -1]),
            "ram_weight_multiplier": chance.choice([1, -5]),
            "search_time_limit": 60,  # so that no verdict depends on the machine's speed
            STRICT: self.sometimes(0.1),
            CAP: chance.choice([0, 0, 0, 2, 3]),
        }
        self.cloud = Cloud(options)
        self.scheduler = Scheduler({"filter_scheduler": options})
        for kind in self.kinds:
            for number in range(chance.randint(2, 7 - len(self.kinds))):
                self._add_host(kind, number)
        self._add_aggregates()
        for number in range(chance.randint(1, 3)):
            self._add_group(f"g{number}", chance.choice(policies))
        for _ in range(chance.choice([0, 0, 1, 2, 3])):
            self.adopt()
        for consumer in list(self.cloud.claims):
            if self.sometimes(0.3):
                self._force_a_move(consumer)

    def sometimes(self, share):
        return self.chance.random() < share

    def some(self, values, least=1, most=2):
        values = list(values)
        return self.chance.sample(values, min(len(values), self.chance.randint(least, most)))

    def hosts(self, kind):
        return [name for name, host in self.cloud.hosts.items() if host.kind == kind]

    def item(self, count=1):
        """Mostly, an item that could be placed if it were alone."""
        for _ in range(self.chance.choice([1] + [10] * 19)):
            item = self._any_item(count)
            if oracle.search(self.cloud, [item]):
                break
        return item

    def _any_item(self, count):
        pick = self.chance.choice
        kind = pick(self.kinds)
        item = {"consumers": list(itertools.islice(self._names, count)), "kind": kind}
        if kind == "volume":
            item["resources"] = {"DISK_GB": pick([2, 3, 4, 5, 7])}
            specs = {"provisioning:type": ("thick", 0.35), "storage_protocol": ("FC", 0.15)}
            item["extra_specs"] = {k: v for k, (v, share) in specs.items() if self.sometimes(share)}
        elif kind == "baremetal":
            item["resources"] = {pick(["CUSTOM_GOLD"] * 4 + ["CUSTOM_IRON"]): 1}
        else:
            item["resources"] = {
                name: pick([1, 2, 2, 3, 4]) for name in self.some(["VCPU", "MEMORY_MB"])
            }
        rules = {
            "traits": (0.3, [pick(["CUSTOM_A", "!CUSTOM_A"])]),
            "availability_zone": (0.15, self.some(ZONES)),
            "project_id": (0.6, pick(["p1", "p2"])),
            "image": (
                0.3,
                pick([{"os": "linux"}, {"os": "windows", "tier": "gold"}, {"licence": "paid"}]),
            ),
            "groups": (0.6, sorted(self.some(self.cloud.groups))),
        }
        return item | {key: value for key, (share, value) in rules.items() if self.sometimes(share)}

    def batch(self, ties=True, most=MOST_CONSUMERS):
        """Items of up to ``most`` consumers in all. ``ties`` lets their hints name each other."""
        items = []
        while most and (not items or self.sometimes(0.75)):
            items.append(self.item(min(most, self.chance.choice([1, 1, 2, 3]))))
            most -= len(items[-1]["consumers"])
        return [self._hinted(item, oracle.consumers_of(items) if ties else {}) for item in items]

    def close_call(self):
        """A batch that only just fits, or with one more item only just does not."""
        items = []
        for _ in range(6):
            room = MOST_CONSUMERS - len(oracle.consumers_of(items))
            more = self.item(min(room, self.chance.choice([1, 1, 1, 2])))
            longer = [*items, self._hinted(more, oracle.consumers_of([*items, more]))]
            fits = oracle.search(self.cloud, longer)
            if fits or not items or self.sometimes(0.2):
                items = longer
                if not fits or len(oracle.consumers_of(items)) == MOST_CONSUMERS:
                    break
        return self.chance.sample(items, len(items))

    def select(self, items, **rest):
        """Claim in both the scheduler and the oracle. Returns the selections, or the refusal."""
        answer = self.scheduler.attempt("select_destinations", request={"items": items, **rest})
        if not isinstance(answer, NoValidHost):
            wanted = oracle.consumers_of(items)
            for chosen in answer:
                self.cloud.claims[chosen["consumer"]] = Claim(
                    chosen["host"], wanted[chosen["consumer"]]
                )
        return answer

    def adopt(self):
        """Record a consumer anywhere, whatever its rules say."""
        item = self._any_item(1)
        consumer, host = item.pop("consumers")[0], self.chance.choice(self.hosts(item["kind"]))
        self.scheduler.adopt_claims(claims=[{"consumer": consumer, "host": host, **item}])
        self.cloud.claims[consumer] = Claim(host, item, confirmed=True, adopted=True)

    def change(self):
        """One of the things that agents, operators and callers do to a running cloud."""
        name = self.chance.choice(list(self.cloud.hosts))
        host, what = self.cloud.hosts[name], self.chance.randrange(7)
        if what == 0:
            self._reroll_host(name)
        elif what == 1:
            host.listed = False
            self.report(name)
            if all(name not in claim.hosts for claim in self.cloud.claims.values()):
                self.scheduler.attempt("delete_host", name=name)
                host.enabled = True
        elif what == 2 and host.listed:
            host.enabled = not host.enabled
            self.scheduler.set_host(name=name, enabled=host.enabled)
        elif what == 3:
            self._add_set(f"set{self.chance.randrange(3)}")
        elif what == 4 and self.cloud.aggregates:
            aggregate = self.chance.choice(list(self.cloud.aggregates))
            self.scheduler.delete_aggregate(name=aggregate)
            self._drop_aggregate(aggregate)
        elif what == 5 and self.cloud.claims:
            consumer = self.chance.choice(list(self.cloud.claims))
            self.scheduler.release_claims(consumers=[consumer])
            claim = self.cloud.claims.pop(consumer)
            self.report(claim.host)  # a released node waits for this
        elif what == 6 and self.sometimes(0.3):
            self._add_array()
        else:
            self.select([self.item()])

    def report(self, name, scheduler=None):
        host = self.cloud.hosts[name]
        key = {"volume": "pools", "baremetal": "nodes", "compute": "hosts"}[host.kind]
        listed = {key: [host.entry] * host.listed}
        (scheduler or self.scheduler).report(host.kind, name.split("#")[0], listed)

    def _hinted(self, item, batch):
        known = {c: claim.item for c, claim in self.cloud.claims.items()} | batch
        alike = [c for c, other in known.items() if other["kind"] == item["kind"]]
        hosts = self.hosts(item["kind"])
        hints = {
            "same_host": (0.15, self.some(alike)),
            "different_host": (0.15, self.some(alike)),
            "force_hosts": (0.1, self.some(hosts, 1, 3)),
            "ignore_hosts": (0.1, self.some(hosts, 1, 1)),
        }
        given = {key: names for key, (share, names) in hints.items() if self.sometimes(share)}
        return {**item, "hints": {key: names for key, names in given.items() if names}}

    def _force_a_move(self, consumer):
        claim = self.cloud.claims[consumer]
        host = self.chance.choice([h for h in self.hosts(claim.item["kind"]) if h != claim.host])
        answer = self.scheduler.attempt("move_claim", consumer=consumer, host=host, force=True)
        claim.moving_to = None if isinstance(answer, NoValidHost) else host

    def _add_host(self, kind, number):
        name = f"v{number}@lvm#p" if kind == "volume" else f"{kind[0]}{number}"
        self.cloud.hosts[name] = Host(kind, {}, enabled=not self.sometimes(0.04))
        self._reroll_host(name)
        if not self.cloud.hosts[name].enabled:
            self.scheduler.set_host(name=name, enabled=False)

    def _reroll_host(self, name):
        host, pick = self.cloud.hosts[name], self.chance.choice
        host.up, host.listed = not self.sometimes(0.04), True
        entry = {"traits": pick([[], ["CUSTOM_A"]]), "availability_zone": pick([*ZONES * 2, None])}
        if host.kind == "volume":
            entry |= self._pool() | {"backend_state": "up" if host.up else "down"}
        elif host.kind == "baremetal":
            entry |= {"name": name, "resource_class": pick(["gold"] * 4 + ["iron"])}
            entry |= {"maintenance": self.sometimes(0.05), "down": not host.up}
        else:
            inventories = {name: self._inventory() for name in ("VCPU", "MEMORY_MB")}
            entry |= {"name": name, "inventories": inventories, "down": not host.up}
        host.entry = entry
        self.report(name)

    def _pool(self):
        total, provisioned = self.chance.randint(5, 12), self.chance.randint(0, 3)
        return {
            "pool_name": "p",
            "total_capacity_gb": total,
            "free_capacity_gb": total - self.chance.randint(0, 4),
            "provisioned_capacity_gb": provisioned,
            "reserved_percentage": self.chance.choice([0, 0, 20]),
            "thin_provisioning_support": self.sometimes(0.5),
            "max_over_subscription_ratio": self.chance.choice([1, 1.5, 2]),
            "storage_protocol": self.chance.choice(["FC", "iSCSI"]),
        }

    def _inventory(self):
        units = self.chance.choice([{}] * 9 + [{"min_unit": 2}, {"max_unit": 3}, {"step_size": 2}])
        return {
            "total": self.chance.randint(3, 6),
            "reserved": self.chance.choice([0, 0, 1]),
            "allocation_ratio": self.chance.choice([1.0, 1.0, 1.5]),
            **units,
        }

    def _add_aggregates(self):
        hosts = list(self.cloud.hosts)
        for level, count in (
            ("rack", self.chance.randint(2, 3)),
            ("row", self.chance.randint(0, 2)),
        ):
            homes = {
                host: self.chance.randrange(count or 1) for host in hosts if self.sometimes(0.9)
            }
            for number in range(count):
                members = [host for host, home in homes.items() if home == number]
                zoned = level == "rack" and self.sometimes(0.2)
                zone = {"availability_zone": self.chance.choice(ZONES)} if zoned else {}
                self._add_aggregate(f"{level}{number}", members, level, zone)
        for number in range(self.chance.randint(0, 3)):
            self._add_set(f"set{number}")
        if self.sometimes(0.4):
            self._add_array()

    def _add_set(self, name):
        metadata = {key: self.chance.choice(METADATA[key]) for key in self.some(METADATA, 0, 2)}
        self._add_aggregate(name, self.some(self.cloud.hosts, 1, 4), None, metadata)

    def _add_array(self):
        pools = self.some(self.hosts("volume"), 2, 3)
        self._add_aggregate("array", pools, None, {"shared_capacity": "true"})

    def _add_aggregate(self, name, hosts, level, metadata):
        members = [self.chance.choice([h, h.split("#")[0], h.split("@")[0]]) for h in hosts]
        enabled = not self.sometimes(0.03)
        self.scheduler.set_aggregate(name=name, hosts=members, level=level, metadata=metadata)
        if not enabled or name in self.cloud.aggregates:
            self.scheduler.update_aggregate(name=name, enabled=enabled)
        self._drop_aggregate(name)
        self.cloud.aggregates[name] = {"level": level, "metadata": metadata, "enabled": enabled}
        for host in hosts:
            self.cloud.hosts[host].aggregates.append(name)

    def _drop_aggregate(self, name):
        self.cloud.aggregates.pop(name, None)
        for host in self.cloud.hosts.values():
            host.aggregates = [other for other in host.aggregates if other != name]

    def _add_group(self, name, policy):
        group = {"policy": policy}
        if policy.startswith("aggregate-"):
            group["level"] = self.chance.choice(["rack", "rack", "row", None, None])
        if policy in HARD and "anti" in policy:
            group["max_per_domain"] = self.chance.choice([1, 1, 2])
        self.scheduler.set_group(name=name, **group)
        self.cloud.groups[name] = group

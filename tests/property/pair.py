"""Two schedulers on one ledger, and a model in which their calls run one at a time."""

import functools
from collections import Counter

from scheduler.ledger.opening import open_url
from scheduler.model.errors import BilletError, Conflict, NotFound, NoValidHost, Unavailable
from tests.property import oracle
from tests.property.faults import STEPS, Fault
from tests.property.oracle import Claim, Cloud, Host
from tests.support.recording import Scheduler

CONSUMERS = [f"c{number}" for number in range(10)]  # few, so that ids come round again
TTL = 40
SIZE = 10
RESOURCES = {"volume": "DISK_GB", "baremetal": "CUSTOM_GOLD", "compute": "VCPU"}
GROUPS = {
    "apart": {"policy": "aggregate-anti-affinity", "level": "rack", "max_per_domain": 2},
    "together": {"policy": "aggregate-affinity", "level": "rack"},
}
ENTRIES = {
    "volume": {
        **dict.fromkeys(["total_capacity_gb", "free_capacity_gb"], SIZE),
        **dict.fromkeys(["reserved_percentage", "provisioned_capacity_gb"], 0),
        "thin_provisioning_support": False,
    },
    "baremetal": {"resource_class": "gold", "maintenance": False},
    "compute": {"inventories": {"VCPU": {"total": SIZE, "reserved": 0, "allocation_ratio": 1}}},
}
HOSTS = {
    "volume": ["san@a#listing", "san@a#silent"],
    "baremetal": ["n0", "n1", "n2"],
    "compute": ["h0", "h1"],
}


class Pair:
    def __init__(self, chance, url, driver):
        self.chance, self.url, self.driver = chance, url, driver
        self.cloud = Cloud(groups=GROUPS)
        self.now = 0
        self.deadlines = [{}, {}]  # each scheduler times a hold for itself
        self.settled = False  # whether reports have shown every change to both
        self.seen = Counter()
        self.log = []
        self.witness = open_url(url)
        self.schedulers = [self.start(), self.start()]
        for kind, names in HOSTS.items():
            for name in names:
                self.cloud.hosts[name] = Host(kind, {**ENTRIES[kind], "traits": []})
        for name, group in GROUPS.items():
            self.schedulers[0].set_group(name=name, **group)
        for rack in ("r0", "r1"):
            self.schedulers[1].set_aggregate(name=rack, hosts=[], level="rack")
            self.cloud.aggregates[rack] = {"level": "rack", "metadata": {}, "enabled": True}
        self.wait(0)  # with an empty ledger, a scheduler gives agents this long to turn up
        for name in self.cloud.hosts:
            self.rerack(0, name)

    def start(self):
        config = {"scheduler": {"claim_ttl": TTL}, "DEFAULT": {"service_down_time": 10_000}}
        scheduler = Scheduler(config, open_url(self.url))
        scheduler.manager.start()
        scheduler.manager.regain_reports()
        return scheduler

    def close(self):
        for ledger in (self.witness, *(s.simulation.ledger for s in self.schedulers)):
            ledger.close()

    def step(self):
        calls = [self.select] * 5 + [self.confirm, self.move, self.release] * 3
        calls += [self.resize, self.resize, self.renew, self.abort, self.rerack, self.switch]
        events = [self.wait, self.wait, self.settle, self.trim, self.trim, self.restart]
        action, side = self.chance.choice(calls + events), self.chance.randrange(2)
        if action in calls and self.chance.random() < 0.5:
            rival = functools.partial(self.chance.choice(calls), 1 - side)
            failure = Fault(
                self.chance.choice([*STEPS, "COMMIT"]), *self.chance.choices([0, 1], k=2)
            )
            self.driver.fault = self.chance.choice([failure] * 3 + [Fault(STEPS[0], rival=rival)])
        action(side)
        self.driver.fault = None
        assert self.stored() == self.modelled()

    def call(self, side, method, **arguments):
        """The answer or the error. After a failure, the call is repeated as a client would."""
        fault, before = self.driver.fault, self.stored()
        answer = self._attempt(side, method, arguments)
        self.driver.fault = None
        if fault and fault.struck:
            self.seen["race" if fault.rival else (fault.step, bool(fault.after))] += 1
        if isinstance(answer, Unavailable):
            assert fault and fault.struck and not fault.rival
            meanwhile = self.stored()
            answer = self._attempt(self.chance.randrange(2), method, arguments)
            if meanwhile != before:
                self.seen["lost acknowledgement"] += 1
                assert self.stored() == meanwhile and not isinstance(answer, BilletError)
        self.seen[method, type(answer).__name__] += 1
        return answer

    def _attempt(self, side, method, arguments):
        answer = self.schedulers[side].attempt(method, **arguments)
        self.log.append(f"{side}: {method} {arguments} {self.driver.fault or ''} -> {answer!r}")
        return answer

    def stored(self):
        fault, self.driver.fault = self.driver.fault, None
        rows = {(row.table, row.key): row.value for row in self.witness.snapshot()[1]}
        self.driver.fault = fault
        claims = {
            key: (v["host"], v["item"]["resources"], v["state"] == "confirmed", v.get("moving_to"))
            for (table, key), v in rows.items()
            if table == "claims"
        }
        racks = {h: [key] for (t, key), v in rows.items() if t == "aggregates" for h in v["hosts"]}
        return (
            claims,
            racks,
            {key for (t, key), v in rows.items() if t == "hosts" and not v["enabled"]},
        )

    def modelled(self):
        hosts = self.cloud.hosts.items()
        return (
            {
                c: (v.host, v.item["resources"], v.confirmed, v.moving_to)
                for c, v in self.cloud.claims.items()
            },
            {name: host.aggregates for name, host in hosts if host.aggregates},
            {name for name, host in hosts if not host.enabled},
        )

    def select(self, side):
        kind = self.chance.choice(list(HOSTS))
        rules = {"kind": kind, "resources": self._amounts(kind)}
        rules["groups"] = self.chance.choice([[], [], ["apart"], ["together"]])
        unclaimed = [c for c in CONSUMERS if c not in self.cloud.claims]
        consumers = self.chance.sample(unclaimed, min(len(unclaimed), self.chance.randint(1, 2)))
        if not consumers or self.chance.random() < 0.1:
            consumers = list(dict.fromkeys([*consumers, self._consumer()]))
        request = {"items": [{**rules, "consumers": consumers}]}
        answer = self.call(side, "select_destinations", request=request)
        old = {c: self.cloud.claims[c] for c in consumers if c in self.cloud.claims}
        new = [{**rules, "consumers": [c for c in consumers if c not in old]}]
        if any(claim.item != rules for claim in old.values()):
            assert isinstance(answer, Conflict)
        elif isinstance(answer, NoValidHost):
            assert not (self._knows(kind) and oracle.search(self.cloud, new))
        else:
            plan = {chosen["consumer"]: chosen["host"] for chosen in answer}
            assert all(plan.pop(c) == claim.host for c, claim in old.items())
            assert oracle.fault(self.cloud, new, plan) is None
            for consumer, host in plan.items():
                self.cloud.claims[consumer] = Claim(host, rules)
                self._start_hold(consumer)

    def confirm(self, side):
        consumer = self._consumer()
        if claim := self._found(consumer, self.call(side, "confirm_claims", consumers=[consumer])):
            claim.host, claim.moving_to, claim.confirmed = claim.hosts[-1], None, True
            self.settled = False

    def renew(self, side):
        consumer = self._consumer()
        if self._found(consumer, self.call(side, "renew_claims", consumers=[consumer])):
            self._start_hold(consumer)

    def abort(self, side):
        consumer = self._consumer()
        if claim := self._found(consumer, self.call(side, "abort_move", consumer=consumer)):
            claim.moving_to = None

    def release(self, side):
        consumer = self._consumer()
        assert self.call(side, "release_claims", consumers=[consumer]) is None
        self.cloud.claims.pop(consumer, None)
        self.settled = False

    def move(self, side):
        consumer = self._consumer()
        known = self.cloud.claims.get(consumer)
        host = self.chance.choice(HOSTS[known.item["kind"] if known else "compute"])
        answer = self.call(side, "move_claim", consumer=consumer, host=host)
        claim = self._found(consumer, answer)
        if claim and host in claim.hosts:
            assert answer["host"] == host
            claim.moving_to = None if host == claim.host else host
        elif claim and isinstance(answer, NoValidHost):
            allowed = oracle.destinations(self.cloud, consumer)
            assert not (self._knows(claim.item["kind"]) and host in allowed)
        elif claim:
            assert answer["host"] == host and host in oracle.destinations(self.cloud, consumer)
            setattr(claim, "moving_to" if claim.confirmed else "host", host)
            self._start_hold(consumer)

    def resize(self, side):
        consumer = self._consumer()
        known = self.cloud.claims.get(consumer)
        amounts = self._amounts(known.item["kind"] if known else "compute")
        answer = self.call(side, "resize_claim", consumer=consumer, resources=amounts)
        claim = self._found(consumer, answer)
        if claim and claim.moving_to:
            assert isinstance(answer, Conflict)
        elif claim:
            kind = claim.item["kind"]
            item = {"kind": kind, "resources": amounts}
            fits = claim.host in oracle.hosts_for(self.cloud.without(consumer), item, consumer)
            shrinks = amounts.get(RESOURCES[kind], SIZE) <= claim.item["resources"][RESOURCES[kind]]
            if isinstance(answer, NoValidHost):
                assert not shrinks and not (fits and self._knows(kind))
            else:
                assert fits or shrinks
                claim.item, self.settled = {**claim.item, **item}, False

    def rerack(self, side, host=None):
        host, rack = (
            host or self.chance.choice(list(self.cloud.hosts)),
            self.chance.choice(["r0", "r1"]),
        )
        answer = self.call(side, "update_aggregate", name=rack, add_hosts=[host])
        racks = self.cloud.hosts[host].aggregates
        assert isinstance(answer, Conflict) == (racks not in ([], [rack]))
        if isinstance(answer, Conflict):
            self.call(side, "update_aggregate", name=racks.pop(), remove_hosts=[host])
            self.call(side, "update_aggregate", name=rack, add_hosts=[host])
        racks[:] = [rack]

    def switch(self, side):
        name, enabled = self.chance.choice(list(self.cloud.hosts)), self.chance.random() < 0.7
        self.call(side, "set_host", name=name, enabled=enabled)
        self.cloud.hosts[name].enabled = enabled

    def trim(self, side):
        self.log.append(f"{side}: trim")
        self.schedulers[side].simulation.ledger.trim(entries=1)

    def restart(self, side):
        self.log.append(f"{side}: restart")
        self.schedulers[side].manager.keep_records()
        self.schedulers[side].close()
        self.schedulers[side] = self.start()
        self.report(self.schedulers[side])
        self.deadlines[side] = dict.fromkeys(self.deadlines[side], self.now + TTL)
        self.settled = False

    def wait(self, side, *others):
        """Ten seconds pass, and the agents report."""
        self.log.append(f"{side}: wait")
        schedulers = [self.schedulers[side], self.schedulers[1 - side], *others]
        for seconds in (0, 10):
            for scheduler in schedulers:
                scheduler.wait(seconds)
        self.now += 10
        for consumer, claim in list(self.cloud.claims.items()):
            if min(each.get(consumer) for each in self.deadlines) <= self.now:
                self.seen["lapse"] += bool(claim.moving_to or not claim.confirmed)
                claim.moving_to = None
                if not claim.confirmed:
                    del self.cloud.claims[consumer]
        self.report(*schedulers)

    def settle(self, side, *others):
        for _ in range(2):
            self.wait(side, *others)
        self.settled = True

    def report(self, *schedulers):
        """Hosts show the consumers that are confirmed on them."""
        built = {name: {} for name in self.cloud.hosts}
        for consumer, claim in self.cloud.claims.items():
            if claim.confirmed:
                built[claim.host][consumer] = sum(claim.item["resources"].values())
        pools = [
            {
                "pool_name": name.split("#")[1],
                "total_capacity_gb": SIZE,
                "free_capacity_gb": SIZE - sum(built[name].values()),
                "consumers": list(built[name]) if "listing" in name else None,
            }
            for name in HOSTS["volume"]
        ]
        nodes = [
            {"name": name, "instance_uuid": next(iter(built[name]), None), **ENTRIES["baremetal"]}
            for name in HOSTS["baremetal"]
        ]
        hosts = [{"name": name, **ENTRIES["compute"]} for name in HOSTS["compute"]]
        for scheduler in schedulers:
            scheduler.report("volume", "san@a", {"pools": pools})
            scheduler.report("baremetal", "ironic", {"nodes": nodes})
            scheduler.report("compute", "nova", {"hosts": hosts})

    def _knows(self, kind):
        """Whether a refusal must be exact. Until reports show a change, a scheduler is cautious."""
        grouped = any(claim.item["groups"] for claim in self.cloud.claims.values())
        return self.settled or (kind == "compute" and not grouped)

    def _consumer(self):
        claimed = list(self.cloud.claims)
        return self.chance.choice(claimed if claimed and self.chance.random() < 0.9 else CONSUMERS)

    def _amounts(self, kind):
        return {RESOURCES[kind]: 1 if kind == "baremetal" else self.chance.randint(2, 7)}

    def _found(self, consumer, answer):
        assert isinstance(answer, NotFound) == (consumer not in self.cloud.claims)
        return self.cloud.claims.get(consumer)

    def _start_hold(self, consumer):
        for deadlines in self.deadlines:
            deadlines[consumer] = self.now + TTL

"""No part is promised twice, and every part comes back once the cloud is quiet.

Two schedulers share a ledger, and know the hosts only through late reports. Each host has its own
agent, and builds each server in the parts that it was given.
"""

import contextlib
import copy
import random
from collections import Counter

import pytest

from scheduler.ledger.opening import open_url
from scheduler.model.errors import NotReady, NoValidHost
from tests.property.examples import seeds
from tests.property.parts_oracle import Oracle, random_host, random_item, random_sharing
from tests.support.notes import add_note
from tests.support.recording import Scheduler

INTERVAL = 10
OLDEST_READING = 4
CONSUMERS = [f"s{number}" for number in range(12)]  # few, so that ids come round again


class PartsCloud:
    def __init__(self, seed, figures, url):
        self.chance = chance = random.Random(seed)
        self.figures, self.url = figures, url
        self.fleet = [random_host(chance, f"h{number}") for number in range(3)]
        self.oracle = Oracle(self.fleet, random_sharing(chance))
        # By consumer, the host and the use of each of its ends. A move's destination is second.
        self.promised, self.built = {}, {}
        self.readings, self.seen = {}, Counter()
        self.schedulers = [self.start(), self.start()]
        self.report()

    def start(self):
        scheduler = Scheduler({"DEFAULT": {"service_down_time": 10_000}}, open_url(self.url))
        scheduler.manager.start()
        scheduler.manager.regain_reports()
        return scheduler

    @property
    def scheduler(self):
        return self.chance.choice(self.schedulers)

    # The agents

    def read(self, host):
        entry, sharing = copy.deepcopy((host, self.oracle.sharing))
        name = host["name"]
        here = {c: sum(h == name for h, _ in ends) for c, ends in self.built.items()}
        consumers = [consumer for consumer, count in here.items() if count]
        if self.figures != "no usage":
            _write_usage(entry, sharing, total(self.built))
        if self.figures in ("consumers", "parts_include"):
            entry["consumers"] = consumers
        if self.figures == "parts_include":
            entry["parts_include"] = consumers
            entry["parts_include_resized"] = [c for c in consumers if here[c] == 2]
        return {"hosts": [entry], "sharing_providers": sharing, "report_interval": INTERVAL}

    def sample(self):
        host = self.chance.choice(self.fleet)
        self.readings.setdefault(host["name"], self.read(host))

    def report(self):
        """Send the readings, of which none is older than the manual allows, and let time pass."""
        self.wait(OLDEST_READING)
        for host in self.chance.sample(self.fleet, len(self.fleet)):
            reading = self.readings.pop(host["name"], None) or self.read(host)
            for scheduler in self.schedulers:
                scheduler.report("compute", host["name"], reading)
        self.wait(INTERVAL - OLDEST_READING)

    def wait(self, seconds):
        for scheduler in self.schedulers:
            scheduler.wait(seconds)

    # The callers

    def promise(self, item, selection):
        host, consumer = selection["host"], selection["consumer"]
        use = self.oracle.use_of(host, item, selection.get("parts_taken"))
        assert use in self.oracle.ways(host, item)
        self.promised.setdefault(consumer, []).append((host, use, item))

    def one(self, promised, built):
        """A consumer with so many ends promised, of which so many are built."""
        counts = ((c, len(self.promised.get(c, ())), len(self.built.get(c, ()))) for c in CONSUMERS)
        found = [consumer for consumer, *ends in counts if ends == [promised, built]]
        return self.chance.sample(found, min(len(found), 1))

    def select(self):
        if consumers := sorted({*self.one(0, 0), *self.one(0, 0)[: self.chance.randint(0, 1)]}):
            item = random_item(self.chance, " ".join(consumers))
            for selection in self.scheduler.select_destinations(request={"items": [item]}):
                self.promise(item, selection)
                self.seen["selected"] += 1

    def move(self):
        for consumer in self.one(1, 1):
            host, _, item = self.promised[consumer][0]
            self.scheduler.confirm_claims(consumers=[consumer])
            arguments = {}
            if self.chance.random() < 0.5:
                old, item = item, random_item(self.chance, consumer)
                if old | {"consumers": 0} == item | {"consumers": 0}:
                    return
                arguments = {"item": item, "host": self.chance.choice([host, None])}
            self.promise(item, moved := self.scheduler.move_claim(consumer=consumer, **arguments))
            self.seen["in place" if moved["host"] == host else "moved"] += 1

    def build(self):
        for consumer in self.one(1, 0) + self.one(2, 1):
            self.built[consumer] = [(host, use) for host, use, _ in self.promised[consumer]]

    def confirm(self):
        for consumer in self.one(1, 1) + self.one(2, 2):
            del self.built[consumer][:-1], self.promised[consumer][:-1]
            self.scheduler.confirm_claims(consumers=[consumer])

    def abort(self):
        for consumer in self.one(2, self.chance.choice([1, 2])):
            del self.built[consumer][1:], self.promised[consumer][1:]
            self.scheduler.abort_move(consumer=consumer)

    def release(self):
        for consumer in self.one(1, self.chance.choice([0, 1])):
            self.built.pop(consumer, None)
            del self.promised[consumer]
            self.scheduler.release_claims(consumers=[consumer])

    def restart(self):
        self.schedulers.pop(0).close()
        self.schedulers.append(self.start())
        self.report()

    # The checks

    def check_nothing_is_promised_twice(self):
        """A resize in place needs only the larger of each total that one provider has alone."""
        held = Counter()
        for ends in self.promised.values():
            uses = [use for _, use, _ in ends]
            both, larger = sum(uses, Counter()), uses[0] | uses[-1]
            held += Counter({key: (larger if len(key) == 2 else both)[key] for key in both})
        assert not held - self.oracle.capacity

    def finish(self):
        while any(len(ends) == 2 for ends in self.promised.values()):
            self.abort()
        while self.one(1, 0):
            self.build()
        self.scheduler.confirm_claims(consumers=list(self.promised) or ["none"])
        for _ in range(3):
            self.report()

    def check_all_room_is_offered(self):
        left = self.oracle.capacity - total(self.built)
        for _ in range(6):
            item = random_item(self.chance, "probe")
            ways = {host: self.oracle.ways(host, item) for host in self.oracle.hosts}
            expected = {host for host in ways if any(way <= left for way in ways[host])}
            (explained,) = self.scheduler.explain(request={"items": [item]})["items"]
            assert {entry["host"] for entry in explained["ranking"]} == expected, item


def total(built):
    return sum((use for ends in built.values() for _, use in ends), Counter())


def _write_usage(entry, sharing, used):
    name = entry["name"]
    for provider in (entry, *entry["providers"], *sharing):
        for key, inventory in provider["inventories"].items():
            inventory["used"] = used[provider["name"], key]
    for cell in entry["numa_cells"]:
        at = name, cell["id"]
        cell["free_threads"] = [1] * (cell["dedicated_cpus"] - used[(*at, "dedicated_cpus")])
        cell["shared_cpus_used"] = used[(*at, "shared_cpus")]
        cell["memory_used_mb"] = sum(used[(*at, pages["size_kb"])] for pages in cell["pages"])
        for pages in cell["pages"]:
            pages["used"] = used[(*at, pages["size_kb"])] * 1024 // pages["size_kb"]
    for pool in entry["pci_pools"]:
        pool["used"] = used[name, "pci", pool["name"]]


STEPS = {"select": 16, "move": 10, "build": 10, "confirm": 6, "abort": 1, "release": 5}
STEPS |= {"sample": 6, "report": 4, "restart": 0.3}


@pytest.mark.parametrize("figures", ["no usage", "usage", "consumers", "parts_include"])
def test_no_part_is_promised_twice_and_none_is_lost(figures, tmp_path):
    seen = Counter()
    for seed in seeds(3):
        cloud = PartsCloud(seed, figures, f"sqlite:///{tmp_path}/{seed}.sqlite")
        try:
            for step in cloud.chance.choices(list(STEPS), list(STEPS.values()), k=150):
                with contextlib.suppress(NoValidHost, NotReady):
                    getattr(cloud, step)()
                cloud.check_nothing_is_promised_twice()
            cloud.finish()
            cloud.check_all_room_is_offered()
        except AssertionError as error:
            add_note(error, f"BILLET_SEED={seed}")
            raise
        finally:
            for scheduler in cloud.schedulers:
                scheduler.close()
        seen += cloud.seen
    assert min(seen["selected"], seen["moved"], seen["in place"]) > 0

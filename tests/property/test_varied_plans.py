"""Plans for fleets that no exhaustive search could judge: mixed ones, and large tight ones."""

import contextlib
import random
from collections import Counter

import pytest

from scheduler.model import limits
from scheduler.model.errors import NoValidHost
from tests.property.examples import seeds
from tests.support.parts import cell, devices, host, needing, pinned, pool
from tests.support.reserving import Reserving
from tests.support.simulated import node, volume

GROUPS = {
    "apart": {"policy": "anti-affinity"},
    "racks-apart": {"policy": "aggregate-anti-affinity", "level": "rack"},
    "together": {"policy": "affinity"},
    "one-rack": {"policy": "aggregate-affinity", "level": "rack"},
    "two-a-rack": {"policy": "aggregate-anti-affinity", "level": "rack", "max_per_domain": 2},
    "loosely-apart": {"policy": "soft-anti-affinity"},
}


class MixedCloud(Reserving):
    """Three racks of hypervisors with parts, pools that report their usage, and nodes."""

    def __init__(self, chance):
        super().__init__(max_instances_per_host=chance.choice([3, 50]))
        self.chance, self.claimed = chance, []
        cells = [[cell(0, chance.choice([4, 6])), cell(1, 4)] for _ in range(chance.randint(3, 6))]
        self.compute = [
            host(f"h{n}", *each, pci_pools=[pool(2, 0)]) for n, each in enumerate(cells)
        ]
        self.report_all()
        for n in range(3):
            self.racks(**{f"r{n}": f"h{n} h{n + 3} b{n} n{n}"})
        for name, rules in GROUPS.items():
            self.set_group(name=name, **rules)
        for number in range(chance.randint(8, 26)):
            with contextlib.suppress(NoValidHost):
                self._add(f"c{number}")
        self.report_all()

    def item(self, name):
        chance = self.chance
        item = chance.choice(
            [
                volume(chance.choice([10, 30, 50]), name),
                pinned(chance.randint(1, 4), name),
                pinned(chance.randint(1, 4), name, pci=[devices()]),
                needing({"PCPU": chance.randint(1, 6)}, name),
                chance.choice([node(name), volume(20, name)]),
            ]
        )
        item["groups"] = chance.sample(sorted(GROUPS), chance.choice([0, 0, 0, 1, 1, 2]))
        if self.claimed and chance.random() < 0.2:
            hint = chance.choice(["same_host", "different_host"])
            item["hints"] = {hint: [chance.choice(self.claimed)]}
        return item | {"project_id": chance.choice(["team", "other"])}

    def _add(self, name):
        if self.chance.random() < 0.1:
            self.reserve(self.item(name), name=name, project_id=self.chance.choice(["team", None]))
            return
        self.select(self.item(name))
        self.claimed.append(name)
        if self.chance.random() < 0.85:
            self.confirm_claims(consumers=[name])
        if self.chance.random() < 0.06:
            self.move_claim(consumer=name)

    def report_all(self):
        """Often enough that every figure is taken to show the confirmed claims."""
        for _ in range(3):
            self.wait(6)
            self.manager.report("compute", "cmp", {"hosts": self.compute})
            self.nodes("n0", "n1", "n2")
            claims = self.get_claims(state="confirmed")
            for backend in ("b0@x", "b1@x", "b2@x"):
                here = [claim for claim in claims if claim["host"] == f"{backend}#p"]
                free = 100 - sum(claim["resources"]["DISK_GB"] for claim in here)
                listed = [claim["consumer"] for claim in here]
                self.pool(backend, free, total_capacity_gb=100, consumers=listed)


def test_a_plan_for_a_mixed_fleet_can_be_carried_out_and_does_what_it_says(monkeypatch):
    monkeypatch.setattr(limits, "PLAN_EXACT_SECONDS", 0.1)
    for seed in seeds(10):
        chance = random.Random(seed)
        cloud = MixedCloud(chance)
        request, kind = {"items": [cloud.item("new")]}, chance.choice(["compute", "volume"])
        goals = [
            {"drain": ["r0"]},
            {"make_room": request},
            {"consolidate": kind},
            {"balance": kind},
        ]
        for goal in chance.sample(goals, 3):
            findings, max_moves = len(cloud.audit()), chance.choice([2, 4, 100])
            plan = cloud.plan_moves(goal=goal, max_moves=max_moves)
            assert sum(map(len, plan["waves"])) <= max_moves, seed
            for wave in plan["waves"]:
                cloud.move_claims(moves=wave)
                cloud.confirm_claims(consumers=[move["consumer"] for move in wave])
                cloud.report_all()
            assert len(cloud.audit()) <= findings, seed
            if "make_room" in goal:
                assert cloud.explain(request=request)["feasible"] == plan["complete"], seed
            if "drain" in goal:
                rack = {"h0", "h3", "b0@x#p", "n0"}
                claims = cloud.get_claims()
                left = [c["consumer"] for c in claims if rack & {c["host"], c["moving_to"]}]
                assert left == [each["consumer"] for each in plan["stuck"]], seed
        cloud.ledger.close()


def planted_drain(chance):
    """Claims on 12 hosts, and 25 hosts with little more room than one wave of moves needs."""
    sources, destinations = [f"s{n}" for n in range(12)], [f"d{n}" for n in range(25)]
    rack = {name: f"r{int(name[1:]) % 6}" for name in (*sources, *destinations)}
    totals = {name: Counter(VCPU=1, MEMORY_MB=1) for name in rack}
    claims, racks_used = [], {f"g{n}": set() for n in range(8)}
    for number in range(70):
        ends, group = [chance.choice(sources), chance.choice(destinations)], f"g{number % 8}"
        amounts = {"VCPU": chance.randint(1, 8), "MEMORY_MB": chance.randint(1, 8)}
        claims.append({"consumer": f"c{number}", "host": ends[0], "resources": amounts})
        if racks_used[group].isdisjoint(map(rack.get, ends)):
            racks_used[group].update(map(rack.get, ends))
            claims[-1]["groups"] = [group]
        for name in ends:
            totals[name].update(amounts)

    cloud = Reserving(search_time_limit=60)  # so that a busy machine finds the same
    cloud.hypervisors(
        **{
            name: {"inventories": {key: {"total": total} for key, total in amounts.items()}}
            for name, amounts in totals.items()
        }
    )
    for name in sorted(set(rack.values())):
        cloud.racks(**{name: " ".join(each for each in rack if rack[each] == name)})
    for group in racks_used:
        cloud.set_group(name=group, **GROUPS["racks-apart"])
    cloud.adopt_claims(claims=claims)
    return cloud, sources


@pytest.mark.parametrize("seed", seeds(3))
def test_a_drain_that_direct_moves_can_complete_is_completed(seed):
    cloud, sources = planted_drain(random.Random(seed))
    with contextlib.closing(cloud.ledger):
        assert cloud.plan_moves(goal={"drain": sources})["stuck"] == []

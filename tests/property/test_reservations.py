"""Random calls on small fleets with reservations, judged from the listings alone."""

import contextlib
import itertools
import random
from collections import Counter

import pytest

from scheduler.model.errors import NoValidHost
from tests.property.examples import seeds
from tests.support.parts import cell, devices, host, needing, pool
from tests.support.reserving import Reserving

HOSTS = ("h0", "h1", "h2")
PROJECTS = ("lab", "shop")
CPUS_IN_A_CELL, DEVICES = 6, 3


class Run:
    """With ``parts``, most servers are pinned, and some have devices."""

    def __init__(self, seed, parts):
        self.chance, self.parts = random.Random(seed), parts
        self.cloud = Reserving(config={"DEFAULT": {"service_down_time": 10**6}})
        self.names = (f"c{number}" for number in itertools.count())
        self.slot_items = {}  # by reservation and slot
        cells = [cell(number, CPUS_IN_A_CELL, memory_mb=6) for number in (0, 1)]
        hosts = [host(name, *cells, pci_pools=[pool(DEVICES)]) for name in HOSTS]
        self.cloud.manager.report("compute", "cmp", {"hosts": hosts})
        self.cloud.set_group(name="apart", policy="anti-affinity")
        self.cloud.set_group(name="together", policy="affinity")

    def item(self, count=1, **rules):
        cpus, memory = self.chance.randint(1, 5), self.chance.randint(1, 4)
        parts = {}
        if self.parts and self.chance.random() < 0.8:
            parts["numa_cells"] = [{"dedicated_cpus": cpus, "memory_mb": memory}]
        if self.parts and self.chance.random() < 0.3:
            parts["pci"] = [devices(self.chance.randint(1, 2))]
        consumers = " ".join(itertools.islice(self.names, count))
        return needing({"PCPU": cpus, "MEMORY_MB": memory}, consumers, **parts) | rules

    def slots(self):
        return [
            slot | {"project_id": each["project_id"], "reservation": each["name"]}
            for each in self.cloud.get_reservations()
            for slot in each["slots"]
        ]

    def free(self):
        """By host in service, what neither a claim nor a slot has."""
        claims = {claim["consumer"]: claim for claim in self.cloud.get_claims()}
        listed = self.cloud.get_hosts()
        free = {each["name"]: Counter(each["total"]) for each in listed}
        for claim in claims.values():
            for name in {claim["host"], claim["moving_to"]} - {None}:
                free[name].subtract(claim["resources"])
        for slot in self.slots():
            used = {}
            if slot["consumer"]:
                claim = claims[slot["consumer"]]
                assert slot["host"] in (claim["host"], claim["moving_to"])
                assert slot["project_id"] in (None, claim["project_id"])
                used = claim["resources"]
            free[slot["host"]].subtract(Counter(slot["resources"]) - Counter(used))
        assert free == {each["name"]: Counter(each["free"]) for each in listed}
        assert min(amount for amounts in free.values() for amount in amounts.values()) >= 0
        return {each["name"]: free[each["name"]] for each in listed if each["enabled"]}

    def choices(self, resources, project_id, but=None):
        """The hosts that have a slot of the project for these amounts, and those with room."""
        free = {name: amounts for name, amounts in self.free().items() if name != but}
        slots = {
            slot["host"]
            for slot in self.slots()
            if (slot["project_id"], slot["consumer"]) == (project_id, None)
            and Counter(resources) <= Counter(slot["resources"])
        }
        return slots & free.keys(), {name for name in free if Counter(resources) <= free[name]}

    def slot_of(self, consumer, on):
        return next((s for s in self.slots() if (s["consumer"], s["host"]) == (consumer, on)), None)

    # Calls

    def reserve(self):
        name, items = self.chance.choice("xyz"), [self.item(self.chance.randint(1, 2))]
        self.cloud.reserve(*items, name=name, project_id=self.chance.choice([*PROJECTS, None]))
        self.slot_items |= {(name, slot): item for item in items for slot in item["consumers"]}

    def end_reservation(self):
        for reservation in self.cloud.get_reservations(limit=1):
            self.cloud.delete_reservation(name=reservation["name"])

    def select_one(self):
        item = self.item(project_id=self.chance.choice(PROJECTS))
        if self.slot_items and self.chance.random() < 0.4:
            like = self.chance.choice(list(self.slot_items.values()))
            item = like | {key: item[key] for key in ("consumers", "project_id")}
        with_slot, with_room = self.choices(item["resources"], item["project_id"])
        try:
            (chosen,) = self.cloud.select(item, ttl=self.chance.choice([10, 1000]))
        except NoValidHost:
            assert "parts" in item or not (with_slot or with_room)
            return
        slot = self.slot_of(item["consumers"][0], chosen)
        assert chosen in (with_slot if slot else with_room)
        assert "parts" in item or bool(slot) == bool(with_slot)

    def select_several(self):
        items = [self.item(2, project_id=self.chance.choice(PROJECTS)) for _ in range(2)]
        items[0]["groups"] = self.chance.choice([[], ["apart"], ["together"]])
        self.cloud.select(*items[: self.chance.randint(1, 2)])

    def on_a_claim(self):
        if claims := self.cloud.get_claims():
            acts = [self.release, self.release, self.confirm, self.move, self.move, self.resize]
            self.chance.choice(acts)(self.chance.choice(claims))

    def release(self, claim):
        self.cloud.release_claims(consumers=[claim["consumer"]])

    def confirm(self, claim):
        if claim["moving_to"] and self.chance.random() < 0.5:
            self.cloud.abort_move(consumer=claim["consumer"])
        self.cloud.confirm_claims(consumers=[claim["consumer"]])

    def move(self, claim):
        self.confirm(claim)
        claim = self.cloud.claim(claim["consumer"])
        is_plain = not (claim["groups"] or "parts_taken" in claim)
        with_slot, with_room = self.choices(claim["resources"], claim["project_id"], claim["host"])
        with_spare, _ = self.choices(claim["resources"], None, claim["host"])
        try:
            chosen = self.cloud.move_claim(consumer=claim["consumer"])["host"]
        except NoValidHost:
            assert not (is_plain and (with_slot or with_room or with_spare))
            return
        assert not is_plain or chosen in (with_slot or with_room or with_spare)

    def resize(self, claim):
        self.confirm(claim)
        item = self.item(project_id=claim["project_id"])
        if "parts_taken" not in claim and self.chance.random() < 0.5:
            self.cloud.resize_claim(consumer=claim["consumer"], resources=item["resources"])
            return
        del item["consumers"]
        self.cloud.move_claim(consumer=claim["consumer"], item=item)
        self.confirm(self.cloud.claim(claim["consumer"]))

    def toggle_host(self):
        self.cloud.set_host(name=self.chance.choice(HOSTS), enabled=self.chance.random() < 0.7)

    def wait(self):
        self.cloud.wait(10)

    def carry_out_a_plan(self):
        request = {"items": [self.item(project_id=self.chance.choice(PROJECTS))]}
        goals = [{"consolidate": "compute"}, {"balance": "compute"}, {"make_room": request}]
        goal = self.chance.choice([*goals, *({"drain": [name]} for name in HOSTS)])
        plan = self.cloud.plan_moves(goal=goal, max_moves=self.chance.choice([1, 2, 3]))
        try:
            for wave in plan["waves"]:
                self.cloud.move_claims(moves=wave)
                self.cloud.confirm_claims(consumers=[move["consumer"] for move in wave])
        except NoValidHost as refusal:
            raise AssertionError(f"{goal} gave {plan}") from refusal
        if "make_room" in goal and plan["complete"]:
            assert self.cloud.explain(request=request)["feasible"], plan

    # What must hold

    def check(self):
        free = self.free()
        stranded = [s for s in self.slots() if not s["consumer"] and s["host"] not in free]
        findings = [each for each in self.cloud.audit() if each["type"] != "group"]
        assert sorted(each["host"] for each in findings) == sorted(s["host"] for s in stranded)
        for slot in stranded:
            if "parts" not in self.slot_items[slot["reservation"], slot["name"]]:
                assert not any(Counter(slot["resources"]) <= room for room in free.values())
        taken = Counter()
        for claim in self.cloud.get_claims():
            for end, key in ("host", "parts_taken"), ("moving_to", "moving_parts"):
                for share in claim.get(key, {}).get("numa_cells", ()):
                    taken[claim[end], share["id"]] += share["dedicated_cpus"] / CPUS_IN_A_CELL
                taken[claim[end], "pci"] += (
                    sum(claim.get(key, {}).get("pci", {}).values()) / DEVICES
                )
        assert max(taken.values(), default=0) < 1.001

    def check_that_every_slot_can_be_had(self):
        """Outsiders take all that they can, and the slots' consumers leave. Then each is filled."""
        for name in HOSTS:
            self.cloud.set_host(name=name, enabled=True)
        for _ in range(2):
            for _ in range(12):
                with contextlib.suppress(NoValidHost):
                    self.cloud.select(self.item())
            if users := {slot["consumer"] for slot in self.slots()} - {None}:
                self.cloud.release_claims(consumers=sorted(users))
        for slot in self.slots():
            if slot["project_id"]:
                item = self.slot_items[slot["reservation"], slot["name"]]
                rules = {"project_id": slot["project_id"], "hints": {"force_hosts": [slot["host"]]}}
                self.cloud.select(item | rules | {"consumers": [next(self.names)]})
        assert all(slot["consumer"] for slot in self.slots() if slot["project_id"])


@pytest.mark.parametrize("parts", [False, True])
def test_reserved_room_is_there_for_its_project_and_for_nobody_else(parts):
    for seed in seeds(6):
        print(f"seed {seed}")
        run = Run(seed, parts)
        calls = {run.reserve: 4, run.select_one: 8, run.select_several: 2, run.on_a_claim: 10}
        calls |= {run.end_reservation: 1, run.toggle_host: 2, run.wait: 1, run.carry_out_a_plan: 2}
        with contextlib.closing(run.cloud.ledger):
            for call in run.chance.choices(list(calls), list(calls.values()), k=50):
                with contextlib.suppress(NoValidHost):
                    call()
                run.check()
            run.check_that_every_slot_can_be_had()

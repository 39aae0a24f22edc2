"""The engine finds parts exactly where an exhaustive search does."""

import contextlib
import random
from collections import Counter

from scheduler.model.errors import NoValidHost
from tests.property.examples import seeds
from tests.property.parts_oracle import Oracle, random_host, random_item, random_sharing
from tests.support.parts import GB, Cloud, host, needing


def world(seed, hosts):
    chance = random.Random(seed)
    fleet, sharing = [random_host(chance, f"h{n}") for n in range(hosts)], random_sharing(chance)
    return chance, Cloud(*fleet, sharing=sharing), Oracle(fleet, sharing)


def checked_use(oracle, item, name, taken, used):
    use = oracle.use_of(name, item, taken)
    assert use in oracle.ways(name, item)
    assert used + use <= oracle.capacity
    return use


def test_a_server_and_its_alternates_go_to_exactly_the_hosts_that_have_its_parts():
    seen = Counter()
    for seed in seeds(40):
        chance, cloud, oracle = world(seed, hosts=4)
        used = Counter()
        for number in range(15):
            item, left = random_item(chance, f"s{number}"), oracle.capacity - used
            expected = [h for h in oracle.hosts if any(w <= left for w in oracle.ways(h, item))]
            assert cloud.passing(item) == expected, (seed, item)
            seen[bool(expected)] += 1
            if not expected:
                assert cloud.refusal(item).startswith(("no_capacity", "no_match"))
                continue
            (found,) = cloud.selections(item, alternates=3)
            assert sorted([found["host"], *found["alternates"]]) == expected, (seed, item)
            for name in found["alternates"]:
                checked_use(oracle, item, name, found.get("alternates_parts", {}).get(name), used)
            used += checked_use(oracle, item, found["host"], found.get("parts_taken"), used)
    assert min(seen[True], seen[False]) > seen.total() / 5


def test_a_batch_is_refused_only_if_no_arrangement_holds_it():
    seen = Counter()
    for seed in seeds(150):
        chance, cloud, oracle = world(seed, hosts=2)
        items = [
            random_item(chance, " ".join(f"{name}{n}" for n in range(chance.randint(1, 3))))
            for name in "ab"[: chance.randint(1, 2)]
        ]
        try:
            found = iter(cloud.selections(*items))
        except NoValidHost:
            assert not oracle.can_place(items, Counter()), (seed, items)
            seen["refused"] += 1
            continue
        used = Counter()
        for item in items:
            for _, each in zip(item["consumers"], found, strict=False):
                used += checked_use(oracle, item, each["host"], each.get("parts_taken"), used)
        seen["placed"] += 1
    assert min(seen["placed"], seen["refused"]) > seen.total() / 5


def test_an_exact_capacity_is_the_most_that_fit():
    exact_counts = 0
    for seed in seeds(100):
        chance, cloud, oracle = world(seed, hosts=2)
        item = random_item(chance, "s")
        count, exact = cloud.capacity(item)
        if not 0 < count < 6:
            continue

        def copies(number, item=item):
            return item | {"consumers": [f"s{n}" for n in range(number)]}

        assert cloud.fits(copies(count)), (seed, item)
        assert not (exact and oracle.can_place([copies(count + 1)], Counter())), (seed, item)
        exact_counts += exact
    assert exact_counts > len(seeds(100)) / 5


def test_counting_by_cell_agrees_with_placing_one_server_after_another():
    for seed in seeds(60):
        chance = random.Random(seed)
        cells = random_host(chance, "a")["numa_cells"]
        for each in cells if chance.random() < 0.3 else ():
            del each["pages"]
        ratios = {f"{key}_allocation_ratio": chance.choice([1, 1.5]) for key in ("cpu", "ram")}
        entry = host("a", *cells, **ratios)
        guest = {key: chance.randint(0, 2) for key in ("dedicated_cpus", "shared_cpus")}
        guest["memory_mb"] = chance.randint(1, 3) * GB
        guest["page_size"] = chance.choice([None, None, "small", "large", "any"])
        physnets = ["data"] * (chance.random() < 0.3)
        cloud, placed = Cloud(entry), 0
        item = needing({"VCPU": 1}, numa_cells=[guest], physnets=physnets)
        counted = cloud.capacity(item)
        with contextlib.suppress(NoValidHost):
            while cloud.select(item | {"consumers": [f"s{placed}"]}):
                placed += 1
        assert counted == (placed, True), seed

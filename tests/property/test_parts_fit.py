"""The engine finds parts exactly where an exhaustive search does."""

import random
from collections import Counter

from scheduler.model.errors import NoValidHost
from tests.property.examples import seeds
from tests.property.parts_oracle import Oracle, random_host, random_item, random_sharing
from tests.support.parts import Cloud


def world(seed, hosts):
    chance = random.Random(seed)
    fleet, sharing = [random_host(chance, f"h{n}") for n in range(hosts)], random_sharing(chance)
    return chance, Cloud(*fleet, sharing=sharing), Oracle(fleet, sharing)


def checked_use(oracle, item, host, taken, used):
    use = oracle.use_of(host, item, taken)
    assert use in oracle.ways(host, item)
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
            for host in found["alternates"]:
                checked_use(oracle, item, host, found.get("alternates_parts", {}).get(host), used)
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

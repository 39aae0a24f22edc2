"""What is done for speed must come to the same as doing one thing at a time."""

import itertools
import random
from collections import Counter
from functools import partial

import pytest

from scheduler.engine.planning import lookahead
from scheduler.engine.planning.searches import SearchNeeded
from scheduler.model.errors import NoValidHost
from scheduler.rules import batch, methods
from tests.property.columns import columns
from tests.property.examples import example, seeds
from tests.property.worlds import World
from tests.support.recording import Scheduler


def test_calls_that_share_a_commit_are_answered_as_if_in_turn():
    seen = Counter()
    make = partial(World, subset_sizes=[1])
    for seed in seeds(60):
        with example(seed, make) as shared, example(seed, make) as alone:
            batches = [shared.batch(most=2) for _ in range(5)]
            for earlier, later in itertools.pairwise(batches):
                if shared.sometimes(0.4):
                    hint = shared.chance.choice(["same_host", "different_host"])
                    later[0]["hints"] = {hint: earlier[0]["consumers"][:1]}
            calls = [{"request": {"items": items, "alternates": 2}} for items in batches]
            pending = [batch.PendingCall(methods.RULES["select_destinations"], c) for c in calls]
            manager = shared.scheduler.manager
            _, entry = manager.position
            with manager._replica.turn():
                outcomes = manager._replica.transact(pending).values()
            assert manager.position[1] <= entry + 1
            for call, outcome in zip(calls, outcomes, strict=True):
                if not isinstance(outcome.error, SearchNeeded):
                    expected = alone.scheduler.attempt("select_destinations", **call)
                    refused = isinstance(expected, NoValidHost)
                    if refused:
                        assert outcome.decision.result.explanation == expected.explanation
                    else:
                        assert outcome.answer == expected
                    seen[refused] += 1
            assert columns(shared.scheduler) == columns(alone.scheduler)
    assert min(seen[True], seen[False]) >= 0.2 * seen.total(), seen


def roomy_cloud(chance):
    """Forty hosts of each kind, alike enough for ties, with multipliers of either sign."""
    names = ["capacity", "allocated_capacity", "ram", "cpu", "num_instances"]
    options = {f"{name}_weight_multiplier": chance.choice([1, 1, -1, 0.3]) for name in names}
    options["volume_weighers"] = ["CapacityWeigher", "AllocatedCapacityWeigher"]
    options["max_instances_per_host"] = chance.choice([0, 3, 30])
    scheduler = Scheduler({"filter_scheduler": options})
    sizes = [100, 100, 150, 200] + ["unknown"] * chance.choice([0, 1])
    pools = [
        {"pool_name": f"p{n}", "total_capacity_gb": 200, "free_capacity_gb": chance.choice(sizes)}
        for n in range(40)
    ]
    inventories = (
        {name: {"total": chance.choice([20, 30, 60])} for name in ("VCPU", "MEMORY_MB")}
        for _ in range(40)
    )
    hosts = [{"name": f"h{n}", "inventories": each} for n, each in enumerate(inventories)]
    scheduler.report("volume", "a@x", {"pools": pools})
    scheduler.report("compute", "nova", {"hosts": hosts})
    for rack in range(10):
        members = [f"{prefix}{rack * 4 + n}" for n in range(4) for prefix in ("h", "a@x#p")]
        own = {"ram_weight_multiplier": "2", "capacity_weight_multiplier": "-2"}
        metadata = chance.choice([{}] * 8 + [own, {"shared_capacity": "true"}])
        scheduler.set_aggregate(name=f"r{rack}", hosts=members, level="rack", metadata=metadata)
    scheduler.set_group(
        name="hard", policy="aggregate-anti-affinity", level="rack", max_per_domain=7
    )
    scheduler.set_group(name="soft", policy="soft-anti-affinity")
    return scheduler


def winners(scheduler, consumers):
    return [scheduler.get_decisions(consumer=name)[0]["ranking"] for name in consumers]


@pytest.mark.parametrize("hosts_per_question", [5, 500])
def test_a_batch_is_placed_and_weighed_as_its_consumers_would_be_in_turn(
    monkeypatch, hosts_per_question
):
    monkeypatch.setattr(lookahead, "HOSTS_PER_QUESTION", hosts_per_question)
    consumers = [f"c{number}" for number in range(50)]
    for seed in seeds(16):
        at_once, in_turn = (roomy_cloud(random.Random(seed)) for _ in range(2))
        item = [
            {"kind": "volume", "resources": {"DISK_GB": 5}},
            {"kind": "compute", "resources": {"VCPU": 1, "MEMORY_MB": 3}},
        ][seed % 2] | {"groups": [[], [], ["hard"], ["soft"]][seed // 2 % 4]}
        at_once.select_destinations(request={"items": [{**item, "consumers": consumers}]})
        for name in consumers:
            in_turn.select_destinations(request={"items": [{**item, "consumers": [name]}]})
        assert winners(at_once, consumers) == winners(in_turn, consumers), f"BILLET_SEED={seed}"

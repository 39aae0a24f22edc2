"""What the scheduler says of a request must be what it would do with it."""

import json
from collections import Counter
from functools import partial

from scheduler.model.errors import NoValidHost
from scheduler.simulate import play
from tests.property import oracle
from tests.property.examples import example, seeds
from tests.property.worlds import World

PredictableWorld = partial(World, subset_sizes=[1])


def test_explain_agrees_with_select_destinations():
    for seed in seeds(35):
        with example(seed, PredictableWorld) as world:
            items = world.batch(ties=False)
            explanation = world.scheduler.explain(request={"items": items})
            for item, counts in zip(items, explanation["items"], strict=True):
                _check_counts(world, item, counts)
            answer = world.select(items)
            assert explanation["feasible"] != isinstance(answer, NoValidHost)
            if isinstance(answer, NoValidHost):
                assert answer.explanation == explanation
                assert str(answer) == f"{explanation['code']}: {explanation['message']}"
            elif len(answer) == 1:
                assert answer[0]["host"] == explanation["items"][0]["ranking"][0]["host"]


def _check_counts(world, item, counts):
    hosts = world.hosts(item["kind"])
    passing = oracle.hosts_for(world.cloud, item, item["consumers"][0])
    assert counts["hosts"] == len(hosts) == counts["passed"] + sum(counts["rejected"].values())
    assert sorted(entry["host"] for entry in counts["ranking"]) == sorted(passing)
    assert counts["passed"] == len(passing)
    host = world.chance.choice(hosts)
    (verdict,) = world.scheduler.explain_host(request={"items": [item]}, host=host)["items"]
    assert verdict["passes"] == (host in passing) == (not verdict["reasons"])


def test_capacity_can_be_placed_and_one_more_cannot():
    counts = Counter()
    for seed in seeds(30):
        with example(seed, World) as world:
            items, by = world.batch(ties=False, most=2), world.chance.choice(["zone", "rack"])
            capacity = world.scheduler.get_capacity(request={"items": items}, by=by)
            _check_count(world, items, capacity, list(world.cloud.hosts))
            listed = {domain["name"]: domain for domain in capacity["domains"]}
            for name, hosts in _domains(world.cloud, by).items():
                _check_count(world, items, listed.get(name, {"count": 0, "exact": True}), hosts)
            counts[min(capacity["count"], 2)] += 1
    assert counts[2] >= 0.2 * counts.total()


def _domains(cloud, by):
    found = {}
    for host in cloud.hosts:
        racks = [name for name in cloud.aggregates_of(host) if name.startswith("rack")]
        for name in filter(None, [cloud.zone(host)] if by == "zone" else racks):
            found.setdefault(name, []).append(host)
    return found


def _check_count(world, items, capacity, hosts):
    assert capacity["exact"]
    for count in {capacity["count"], capacity["count"] + 1} - {0}:
        copies = [_copies(item, count, hosts) for item in items]
        plan = world.scheduler.would_place("select_destinations", request={"items": copies})
        if count == capacity["count"]:
            assert isinstance(plan, dict) and oracle.fault(world.cloud, copies, plan) is None
        else:
            assert isinstance(plan, NoValidHost) and plan.code != "search_limit"


def _copies(item, count, hosts):
    within = [host for host in item["hints"].get("force_hosts", hosts) if host in hosts]
    return {
        **item,
        "consumers": [f"{name}.{copy}" for copy in range(count) for name in item["consumers"]],
        "hints": {**item["hints"], "force_hosts": within or ["nowhere"]},
    }


def test_alternates_are_the_hosts_that_move_claim_accepts():
    offered = 0
    for seed in seeds(50):
        with example(seed, World) as world:
            items = world.batch(most=3)
            answer = world.select(items, alternates=10)
            if isinstance(answer, NoValidHost):
                continue
            repeat = world.select(items, alternates=10)
            assert [chosen["host"] for chosen in repeat] == [chosen["host"] for chosen in answer]
            for chosen in answer + repeat:
                consumer, alternates = chosen["consumer"], chosen["alternates"]
                for host in alternates:
                    moved = world.scheduler.would_place("move_claim", consumer=consumer, host=host)
                    assert moved == {consumer: host}
                allowed = oracle.destinations(world.cloud, consumer)
                assert set(alternates) <= set(allowed)
                if not any(item["hints"] for item in items):
                    assert sorted(alternates) == sorted(allowed)
                offered += len(alternates)
    assert offered >= len(seeds(50)) / 2


def test_the_audit_finds_what_is_misplaced_and_its_moves_mend_it():
    mended = Counter()
    for seed in seeds(50):
        with example(seed, World) as world:
            for _ in range(3):
                world.adopt()
            findings = world.scheduler.audit()
            assert _flagged(findings, "zone") == {
                consumer
                for consumer, claim in world.cloud.claims.items()
                if not claim.moving_to and not oracle.in_zone(world.cloud, claim.item, claim.host)
            }
            moves = {f["consumer"]: f["move"] for f in findings if f["move"]}
            for consumer, move in moves.items():
                assert world.scheduler.move_claim(**move)["host"] == move["host"]
                world.scheduler.confirm_claims(consumers=[consumer])
            left = world.scheduler.audit()
            assert [finding for finding in left if finding["consumer"] in moves] == []
            mended.update(finding["type"] for finding in findings if finding["move"])
    assert mended.keys() == {"group", "zone", "isolation", "over_full"}


def _flagged(findings, kind):
    return {finding["consumer"] for finding in findings if finding["type"] == kind}


def test_the_audit_finds_nothing_in_what_the_scheduler_placed():
    for seed in seeds(30):
        with example(seed, World) as world:
            world.scheduler.release_claims(consumers=list(world.cloud.claims))
            world.cloud.claims.clear()
            # Of unlike pools that share capacity, a claim on the larger can over-fill the smaller.
            world.scheduler.attempt("delete_aggregate", name="array")
            for _ in range(5):
                world.select(world.batch(most=2))
            assert world.scheduler.audit() == []


def test_a_snapshot_plays_back_to_the_same_explanations():
    for seed in seeds(20):
        with example(seed, PredictableWorld) as world:
            for _ in range(2):
                world.select(world.batch(most=2))
            world.scheduler.confirm_claims(consumers=world.some(world.cloud.claims, 0, 2))
            questions = [{"explain": {"request": {"items": world.batch()}}} for _ in range(3)]
            snapshot = json.loads(json.dumps(world.scheduler.get_snapshot()))
            played = play({**snapshot, "steps": snapshot["steps"] + questions})
            assert [step for step in played if "error" in step] == []
            for question, step in zip(questions, played[-3:], strict=True):
                assert step["result"] == world.scheduler.explain(**question["explain"])

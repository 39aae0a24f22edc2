"""Random batches on random fleets, against a search of every assignment."""

from collections import Counter
from functools import partial

import pytest

from scheduler.engine.planning import packing, searches
from scheduler.model.errors import NoValidHost
from tests.property import oracle
from tests.property.examples import example, seeds
from tests.property.worlds import SOFT, World


@pytest.fixture
def solved(monkeypatch):
    """Gains an entry each time that the solver runs."""
    problems, propose = [], searches.propose

    def watched(problem):
        problems.append(problem)
        return propose(problem)

    monkeypatch.setattr(searches, "propose", watched)
    return problems


def check_batch(world, items):
    """Select, and hold the answer to the oracle's. Returns whether the batch was placed."""
    before = world.cloud.without(None)
    answer = world.select(items)
    if isinstance(answer, NoValidHost):
        assert oracle.search(before, items) is None, f"a placeable batch was refused: {answer}"
        assert answer.code != "search_limit"
    else:
        assert [chosen["consumer"] for chosen in answer] == list(oracle.consumers_of(items))
        plan = {chosen["consumer"]: chosen["host"] for chosen in answer}
        assert oracle.fault(before, items, plan) is None, plan
    claimed = {claim["consumer"]: claim["host"] for claim in world.scheduler.get_claims()}
    assert claimed == {consumer: claim.host for consumer, claim in world.cloud.claims.items()}
    return not isinstance(answer, NoValidHost)


def test_a_batch_is_placed_validly_if_and_only_if_it_can_be(solved, monkeypatch):
    monkeypatch.setattr(packing, "MOST_PASSES", 0)  # or little would be left for the solver
    verdicts = Counter()
    for seed in seeds(120):
        with example(seed, World) as world:
            for _ in range(2):
                solved.clear()
                placed = check_batch(world, world.close_call())
                verdicts[placed, bool(solved)] += 1
    # Otherwise the examples have become too easy, or too hard, to prove anything.
    for placed in (True, False):
        for searched in (True, False):
            assert verdicts[placed, searched] >= 0.04 * verdicts.total(), verdicts


def test_the_further_greedy_passes_place_only_what_is_valid(monkeypatch):
    plans, pack = [], packing.pack

    def watched(*arguments):
        plans.append(pack(*arguments))
        return plans[-1]

    monkeypatch.setattr(packing, "pack", watched)
    for seed in seeds(100):
        with example(seed, World) as world:
            check_batch(world, world.close_call())
    assert sum(plan is not None for plan in plans) >= 0.03 * len(seeds(100))


def test_soft_policies_never_refuse():
    placed = Counter()
    for seed in seeds(20):
        with example(seed, partial(World, policies=SOFT)) as world:
            items = [{**item, "groups": sorted(world.cloud.groups)} for item in world.close_call()]
            placed[check_batch(world, items)] += 1
    assert placed[True] >= 0.2 * placed.total()


def test_a_soft_policy_outranks_the_weighers_and_the_subset():
    choices = 0
    for seed in seeds(25):
        with example(seed, partial(World, policies=SOFT)) as world:
            for _ in range(4):
                item = world.item() | {"groups": ["g0"]}
                hosts = oracle.hosts_for(world.cloud, item, item["consumers"][0])
                merit = {host: _merit(world.cloud, "g0", host) for host in hosts}
                answer = world.select([item])
                if hosts:
                    assert merit[answer[0]["host"]] == max(merit.values()), merit
                choices += len(set(merit.values())) > 1
    assert choices >= len(seeds(25)) / 4


def _merit(cloud, name, host):
    group = cloud.groups[name]
    domains = cloud.domains(group, host)
    company = sum(
        any(domain in cloud.domains(group, place) for place in member.hosts)
        for member in cloud.members(name)
        for domain in domains
    )
    return bool(domains or not group.get("level")), -company if "anti" in group[
        "policy"
    ] else company


def test_a_first_batch_under_soft_affinity_takes_a_domain_that_holds_it_all():
    gathered = 0
    for seed in seeds(30):
        with example(seed, World) as world:
            policy = world.chance.choice(["{}affinity", "aggregate-{}affinity"])
            level = "rack" if policy.startswith("aggregate") else None
            world.scheduler.set_group(name="new", policy=policy.format("soft-"), level=level)
            world.cloud.groups["new"] = {"policy": policy.format(""), "level": level}
            items = [{**item, "groups": ["new"]} for item in world.batch(most=3)]
            if oracle.search(world.cloud, items):
                assert check_batch(world, items)
                gathered += len(oracle.consumers_of(items)) > 1
    assert gathered >= len(seeds(30)) / 20


def test_a_claim_moves_to_a_host_if_and_only_if_its_rules_allow():
    moved = Counter()
    for seed in seeds(50):
        with example(seed, World) as world:
            for _ in range(2):
                world.select(world.batch(most=2))
            for consumer, claim in world.cloud.claims.items():
                allowed = oracle.destinations(world.cloud, consumer)
                for host in [
                    None,
                    *(h for h in world.hosts(claim.item["kind"]) if h not in claim.hosts),
                ]:
                    answer = world.scheduler.would_place("move_claim", consumer=consumer, host=host)
                    if isinstance(answer, NoValidHost):
                        assert (host not in allowed) if host else not allowed, answer
                    else:
                        assert answer[consumer] in allowed and host in (None, answer[consumer])
                    moved[isinstance(answer, dict)] += 1
    assert min(moved[True], moved[False]) >= 0.15 * moved.total()

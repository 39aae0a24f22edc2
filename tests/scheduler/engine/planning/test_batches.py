"""Requests whose picks bear on each other."""

import gc
from collections import Counter

import numpy as np
import pytest

from scheduler.engine.filters.base import HostFilter
from scheduler.engine.filters.num_instances import NumInstancesFilter
from scheduler.engine.planning import packing, searches
from scheduler.engine.planning.candidates import Candidates
from scheduler.model import limits
from tests.support.mixed_batches import MIXES, MixedBatch
from tests.support.simulated import Simulated, node, server, volume

RACK_SIZES = [4] * 16 + [24, 22, 18]


@pytest.fixture
def no_solver(monkeypatch):
    monkeypatch.setattr(searches, "propose", lambda problem: pytest.fail("the solver was needed"))


@pytest.fixture
def no_packing(monkeypatch):
    """Leaves to the solver whatever the first greedy pass cannot place."""
    monkeypatch.setattr(packing, "MOST_PASSES", 0)


@pytest.fixture(params=["packing", "solver"])
def passes(request):
    """Runs a test twice: as shipped, and with the solver in place of the further passes."""
    if request.param == "solver":
        request.getfixturevalue("no_packing")


@pytest.mark.parametrize(
    ("mix", "seed"),
    [(mix, seed) for mix in MIXES for seed in range(20 if mix == "rack affinity" else 4)],
)
def test_mixed_servers_in_small_groups_are_placed_without_the_solver(no_solver, mix, seed):
    batch = MixedBatch(seed, MIXES[mix])
    assert batch.faults(batch.planted) == []
    answer = batch.cloud().select_destinations(request={"items": batch.items})
    assert batch.faults({chosen["consumer"]: chosen["host"] for chosen in answer}) == []


def test_a_group_that_overflows_its_first_rack_begins_again_in_another(cloud, no_solver):
    cloud.hypervisors(a1=cores(5), a2=cores(5), b1=cores(4), b2=cores(3), b3=cores(3))
    cloud.racks(a="a1 a2", b="b1 b2 b3")
    cloud.set_group(name="g", policy="aggregate-affinity", level="rack")
    hosts = cloud.select(server(3, "s t"), server(4, "u"), group="g")
    assert hosts == ["b2", "b3", "b1"]


def test_a_rack_that_holds_each_item_but_not_their_sum_is_refused_by_counting(cloud, no_solver):
    cloud.nodes("a1", "a2", "b1", "b2")
    cloud.racks(a="a1 a2", b="b1 b2")
    cloud.set_group(name="g", policy="aggregate-affinity", level="rack")
    refusal = cloud.refusal(node("i j"), node("k"), group="g")
    assert refusal.startswith("group_policy: ")
    assert refusal.endswith("in one rack; no rack has room for them all together")


def cores(total):
    return {"inventories": {"VCPU": {"total": total}}}


def array(cloud, **free):
    """Pools that share capacity."""
    for name, size in free.items():
        cloud.pool(f"{name}@x", size)
    cloud.set_aggregate(name="array", hosts=list(free), metadata={"shared_capacity": "true"})


def test_a_refusal_counts_shared_capacity_once(no_solver):
    cloud = Simulated(max_instances_per_host=2)
    array(cloud, a=100, b=50, c=50)
    assert cloud.refusal(volume(25, "a b c d e")).endswith("there is room for 4")


def test_picks_are_ordered_to_suit_a_per_host_filter(cloud):
    class LargeLast(HostFilter):
        def host_passes(self, host_state, item):
            return host_state.free["DISK_GB"] >= 90

    cloud.pool("a@x", 100)
    cloud.manager.policy.filters["volume"].append(LargeLast({}))
    assert cloud.select(volume(60, "large"), volume(10, "small")) == ["a@x#p"] * 2


def test_soft_affinity_fills_its_own_racks_and_then_the_fewest_others(cloud, no_solver):
    racks = {f"r{n}": [f"r{n}-{i}" for i in range(size)] for n, size in enumerate(RACK_SIZES)}
    cloud.nodes(*(name for names in racks.values() for name in names))
    cloud.racks(**{rack: " ".join(names) for rack, names in racks.items()})
    cloud.set_group(name="g", policy="aggregate-soft-affinity", level="rack")
    cloud.select(node("first"), group="g")
    hosts = cloud.select(*(node(f"i{n}") for n in range(67)), group="g")
    assert Counter(host.partition("-")[0] for host in hosts) == {
        "r0": 3,
        "r16": 24,
        "r17": 22,
        "r18": 18,
    }


def test_soft_affinity_counts_one_member_a_host_under_anti_affinity(cloud, no_solver):
    cloud.hypervisors(a1=cores(64), **{name: {} for name in ("b1", "b2", "c1", "c2")})
    cloud.racks(a="a1", b="b1 b2", c="c1 c2")
    cloud.set_group(name="near", policy="aggregate-soft-affinity", level="rack")
    cloud.set_group(name="apart", policy="anti-affinity")
    hosts = cloud.select(server(1, "s t u v", groups=["near", "apart"]))
    assert sorted(hosts) == ["b1", "b2", "c1", "c2"]


def test_sizes_are_packed_where_spreading_would_fail(cloud, passes):
    cloud.pool("a@x", 100)
    cloud.pool("b@x", 60)
    hosts = cloud.select(volume(30, "a b"), volume(100, "c"))
    assert hosts == ["b@x#p", "b@x#p", "a@x#p"]


def test_thick_volumes_are_counted_before_thin_ones(cloud, passes):
    cloud.pool(free=100, thin_provisioning_support=True, max_over_subscription_ratio=2)
    thick = volume(100, "thick", extra_specs={"provisioning:type": "thick"})
    assert cloud.select(volume(1000, "thin"), thick) == ["a@x#p"] * 2


def test_a_plain_item_leaves_the_only_special_node_to_the_item_that_needs_it(cloud):
    cloud.nodes({"name": "raid", "traits": ["RAID"]}, "plain")
    assert cloud.select(node("a"), node("b", traits=["RAID"])) == ["plain", "raid"]


def test_hints_may_name_later_consumers_of_the_request(cloud, passes):
    cloud.hypervisors(big={"inventories": {"VCPU": {"total": 9}}}, gpu={"traits": ["GPU"]})
    follower = server(1, "a", hints={"same_host": ["b"]})
    assert cloud.select(follower, server(1, "b", traits=["GPU"])) == ["gpu", "gpu"]
    apart = server(1, "c d", hints={"different_host": ["c", "d"]})
    assert cloud.select(apart) == ["big", "gpu"]
    assert cloud.passing(server(1, hints={"same_host": ["nobody"]})) == []


def test_a_repeat_places_only_what_is_new(cloud):
    cloud.nodes("n0", "n1", "n2")
    cloud.set_group(name="g", policy="anti-affinity")
    cloud.select(node("b"), group="g")
    assert cloud.select(node("a b c"), group="g") == ["n1", "n0", "n2"]


def test_without_a_level_the_best_connected_host_anchors_the_group(cloud, passes):
    cloud.pool("small@x", 100)
    cloud.pool("large@x", 150)
    cloud.set_aggregate(name="a", hosts=["small", "large"])
    cloud.set_aggregate(name="b", hosts=["small"])
    cloud.set_group(name="g", policy="aggregate-affinity")
    assert sorted(cloud.select(volume(100, "v w"), group="g")) == ["large@x#p", "small@x#p"]


def test_overlapping_aggregates_are_searched(cloud, passes):
    cloud.nodes("both", "left", "right")
    cloud.set_aggregate(name="a", hosts=["both", "left"])
    cloud.set_aggregate(name="b", hosts=["both", "right"])
    cloud.set_group(name="g", policy="aggregate-anti-affinity")
    assert sorted(cloud.select(node("i j"), group="g")) == ["left", "right"]


def test_soft_affinity_starts_where_the_whole_batch_fits_and_never_refuses(cloud):
    cloud.nodes("loose", "a1", "b1", "b2")
    cloud.racks(a="a1", b="b1 b2")
    cloud.set_group(name="g", policy="aggregate-soft-affinity", level="rack")
    assert cloud.select(node("i j"), group="g") == ["b1", "b2"]
    assert cloud.select(node("k l"), group="g") == ["a1", "loose"]


def test_a_searched_plan_still_heeds_a_soft_policy(cloud, passes):
    cloud.nodes({"name": "raid", "traits": ["RAID"]}, "a2", "a3", "b1", "c1")
    cloud.racks(a="raid a2 a3", b="b1", c="c1")
    cloud.set_group(name="g", policy="aggregate-soft-anti-affinity", level="rack")
    hosts = cloud.select(node("i j"), node("k", traits=["RAID"]), group="g")
    assert sorted(hosts) == ["b1", "c1", "raid"]


def test_a_large_fleet_is_searched_rack_by_rack(passes):
    """Only rack 0 has silver nodes, and a greedy pass would fill it with gold."""
    cloud = Simulated()
    racks = {f"r{r}": [f"r{r}-{n}" for n in range(8)] for r in range(250)}
    silver = [{"name": f"r0-s{n}", "resource_class": "silver"} for n in range(2)]
    cloud.nodes(*(name for names in racks.values() for name in names))
    cloud.nodes(*silver, agent="other")
    racks["r0"] += ["r0-s0", "r0-s1"]
    cloud.apply_topology(
        aggregates=[{"name": r, "hosts": h, "level": "rack"} for r, h in racks.items()]
    )
    cloud.set_group(name="g", policy="aggregate-anti-affinity", level="rack", max_per_domain=2)
    gold = node(" ".join(map(str, range(498))))
    hosts = cloud.select(gold, {**node("s t"), "resources": {"CUSTOM_SILVER": 1}}, group="g")
    assert set(Counter(host.partition("-")[0] for host in hosts).values()) == {2}


def test_a_refusal_for_want_of_search_says_so(cloud, no_packing, monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_VARIABLES", 1)
    cloud.pool("a@x", 100)
    cloud.pool("b@x", 60)
    assert cloud.refusal(volume(30, "a b"), volume(100, "c")).startswith("search_limit: ")


def test_alternates_suit_the_group_and_hold_nothing(cloud):
    cloud.nodes("a1", "a2", "b1", "b2", "c1")
    cloud.racks(a="a1 a2", b="b1 b2", c="c1")
    cloud.set_group(name="g", policy="aggregate-anti-affinity", level="rack")
    request = {"items": [node("i j")], "group": "g", "alternates": 3}
    for _ in range(2):
        answer = cloud.select_destinations(request=request)
        assert [s["alternates"] for s in answer] == [["a2", "c1"], ["b2", "c1"]]
    assert cloud.passing(node("k")) == ["a2", "b2", "c1"]


def test_a_pool_on_the_same_array_is_an_alternate_while_the_claim_is_held(cloud):
    cloud.pool("a@x")
    cloud.pool("b@x")
    cloud.set_aggregate(name="array", hosts=["a", "b"], metadata={"shared_capacity": "true"})

    def alternates():
        request = {"items": [volume(60)], "alternates": 1}
        return cloud.select_destinations(request=request)[0]["alternates"]

    assert alternates() == alternates() == ["b@x#p"]
    cloud.confirm_claims(consumers=["v"])
    assert alternates() == []


def test_a_subclass_of_a_filter_sees_only_the_picks_that_were_made(cloud):
    class TwoInAll(NumInstancesFilter):
        def mask(self, hosts, item):
            everywhere = hosts.context.hosts(item.kind, hosts.overlay)
            return np.full(len(hosts), everywhere.consumers.sum() < 2)

    cloud.hypervisors(h0={}, h1={})
    cloud.manager.policy.filters["compute"].append(TwoInAll({}))
    assert cloud.select(server(1, "a b", hints={"force_hosts": ["h0"]})) == ["h0", "h0"]


def test_no_decision_leaves_its_columns_to_the_garbage_collector(cloud):
    cloud.pool("a@x", 100)
    cloud.pool("b@x", 60)
    gc.collect()
    before = sum(type(each) is Candidates for each in gc.get_objects())
    gc.disable()
    try:
        cloud.refusal(volume(200))
        cloud.refusal(volume(70, "a"), volume(80, "b"))
        cloud.explain(request={"items": [volume(200)]})
        cloud.select(volume(30, "a b"), volume(100, "c"))
        assert sum(type(each) is Candidates for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_soft_affinity_mixes_sizes_to_fill_the_fewest_hosts_of_a_large_fleet(cloud):
    cloud.hypervisors(**{f"h{n}": cores(7 if n % 100 == 99 else 5) for n in range(600)})
    cloud.set_group(name="g", policy="soft-affinity")
    hosts = cloud.select(server(2, "a b c"), server(5, "d e f"), group="g")
    assert len(set(hosts)) == 3

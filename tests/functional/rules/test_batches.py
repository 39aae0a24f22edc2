"""Requests whose picks bear on each other."""

import gc
from collections import Counter

import numpy as np

from scheduler.engine.filters.num_instances import NumInstancesFilter
from scheduler.engine.shortlist import Shortlist
from scheduler.model import limits
from tests.support.simulated import Simulated, node, server, volume


def test_sizes_are_packed_where_spreading_would_fail(cloud):
    cloud.pool("a@x", 100)
    cloud.pool("b@x", 60)
    hosts = cloud.select(volume(30, "a b"), volume(100, "c"))
    assert hosts == ["b@x#p", "b@x#p", "a@x#p"]


def test_thick_volumes_are_counted_before_thin_ones(cloud):
    cloud.pool(free=100, thin_provisioning_support=True, max_over_subscription_ratio=2)
    thick = volume(100, "thick", extra_specs={"provisioning:type": "thick"})
    assert cloud.select(volume(1000, "thin"), thick) == ["a@x#p"] * 2


def test_a_plain_item_leaves_the_only_special_node_to_the_item_that_needs_it(cloud):
    cloud.nodes({"name": "raid", "traits": ["RAID"]}, "plain")
    assert cloud.select(node("a"), node("b", traits=["RAID"])) == ["plain", "raid"]


def test_hints_may_name_later_consumers_of_the_request(cloud):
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


def test_without_a_level_the_best_connected_host_anchors_the_group(cloud):
    cloud.pool("small@x", 100)
    cloud.pool("large@x", 150)
    cloud.set_aggregate(name="a", hosts=["small", "large"])
    cloud.set_aggregate(name="b", hosts=["small"])
    cloud.set_group(name="g", policy="aggregate-affinity")
    assert sorted(cloud.select(volume(100, "v w"), group="g")) == ["large@x#p", "small@x#p"]


def test_overlapping_aggregates_are_searched(cloud):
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


def test_a_searched_plan_still_heeds_a_soft_policy(cloud):
    cloud.nodes({"name": "raid", "traits": ["RAID"]}, "a2", "a3", "b1", "c1")
    cloud.racks(a="raid a2 a3", b="b1", c="c1")
    cloud.set_group(name="g", policy="aggregate-soft-anti-affinity", level="rack")
    hosts = cloud.select(node("i j"), node("k", traits=["RAID"]), group="g")
    assert sorted(hosts) == ["b1", "c1", "raid"]


def test_a_large_fleet_is_searched_rack_by_rack():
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


def test_a_refusal_for_want_of_search_says_so(cloud, monkeypatch):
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
            everywhere = hosts.scene.hosts(item.kind, hosts.overlay)
            return np.full(len(hosts), everywhere.consumers.sum() < 2)

    cloud.hypervisors(h0={}, h1={})
    cloud.manager.policy.filters["compute"].append(TwoInAll({}))
    assert cloud.select(server(1, "a b", hints={"force_hosts": ["h0"]})) == ["h0", "h0"]


def test_no_decision_leaves_its_columns_to_the_garbage_collector(cloud):
    cloud.pool("a@x", 100)
    cloud.pool("b@x", 60)
    gc.collect()
    before = sum(type(each) is Shortlist for each in gc.get_objects())
    gc.disable()
    try:
        cloud.refusal(volume(200))
        cloud.refusal(volume(70, "a"), volume(80, "b"))
        cloud.explain(request={"items": [volume(200)]})
        cloud.select(volume(30, "a b"), volume(100, "c"))
        assert sum(type(each) is Shortlist for each in gc.get_objects()) == before
    finally:
        gc.enable()

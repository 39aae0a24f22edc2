"""Moving, resizing, adopting and amending claims."""

import pytest

from scheduler.model.errors import Conflict, InvalidRequest, NotFound, NoValidHost
from tests.support.simulated import node, server, volume


@pytest.fixture
def three(cloud):
    """Server s, confirmed with 2 of h1's 4 VCPUs."""
    cloud.hypervisors(h1={}, h2={}, h3={})
    cloud.select(server(2, hints={"force_hosts": ["h1"]}))
    cloud.confirm_claims(consumers=["s"])
    return cloud


def frees(cloud):
    return [host["free"]["VCPU"] for host in cloud.get_hosts()]


def test_a_held_claim_goes_back_only_by_name(cloud):
    cloud.nodes("n0", "n1", "n2")
    cloud.select(node())
    assert [cloud.move_claim(consumer="i")["host"] for _ in range(2)] == ["n1", "n2"]
    with pytest.raises(NoValidHost):
        cloud.move_claim(consumer="i")
    assert cloud.claim("i")["host"] == "n2"
    assert cloud.move_claim(consumer="i", host="n0")["host"] == "n0"


@pytest.mark.parametrize("end", [lambda c: c.wait(5), lambda c: c.abort_move(consumer="s")])
def test_a_move_that_lapses_or_is_aborted_leaves_the_claim_confirmed(three, end):
    three.move_claim(consumer="s", ttl=5)
    assert frees(three) == [2, 2, 4]
    end(three)
    assert frees(three) == [2, 4, 4]
    assert (three.claim("s")["state"], three.claim("s")["moving_to"]) == ("confirmed", None)


def test_neither_a_listing_nor_confirming_the_source_ends_a_move(three):
    three.move_claim(consumer="s", host="h2")
    three.hypervisors(h1={"consumers": ["s"]}, h2={"consumers": ["s"]}, h3={})
    three.confirm_claims(consumers=["s"], hosts={"s": "h1"})
    assert three.claim("s")["moving_to"] == "h2"
    assert frees(three) == [2, 2, 4]


def test_a_move_can_be_sent_elsewhere(three):
    three.move_claim(consumer="s", host="h2")
    assert three.move_claim(consumer="s", from_host="h2")["host"] == "h3"
    assert frees(three) == [2, 4, 2]


def test_on_its_own_host_only_growth_is_charged(three):
    three.move_claim(consumer="s", host="h1", item={"resources": {"VCPU": 4}})
    assert frees(three) == [0, 4, 4]
    assert three.claim("s")["resources"] == {"VCPU": 2}
    three.confirm_claims(consumers=["s"])
    assert three.claim("s")["resources"] == {"VCPU": 4}


def test_force_waives_groups_but_not_capacity(cloud):
    cloud.hypervisors(h1={}, h2={}, h3={})
    cloud.set_group(name="g", policy="anti-affinity")
    assert cloud.select(server(2, "a b"), server(3, "c"), group="g") == ["h1", "h2", "h3"]
    with pytest.raises(NoValidHost, match=r"^group_policy: .* h2, already has 1 of group g"):
        cloud.move_claim(consumer="a", host="h2")
    with pytest.raises(NoValidHost, match=r"^no_capacity"):
        cloud.move_claim(consumer="a", host="h3", force=True)
    with pytest.raises(InvalidRequest, match="force needs a host"):
        cloud.move_claim(consumer="a", force=True)
    assert cloud.move_claim(consumer="a", host="h2", force=True)["host"] == "h2"


@pytest.mark.parametrize("policy", ["affinity", "anti-affinity"])
def test_a_moving_member_binds_newcomers_at_both_ends(cloud, policy):
    cloud.hypervisors(h1={}, h2={})
    cloud.set_group(name="g", policy=policy)
    cloud.select(server(1), group="g")
    cloud.confirm_claims(consumers=["s"])
    cloud.move_claim(consumer="s")
    assert cloud.refusal(server(1, "t"), group="g").startswith("group_policy")


def test_a_move_keeps_the_requests_rules(cloud):
    cloud.nodes({"name": "n0", "traits": ["T"]}, "n1", {"name": "n2", "traits": ["T"]})
    cloud.select(node(traits=["T"], hints={"ignore_hosts": ["n2"]}))
    assert cloud.move_claim(consumer="i")["host"] == "n2"


def test_a_node_that_a_confirmed_claim_leaves_waits_for_a_report(cloud):
    cloud.nodes("n0", "n1")
    cloud.adopt_claims(claims=[{"consumer": "i", "host": "n0", "resources": {"CUSTOM_GOLD": 1}}])
    cloud.move_claim(consumer="i")
    cloud.confirm_claims(consumers=["i"])
    assert cloud.passing(node("j")) == []
    cloud.nodes("n0", "n1")
    assert cloud.passing(node("j")) == ["n0"]


def test_a_claim_may_shrink_on_a_host_that_is_over_full_and_disabled(three):
    three.hypervisors(h1={"inventories": {"VCPU": {"total": 1, "reserved": 1}}})
    three.set_host(name="h1", enabled=False)
    assert three.resize_claim(consumer="s", resources={"VCPU": 1})["resources"] == {"VCPU": 1}


def test_a_refused_resize_says_how_much_is_missing(cloud):
    cloud.pool()
    cloud.select(volume(60))
    with pytest.raises(NoValidHost, match="needs 41 GB more; its pool, a@x#p, has 40"):
        cloud.resize_claim(consumer="v", resources={"DISK_GB": 101})
    assert cloud.free() == 40


def test_adoption_ignores_filters_and_takes_a_pool_to_include_it(cloud):
    cloud.pool()
    entry = {"consumer": "v", "host": "a@x#p", "resources": {"DISK_GB": 500}, "traits": ["T"]}
    for _ in range(2):
        cloud.adopt_claims(claims=[entry])
    assert (cloud.free(), cloud.claim("v")["state"]) == (100, "confirmed")
    with pytest.raises(Conflict):
        cloud.adopt_claims(claims=[{**entry, "resources": {"DISK_GB": 1}}])
    with pytest.raises(NotFound):
        cloud.adopt_claims(
            claims=[{**entry, "consumer": "w"}, {**entry, "consumer": "x", "host": "b"}]
        )
    assert len(cloud.get_claims()) == 1


def test_an_owner_may_correct_its_claims(cloud):
    cloud.hypervisors(h1={}, h2={})
    entry = {"consumer": "s", "host": "h1", "resources": {"VCPU": 1}, "owner": "nova"}
    cloud.adopt_claims(claims=[entry])
    cloud.adopt_claims(claims=[{**entry, "host": "h2"}])
    cloud.amend_claims(claims=[{"consumer": "s", "resources": {"VCPU": 3}}], owner="nova")
    cloud.amend_claims(claims=[{"consumer": "s", "host": "h1"}], owner="cinder")
    assert frees(cloud) == [4, 1]


def test_a_named_host_does_not_stand_for_the_pools_under_it(cloud):
    cloud.hypervisors(h={})
    cloud.pool("a@x")
    cloud.pool("h@x", 50)
    cloud.select(volume(1))
    with pytest.raises(NoValidHost):
        cloud.move_claim(consumer="v", host="h")


def test_a_move_does_not_take_a_node_that_another_has_claimed(cloud):
    cloud.nodes("n0", "n1")
    cloud.select(node("i j"))
    cloud.nodes("n0", {"name": "n1", "instance_uuid": "i"})
    with pytest.raises(NoValidHost):
        cloud.move_claim(consumer="i")
    cloud.release_claims(consumers=["j"])
    assert cloud.move_claim(consumer="i")["host"] == "n1"


def test_a_claim_does_not_weigh_against_its_own_host(cloud):
    cloud.pool("a@x", 100)
    cloud.pool("b@x", 90)
    cloud.select(volume(20))
    for _ in range(2):
        moved = cloud.move_claim(consumer="v", from_host="a@x#p", item=volume(40))
        assert moved["host"] == "a@x#p"


def test_adopting_again_leaves_a_move_open(cloud):
    cloud.hypervisors(h1={}, h2={})
    entry = {"consumer": "s", "host": "h1", "resources": {"VCPU": 1}, "owner": "nova"}
    cloud.adopt_claims(claims=[entry])
    cloud.move_claim(consumer="s")
    cloud.adopt_claims(claims=[entry])
    assert cloud.claim("s")["moving_to"] == "h2"

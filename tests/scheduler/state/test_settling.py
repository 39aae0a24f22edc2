"""When a claim stops being subtracted, and how reports keep the ledger true."""

import pytest

from scheduler.model.errors import Conflict, NotFound, NoValidHost
from tests.support.simulated import Simulated, node, server, volume

CLUSTER = {"cluster_name": "c@x"}
FOUR = {"VCPU": {"total": 4}}


@pytest.fixture
def confirmed(cloud):
    """80 GB confirmed on a pool whose reports still say 100."""
    cloud.pool()
    cloud.select(volume(80))
    cloud.confirm_claims(consumers=["v"])
    return cloud


def test_two_reports_close_together_count_as_one(confirmed):
    confirmed.pool()
    confirmed.wait(4.9)
    confirmed.pool()
    assert confirmed.free() == 20
    confirmed.wait(0.1)
    confirmed.pool(free=20)
    assert confirmed.free() == 20


def test_reports_that_waited_in_a_queue_settle_nothing(confirmed):
    for _ in range(3):
        confirmed.wait(10)
        confirmed.pool(consumers=["v"], report={"sent_after": confirmed.now - 15})
    assert confirmed.free() == 20


def test_a_report_that_waited_in_a_queue_frees_no_node(cloud):
    cloud.nodes("n0")
    cloud.select(node())
    cloud.confirm_claims(consumers=["i"])
    cloud.wait(20)
    cloud.release_claims(consumers=["i"])
    cloud.nodes("n0", report={"sent_after": 5})
    assert "was just released" in cloud.refusal(node("j"))


def test_a_held_node_is_free_as_soon_as_it_is_released(cloud):
    cloud.nodes("n0")
    cloud.select(node())
    cloud.release_claims(consumers=["i"])
    assert cloud.select(node("j")) == ["n0"]


def test_only_the_agent_whose_figures_are_in_use_settles(cloud):
    cloud.pool("a@x", report=CLUSTER)
    cloud.select(volume(80))
    cloud.confirm_claims(consumers=["v"])
    for _ in range(2):
        cloud.wait(6)
        cloud.pool("b@x", 20, consumers=["v"], report=CLUSTER)
    assert cloud.free("c@x#p") == 20


def test_falling_back_to_older_figures_subtracts_again(cloud):
    cloud.pool("a@x", report=CLUSTER)
    cloud.pool("b@x", report=CLUSTER)
    cloud.select(volume(80))
    cloud.pool("a@x", 20, consumers=["v"], report=CLUSTER)
    cloud.manager.report("volume", "a@x", {"pools": []}, **CLUSTER)
    assert cloud.get_hosts()[0]["agent"] == "volume:b@x"
    assert cloud.free("c@x#p") == 20


def test_claims_are_added_to_used_until_it_includes_them(cloud):
    cloud.hypervisors(h={"inventories": {"VCPU": {"total": 8, "used": 2}}})
    cloud.select(server(4))
    assert cloud.free("h") == 2
    cloud.hypervisors(h={"inventories": {"VCPU": {"total": 8, "used": 6}}, "consumers": ["s"]})
    assert cloud.free("h") == 2


def test_a_consumer_seen_elsewhere_counts_on_both_and_then_moves(cloud):
    cloud.hypervisors(h1={}, h2={})
    cloud.select(server(4, hints={"force_hosts": ["h1"]}))
    cloud.confirm_claims(consumers=["s"])
    for wait, free, home in ((0, 0, "h1"), (899, 0, "h1"), (1, 4, "h2")):
        cloud.wait(wait)
        cloud.hypervisors(h1={"consumers": []}, h2={"consumers": ["s"]})
        assert (cloud.free("h1"), cloud.free("h2"), cloud.claim("s")["host"]) == (free, 0, home)


@pytest.mark.parametrize(
    ("reports", "kept"),
    [
        ([["s"], [], []], False),
        ([[], [], []], True),  # its host never listed it
        ([["s"], [], None, []], True),  # a report with no list broke the run
        ([["s"], []], True),  # then silence
    ],
)
def test_a_claim_is_released_only_when_its_host_keeps_denying_it(cloud, reports, kept):
    cloud.hypervisors(h={})
    cloud.select(server(4))
    cloud.confirm_claims(consumers=["s"])
    for listed in reports:
        cloud.hypervisors(h={"consumers": listed})
        cloud.wait(1000)
    assert bool(cloud.claim("s")) == kept


@pytest.mark.parametrize(("days", "returns"), [(29, True), (31, False)])
def test_a_lapsed_claim_comes_back_with_its_groups_for_30_days(cloud, days, returns):
    cloud.hypervisors(h={})
    cloud.set_group(name="g", policy="soft-affinity")
    cloud.select(server(4), group="g")
    cloud.wait(days * 24 * 3600)
    cloud.hypervisors(h={})
    cloud.select(server(4, "other"))
    cloud.hypervisors(h={"consumers": ["s"]})
    assert [claim["consumer"] for claim in cloud.get_claims(group="g")] == ["s"] * returns
    assert cloud.free("h") == -4 * returns


def test_a_released_claim_does_not_come_back_or_confirm_its_successor(cloud):
    cloud.hypervisors(h={})
    cloud.select(server(4))
    cloud.hypervisors(h={"consumers": ["s"]})
    cloud.release_claims(consumers=["s"])
    cloud.hypervisors(h={"consumers": ["s"]})
    assert cloud.claim("s") is None
    cloud.select(server(2))
    cloud.wait(1)
    assert cloud.claim("s")["state"] == "held"


def test_renewing_puts_off_the_lapse(cloud):
    cloud.nodes("n0")
    cloud.select(node(), ttl=10)
    cloud.wait(9)
    cloud.renew_claims(consumers=["i"])
    cloud.wait(9)
    assert cloud.claim("i")["expires_in"] == 1
    cloud.wait(1)
    with pytest.raises(NotFound, match="it lapsed"):
        cloud.renew_claims(consumers=["i"])


def test_confirming_is_all_or_none(cloud):
    cloud.nodes("n0", "n1")
    cloud.select(node("i j"))
    with pytest.raises(NotFound):
        cloud.confirm_claims(consumers=["i", "k"])
    with pytest.raises(Conflict):
        cloud.confirm_claims(consumers=["i", "j"], hosts={"j": "n0"})
    assert cloud.get_claims(state="confirmed") == []


def test_an_owner_releases_only_its_own(cloud):
    cloud.nodes("n0", "n1")
    cloud.select(node("i"), owner="nova")
    cloud.select(node("j"))
    cloud.release_claims(consumers=["i", "j"], owner="nova")
    assert [claim["consumer"] for claim in cloud.get_claims()] == ["j"]


def test_a_restart_subtracts_what_was_confirmed_or_grown_just_before(confirmed):
    confirmed.pool(free=20, consumers=["v"])
    confirmed.resize_claim(consumer="v", resources={"DISK_GB": 95})
    restarted = Simulated(confirmed.ledger)
    restarted.manager.start()
    restarted.pool(free=20, consumers=["v"])
    assert restarted.free() == 5


def test_pools_on_one_array_each_wait_for_their_own_reports(cloud):
    cloud.pool("a@x")
    cloud.pool("b@x")
    cloud.set_aggregate(name="array", hosts=["a", "b"], metadata={"shared_capacity": "true"})
    assert cloud.refusal(volume(60, "v w")).startswith("no_capacity")
    cloud.select(volume(60))
    cloud.pool("a@x", 40, consumers=["v"])
    assert (cloud.free("a@x#p"), cloud.free("b@x#p")) == (40, 40)
    for _ in range(2):
        cloud.wait(10)
        cloud.pool("b@x", 40)
    assert (cloud.free("a@x#p"), cloud.free("b@x#p")) == (40, 40)


def test_thin_pools_on_one_array_count_each_others_allocations(cloud):
    cloud.set_aggregate(name="array", hosts=["a", "b"], metadata={"shared_capacity": "true"})
    thin = {"thin_provisioning_support": True, "max_over_subscription_ratio": 2}
    cloud.pool("a@x", allocated_capacity_gb=500, **thin)
    cloud.pool("b@x", allocated_capacity_gb=300, **thin)
    assert cloud.free("b@x#p") == 1200


def test_a_held_claim_that_moves_within_an_array_counts_once(cloud):
    cloud.pool("a@x", 12)
    cloud.pool("b@x", 6)
    cloud.set_aggregate(name="array", hosts=["a", "b"], metadata={"shared_capacity": "true"})
    cloud.select(volume(6))
    assert cloud.move_claim(consumer="v")["host"] == "b@x#p"
    cloud.select(volume(6, "w"))
    with pytest.raises(NoValidHost):
        cloud.move_claim(consumer="w")


def test_a_dead_hosts_last_list_does_not_outlive_an_evacuation(cloud):
    cloud.set_group(name="g", policy="affinity")
    cloud.hypervisors(h1={})
    cloud.select(server(1), group="g")
    cloud.hypervisors(h1={"consumers": ["s"]})
    cloud.wait(60)
    cloud.manager.report("compute", "other", {"hosts": [{"name": "h2", "inventories": FOUR}]})
    cloud.move_claim(consumer="s")
    cloud.confirm_claims(consumers=["s"])
    assert cloud.select(server(1, "t"), group="g") == ["h2"]
    cloud.delete_host(name="h1")


def test_a_scheduler_that_receives_no_reports_does_not_undo_a_departure(cloud):
    deaf = Simulated(cloud.ledger)
    cloud.hypervisors(h={})
    cloud.select(server(4))
    for scheduler in (cloud, deaf):
        scheduler.hypervisors(h={"consumers": ["s"]})
        scheduler.wait(0)
    for _ in range(2):
        cloud.hypervisors(h={"consumers": []})
        cloud.wait(900)
    assert deaf.get_claims() == []


def test_a_consumer_listed_only_before_its_adoption_can_depart(cloud):
    cloud.hypervisors(h={"consumers": ["s"]})
    cloud.adopt_claims(claims=[{"consumer": "s", "host": "h", "resources": {"VCPU": 1}}])
    for _ in range(2):
        cloud.wait(900)
        cloud.hypervisors(h={"consumers": []})
    assert cloud.get_claims() == []


def test_growth_survives_a_change_of_agent(cloud):
    cloud.pool("a@x", report=CLUSTER)
    cloud.select(volume(10))
    for backend in ("a@x", "b@x"):
        cloud.pool(backend, 90, consumers=["v"], report=CLUSTER)
    cloud.resize_claim(consumer="v", resources={"DISK_GB": 100})
    cloud.manager.report("volume", "a@x", {"pools": []}, **CLUSTER)
    cloud.pool("b@x", 90, consumers=["v"], report=CLUSTER)
    assert cloud.passing(volume(1, "w")) == []


def test_a_hypervisor_shares_nothing_with_the_pools_on_its_machine(cloud):
    cloud.hypervisors(a={"inventories": {"DISK_GB": {"total": 100}}})
    cloud.pool("a@x")
    cloud.set_aggregate(name="array", hosts=["a"], metadata={"shared_capacity": "true"})
    assert cloud.select({**server(1, "s t"), "resources": {"DISK_GB": 40}}) == ["a", "a"]
    assert cloud.free() == 100

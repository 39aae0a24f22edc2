"""Which reports count, and what they do to hosts."""

import pytest

from scheduler.model.errors import Conflict
from tests.support.simulated import Simulated, node, server, volume


def at(second):
    return {"timestamp": f"2026-01-01T10:00:{second:02}"}


def test_a_stated_interval_lengthens_the_time_to_go_down(cloud):
    cloud.nodes("slow", agent="a", report_interval=60)
    cloud.nodes("quick", agent="b", report_interval=1)
    cloud.wait(59)
    assert cloud.passing(node()) == ["quick", "slow"]
    cloud.wait(1)
    assert cloud.passing(node()) == ["slow"]
    cloud.wait(120)
    assert cloud.refusal(node()).startswith("hosts_down: ")


def test_an_agent_whose_clock_was_set_back_stays_up(cloud):
    cloud.pool(free=100, report=at(59))
    for second in range(1, 6):
        cloud.wait(10)
        cloud.pool(free=200, report=at(second))
        assert cloud.free() == 100
    cloud.wait(10)
    cloud.pool(free=200, report=at(6))
    cloud.wait(10)
    cloud.pool(free=300, report=at(7))
    assert cloud.passing(volume(300)) == ["a@x#p"]


def test_a_repeated_report_neither_settles_nor_keeps_a_host_up(cloud):
    cloud.pool(report=at(0))
    cloud.select(volume(80))
    cloud.confirm_claims(consumers=["v"])
    for _ in range(6):
        cloud.pool(report=at(1))
        cloud.wait(10)
    assert cloud.free() == 20
    assert not cloud.get_hosts()[0]["up"]


def test_timestamps_with_and_without_offsets_compare(cloud):
    cloud.pool(free=1, report={"timestamp": "2026-01-01T10:00:00"})
    cloud.pool(free=2, report={"timestamp": "2026-01-01T10:30:00+01:00"})
    assert cloud.free() == 1
    cloud.pool(free=3, report={"timestamp": "2026-01-01T10:00:01Z"})
    assert cloud.free() == 3


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"free_capacity_gb": float("nan")}, "free_capacity_gb must be a number, not nan"),
        (
            {"total_capacity_gb": 10**400},
            f"total_capacity_gb must be a number of size at most {10**15}, not a huge number",
        ),
        ({"reserved_percentage": None}, "reserved_percentage must be a number, not null"),
        ({"consumers": "v"}, "consumers must be a list, not 'v'"),
    ],
)
def test_a_malformed_pool_is_left_out_with_its_reason(cloud, fields, reason):
    cloud.pool()
    cloud.pool(**fields)
    assert cloud.get_agents()[0]["rejected"] == [{"host": "p", "reason": reason}]
    assert cloud.passing(volume(1)) == []


def test_an_unusable_report_does_not_empty_the_fleet(cloud):
    cloud.nodes("n0")
    cloud.manager.report("baremetal", "bm", {"nodes": None})
    assert cloud.passing(node()) == ["n0"]
    assert cloud.get_agents()[0]["rejected"][0]["reason"] == "nodes must be a list, not null"


def test_a_second_kind_cannot_take_a_hosts_name(cloud):
    cloud.nodes("h")
    cloud.hypervisors(h={})
    assert [host["kind"] for host in cloud.get_hosts()] == ["baremetal"]
    assert cloud.get_agents()[1]["rejected"][0]["reason"] == "a baremetal host has that name"


def test_a_pool_that_says_it_is_down_is_down_unless_a_peer_serves_it(cloud):
    cluster = {"cluster_name": "c@x"}
    cloud.pool("a@x", backend_state="down", report=cluster)
    assert cloud.refusal(volume(1)).endswith("c@x#p, is reported as down")
    cloud.pool("b@x", report=cluster)
    cloud.pool("a@x", backend_state="down", report=cluster)
    assert cloud.select(volume(1)) == ["c@x#p"]


def test_parts_of_a_report_add_up_and_surplus_parts_end(cloud):
    cloud.nodes("n0", part=[0, 2])
    cloud.nodes("n1", "n2", part=[1, 2])
    assert [agent["hosts"] for agent in cloud.get_agents()] == [3]
    cloud.nodes("n0", "n1")
    assert cloud.passing(node()) == ["n0", "n1"]


def test_a_node_stays_with_the_agent_that_still_lists_it(cloud):
    cloud.nodes("n0", agent="old")
    cloud.nodes("n0", agent="new")
    cloud.nodes(agent="new")
    assert [(h["name"], h["agent"], h["up"]) for h in cloud.get_hosts()] == [
        ("n0", "baremetal:old", True)
    ]


def test_a_fallback_report_yields_to_a_live_agent(cloud):
    cloud.nodes({"name": "n0", "maintenance": True})
    cloud.nodes("n0", agent="nova", fallback=True)
    assert cloud.passing(node()) == []
    cloud.wait(60)
    cloud.nodes("n0", agent="nova", fallback=True)
    assert cloud.passing(node()) == ["n0"]


def test_a_node_that_gains_a_uuid_keeps_its_claim_and_its_switch(cloud):
    cloud.nodes("n0", "n1")
    cloud.select(node(hints={"force_hosts": ["n0"]}))
    cloud.set_host(name="n1", enabled=False)
    cloud.nodes({"uuid": "u0", "name": "n0"}, {"uuid": "u1", "name": "n1"})
    assert cloud.claim("i")["host"] == "u0"
    assert [(h["name"], h["enabled"]) for h in cloud.get_hosts()] == [("u0", True), ("u1", False)]
    cloud.nodes("n0", "n1")
    assert cloud.refusal(node("j"))


def test_a_retired_host_keeps_its_claims_until_they_are_released(cloud):
    cloud.nodes("n0")
    cloud.select(node())
    cloud.nodes()
    assert cloud.get_hosts()[0]["status"] == "retired"
    with pytest.raises(Conflict, match="has 1 claim"):
        cloud.delete_host(name="n0")
    cloud.release_claims(consumers=["i"])
    cloud.delete_host(name="n0")
    assert cloud.get_hosts() == []


def test_deleting_a_host_leaves_the_others_figures_alone(cloud):
    for name, free in (("a", 10), ("b", 20), ("c", 30)):
        cloud.pool(f"{name}@x", free, tier=name)
    cloud.select(volume(5, extra_specs={"tier": "c"}))
    cloud.delete_host(name="a@x#p")
    cloud.pool("d@x", 40, tier="d")
    assert [host["free"]["DISK_GB"] for host in cloud.get_hosts()] == [20, 25, 40]
    assert cloud.passing(volume(1, "w", extra_specs={"tier": "c"})) == ["c@x#p"]


def test_a_class_that_a_hypervisor_drops_and_regains_is_still_charged(cloud):
    cloud.hypervisors(h={})
    cloud.select(server(3))
    cloud.hypervisors(h={"inventories": {"PCPU": {"total": 4}}})
    cloud.hypervisors(h={})
    assert cloud.free("h") == 1


def test_a_lagging_report_does_not_bring_a_dead_host_back(cloud):
    cloud.nodes("n0")
    cloud.wait(100)
    cloud.nodes("n0", "n1", report={"sent_after": 90})
    assert [host["up"] for host in cloud.get_hosts()] == [False, False]


def test_the_over_subscription_option_applies_to_pools_without_a_ratio():
    cloud = Simulated(config={"DEFAULT": {"max_over_subscription_ratio": 2}})
    cloud.pool(free=1000, thin_provisioning_support=True)
    assert cloud.free() == 2000


def test_an_older_report_does_not_free_a_node_that_a_newer_one_showed_taken(cloud):
    cloud.nodes("n0", agent="old")
    cloud.nodes({"name": "n0", "instance_uuid": "stranger"}, agent="new")
    cloud.nodes(agent="new")
    assert cloud.passing(node()) == []
    cloud.nodes("n0", agent="old")
    assert cloud.passing(node()) == ["n0"]


def test_two_schedulers_that_spell_a_node_differently_give_it_once(cloud):
    other = Simulated(cloud.ledger)
    for scheduler in (cloud, other):
        scheduler.wait(0)
        scheduler.nodes("n0")
    cloud.select(node())
    cloud.nodes({"uuid": "u0", "name": "n0"}, {"uuid": "u1", "name": "n1"})
    assert other.refusal(node("j"))
    entry = {"consumer": "k", "host": "n1", "kind": "baremetal", "resources": {"CUSTOM_GOLD": 1}}
    other.adopt_claims(claims=[entry])
    assert cloud.refusal(node("j"))


def test_an_agent_that_reports_late_survives_its_clock_being_set_back(cloud):
    cloud.pool(report=at(59))
    for second in range(8):
        cloud.wait(12.4)
        assert cloud.get_hosts()[0]["up"]
        cloud.pool(report=at(second))


def test_an_agent_that_was_down_is_kept_when_its_late_report_gives_a_node_its_uuid(cloud):
    cloud.nodes("n1")
    cloud.wait(100)
    uuid = "0f5c3f0e-6a52-4c0b-9d53-2f1f3c0a7e11"
    cloud.nodes({"name": "n1", "uuid": uuid}, report={"sent_after": 0})
    assert [(agent["name"], agent["hosts"]) for agent in cloud.get_agents()] == [
        ("baremetal:bm", 1)
    ]
    cloud.nodes()
    assert cloud.get_hosts(name=uuid)[0]["status"] == "retired"

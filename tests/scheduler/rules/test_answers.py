"""Refusals, history, capacity, audits and snapshots."""

import logging

import pytest

from scheduler.model.errors import NotReady, NoValidHost
from scheduler.simulate import play
from tests.support.simulated import Simulated, node, server, volume

GOLD = {"CUSTOM_GOLD": 1}


@pytest.fixture
def site(cloud):
    cloud.nodes("a1", "a2", "a3", "b1", availability_zone="east")
    cloud.pool("san@a", 410, storage_protocol="FC")
    cloud.pool("lvm@a", 900, storage_protocol="iSCSI")
    cloud.hypervisors(h={})
    cloud.racks(rack7="a1 a2 a3 san", rack8="b1 lvm")
    cloud.set_group(name="near", policy="aggregate-affinity", level="rack")
    cloud.set_group(name="far", policy="aggregate-anti-affinity", level="rack")
    return cloud


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (
            [volume(500, extra_specs={"storage_protocol": "FC"})],
            "no_capacity: needs 500 GB; the roomiest FC pool, san@a#p, has 410",
        ),
        ([server(5)], "no_capacity: needs 5 VCPU; the roomiest matching host, h, has 4 VCPU"),
        ([node("a b c d e")], "no_capacity: needs 5 gold nodes; there is room for 4"),
        (
            [node("a b c"), node("d e")],
            "no_capacity: needs 3 gold nodes and 2 gold nodes; "
            "that is 5 in all, and the nodes have 4",
        ),
        (
            [node("a b c d", groups=["near"])],
            "group_policy: needs 4 gold nodes in one rack; rack7 has the most, 3",
        ),
        (
            [node("a b c", groups=["far"])],
            "group_policy: needs 3 gold nodes, at most 1 of group far in each rack; "
            "there is room for 2",
        ),
        (
            [node(traits=["RAID"])],
            "no_match: needs 1 gold node; the nearest node, a1, lacks trait RAID",
        ),
    ],
)
def test_a_refusal_names_the_nearest_miss(site, items, message):
    assert site.refusal(*items) == message
    explanation = site.explain(request={"items": items})
    assert f"{explanation['code']}: {explanation['message']}" == message


def test_a_refusal_is_one_line_in_the_log_and_tells_tenants_nothing(site, caplog):
    caplog.set_level(logging.INFO)
    with pytest.raises(NoValidHost) as caught:
        site.select(volume(500, "v\x1b[2J", extra_specs={"storage_protocol": "FC"}))
    assert caplog.messages == [
        f"Refused v\\x1b[2J: {caught.value} "
        "[volume: 0 of 2 passed, CapabilitiesFilter removed 1, CapacityFilter removed 1]"
    ]
    assert caught.value.public_message == "There is not enough free capacity for this request."


def test_every_reason_against_a_host_is_given(site):
    site.set_host(name="a1", enabled=False, reason="fan")
    item = node(traits=["RAID"], availability_zone="west")
    reasons = site.explain_host(request={"items": [item]}, host="a1")["items"][0]["reasons"]
    assert [entry["reason"] for entry in reasons] == [
        "is disabled (fan)",
        "is in zone east, not in west",
        "lacks trait RAID",
    ]


def test_decisions_outlive_the_scheduler_that_made_them(site):
    site.refusal(volume(5000))
    site.select(volume(1))
    site.manager.keep_records()
    placed, refused = Simulated(site.ledger).get_decisions(consumer="v")
    assert placed["ranking"] == [
        {"host": "lvm@a#p", "weight": 1, "shares": {"CapacityWeigher": 1}},
        {"host": "san@a#p", "weight": 0, "shares": {"CapacityWeigher": 0}},
    ]
    assert (refused["code"], refused["rejected"]) == ("no_capacity", {"CapacityFilter": 2})
    assert refused["request"] == {"items": [volume(5000)]}


@pytest.mark.parametrize(
    ("request_", "counts"),
    [
        ({"items": [volume(200)]}, [6, 2, 4]),
        ({"items": [node()], "group": "far"}, [2, 1, 1]),
        ({"items": [node()], "group": "near"}, [3, 3, 1]),
        ({"items": [node(), volume(300)]}, [4, 1, 1]),
    ],
)
def test_capacity_in_all_and_by_rack(site, request_, counts):
    answer = site.get_capacity(request=request_, by="rack")
    assert [(part["count"], part["exact"]) for part in (answer, *answer["domains"])] == [
        (count, True) for count in counts
    ]


def test_an_audit_finds_each_kind_of_fault_with_moves_that_mend_them(site):
    assert site.audit() == []
    site.adopt_claims(
        claims=[
            {"consumer": "g1", "host": "a1", "resources": GOLD, "groups": ["far"]},
            {"consumer": "g2", "host": "a2", "resources": GOLD, "groups": ["far"]},
            {"consumer": "big", "host": "h", "resources": {"VCPU": 5}},
            {"consumer": "lost", "host": "gone", "kind": "volume", "resources": {"DISK_GB": 1}},
            {
                "consumer": "z",
                "host": "san@a#p",
                "resources": {"DISK_GB": 1},
                "availability_zone": "z",
            },
        ]
    )
    site.hypervisors(h={"consumers": ["stranger"]})
    findings = site.audit()
    assert [(f["type"], f["consumer"], f["move"] and f["move"]["host"]) for f in findings] == [
        ("group", "g2", "b1"),
        ("zone", "z", None),
        ("host_gone", "lost", "lvm@a#p"),
        ("over_full", "big", None),
        ("unclaimed", "stranger", None),
    ]
    for finding in findings:
        if finding["move"]:
            site.move_claim(**finding["move"])
    assert [finding["type"] for finding in site.audit()] == ["zone", "over_full", "unclaimed"]


def test_a_snapshot_rebuilds_the_fleet(site):
    site.select(volume(100), node("i j", groups=["far"]))
    site.confirm_claims(consumers=["i"])
    site.move_claim(consumer="i")
    site.set_host(name="h", enabled=False, reason="fan")
    scenario = site.get_snapshot()
    scenario["steps"].append({"get_hosts": {}})
    outcomes = play(scenario)
    assert not [outcome for outcome in outcomes if "error" in outcome]
    assert outcomes[-1]["result"] == site.get_hosts()


def test_a_restarted_scheduler_is_not_ready_until_those_that_were_up_report(site):
    site.wait(100)
    site.nodes("a1")
    site.pool("san@a")
    site.manager.keep_records()
    restarted = Simulated(site.ledger)
    restarted.manager.start()
    restarted.manager.regain_reports()
    assert [host["up"] for host in restarted.get_hosts()] == [False] * 4
    restarted.nodes("a1")
    assert restarted.select(node()) == ["a1"]
    with pytest.raises(NotReady, match="1 agent, such as volume:san@a"):
        restarted.select(node("j"))
    restarted.wait(60)
    assert restarted.refusal(volume(1)).startswith("hosts_down")


def test_with_an_empty_ledger_it_waits_one_interval(cloud):
    cloud.manager.start()
    cloud.manager.regain_reports()
    cloud.wait(9)
    with pytest.raises(NotReady):
        cloud.select(node())
    cloud.wait(1)
    assert (
        cloud.refusal(node()) == "no_match: needs 1 gold node; no baremetal node has been reported"
    )


def test_a_snapshot_does_not_offer_a_node_that_was_just_released(site):
    site.adopt_claims(claims=[{"consumer": "i", "host": "a1", "resources": GOLD}])
    site.release_claims(consumers=["i"])
    scenario = site.get_snapshot()
    scenario["steps"].append({"get_capacity": {"request": {"items": [node()]}}})
    assert play(scenario)[-1]["result"]["count"] == 3

"""Large reports are taken whole, and a refusal names what was left out of a report."""

import pytest

from scheduler.model import limits
from scheduler.model.errors import NotFound
from scheduler.model.reports import parse_report
from scheduler.simulate import play
from tests.support.simulated import Simulated, node, volume


def test_one_report_may_have_ten_thousand_nodes(cloud):
    cloud.nodes(*(f"n{number}" for number in range(10_001)))
    assert cloud.get_capacity(request={"items": [node()]})["count"] == 10_001


def test_a_pool_may_list_over_a_hundred_thousand_consumers(cloud):
    cloud.pool()
    cloud.select(volume(1, "v100000"))
    cloud.pool(consumers=[f"v{number}" for number in range(100_001)])
    assert cloud.claim("v100000")["state"] == "confirmed"
    snapshot = cloud.get_snapshot()
    (stored,) = parse_report(**snapshot["steps"][0]["update_service_capabilities"]).hosts.values()
    assert len(stored.consumers) == 100_001
    snapshot["steps"].append({"select_destinations": {"request": {"items": [volume(1)]}}})
    assert play(snapshot)[-1]["result"][0]["host"] == "a@x#p"
    cloud.manager.keep_records()
    restarted = Simulated(cloud.ledger)
    restarted.manager.start()
    assert [host["name"] for host in restarted.get_hosts()] == ["a@x#p"]


def test_a_list_past_the_limit_costs_neither_the_pool_nor_its_claims(cloud, monkeypatch):
    monkeypatch.setattr(limits, "CONSUMERS_PER_HOST", 2)
    cloud.pool()
    cloud.select(volume(1, "kept"))
    cloud.pool(consumers=["kept"])
    for _ in range(60):
        cloud.wait(50)
        cloud.pool(consumers=["a", "b", "kept"])
    assert cloud.claim("kept")["state"] == "confirmed"
    assert cloud.select(volume(1)) == ["a@x#p"]
    assert cloud.get_agents()[0]["rejected"][0]["host"] == "a@x#p (consumers)"
    assert "left out" not in cloud.refusal(volume(500, "large"))


def test_a_node_whose_list_is_past_the_limit_is_not_free(cloud, monkeypatch):
    monkeypatch.setattr(limits, "CONSUMERS_PER_HOST", 1)
    cloud.nodes({"name": "n1", "consumers": ["a", "b"]})
    assert cloud.refusal(node()).endswith("consumers has over 1 entries")


def test_a_refusal_names_a_rejected_report_until_it_is_mended(cloud, monkeypatch):
    monkeypatch.setattr(limits, "HOSTS_PER_REPORT", 1)
    cloud.nodes("n1", "n2")
    cloud.wait(4000)
    cloud.manager.keep_records()
    message = (
        "needs 1 gold node; no baremetal node can be used, because the report of baremetal:bm "
        "was rejected: nodes must have 0 to 1 entries, not 2"
    )
    assert cloud.refusal(node()) == f"no_match: {message}"
    assert cloud.explain(request={"items": [node()]})["message"] == message
    assert cloud.refusal(volume(1)).endswith("no volume pool has been reported")
    cloud.nodes()
    assert cloud.refusal(node()).endswith("no baremetal node has been reported")


def test_a_refusal_names_hosts_that_were_left_out_while_that_is_current(cloud):
    cloud.nodes("sound", {"name": "odd", "traits": 1}, {"name": "odder", "traits": 2})
    cause = "odd was left out of the report of baremetal:bm: traits must be a list, not 1"
    refusal = cloud.refusal(node("a b"))
    assert refusal.endswith(f"room for 1; also, {cause} (see billet agent list for 1 other)")
    with pytest.raises(NotFound, match=cause):
        cloud.get_hosts(name="odd")
    cloud.wait(61)
    assert "left out" not in cloud.refusal(node("a b"))


@pytest.mark.parametrize("limit", ["AGENTS", "HOSTS"])
def test_a_refusal_says_that_the_scheduler_is_full(cloud, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    cloud.pool()
    cloud.nodes("n1")
    assert cloud.refusal(node()).endswith(f"the scheduler already has 1 {limit.lower()}")


def test_a_malformed_list_releases_no_claim(cloud):
    cloud.pool()
    cloud.select(volume(1, "kept"))
    cloud.pool(consumers=["kept"])
    for _ in range(60):
        cloud.wait(50)
        cloud.pool(consumers=["other", None])
    assert cloud.claim("kept")["state"] == "confirmed"
    assert "consumers[1] must be a string" in cloud.refusal(volume(1))


def test_a_refusal_names_a_power_state_of_error(cloud):
    cloud.nodes({"name": "n1", "power_state": "error"})
    assert cloud.refusal(node()).endswith("n1, is in power state error")
    cloud.nodes({"name": "n1", "power_state": None})
    assert cloud.select(node()) == ["n1"]

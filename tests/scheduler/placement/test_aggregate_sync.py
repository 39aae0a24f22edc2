"""Billet's aggregates, copied to Placement."""

from uuid import uuid4

from scheduler.rest import names
from tests.support.fleet import servers
from tests.support.placement_lab import GOLD


def members(lab, aggregate):
    return list(lab.placement.providers(f"member_of={aggregate['placement_uuid']}"))


def test_members_follow_the_ledger_and_others_aggregates_stay(lab, scheduler):
    first, second = lab.add_nodes(2)
    theirs = str(uuid4())
    lab.placement.write(first, "aggregates", [theirs])
    rack = scheduler.set_aggregate(name="r1", hosts=[first])
    assert scheduler.get_aggregates()[0]["placement_uuid"] == rack["placement_uuid"]

    for change, expected in [
        (lambda: None, [first]),
        (lambda: scheduler.update_aggregate(name="r1", remove_hosts=[first]), []),
        (lambda: scheduler.update_aggregate(name="r1", add_hosts=[second]), [second]),
        (lambda: lab.placement.write(second, "aggregates", []), [second]),
        (lambda: scheduler.delete_aggregate(name="r1"), []),
    ]:
        change()
        scheduler.step.compare()
        assert members(lab, rack) == expected
    assert lab.placement.read(first, "aggregates") == [theirs]


def test_a_membership_that_is_added_during_a_write_is_kept(lab, gate, scheduler):
    (host,) = lab.add_nodes(1)
    theirs, rack = str(uuid4()), scheduler.set_aggregate(name="r1", hosts=[host])
    gate.once("PUT", "/aggregates", lambda: lab.placement.write(host, "aggregates", [theirs]))

    scheduler.step.compare()

    assert set(lab.placement.read(host, "aggregates")) == {theirs, rack["placement_uuid"]}


def test_a_pass_with_no_change_reads_no_aggregates(gate, scheduler, racks):
    gate.requests.clear()
    scheduler.step.compare()
    assert [path for _, path in gate.requests if path.endswith("/aggregates")] == []


def test_novas_aggregates_are_left_to_nova(lab, gate, scheduler):
    hosts = lab.add_nodes(1)
    assert scheduler.set_aggregate(name="nova:r1", hosts=hosts)["placement_uuid"] is None
    scheduler.step.compare()
    assert gate.writes == []


def test_a_selection_copies_a_new_aggregate_that_it_needs(lab, scheduler):
    near, _ = lab.add_nodes(2)
    subnet = lab.placement.call("POST", "/resource_providers", {"name": "subnet-7"})["uuid"]
    lab.placement.write(subnet, "inventories", {"IPV4_ADDRESS": {"total": 4}})
    lab.placement.write(subnet, "traits", [names.SHARING_TRAIT])
    scheduler.set_aggregate(name="segment", hosts=[near, "subnet-7"])

    assert scheduler.place(servers(["a"], shared_resources={"IPV4_ADDRESS": 2})) == [near]
    assert lab.held("a") == {near: GOLD, subnet: {"IPV4_ADDRESS": 2}}

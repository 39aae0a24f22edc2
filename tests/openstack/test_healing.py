"""Differences between the ledger and Placement: how they show, and how they end.

A call on the bare manager is one whose scheduler died before it reached Placement.
"""

from uuid import uuid4

import pytest

from tests.support.fleet import servers
from tests.support.processes import wait_until

GOLD = {"CUSTOM_GOLD": 1}


def findings(scheduler):
    return {(f["consumer"], f["host"]) for f in scheduler.audit() if f["type"] == "placement"}


def test_audit_shows_each_difference_and_a_scheduler_mends_them_but_no_one_elses(lab):
    lab.add_nodes(5)
    scheduler, orphan, deleted = lab.scheduler(), str(uuid4()), str(uuid4())
    _, wiped = scheduler.place(servers([orphan, deleted]))
    elsewhere = lab.scheduler(ledger="another")
    (of_another_ledger,) = elsewhere.place(servers(["other"]))
    scheduler.stop()
    elsewhere.stop()
    taken, unwritten = lab.placement.providers("resources=CUSTOM_GOLD:1")
    theirs = lab.placement.take(taken, GOLD)
    assert findings(scheduler) == set()

    request = {"items": [servers(["died"], hints={"force_hosts": [unwritten]})]}
    scheduler.manager.call("select_destinations", {"request": request})
    scheduler.manager.call("release_claims", {"consumers": [orphan]})
    lab.placement.call("DELETE", f"/allocations/{deleted}")
    assert findings(scheduler) == {(orphan, None), (deleted, wiped), ("died", unwritten)}

    lab.scheduler(sync_interval=0.2)
    wait_until(lambda: not findings(scheduler), "the differences to be mended", interval=0.3)
    assert lab.held(orphan) == {}
    assert lab.held(deleted) == {wiped: GOLD}
    assert lab.held("died") == {unwritten: GOLD}
    assert lab.held(theirs) == {taken: GOLD}
    assert lab.held("other") == {of_another_ledger: GOLD}


def test_an_allocation_deleted_under_a_running_scheduler_comes_back(lab):
    lab.add_nodes(1)
    scheduler, server = lab.scheduler(sync_interval=0.2), str(uuid4())
    scheduler.place(servers([server]))
    assert findings(scheduler) == set()

    lab.placement.call("DELETE", f"/allocations/{server}")
    wait_until(lambda: lab.held(server), "the allocation to be written again")


@pytest.fixture
def orphan(lab):
    """A node, the consumer of an allocation on it that has no claim, and an idle scheduler."""
    (host,) = lab.add_nodes(1)
    scheduler, server = lab.scheduler(started=False), str(uuid4())
    scheduler.place(servers([server]))
    scheduler.manager.call("release_claims", {"consumers": [server]})
    return host, server, scheduler


def test_an_orphan_that_another_service_has_since_replaced_is_not_deleted(lab, gate, orphan):
    host, server, _ = orphan

    def replace():  # The new allocation has the generation that the old one had.
        lab.placement.call("DELETE", f"/allocations/{server}")
        lab.placement.take(host, GOLD, server)

    replaced = gate.once("GET", f"/allocations/{server}", replace, when="after")
    lab.scheduler()

    assert replaced.is_set()
    assert lab.held(server) == {host: GOLD}


def test_an_orphan_that_is_claimed_again_as_it_is_deleted_ends_up_allocated(lab, gate, orphan):
    host, server, other = orphan

    def claim_again():
        lab.placement.call("DELETE", f"/allocations/{server}")
        other.place(servers([server]))

    gate.once("POST", "/allocations", claim_again)
    lab.scheduler()

    assert lab.held(server) == {host: GOLD}


def test_a_repeat_of_a_call_that_died_picks_again_if_its_node_was_taken(lab):
    nodes = lab.add_nodes(3)
    scheduler, item = lab.scheduler(), servers(["a", "b"])
    _, lost = scheduler.manager.call("select_destinations", {"request": {"items": [item]}})
    lab.placement.take(lost["host"], GOLD)

    hosts = scheduler.place(item)

    assert set(hosts) == set(nodes) - {lost["host"]}
    assert [lab.held(name) for name in "ab"] == [{host: GOLD} for host in hosts]


def test_a_confirmed_claim_whose_node_was_taken_is_kept_and_shown(lab, caplog):
    (host,) = lab.add_nodes(1)
    scheduler, server = lab.scheduler(), str(uuid4())
    scheduler.place(servers([server]))
    scheduler.confirm_claims(consumers=[server])
    lab.placement.call("DELETE", f"/allocations/{server}")
    theirs = lab.placement.take(host, GOLD)

    lab.scheduler(sync_interval=0.2)
    wait_until(lambda: f"Cannot allocate for {server}" in caplog.text, "an attempt to mend it")

    assert findings(scheduler) == {(server, host)}
    assert scheduler.place(servers([server])) == [host]
    assert lab.held(theirs) == {host: GOLD}


def test_audit_shows_a_node_that_has_no_provider(lab):
    (host,) = lab.add_nodes(1)
    lab.placement.call("DELETE", f"/resource_providers/{host}")
    assert findings(lab.scheduler()) == {(None, host)}


def test_aggregates_are_mirrored_and_others_memberships_stay(lab):
    first, second = lab.add_nodes(2)
    theirs = str(uuid4())
    lab.placement.write(first, "aggregates", [*lab.placement.read(first, "aggregates"), theirs])
    scheduler = lab.scheduler(sync_interval=0.2)
    rack = scheduler.set_aggregate(name="r1", hosts=[first])["placement_uuid"]

    def wait_for_members(*nodes):
        wait_until(lambda: tuple(lab.placement.providers(f"member_of={rack}")) == nodes, "members")

    wait_for_members(first)
    scheduler.update_aggregate(name="r1", add_hosts=[second], remove_hosts=[first])
    wait_for_members(second)
    lab.placement.write(second, "aggregates", [])
    wait_for_members(second)
    scheduler.delete_aggregate(name="r1")
    wait_for_members()
    assert list(lab.placement.providers(f"member_of={theirs}")) == [first]

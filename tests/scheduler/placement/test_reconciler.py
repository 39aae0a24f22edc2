"""Differences between the ledger and Placement.

A call on the bare manager stands for one whose scheduler died before it reached Placement.
"""

from uuid import uuid4

import pytest

from scheduler.placement import (
    reconciler,
)
from scheduler.rest import names
from tests.support.fleet import servers, volumes
from tests.support.placement_lab import GOLD, disk, on, with_disk
from tests.support.trackers import pool

ONE, TWO = "san@a#one", "san@a#two"


def findings(scheduler):
    return {(f["consumer"], f["host"]) for f in scheduler.audit() if f["type"] == "placement"}


def delete_allocation(lab, consumer):
    lab.placement.call("DELETE", f"/allocations/{names.consumer(consumer)}")


@pytest.fixture
def orphan(lab, scheduler):
    """A node, and the consumer of Billet's allocation on it, which has no claim."""
    (host,) = lab.add_nodes(1)
    consumer = str(uuid4())
    scheduler.place(servers([consumer]))
    scheduler.manager.call("release_claims", {"consumers": [consumer]})
    return host, consumer


def test_an_orphan_is_shown_and_deleted(lab, scheduler, orphan):
    _, consumer = orphan
    assert findings(scheduler) == {(consumer, None)}
    scheduler.step.compare()
    assert (lab.held(consumer), findings(scheduler)) == ({}, set())


def test_an_orphan_that_another_service_has_just_replaced_is_kept(lab, gate, scheduler, orphan):
    host, consumer = orphan

    def replace():  # The new allocation has the generation that the old one had.
        delete_allocation(lab, consumer)
        lab.placement.take(host, GOLD, consumer)

    replaced = gate.once("GET", f"/allocations/{consumer}", replace, when="after")
    scheduler.step.compare()

    assert replaced.is_set()
    assert lab.held(consumer) == {host: GOLD}


def test_an_orphan_that_is_claimed_as_it_is_deleted_ends_up_allocated(lab, gate, scheduler, orphan):
    host, consumer = orphan

    def claim_again():
        delete_allocation(lab, consumer)
        scheduler.place(servers([consumer]))

    gate.once("POST", "/allocations", claim_again)
    scheduler.step.compare()

    assert lab.held(consumer) == {host: GOLD}


def test_a_missing_allocation_is_written_only_if_two_passes_find_it_missing(lab, scheduler):
    (host,) = lab.add_nodes(1)
    scheduler.manager.call("select_destinations", {"request": {"items": [servers(["a"])]}})
    assert findings(scheduler) == {("a", host)}

    scheduler.step.compare()
    assert lab.held("a") == {}
    scheduler.step.compare()
    assert (lab.held("a"), findings(scheduler)) == ({host: GOLD}, set())


def test_a_deletion_that_raised_no_generation_is_found(lab, scheduler, racks):
    (host,) = scheduler.place(with_disk(["db"], 800))
    scheduler.step.compare()
    delete_allocation(lab, "db")

    for _ in range(2):
        scheduler.step.compare()

    assert lab.held("db") == {host: GOLD, **disk(TWO, 800)}


def test_a_call_that_died_before_choosing_a_sharing_provider_gets_one(lab, scheduler, racks):
    host = racks[ONE][0]
    request = {"items": [with_disk(["db"], 100, **on(host))]}
    scheduler.manager.call("select_destinations", {"request": request}, exclude=lambda item: ())
    assert "and its shared resources" in scheduler.audit()[0]["message"]

    for _ in range(2):
        scheduler.step.compare()

    assert lab.held("db") == {host: GOLD, **disk(ONE, 100)}


def test_others_allocations_are_read_once_and_never_written(lab, gate, scheduler):
    first, second = lab.add_nodes(2)
    theirs = lab.placement.take(first, GOLD)
    lab.scheduler("other", started=False).place(servers(["other"]))
    gate.requests.clear()

    for _ in range(3):
        scheduler.step.compare()

    assert (gate.writes, findings(scheduler)) == ([], set())
    assert gate.requests.count(("GET", f"/allocations/{theirs}")) == 1
    assert (lab.held(theirs), lab.held("other")) == ({first: GOLD}, {second: GOLD})


def test_anothers_allocation_that_differs_from_the_claim_is_shown_and_kept(lab, gate, scheduler):
    allocated, claimed = lab.add_nodes(2)
    theirs = lab.placement.take(allocated, GOLD)
    scheduler.adopt_claims(claims=[{"consumer": theirs, "host": claimed, "resources": GOLD}])

    for _ in range(2):
        scheduler.step.compare()

    (finding,) = scheduler.audit()
    assert f"another service's allocation has 1 CUSTOM_GOLD on {allocated}" in finding["message"]
    assert gate.writes == []


def test_a_claim_whose_node_was_taken_is_kept_and_logged_once(lab, scheduler, caplog):
    (host,) = lab.add_nodes(1)
    scheduler.place(servers(["a"]))
    delete_allocation(lab, "a")
    theirs = lab.placement.take(host, GOLD)

    for _ in range(4):
        scheduler.step.compare()

    assert caplog.text.count("Cannot allocate for a") == 1
    assert (findings(scheduler), lab.held(theirs)) == ({("a", host)}, {host: GOLD})


def test_a_pool_that_is_no_longer_published_loses_its_allocations(lab, scheduler):
    lab.set_pools(pool("one"))
    scheduler.place(volumes(["v"], 100))
    lab.withdraw_pools()

    scheduler.step.compare()

    assert lab.held("v") == {}
    assert scheduler.place(volumes(["w"], 900)) == [ONE]


def test_the_audit_shows_a_node_that_has_no_provider(lab, scheduler):
    (host,) = lab.add_nodes(1)
    lab.placement.call("DELETE", f"/resource_providers/{host}")
    assert findings(scheduler) == {(None, host)}


def test_the_audit_says_what_it_could_not_check(lab, gate, scheduler, monkeypatch):
    monkeypatch.setattr(reconciler, "SECONDS", -1)
    lab.add_nodes(3)
    (finding,) = scheduler.audit()
    assert finding["message"].endswith("providers could not be read in time")
    with gate.shut():
        (finding,) = scheduler.audit()
    assert finding["message"].startswith("allocations were not checked")

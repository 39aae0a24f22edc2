"""Allocations follow the claims that change, whichever scheduler changed them."""

import pytest

from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.placement import dirty_consumers, step
from tests.support.fleet import servers
from tests.support.placement_lab import GOLD


@pytest.fixture
def host(lab, scheduler):
    """The only node, on which ``a`` is held for five seconds."""
    (host,) = lab.add_nodes(1)
    scheduler.place(servers(["a"]), ttl=5)
    return host


def test_a_release_frees_the_allocation_before_it_returns(lab, scheduler, host):
    scheduler.release_claims(consumers=["a"])
    assert lab.held("a") == {}


def test_a_confirmation_needs_no_request(gate, scheduler, host):
    gate.requests.clear()
    scheduler.confirm_claims(consumers=["a"])
    scheduler.step.write_overdue()
    assert [path for _, path in gate.requests if "/allocations" in path] == []


def test_a_release_in_an_outage_succeeds_and_is_written_later(lab, gate, scheduler, host):
    with gate.shut():
        scheduler.release_claims(consumers=["a"])
        with pytest.raises(Unavailable):
            scheduler.step.write_overdue()
    assert (scheduler.get_claims(), lab.held("a")) == ([], {host: GOLD})

    scheduler.step.write_overdue()
    assert lab.held("a") == {}


def test_a_lapsed_claim_is_freed_in_the_background_once(lab, gate, scheduler, host):
    lab.wait(6)
    scheduler.step.write_overdue()
    assert lab.held("a") == {}

    gate.requests.clear()
    scheduler.step.write_overdue()
    assert gate.requests == []


def test_a_selection_frees_a_lapsed_claim_that_stands_in_its_way(lab, scheduler, host):
    lab.wait(6)
    assert scheduler.place(servers(["b"])) == [host]
    assert (lab.held("a"), lab.held("b")) == ({}, {host: GOLD})


def test_a_refusal_does_not_wait_for_a_restarted_scheduler_to_check_every_claim(
    lab, gate, scheduler, host
):
    scheduler.confirm_claims(consumers=["a"])
    lab.placement.take(lab.add_nodes(1)[0], GOLD)
    gate.requests.clear()

    with pytest.raises(NoValidHost, match="no_capacity"):
        lab.scheduler(started=False).place(servers(["b"]))

    assert [path for _, path in gate.requests if "/allocations" in path] == []


def test_another_schedulers_change_is_finished_only_after_a_delay(
    lab, scheduler, host, monkeypatch
):
    lab.scheduler(started=False).manager.call("release_claims", {"consumers": ["a"]})
    scheduler.manager.tick()
    with monkeypatch.context() as patch:
        patch.setattr(step, "TICK_SECONDS", 3600)
        scheduler.step.write_overdue()
    assert lab.held("a") == {host: GOLD}

    scheduler.step.write_overdue()
    assert lab.held("a") == {}


def test_what_a_call_has_no_time_to_free_is_left_to_the_background(
    lab, scheduler, host, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(dirty_consumers, "SECONDS", -1)
        scheduler.release_claims(consumers=["a"])
    assert lab.held("a") == {host: GOLD}

    scheduler.step.write_overdue()
    assert lab.held("a") == {}


def test_a_delete_does_not_undo_a_new_claim_of_the_same_consumer(lab, gate, scheduler, host):
    other = lab.scheduler(started=False)
    claimed = gate.once("POST", "/allocations", lambda: other.place(servers(["a"])))
    other.explain(request={"items": [servers(["x"])]})  # It caches the node as a candidate.

    scheduler.release_claims(consumers=["a"])

    assert claimed.is_set()
    assert lab.held("a") == {host: GOLD}


def test_a_claim_that_is_released_during_its_write_ends_with_no_allocation(lab, gate, scheduler):
    (host,) = lab.add_nodes(1)
    other = lab.scheduler(started=False)
    released = gate.once("POST", "/allocations", lambda: other.release_claims(consumers=["a"]))

    scheduler.adopt_claims(claims=[{"consumer": "a", "host": host, "resources": GOLD}])

    assert released.is_set()
    assert lab.held("a") == {}


def test_a_refused_write_is_logged_and_does_not_hold_up_the_rest(lab, scheduler, caplog):
    taken, free = lab.add_nodes(2)
    theirs = lab.placement.take(taken, GOLD)
    hosts = {"a": taken, "b": free}

    scheduler.adopt_claims(
        claims=[{"consumer": name, "host": host, "resources": GOLD} for name, host in hosts.items()]
    )

    assert "Cannot allocate for a" in caplog.text
    assert [lab.held(name) for name in ("a", "b", theirs)] == [{}, {free: GOLD}, {taken: GOLD}]
